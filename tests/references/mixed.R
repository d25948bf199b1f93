# Writes mixed.json: gaussian mixed models by lme4 and lmerTest. Run it in this folder.
suppressMessages({library(lmerTest); library(jsonlite)})
set.seed(4)
n <- 150
d <- data.frame(g = sample(14, n, TRUE, prob = 14:1), h = sample(6, n, TRUE), k = sample(2, n, TRUE),
                x = round(rnorm(n, 2), 2), f = sample(c("a", "b", "c"), n, TRUE), w = runif(n, 0.5, 2))
d$w <- d$w / mean(d$w)
d$u <- round(rnorm(14), 2)[d$g]
d$y <- round(with(d, x + rnorm(14, 0, 2)[g] + rnorm(14)[g] * x + rnorm(6)[h] + rnorm(28)[2 * g - k + 1] + rnorm(n)), 2)
control <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10))

one <- function(random, weighted = FALSE) {
  formula <- paste("y ~ x + f + u +", random)
  e <- transform(d, g = factor(g), h = factor(h), k = factor(k), w = if (weighted) w else 1)
  m <- lmer(as.formula(formula), e, weights = w, control = control)
  stopifnot(!isSingular(m))
  table <- coef(summary(m))
  tests <- anova(m, type = 2)
  parts <- as.data.frame(VarCorr(m))
  effects <- as.data.frame(ranef(m))
  list(spec = paste0(formula, if (weighted) " | weights=w | se=classical"),
       estimate = table[, 1], se = table[, 2], df = table[, 3], F = tests[, 5], p = tests[, 6],
       sd = sort(parts$sdcor[is.na(parts$var2)]), correlations = I(parts$sdcor[!is.na(parts$var2)]),
       effects = sort(effects$condval), effect_errors = sort(effects$condsd), fitted = fitted(m)[1:10],
       AIC = AIC(lmer(as.formula(formula), e, weights = w, control = control, REML = FALSE)))
}
randoms <- c("(1 | g)", "(x | g)", "(0 + x | g)", "(x || g)", "(1 | g:k)", "(1 | g/k)", "(x | g) + (1 | h)")
cases <- c(lapply(randoms, one), list(one("(1 | g) + (1 | h)", weighted = TRUE)))
versions <- paste("lme4", packageVersion("lme4"), "and lmerTest", packageVersion("lmerTest"))
writeLines(toJSON(list(made_with = versions, data = as.list(d), cases = cases), digits = I(9), auto_unbox = TRUE), "mixed.json")
