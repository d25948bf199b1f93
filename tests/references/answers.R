# Writes answers.json: means and contrasts, diagnostics and components, on simulated rows.
# Run from this folder: Rscript answers.R
suppressMessages({library(emmeans); library(survival); library(splines); library(pls)})
set.seed(5)
n <- 120
d <- data.frame(x = round(rnorm(n), 2), arm = sample(c("a", "b", "c"), n, TRUE), sex = sample(c("f", "m"), n, TRUE),
                site = rep(1:15, each = 8), w = round(runif(n, 0.5, 2), 2))
d$z <- round(0.6 * d$x + rnorm(n), 2)
eta <- 0.5 * d$x - 0.3 * d$z + 0.5 * (d$arm == "b")
d$y <- round(5 + eta + rnorm(n), 2)
d$b <- rbinom(n, 1, plogis(eta))
d$k <- rpois(n, exp(1 + eta + rnorm(n, 0, 0.6)))
d$g <- round(rgamma(n, 4, 4 / exp(eta)), 3)
d$class <- cut(eta + rlogis(n), c(-Inf, -0.8, 0.2, 1.2, Inf), labels = FALSE)
d$t <- round(rexp(n, exp(eta)), 5)
d$e <- rbinom(n, 1, 0.8)
d$arm <- factor(d$arm)
d$sex <- factor(d$sex)

cases <- list()
add <- function(spec, what, gives, ..., tol = 1e-6) {
  cases[[length(cases) + 1]] <<- list(spec = spec, what = what, arguments = list(...), gives = lapply(gives, unname), tol = tol)
}
tight <- glm.control(epsilon = 1e-14, maxit = 100)
# Scoring converges slowly for a gamma model, and its deviance settles before its coefficients do.
gamma_fit <- function(formula) {
  fit <- glm(formula, Gamma("log"), d, control = tight)
  for (round in 1:10) fit <- do.call(glm, list(formula, Gamma("log"), d, start = coef(fit), control = tight))
  fit
}

# Means and contrasts, from emmeans's counterfactual grids.
by_emmeans <- function(spec, fit, ..., tol = 1e-6) {
  means <- emmeans(do.call(ref_grid, list(fit, counterfactuals = "arm", ...)), ~arm)
  table <- as.data.frame(summary(means))
  add(spec, "means", list(estimate = table[[2]], se = table$SE), column = "arm", tol = tol)
  scales <- list(difference = means, ratio = regrid(means, "log"))
  if (identical(fit$family$family, "binomial")) scales$odds <- regrid(means, "logit")
  for (scale in names(scales)) {
    table <- summary(contrast(scales[[scale]], "trt.vs.ctrl", adjust = "none"), infer = TRUE, type = "response")
    table <- as.data.frame(table)
    ends <- grep("CL$", names(table))
    gives <- list(estimate = table[[2]], se = table$SE, lower = table[[ends[1]]], upper = table[[ends[2]]], p = table$p.value)
    add(spec, "contrast", gives, column = "arm", scale = scale, tol = tol)
  }
}
by_emmeans("y ~ arm * x + ns(z, df=3)", lm(y ~ arm * x + ns(z, df = 3), d))
linear <- lm(y ~ arm * x + sex, d)
by_emmeans("y ~ arm * x + sex | se=robust", linear, vcov. = sandwich::vcovHC(linear))
by_emmeans("b ~ arm * x + sex", glm(b ~ arm * x + sex, binomial, d, control = tight))
by_emmeans("b ~ arm + x | family=binomial(link=probit)", glm(b ~ arm + x, binomial("probit"), d, control = tight))
by_emmeans("g ~ arm + x | family=gamma", gamma_fit(g ~ arm + x))
by_emmeans("k ~ arm + x | family=quasipoisson", glm(k ~ arm + x, quasipoisson, d, control = tight), df = n - 4)

# Classes: the delta method, by numerical derivatives of the packages' own predictions.
by_delta <- function(spec, theta, covariance, chances) {
  means <- function(theta) c(sapply(levels(d$arm), function(level) colMeans(chances(theta, transform(d, arm = factor(level, levels(d$arm)))))))
  gradient <- numDeriv::jacobian(means, theta)
  add(spec, "means", list(estimate = means(theta), se = sqrt(diag(gradient %*% covariance %*% t(gradient)))), column = "arm", tol = 1e-4)
}
odds <- ordinal::clm(factor(class) ~ arm + x, data = d)
cumulative <- function(cuts, eta) t(apply(cbind(0, plogis(matrix(cuts, n, 3, TRUE) - eta), 1), 1, diff))
ordinal_spec <- "class ~ arm + x | family=ordinal"
by_delta(ordinal_spec, coef(odds), vcov(odds), function(theta, rows) cumulative(theta[1:3], c(model.matrix(~arm + x, rows)[, -1] %*% theta[-(1:3)])))
several <- nnet::multinom(class ~ arm + x, d, Hess = TRUE, trace = FALSE, reltol = 1e-15, maxit = 1000)
by_delta("class ~ arm + x | family=multinomial", c(t(coef(several))), vcov(several), function(theta, rows) {
  prop.table(exp(cbind(0, model.matrix(~arm + x, rows) %*% matrix(theta, 4))), 1)
})

# Times: survfit's mean risk, and rms's hazard ratio between two values of a spline.
cox <- coxph(Surv(t, e) ~ arm + x + strata(sex), d)
risks <- sapply(levels(d$arm), function(level) 1 - mean(summary(survfit(cox, transform(d, arm = level)), times = 0.8)$surv))
add("Surv(t, e) ~ arm + x + strata(sex)", "means", list(estimate = risks), column = "arm", horizon = 0.8)
curve <- rms::cph(Surv(t, e) ~ arm + rms::rcs(x, c(-1, 0, 1)), d, eps = 1e-10)
found <- rms::contrast(curve, list(x = 1, arm = "a"), list(x = -0.5, arm = "a"))
add("Surv(t, e) ~ arm + rcs(x, parms=c(-1, 0, 1))", "contrast", list(estimate = exp(found$Contrast), lower = exp(found$Lower), p = found$Pvalue),
    column = "x", values = c(-0.5, 1), scale = "hazard", tol = 1e-5)

# Influence and inflation.
checked <- function(spec, fit) {
  add(spec, "influence", list(leverage = hatvalues(fit), residual = rstandard(fit), cooks_distance = cooks.distance(fit)), tol = 1e-5)
  add(spec, "vif", list(vif = car::vif(fit)[, 1]), tol = 1e-5)
}
checked("y ~ arm + x + ns(z, df=3) | weights=relative(w)", lm(y ~ arm + x + ns(z, df = 3), d, weights = w))
checked("k ~ arm + x + z | family=poisson", glm(k ~ arm + x + z, poisson, d, control = tight))
checked("k ~ arm + x + z | family=negbin", MASS::glm.nb(k ~ arm + x + z, d, control = glm.control(1e-12, 100)))
checked("g ~ arm + x + z | family=gamma", gamma_fit(g ~ arm + x + z))
checked("b ~ arm + x + z | family=binomial(link=cloglog)", glm(b ~ arm + x + z, binomial("cloglog"), d, control = tight))
add("y ~ x + z | absorb=site", "influence", with(list(fit = lm(y ~ x + z + factor(site), d)),
    list(leverage = hatvalues(fit), residual = rstandard(fit), cooks_distance = cooks.distance(fit))))
add("k ~ x + z | family=poisson | absorb=site", "influence", with(list(fit = glm(k ~ x + z + factor(site), poisson, d, control = tight)),
    list(leverage = hatvalues(fit), residual = rstandard(fit), cooks_distance = cooks.distance(fit))), tol = 1e-5)
cox <- coxph(Surv(t, e) ~ arm + x + z, d)
changes <- residuals(cox, "dfbeta")
add("Surv(t, e) ~ arm + x + z", "influence", list(residual = residuals(cox, "deviance"), cooks_distance = rowSums(changes %*% solve(vcov(cox)) * changes) / 4), tol = 1e-5)
add("Surv(t, e) ~ arm + x + z", "vif", list(vif = suppressWarnings(car::vif(cox))[, 1]), tol = 1e-5)
add("class ~ arm + x + z | family=ordinal", "vif", list(vif = car::vif(MASS::polr(factor(class) ~ arm + x + z, d, Hess = TRUE))[, 1]), tol = 1e-4)

# Proportional hazards, with ties too.
zph <- function(spec, fit) {
  table <- head(cox.zph(fit)$table, -1)
  add(spec, "tests", list(statistic = table[, 1], df = table[, 2], p = table[, 3]), of = "hazards", tol = 1e-5)
}
zph("Surv(t, e) ~ arm + ns(x, df=2) + strata(sex)", coxph(Surv(t, e) ~ arm + ns(x, df = 2) + strata(sex), d))
zph("Surv(ceiling(4 * t), e) ~ arm + x", coxph(Surv(ceiling(4 * t), e) ~ arm + x, d))
d$entry <- ifelse(d$t > 0.5 & d$z > 0, 0.5, 0)
zph("Surv(entry, t, e) ~ arm + x", coxph(Surv(entry, t, e) ~ arm + x, d))

# Proportional odds: the score test at clm's fit, with the expected information.
x <- model.matrix(~arm + x, d)[, -1]
wider <- function(theta) c(cumulative(theta[1:3], c(x %*% theta[4:6]) + cbind(0, x %*% matrix(theta[7:12], 3))))
theta <- c(coef(odds), rep(0, 6))
slopes <- numDeriv::jacobian(wider, theta)
score <- colSums(slopes * c(outer(d$class, 1:4, "==")) / wider(theta))
information <- crossprod(slopes / sqrt(wider(theta)))
statistic <- function(own) drop(score[c(1:6, own)] %*% solve(information[c(1:6, own), c(1:6, own)], score[c(1:6, own)]))
add(ordinal_spec, "tests", list(statistic = c(statistic(c(7, 8, 10, 11)), statistic(c(9, 12))), df = c(4, 2)), of = "odds", tol = 1e-5)

# Components.
for (scaled in c(TRUE, FALSE)) {
  options <- sprintf("(2, standardize=%s)", tolower(scaled))
  fit <- plsr(y ~ x + z + w + k, 2, data = d, scale = scaled, method = "oscorespls")
  gains <- c(fit$Yloadings)^2 * colSums(fit$scores^2)
  spec <- paste0("y ~ x + z + w + k | reduce=pls", options)
  add(spec, "scores", list(component1 = fit$scores[, 1], component2 = fit$scores[, 2]))
  add(spec, "loadings", list(component1 = fit$loadings[, 1], component2 = fit$loadings[, 2]))
  add(spec, "vip", list(vip = sqrt(4 * c(fit$loading.weights^2 %*% gains) / sum(gains))))
  fit <- pcr(y ~ x + z + w + k, 2, data = d, scale = scaled)
  signs <- apply(fit$loadings, 2, function(own) sign(own[which.max(abs(own))]))
  spec <- paste0("y ~ x + z + w + k | reduce=pcr", options)
  add(spec, "scores", list(component1 = signs[1] * fit$scores[, 1], component2 = signs[2] * fit$scores[, 2]))
  add(spec, "loadings", list(component1 = signs[1] * fit$loadings[, 1], component2 = signs[2] * fit$loadings[, 2]))
}

versions <- sapply(c("emmeans", "rms", "car", "survival", "ordinal", "pls"), function(name) format(packageVersion(name)))
writeLines(jsonlite::toJSON(list(versions = as.list(versions), data = as.list(d), cases = cases), auto_unbox = TRUE, digits = I(9)), "answers.json")
