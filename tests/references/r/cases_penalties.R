# glmnet, run to convergence.

to_convergence <- list(thresh = 1e-22, maxit = 1e8, fdev = 0, devmax = 1, pmin = 1e-15)
METHODS <- list(ridge = 0, enet = 0.5, lasso = 1)

glmnet_arguments <- function(s, alpha, lambda, ...) {
  y <- if (is.matrix(s$y)) s$y[, 2:1] else s$y
  list(x = s$x[, -1], y = y, family = s$family$family, weights = s$w, offset = if (any(s$offset != 0)) s$offset,
       alpha = alpha, lambda = lambda, control = to_convergence, ...)
}

# glmnet divides the gaussian ridge penalty by sd(y). By default regspec does so for the elastic net alone.
penalised <- function(s, alpha, lambda, ..., as_glmnet = FALSE) {
  if (s$gaussian && alpha == 0 && !as_glmnet) lambda <- lambda * sqrt(refit(s, 1)$deviance / sum(s$w))
  fit <- do.call(glmnet, glmnet_arguments(s, alpha, lambda, ...))
  stopifnot(fit$jerr == 0)
  as.matrix(coef(fit))
}
relaxed <- function(s, lambda) apply(penalised(s, 1, lambda), 2, function(coef) refit(s, coef != 0)$coef)

penalty <- function(method, ...) sprintf("penalty=%s(%s)", method, paste(c(...), collapse = ", "))

# Twelve values, from about where the model is empty.
grid_for <- function(s, alpha) {
  top <- do.call(glmnet, modifyList(glmnet_arguments(s, 1, NULL, nlambda = 5), list(control = NULL)))$lambda[1]
  top <- signif(if (alpha == 0) 10 else 0.9 * top / alpha, 2)
  bottom <- top / if (alpha == 0) 1000 else if (s$n < ncol(s$x)) 20 else 200
  list(values = exp(seq(log(top), log(bottom), length = 12)), text = sprintf("lambda=grid(%g, %g, 12)", bottom, top))
}

at_one_lambda <- function(s, method, alpha, lambda) {
  one <- function(..., clause = NULL, coef) {
    case(s, c(penalty(method, sprintf("lambda=%g", lambda), ...), clause), coef = non_zero(coef[, 1]), tol = 1e-5)
  }
  one(coef = penalised(s, alpha, lambda))
  if (s$n < ncol(s$x)) return()
  one("standardize=false", coef = penalised(s, alpha, lambda, standardize = FALSE))
  free <- as.numeric(!s$assign[-1] %in% match(kept_terms(s), s$labels))
  one("objective=glmnet", clause = keep_clause(s),
      coef = penalised(s, alpha, lambda, penalty.factor = free, as_glmnet = TRUE))
  if (method == "lasso") one("relax=true", coef = relaxed(s, lambda))
}

cv_glmnet <- function(s, alpha, lambda, measure = "default", fold = s$fold) {
  fit <- do.call(cv.glmnet, glmnet_arguments(s, alpha, lambda, foldid = fold, type.measure = measure))
  list(score = unname(fit$cvm), se = unname(fit$cvsd))
}

by_resampling <- function(s, method, alpha, grid) {
  learn <- function(rows) penalised(rows, alpha, grid$values)
  curve <- if (s$gaussian && alpha == 0) cross_validated(s, learn) else cv_glmnet(s, alpha, grid$values)
  tuned <- function(criterion, ...) case(s, penalty(method, grid$text, paste0("criterion=", criterion)), ..., tol = 1e-4)
  tuned("cv(folds=fold)", chosen = c(lambda = grid$values[pick(curve)]), path = list(score = curve$score, score_se = curve$se))
  simplest <- pick(curve, "1se")
  tuned("cv(folds=fold, rule=1se)", chosen = c(lambda = grid$values[simplest]), coef = non_zero(learn(s)[, simplest]))
  score <- unname(held_out_mean(s, s$held, learn))
  tuned("holdout(held)", chosen = c(lambda = grid$values[which.min(score)], score = min(score)))
}

for (s in c(studies, list(wide, wide_binary))) {
  for (method in names(METHODS)) {
    grid <- grid_for(s, METHODS[[method]])
    at_one_lambda(s, method, METHODS[[method]], signif(grid$values[5], 2))
    by_resampling(s, method, METHODS[[method]], grid)
  }
}

curve_case <- function(s, grid, criterion, score, ..., method = "lasso") {
  clause <- penalty(method, grid$text, paste0("criterion=", criterion), ...)
  case(s, clause, path = list(score = unname(score)), tol = 1e-4)
}

for (s in studies[c("penguins", "cancer", "exposure")]) {
  grid <- grid_for(s, 1)
  curve_case(s, grid, "cv(folds=fold)", cross_validated(s, function(rows) relaxed(rows, grid$values))$score, "relax=true")
  alphas <- c(0.2, 0.6, 1)
  scores <- sapply(alphas, function(alpha) cv_glmnet(s, alpha, grid$values)$score)
  best <- arrayInd(which.min(scores), dim(scores))
  case(s, penalty("enet", "alpha=c(0.2, 0.6, 1)", grid$text, "criterion=cv(folds=fold)"),
       chosen = c(lambda = grid$values[best[1]], alpha = alphas[best[2]], score = min(scores)), tol = 1e-4)
}

# Other metrics. glmnet's binomial squared error counts both classes, so it is twice the Brier score.
s <- studies$cancer
grid <- grid_for(s, 1)
curve_case(s, grid, "cv(folds=fold, metric=auc)", cv_glmnet(s, 1, grid$values, "auc")$score)
curve_case(s, grid, "cv(folds=fold, metric=error)", cv_glmnet(s, 1, grid$values, "class")$score)
curve_case(s, grid, "cv(folds=fold, metric=brier)", cv_glmnet(s, 1, grid$values, "mse")$score / 2)
s <- studies$diabetes
grid <- grid_for(s, 1)
curve_case(s, grid, "cv(folds=fold, metric=mae)", cv_glmnet(s, 1, grid$values, "mae")$score)

# Information criteria count the lasso's non-zero columns, and the trace of ridge's hat matrix.
score_of <- function(coef, size, criterion) {
  rss <- sum((s$y - s$x %*% coef)^2)
  criteria(s)[[criterion]](list(deviance = rss, size = size, AIC = s$n * (log(2 * pi * rss / s$n) + 1) + 2 * (size + 2)))
}
for (criterion in c("BIC", "Cp")) {
  scores <- apply(penalised(s, 1, grid$values), 2, function(coef) score_of(coef, sum(coef[-1] != 0), criterion))
  curve_case(s, grid, criterion, scores)
}
grid <- grid_for(s, 0)
eigenvalues <- eigen(cor(s$x[, -1]))$values
scores <- sapply(grid$values, function(l) score_of(penalised(s, 0, l), sum(eigenvalues / (eigenvalues + l)), "GCV"))
curve_case(s, grid, "GCV", scores, method = "ridge")

for (method in c("ridge", "lasso")) {
  grid <- grid_for(wide, METHODS[[method]])
  curve <- cross_validated(wide, function(rows) penalised(rows, METHODS[[method]], grid$values), seq_len(wide$n))
  curve_case(wide, grid, "loo", curve$score, method = method)
}

# The automatic grid starts where glmnet's does.
for (s in studies[c("diabetes", "weighted", "cancer", "exposure")]) {
  top <- do.call(glmnet, glmnet_arguments(s, 1, NULL, nlambda = 5))$lambda[1]
  case(s, "penalty=lasso(criterion=size(0))", chosen = c(lambda = top))
}

# Thirty collinear columns that separate the outcome.
s <- study("breast_cancer", "diagnosis ~ .", "binomial", malignant)
for (method in names(METHODS)) by_resampling(s, method, METHODS[[method]], grid_for(s, METHODS[[method]]))
