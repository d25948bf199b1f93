# Writes sampling.json: robust errors from sandwich and survival, and by leaving out each cluster in turn.
# Run from this folder: Rscript sampling.R
library(survival)
set.seed(2)
site <- rep(1:12, c(3, 4, 5, 5, 6, 7, 8, 9, 10, 12, 14, 17))
n <- length(site)
shared <- rnorm(12)[site]
d <- data.frame(site = site, x = round(rnorm(n), 2), z = round(rnorm(12), 2)[site], w = round(runif(n, 0.2, 3), 2))
eta <- 0.5 * d$x + 0.5 * shared
d$y <- round(eta + rnorm(n), 2)
d$b <- rbinom(n, 1, plogis(eta))
d$k <- rpois(n, exp(1 + eta + rnorm(n, 0, 0.7)))
d$class <- cut(eta + rlogis(n), c(-Inf, -0.7, 0.7, Inf), labels = FALSE)
d$t <- round(rexp(n, exp(eta)), 5)
d$e <- rbinom(n, 1, 0.8)
d$week <- sample(rep(1:50, 2))

errors <- function(covariance) unname(sqrt(diag(covariance)))
jackknife <- function(change) {
  changes <- t(sapply(1:12, change))
  errors(crossprod(changes) * 11 / 12)
}
once <- glm.control(maxit = 1)
tight <- glm.control(epsilon = 1e-14, maxit = 100)
by_one_step <- function(formula, family, weights = rep(1, n)) {
  d$v <- weights
  fit <- suppressWarnings(glm(formula, family, d, weights = v, control = tight))
  jackknife(function(g) {
    step <- suppressWarnings(glm(formula, family, d[d$site != g, ], weights = v, start = coef(fit), control = once))
    coef(fit) - coef(step)
  })
}
cox <- coxph(Surv(t, e) ~ x + z, d, eps = 1e-11)
cox_step <- function(g) {
  at <- coxph(Surv(t, e) ~ x + z, d[d$site != g, ], init = coef(cox), iter.max = 0)
  -drop(at$var %*% colSums(residuals(at, "score")))
}
plain <- lm(y ~ x + z, d)
weighted <- lm(y ~ x + z, d, weights = w)
logistic <- glm(b ~ x + z, binomial, d, control = tight)
counts <- glm(k ~ x + z, poisson, d, control = tight)

# The 50 weeks make round(sqrt(50) / 2) + 2 = 6 spans.
span <- ((d$week - 1) * 6) %/% 50

# The infinitesimal jackknife of the log cumulative hazard at x = 1, z = 0, by numerical derivatives.
log_hazard <- function(weights) {
  d$v <- weights
  fit <- coxph(Surv(t, e) ~ x + z, d, weights = v, eps = 1e-11, robust = FALSE)
  log(summary(survfit(fit, data.frame(x = 1, z = 0), se.fit = FALSE), times = 0.5)$cumhaz)
}
influence <- function(rows, weights) {
  (log_hazard(weights * (1 + 1e-5 * rows)) - log_hazard(weights * (1 - 1e-5 * rows))) / 2e-5
}
hazard_errors <- list(
  "cluster=site | se=HC1" = sqrt(12 / 11 * sum(sapply(1:12, function(g) influence(d$site == g, 1))^2)),
  "weights=w | se=HC1" = sqrt(n / (n - 1) * sum(sapply(1:n, function(i) influence(1:n == i, d$w))^2))
)

se <- list(
  "y ~ x + z | cluster=site" = errors(sandwich::vcovJK(plain, d$site, center = "estimate")),
  "y ~ x + z | cluster=site | weights=w" = by_one_step(y ~ x + z, gaussian, d$w),
  "b ~ x + z | cluster=site" = by_one_step(b ~ x + z, binomial),
  "b ~ x + z | family=binomial(link=probit) | cluster=site" = by_one_step(b ~ x + z, binomial("probit")),
  "k ~ x + z | family=poisson | cluster=site | weights=w" = by_one_step(k ~ x + z, poisson, d$w),
  "Surv(t, e) ~ x + z | cluster=site" = jackknife(cox_step),
  "y ~ x + z | cluster=site | se=HC1" = errors(sandwich::vcovCL(plain, d$site, type = "HC1")),
  "b ~ x + z | cluster=site | se=HC1" = errors(sandwich::vcovCL(logistic, d$site, type = "HC0")),
  "Surv(t, e) ~ x + z | cluster=site | se=HC1" = errors(coxph(Surv(t, e) ~ x + z, d, cluster = site)$var * 12 / 11),
  "y ~ x + z | cluster=site | se=classical" = errors(vcov(plain)),
  "y ~ x + z | se=HC1" = errors(sandwich::vcovHC(plain, "HC1")),
  "b ~ x + z | se=HC1" = errors(sandwich::vcovHC(logistic, "HC0") * n / (n - 1)),
  "y ~ x + z | weights=w" = errors(sandwich::vcovHC(weighted, "HC3")),
  "y ~ x + z | weights=w | se=classical" = errors(vcov(weighted)),
  "k ~ x + z | family=poisson" = errors(sandwich::vcovHC(counts, "HC3")),
  "k ~ x + z | family=poisson | se=classical" = errors(vcov(glm(k ~ x + z, quasipoisson, d, control = tight))),
  "y ~ x + z | order=week" = errors(sandwich::vcovJK(plain, span, center = "estimate")),
  "y ~ x + z | order=week | se=classical" = errors(vcov(plain))
)
results <- list(data = as.list(d), se = se, hazard_errors = hazard_errors, poisson_AIC = AIC(counts))
jsonlite::write_json(results, "sampling.json", digits = 12, auto_unbox = TRUE)
