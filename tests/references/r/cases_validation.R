# The whole recipe, redone on each training set.

auc <- function(y, mu) unname(wilcox.test(mu[y == 1], mu[y == 0], exact = FALSE)$statistic) / sum(y) / sum(1 - y)

metrics <- function(s, mu, fold) {
  error <- s$y - mu
  if (!s$binary) return(c(rmse = sqrt(weighted.mean(error^2, s$w)), mae = weighted.mean(abs(error), s$w)))
  bounded <- pmin(pmax(mu, 1e-5), 1 - 1e-5)
  logit <- qlogis(bounded)
  calibration <- function(formula) unname(rev(coef(glm(formula, binomial, control = converged)))[1])
  c(brier = mean(error^2), deviance = mean(binomial()$dev.resids(s$y, bounded, 1)),
    auc = weighted.mean(sapply(split(seq_along(mu), fold), function(rows) auc(s$y[rows], mu[rows])), table(fold)),
    calibration_slope = calibration(s$y ~ logit), calibration_intercept = calibration(s$y ~ offset(logit)))
}

selected <- function(method, criterion) function(s) {
  score <- criteria(s)[[criterion]]
  lowest(searches[[method]](s, score), score)$coef
}
recipes <- list(
  "seed=1" = function(s) with_terms(s, s$labels)$coef,
  "select=forward(criterion=BIC)" = selected("forward", "BIC"),
  "select=backward(criterion=AIC)" = selected("backward", "AIC"),
  "select=subset(criterion=BIC)" = selected("subset", "BIC"),
  "penalty=lasso(lambda=0.02)" = function(s) {
    fit <- glmnet(s$x[, -1], s$y, s$family$family, s$w, s$offset, lambda = 0.02, control = list(thresh = 1e-22, maxit = 1e8))
    as.matrix(coef(fit))[, 1]
  }
)

for (s in studies[c("diabetes", "penguins", "weighted", "cancer", "sex", "exposure")]) {
  for (recipe in names(recipes)) {
    learn <- recipes[[recipe]]
    coefs <- sapply(1:5, function(k) learn(take(s, s$fold != k)))
    mu <- predictions(s, coefs)[cbind(seq_len(s$n), s$fold)]
    frequency <- setNames(rowMeans(rowsum(abs(coefs), s$assign)[-1, ] > 0), s$labels)
    case(s, c(recipe, "validate=cv(folds=fold)"), validated = metrics(s, mu, s$fold), frequency = frequency, tol = 1e-5)
    test <- take(s, s$held)
    mu <- drop(predictions(test, learn(take(s, !s$held))))
    case(s, c(recipe, "validate=holdout(held)"), validated = metrics(test, mu, rep(1, test$n)), tol = 1e-5)
  }
}
