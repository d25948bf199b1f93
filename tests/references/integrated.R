# Writes integrated.json: non-gaussian random effects from lme4, ordinal, mgcv and coxme, with their simulated rows.
# Run from this folder: Rscript integrated.R lme4, and then Rscript integrated.R coxme. The two may be installed apart.
set.seed(5)
n <- 360
a <- sample(30, n, replace = TRUE)
b <- sample(12, n, replace = TRUE)
d <- data.frame(a = a, b = b, x = round(rnorm(n), 2), z = round(rnorm(30), 2)[a], days = round(runif(n, 0.5, 3), 1))
eta <- (0.5 + rnorm(30, 0, 0.6)[a]) * d$x - 0.4 * d$z + rnorm(30)[a] + rnorm(12, 0, 0.7)[b]
d$y <- rbinom(n, 1, plogis(eta))
d$hits <- rbinom(n, 8, plogis(eta))
d$count <- rpois(n, d$days * exp(0.6 * eta))
d$grade <- cut(eta + rlogis(n), c(-Inf, -1, 0.3, 1.5, Inf), labels = FALSE)
d$t <- round(rexp(n, exp(eta)), 2) + 0.01
d$e <- rbinom(n, 1, 0.8)
d$wave <- round(runif(n, -2, 2), 2)
d$waving <- rpois(n, exp(0.6 * eta + sin(2 * d$wave)))

case <- function(spec, tol, coef, se, sd, aic) list(spec = spec, tol = tol, coef = unname(coef), se = unname(se), sd = sort(unname(sd)), aic = aic)

by_lme4 <- function(formula, family, word, nodes = 1) {
  control <- lme4::glmerControl("bobyqa", tolPwrss = 1e-13, optCtrl = list(rhoend = 1e-9))
  fit <- lme4::glmer(as.formula(formula), d, family, nAGQ = nodes, control = control)
  sd <- unlist(lapply(lme4::VarCorr(fit), attr, "stddev"))
  # With several nodes lme4 leaves out the saturated model's likelihood, which only a binary response lacks.
  aic <- if (nodes == 1 || startsWith(formula, "y")) AIC(fit) else NULL
  case(paste0(formula, " | family=", word), 2e-3, lme4::fixef(fit), sqrt(diag(as.matrix(vcov(fit, use.hessian = TRUE)))), sd, aic)
}

by_ordinal <- function(terms, nodes = 1) {
  fit <- ordinal::clmm(as.formula(paste("ordered(grade) ~", terms)), transform(d, a = factor(a), b = factor(b)), nAGQ = nodes)
  sd <- unlist(lapply(ordinal::VarCorr(fit), attr, "stddev"))
  se <- sqrt(diag(vcov(fit)))[seq_along(coef(fit))]
  case(paste("grade ~", terms, "| family=ordinal"), 2e-3, coef(fit), se, sd, AIC(fit))
}

# coxme's slopes ignore the determinant in Laplace's formula, and its errors the variances', so it is only near.
by_coxme <- function(terms) {
  formula <- paste("Surv(t, e) ~", terms)
  fit <- coxme(as.formula(formula), d)
  case(formula, 0.04, fixef(fit), sqrt(diag(as.matrix(vcov(fit)))), sqrt(unlist(VarCorr(fit))), NULL)
}

if (commandArgs(trailingOnly = TRUE) == "lme4") {
  stored <- list(versions = paste("lme4", packageVersion("lme4"), "ordinal", packageVersion("ordinal"), "mgcv", packageVersion("mgcv")), data = d)
  stored$cases <- list(
    by_lme4("y ~ x + z + (1 | a)", binomial, "binomial", 25),
    by_lme4("y ~ x + z + (1 | a)", binomial("probit"), "binomial(link=probit)", 25),
    by_lme4("y ~ x + z + (1 | a)", binomial("cloglog"), "binomial(link=cloglog)", 25),
    by_lme4("y ~ x + z + (1 | a) + (1 | b)", binomial, "binomial"),
    by_lme4("cbind(hits, 8 - hits) ~ x + z + (1 | a)", binomial, "binomial", 25),
    by_lme4("cbind(hits, 8 - hits) ~ x + z + (x | a) + (1 | b)", binomial, "binomial"),
    by_lme4("count ~ x + z + offset(log(days)) + (1 | a)", poisson, "poisson", 25),
    by_lme4("count ~ x + z + offset(log(days)) + (x || a)", poisson, "poisson"),
    by_lme4("count ~ x + z + offset(log(days)) + (1 | a/b)", poisson, "poisson"),
    by_ordinal("x + z + (1 | a)", 25),
    by_ordinal("x + z + (x | a) + (1 | b)")
  )
  # mgcv's slopes also ignore the determinant.
  smooth <- mgcv::gam(waving ~ x + s(wave, bs = "cr") + s(g, bs = "re"), poisson, transform(d, g = factor(a)), method = "ML")
  at <- predict(smooth, transform(d, g = factor(a))[1:20, ], exclude = "s(g)", se.fit = TRUE)
  stored$smooth <- list(link = as.vector(at$fit), se = as.vector(at$se.fit), sd = 1 / sqrt(smooth$sp[[2]]))
} else {
  suppressMessages(library(coxme))
  stored <- jsonlite::read_json("integrated.json")
  stored$coxme_version <- as.character(packageVersion("coxme"))
  stored$coxme_cases <- list(by_coxme("x + z + (1 | a)"), by_coxme("x + z + (1 | a) + (1 | b)"))
}
jsonlite::write_json(stored, "integrated.json", dataframe = "columns", auto_unbox = TRUE, digits = 8, null = "null")
