# The pls package. For a GLM, glm.fit on its components.

projected <- function(s, method, counts, standardize) {
  x <- s$x[, -1]
  spread <- if (standardize) apply(x, 2, sd) else rep(1, ncol(x))
  z <- sweep(x, 2, spread, "/")
  fit <- (if (method == "pcr") pls::pcr else pls::plsr)(s$y ~ z, ncomp = max(counts))
  sapply(counts, function(count) {
    directions <- fit$projection[, seq_len(count), drop = FALSE] / spread
    coef <- refit(modifyList(s, list(x = cbind(1, x %*% directions))), 0:count + 1)$coef
    setNames(c(coef[1], directions %*% coef[-1]), colnames(s$x))
  })
}

for (s in c(studies[c("diabetes", "penguins", "cancer", "sex", "visits")], list(wide))) {
  for (method in c("pcr", "pls")) {
    for (standardize in c(TRUE, FALSE)) {
      reduce <- function(text) sprintf("reduce=%s(components=%s, standardize=%s)", method, text, tolower(standardize))
      learn <- function(rows) projected(rows, method, 1:5, standardize)
      case(s, reduce(3), coef = learn(s)[, 3])
      curve <- cross_validated(s, learn)
      case(s, reduce("1:5, criterion=cv(folds=fold)"), chosen = c(components = pick(curve)),
           path = list(score = curve$score, score_se = curve$se))
      if (standardize) case(s, reduce("1:5, criterion=holdout(held)"), path = list(score = held_out_mean(s, s$held, learn)))
    }
  }
}

# The package's own cross-validation, which scales again in each segment.
for (method in c("pcr", "pls")) {
  x <- wide$x[, -1]
  fit <- (if (method == "pcr") pls::pcr else pls::plsr)(wide$y ~ x, ncomp = 8, scale = TRUE, validation = "LOO")
  press <- c(fit$validation$PRESS0, fit$validation$PRESS)
  case(wide, sprintf("reduce=%s(components=0:8, criterion=loo)", method), path = list(score = unname(press) / wide$n))
}
