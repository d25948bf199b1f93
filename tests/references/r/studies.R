# A study is a formula on a data set, as a spec for regspec and as a design for R.

read_data <- function(name) {
  file <- Filter(file.exists, sprintf(c("data/%s.csv", "../../examples/data/%s.csv"), name))
  frame <- read.csv(file, check.names = FALSE, encoding = "UTF-8")
  # Levels are sorted without regard to case or accents, whatever the locale.
  as_factor <- function(x) factor(x, unique(x)[order(tolower(chartr("É", "E", unique(x))), method = "radix")])
  frame[] <- lapply(frame, function(x) if (is.character(x)) as_factor(x) else x)
  frame
}

# The columns that test_references.py adds to the data when a spec names them.
by_rule <- function(n) {
  row <- seq_len(n) - 1
  data.frame(fold = row %% 5 + 1, held = row %% 4 == 0, wt = 1 + row %% 7 / 2, copies = 1 + row %% 3,
             cluster_id = row %/% 6)
}

# R's "gb:x" is regspec's "g[b]:x".
coefficient_names <- function(x, model_terms) {
  labels <- c("(Intercept)", labels(model_terms))[attr(x, "assign") + 1]
  mapply(function(column, label) {
    variables <- strsplit(label, ":")[[1]]
    suffixes <- substring(strsplit(column, ":")[[1]], nchar(variables) + 1)
    paste0(variables, ifelse(nzchar(suffixes), sprintf("[%s]", suffixes), ""), collapse = ":")
  }, colnames(x), labels, USE.NAMES = FALSE)
}

# Every binary response here has its event as the later level, which is R's event.
study <- function(data, formula, family = "gaussian", clauses = NULL, weights = "none") {
  frame <- read_data(data)
  model_terms <- terms(as.formula(formula), data = frame, simplify = TRUE)
  rows <- which(complete.cases(frame[all.vars(model_terms)]))
  rules <- by_rule(nrow(frame))
  if (weights == "counts") rows <- rep(rows, rules$copies[rows])
  frame <- frame[rows, ]
  rules <- rules[rows, ]
  variables <- model.frame(model_terms, frame)
  x <- model.matrix(model_terms, variables)
  colnames(x) <- coefficient_names(x, model_terms)
  y <- model.response(variables)
  n <- nrow(x)
  w <- if (weights == "relative") rules$wt / mean(rules$wt) else rep(1, n)
  clauses <- c(clauses, switch(weights, relative = "weights=wt", counts = "weights=counts(copies)"))
  list(
    data = data, spec = paste(c(formula, clauses), collapse = " | "), family = get(family)(),
    gaussian = family == "gaussian", binary = family == "binomial" && !is.matrix(y), weighted = weights == "relative",
    frame = cbind(frame, w = w), model_terms = model_terms, labels = labels(model_terms), n = n,
    x = x, assign = attr(x, "assign"), y = if (is.factor(y)) as.numeric(y) - 1 else y, w = w,
    offset = if (is.null(model.offset(variables))) rep(0, n) else model.offset(variables),
    fold = rules$fold, held = rules$held, cluster_id = rules$cluster_id
  )
}

# The study on some of its rows.
take <- function(s, rows) {
  for (name in c("x", "y", "w", "offset", "frame", "fold", "held")) {
    s[[name]] <- if (is.null(dim(s[[name]]))) s[[name]][rows] else s[[name]][rows, , drop = FALSE]
  }
  s$n <- nrow(s$x)
  s
}

converged <- glm.control(epsilon = 1e-13, maxit = 100)

# lm() or glm(), with a call that step() and update() can repeat.
regression <- function(s, formula = stats::formula(s$model_terms)) {
  arguments <- list(formula, data = s$frame, weights = if (s$weighted) quote(w))
  if (s$gaussian) do.call(lm, arguments) else do.call(glm, c(arguments, list(family = s$family, control = converged)))
}

# The unpenalised fit on some columns. `coef` has a 0 for each of the others.
refit <- function(s, columns) {
  fit <- suppressWarnings(glm.fit(s$x[, columns, drop = FALSE], s$y, s$w, offset = s$offset, family = s$family,
                                  control = converged))
  coef <- replace(setNames(numeric(ncol(s$x)), colnames(s$x)), columns, fit$coefficients)
  list(coef = coef, deviance = fit$deviance, size = fit$rank - 1, AIC = fit$aic)
}

non_zero <- function(coef) coef[coef != 0]

male <- 'family=binomial(event="male")'
malignant <- 'family=binomial(event="malignant")'
cell_means <- paste("diagnosis ~ radius_mean + texture_mean + area_mean + smoothness_mean + concavity_mean",
                    "+ symmetry_mean + fractal_dimension_mean")
claim_terms <- "district + car + age + mileage + rain"

studies <- list(
  diabetes = study("diabetes", "progression ~ ."),
  penguins = study("penguins", "body_mass_g ~ ."),
  interactions = study("penguins", "body_mass_g ~ (species + sex + bill_depth_mm)^2 + year"),
  weighted = study("penguins", "bill_length_mm ~ .", weights = "relative"),
  cancer = study("breast_cancer", cell_means, "binomial", malignant),
  sex = study("penguins", "sex ~ . - body_mass_g", "binomial", male, weights = "counts"),
  visits = study("doctor_visits", "visits ~ .", "poisson", "family=poisson(dispersion=1)"),
  exposure = study("claims", sprintf("claims ~ %s + offset(log(policies))", claim_terms), "poisson", "family=poisson"),
  trials = study("claims", sprintf("cbind(claims, policies - claims) ~ %s", claim_terms), "binomial")
)
wide <- study("wide", "y ~ . - event")
wide_binary <- study("wide", "event ~ . - y", "binomial")

# The first and last main effects, for `keep=`.
kept_terms <- function(s) {
  main <- s$labels[!grepl(":", s$labels)]
  main[c(1, length(main))]
}
keep_clause <- function(s) paste0("keep=", paste(kept_terms(s), collapse = " + "))
