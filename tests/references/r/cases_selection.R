# Every search and criterion: by refitting (searches.R), by step(), by add1() and drop1(), and by leaps.

select <- function(method, ...) sprintf("select=%s(criterion=%s)", method, paste(c(...), collapse = ", "))

# The terms of an lm or glm, spelt as the study's formula spells them.
terms_of <- function(s, model) {
  key <- function(labels) vapply(strsplit(labels, ":"), function(parts) paste(sort(parts), collapse = ":"), "")
  s$labels[key(s$labels) %in% key(labels(terms(model)))]
}
model_case <- function(s, clauses, model) {
  case(s, clauses, terms = I(terms_of(s, model)), chosen = c(deviance = deviance(model)))
}
smallest <- function(s, keep = NULL) {
  offsets <- as.character(attr(s$model_terms, "variables"))[attr(s$model_terms, "offset") + 1]
  reformulate(c("1", keep, offsets), s$model_terms[[2]])
}

by_information <- function(s, method) {
  scores <- criteria(s)
  for (name in names(scores)) {
    if (method != "subset" || name == "AIC") path <- searches[[method]](s, scores[[name]])
    best <- lowest(path, scores[[name]])
    # A search by an information criterion may skip sizes, unless it is gaussian and small.
    whole <- name == "BIC" && (s$gaussian || method != "subset")
    case(s, select(method, name), terms = I(best$terms),
         chosen = c(score = scores[[name]](best) * if (name == "adjR2") -1 else 1),
         coef = if (name == "BIC") non_zero(best$coef), path = if (whole) list(deviance = field(path, "deviance")))
  }
  best <- lowest(searches[[method]](s, scores$BIC, kept_terms(s)), scores$BIC)
  case(s, c(select(method, "BIC"), keep_clause(s)), terms = I(best$terms), chosen = c(deviance = best$deviance))

  price <- signif(refit(s, 1)$deviance / s$n / 100, 2)
  l0 <- function(m) m$deviance / s$n + price * m$size
  best <- lowest(searches[[method]](s, l0), l0)
  case(s, select(method, sprintf("L0(%g)", price)), terms = I(best$terms), chosen = c(score = l0(best)))
}

by_size_and_resampling <- function(s, method) {
  search <- function(rows) searches[[method]](rows, function(m) m$AIC)
  up_to <- function(path, size) path[[max(which(field(path, "size") <= size))]]
  path <- search(s)
  case(s, select(method, "size(3)"), terms = I(up_to(path, 3)$terms), chosen = c(deviance = up_to(path, 3)$deviance))

  learn <- function(rows) {
    own <- search(rows)
    sapply(field(path, "size"), function(size) up_to(own, size)$coef)
  }
  curve <- cross_validated(s, learn)
  case(s, select(method, "cv(folds=fold)"), terms = I(path[[pick(curve)]]$terms),
       path = list(deviance = field(path, "deviance"), score = curve$score, score_se = curve$se))
  case(s, select(method, "cv(folds=fold, rule=1se)"), terms = I(path[[pick(curve, "1se")]]$terms))
  score <- held_out_mean(s, s$held, learn)
  case(s, select(method, "holdout(held)"), terms = I(path[[which.min(score)]]$terms), path = list(score = score))
}

by_step <- function(s) {
  full <- formula(s$model_terms)
  run <- function(start, direction, k, lower = smallest(s)) {
    step(regression(s, start), list(lower = lower, upper = full), direction = direction, k = k, trace = 0)
  }
  for (name in c("AIC", "BIC")) {
    k <- if (name == "AIC") 2 else log(s$n)
    model_case(s, select("forward", name, "stop=first"), run(smallest(s), "forward", k))
    model_case(s, select("backward", name, "stop=first"), run(full, "backward", k))
    model_case(s, select("stepwise", name), run(smallest(s), "both", k))
    model_case(s, select("stepwise", name, "start=full"), run(full, "both", k))
  }
  kept <- smallest(s, kept_terms(s))
  model <- run(kept, "both", log(s$n), kept)
  model_case(s, c(select("stepwise", "BIC"), keep_clause(s)), model)
  in_order <- regression(s, smallest(s, terms_of(s, model)))
  se <- setNames(coef(summary(in_order))[, 2], coefficient_names(model.matrix(in_order), terms(in_order)))
  case(s, c(select("stepwise", "BIC"), keep_clause(s), "infer=naive"), table = list(se = se), tol = 1e-5)
}

by_p_value <- function(s) {
  test <- if (s$gaussian) "F" else "LRT"
  full <- formula(s$model_terms)
  # The model after the best move of one kind, or NULL if no p-value calls for one.
  moved <- function(model, sign, threshold) {
    scope <- if (sign == "+") add.scope(model, full) else drop.scope(model)
    if (!length(scope)) return(NULL)
    p <- rev((if (sign == "+") add1 else drop1)(model, scope, test = test))[[1]][-1]
    best <- if (sign == "+") which.min(p) else which.max(p)
    if ((p[best] < threshold) == (sign == "+")) update(model, paste(". ~ .", sign, scope[best]))
  }
  walk <- function(start, move) {
    model <- regression(s, start)
    while (!is.null(following <- move(model))) model <- following
    model
  }
  add <- function(model) moved(model, "+", 0.05)
  drop <- function(model) moved(model, "-", 0.1)
  model_case(s, select("forward", "pvalue(enter=0.05)"), walk(smallest(s), add))
  model_case(s, select("backward", "pvalue(remove=0.1)"), walk(full, drop))
  model_case(s, select("stepwise", "pvalue"), walk(smallest(s), function(model) drop(model) %||% add(model)))
}

# Forward with second thoughts, keeping the best model seen of each size.
by_hybrid <- function(s) {
  score <- criteria(s)$BIC
  seen <- list("0" = model <- with_terms(s, character()))
  beats <- function(m) m$deviance < (seen[[format(m$size)]]$deviance %||% Inf) * (1 - 1e-10)
  while (length(moves <- additions(s, model))) {
    model <- lowest(moves, score)
    if (beats(model)) seen[[format(model$size)]] <- model
    while (length(moves <- removals(s, model)) && beats(smaller <- lowest(moves, score))) {
      seen[[format(smaller$size)]] <- model <- smaller
    }
  }
  case(s, select("hybrid", "BIC"), terms = I(lowest(seen, score)$terms),
       path = list(deviance = unname(field(seen, "deviance"))))
}

for (s in studies) {
  for (method in names(searches)) {
    by_information(s, method)
    by_size_and_resampling(s, method)
  }
  by_step(s)
  by_p_value(s)
}
# With one column for each term, the sizes leave the definition no room.
for (s in studies[c("diabetes", "cancer")]) by_hybrid(s)
by_step(study("diabetes", "progression ~ (age + sex + bmi + blood_pressure + glucose)^3"))

# Too many columns to refit every subset.
s <- study("breast_cancer", "radius_worst ~ . - diagnosis")
for (method in names(searches)) {
  best <- summary(leaps::regsubsets(s$x[, -1], s$y, nvmax = 29, method = sub("subset", "exhaustive", method)))
  case(s, select(method, "Cp"), terms = I(s$labels[best$which[which.min(best$cp), -1]]),
       chosen = c(mallows_cp = min(best$cp)), path = list(deviance = c(refit(s, 1)$deviance, best$rss)))
}
best <- summary(leaps::regsubsets(wide$x[, 2:31], wide$y, nvmax = 4))
case(study("wide", paste("y ~", paste0("x", 1:30, collapse = " + "))), select("subset", "size(4)", "max=4"),
     path = list(deviance = c(refit(wide, 1)$deviance, best$rss)))

# With more columns than rows, BIC means EBIC, and the path ends at half the rows.
ebic <- criteria(wide)$EBIC
path <- searches$forward(wide, ebic, most = wide$n / 2)
for (name in c("auto", "BIC", "EBIC")) {
  case(wide, select("forward", name), coef = non_zero(lowest(path, ebic)$coef),
       chosen = c(score = ebic(lowest(path, ebic))), path = if (name == "EBIC") list(deviance = field(path, "deviance")))
}
