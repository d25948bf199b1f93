# Scores on held-out rows. `learn(study)` returns coefficients, with a column for each candidate.

predictions <- function(s, coef) s$family$linkinv(s$x %*% coef + s$offset)

# Rows by candidates. A row of successes and failures counts once for each trial.
losses <- function(s, coef) {
  mu <- predictions(s, coef)
  if (s$family$family == "binomial") mu <- pmin(pmax(mu, 1e-5), 1 - 1e-5)
  y <- if (is.matrix(s$y)) s$y[, 1] / rowSums(s$y) else s$y
  matrix(apply(mu, 2, function(column) s$family$dev.resids(y, column, 1)), s$n)
}
row_weights <- function(s) if (is.matrix(s$y)) s$w * rowSums(s$y) else s$w

held_out_mean <- function(s, held, learn) {
  test <- take(s, held)
  apply(losses(test, learn(take(s, !held))), 2, weighted.mean, row_weights(test))
}

cross_validated <- function(s, learn, fold = s$fold) {
  means <- do.call(rbind, lapply(sort(unique(fold)), function(k) held_out_mean(s, fold == k, learn)))
  sizes <- as.vector(tapply(row_weights(s), fold, sum))
  score <- apply(means, 2, weighted.mean, sizes)
  list(score = score, se = sqrt(apply(sweep(means, 2, score)^2, 2, weighted.mean, sizes) / (length(sizes) - 1)))
}

# Candidates are simplest first.
pick <- function(curve, rule = "min") {
  best <- which.min(curve$score)
  if (rule == "min") best else which(curve$score <= curve$score[best] + curve$se[best])[1]
}
