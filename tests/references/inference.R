# Writes inference.json: covariances from sandwich, and Firth's fits from logistf, on simulated data.
# Run from this folder: Rscript inference.R
set.seed(1)
n <- 40
d <- data.frame(a = round(rnorm(n, 5), 2), b = round(rexp(n), 2), rare = as.numeric(seq_len(n) <= 4))
d$weight <- round(runif(n, 0.5, 2), 1)
d$cluster <- rep(0:7, 5)
d$gaussian <- round(d$a + d$b * rnorm(n), 2)
d$binomial <- rbinom(n, 1, plogis(d$a - 5))
d$poisson <- rpois(n, exp(d$a / 5))
d$quasi <- pmax(d$binomial, d$rare)
d$complete <- as.numeric(d$a > 5)

covariances <- function(fit) list(
  classical = unname(vcov(fit)),
  robust = unname(sandwich::vcovHC(fit, "HC3")),
  cluster = unname(sandwich::vcovCL(fit, d$cluster))
)
converged <- function(formula, family) {
  fit <- suppressWarnings(glm(formula, family, d, weights = weight / mean(weight), epsilon = 1e-14))
  suppressWarnings(glm(formula, family, d, weights = weight / mean(weight), start = coef(fit)))
}
firth <- function(formula) {
  fit <- logistf::logistf(
    formula, d,
    control = logistf::logistf.control(maxit = 5000, lconv = 1e-11, gconv = 1e-11, xconv = 1e-11),
    plcontrol = logistf::logistpl.control(maxit = 5000, lconv = 1e-10, xconv = 1e-10)
  )
  lapply(list(coef = coef(fit), lower = fit$ci.lower, upper = fit$ci.upper, p = fit$prob), unname)
}
# Under complete separation logistf's outer limits do not converge, so these come from a search on a grid.
complete <- suppressWarnings(firth(complete ~ a))
objective <- function(beta) {
  x <- cbind(1, d$a)
  eta <- drop(x %*% beta)
  deviance <- -2 * sum(plogis(ifelse(d$complete == 1, eta, -eta), log.p = TRUE))
  min(deviance - determinant(crossprod(x * sqrt(dlogis(eta))))$modulus, 1e9)
}
excess <- function(value, which) {
  at <- function(cut) objective(if (which == 1) c(value, -value / cut) else c(-value * cut, value))
  cuts <- seq(4.5, 5.5, 0.001)
  least <- optimize(at, cuts[which.min(sapply(cuts, at))] + c(-0.001, 0.001), tol = 1e-12)$objective
  least - objective(complete$coef) - qchisq(0.95, 1)
}
complete$lower[1] <- uniroot(excess, complete$coef[1] * c(1, 20), which = 1, tol = 1e-10)$root
complete$upper[2] <- uniroot(excess, complete$coef[2] * c(1, 20), which = 2, tol = 1e-10)$root

results <- list(
  data = as.list(d),
  covariance = list(
    gaussian = covariances(lm(gaussian ~ a + b, d, weights = weight)),
    binomial = covariances(converged(binomial ~ a + b, binomial())),
    poisson = covariances(converged(poisson ~ a + b, poisson()))
  ),
  firth = list(
    binomial = firth(binomial ~ a + b + rare),
    quasi = firth(quasi ~ a + b + rare),
    complete = complete
  )
)
jsonlite::write_json(results, "inference.json", digits = NA)
