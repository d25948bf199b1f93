# Writes competing.json: competing risks from cmprsk and survival, and matched sets from survival.
# Run from this folder: Rscript competing.R
library(survival)
library(cmprsk)
set.seed(4)
n <- 150
d <- data.frame(x = round(rnorm(n), 2), z = rbinom(n, 1, 0.4), site = rep(1:2, length.out = n))
first <- cbind(runif(n, 0, 2 * d$site), rexp(n, exp(0.6 * d$x) / 2), rexp(n, exp(d$z - d$x / 3) / 2), rexp(n, 0.2))
d$time <- round(apply(first, 1, min), 6)
d$month <- ceiling(d$time * 12)
d$cause <- apply(first, 1, which.min) - 1
new <- cbind(x = c(-1, 0.5), z = c(0, 1))

fine_gray <- function(time, event, horizon) {
  fit <- crr(time, d$cause, d[c("x", "z")], failcode = event, gtol = 1e-12, maxiter = 50)
  risks <- predict(fit, new)
  list(coef = unname(fit$coef), se = sqrt(diag(fit$var)), deviance = -2 * fit$loglik, horizon = horizon,
       risk = risks[max(which(risks[, 1] <= horizon)), -1])
}
competing <- list(
  "Surv(time, cause) ~ x + z | family=finegray(event=1)" = fine_gray(d$time, 1, 1),
  "Surv(time, cause) ~ x + z | family=finegray(event=2)" = fine_gray(d$time, 2, 0.5),
  "Surv(month, cause) ~ x + z | family=finegray(event=1)" = fine_gray(d$month, 1, 12)
)
# finegray() copies rows, and estimates the censoring in each stratum.
copied <- finegray(Surv(time, factor(cause)) ~ x + z + site + strata(site), d, etype = "1")
stratified <- coxph(Surv(fgstart, fgstop, fgstatus) ~ x + z + strata(site), copied, weights = fgwt)
incidence <- timepoints(cuminc(d$month, d$cause), c(3, 12, 24))$est[1, ]

cox <- coxph(Surv(month, cause > 0) ~ x + z + strata(site), d)
curves <- survfit(cox, data.frame(x = c(-1, 0.5, -9), z = c(0, 1, 0), site = c(1, 2, 1)))
lifetimes <- summary(curves, rmean = 15)$table

m <- data.frame(set = rep(1:30, c(rep(2, 10), rep(4, 10), 5:13, 40)))
m$x <- round(rnorm(nrow(m)) + rnorm(30)[m$set], 2)
m$z <- rbinom(nrow(m), 1, 0.5)
m$case <- rbinom(nrow(m), 1, plogis(0.8 * m$x - m$z + rnorm(30)[m$set]))
conditional <- function(formula) {
  fit <- clogit(formula, m, method = "exact", control = coxph.control(eps = 1e-11))
  list(coef = unname(coef(fit)), se = sqrt(diag(fit$var)), deviance = -2 * fit$loglik[2], BIC = BIC(fit))
}
matched <- list(
  "case ~ x + z + strata(set)" = conditional(case ~ x + z + strata(set)),
  "case ~ x + offset(z) + strata(set)" = conditional(case ~ x + offset(z) + strata(set)),
  "case ~ x + strata(set, z)" = conditional(case ~ x + strata(set, z))
)

results <- list(
  versions = paste("cmprsk", packageVersion("cmprsk"), "and survival", packageVersion("survival")),
  times = as.list(d), competing = competing, stratified = unname(coef(stratified)), incidence = unname(incidence),
  median = unname(lifetimes[, "median"]), mean = unname(lifetimes[, "rmean"]), sets = as.list(m), matched = matched
)
jsonlite::write_json(results, "competing.json", digits = 12, auto_unbox = TRUE, na = "null")
