# Writes robust.json: fits of the diabetes data by MASS's rlm and quantreg's rq.
# Run from this folder: Rscript robust.R
library(MASS)
library(quantreg)
d <- read.csv("../../examples/data/diabetes.csv")
d$copies <- 1 + seq_len(nrow(d)) %% 3
formula <- progression ~ age + sex + bmi + blood_pressure

huber <- function(k, weights) {
  d$w <- weights
  fit <- rlm(progression ~ age + sex + bmi + blood_pressure, d, weights = w, wt.method = "case", scale.est = "Huber",
             psi = function(u, deriv = 0) psi.huber(u, k, deriv), k2 = k, acc = 1e-13, maxit = 500)
  list(coef = unname(coef(fit)), scale = fit$s)
}
quantile_fit <- function(tau) {
  fit <- rq(formula, tau, d)
  list(coef = unname(coef(fit)), AIC = AIC(fit)[[1]])
}
results <- list(
  "huber" = huber(1.345, rep(1, nrow(d))),
  "huber(k=0.8)" = huber(0.8, rep(1, nrow(d))),
  "huber | weights=counts(copies)" = huber(1.345, d$copies),
  "quantile(0.1)" = quantile_fit(0.1),
  "quantile(0.5)" = quantile_fit(0.5),
  "quantile(0.75)" = quantile_fit(0.75)
)
jsonlite::write_json(results, "robust.json", digits = 12, auto_unbox = TRUE, pretty = TRUE)
