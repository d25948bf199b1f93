# Selection paths by refitting every candidate, simplest first. R's factor.scope keeps the hierarchy.

with_terms <- function(s, labels) {
  c(refit(s, s$assign %in% c(0, match(labels, s$labels))), list(terms = labels))
}
field <- function(path, name) sapply(path, `[[`, name)
lowest <- function(models, score) models[[which.min(sapply(models, score))]]

# The terms that can be added to a model, or dropped from it.
movable <- function(s, labels, move) {
  factors <- attr(s$model_terms, "factors")
  scope <- setNames(list(if (move == "add") factors else numeric()), move)
  if (!length(labels)) return(if (move == "add") s$labels[colSums(factors > 0) == 1])
  factor.scope(factors[, labels, drop = FALSE], scope)[[move]]
}
additions <- function(s, m) lapply(movable(s, m$terms, "add"), function(term) with_terms(s, c(m$terms, term)))
removals <- function(s, m, keep = NULL) {
  lapply(setdiff(movable(s, m$terms, "drop"), keep), function(term) with_terms(s, setdiff(m$terms, term)))
}

searches <- list(
  forward = function(s, score, keep = character(), most = Inf) {
    path <- list(model <- with_terms(s, keep))
    while (model$size < most && length(moves <- additions(s, model))) path <- c(path, list(model <- lowest(moves, score)))
    path
  },

  backward = function(s, score, keep = character()) {
    path <- list(model <- with_terms(s, s$labels))
    while (length(moves <- removals(s, model, keep))) path <- c(list(model <- lowest(moves, score)), path)
    path
  },

  subset = function(s, score, keep = character()) {
    sets <- list(keep)
    for (term in setdiff(s$labels, keep)) {
      sets <- c(sets, lapply(Filter(function(set) term %in% movable(s, set, "add"), sets), c, term))
    }
    models <- lapply(sets, with_terms, s = s)
    unname(lapply(split(models, field(models, "size")), lowest, function(m) m$deviance))
  }
)
