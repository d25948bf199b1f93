# lm and glm tables, sandwich's HC3 errors, and logistf's fits.

for (s in c(studies, list(study("doctor_visits", "visits ~ .", "poisson", "family=poisson(dispersion=1)", weights = "counts")))) {
  # A second fit starts at the optimum, so that its working weights, and so its errors, are exact.
  model <- regression(s)
  if (!s$gaussian) model <- do.call(glm, modifyList(as.list(model$call)[-1], list(start = coef(model))))
  named <- function(values) setNames(as.vector(values), colnames(s$x))
  table <- cbind(coef(summary(model))[, -1], if (s$gaussian) confint(model) else confint.default(model))
  table <- setNames(lapply(1:5, function(j) named(table[, j])), c("se", "statistic", "p", "lower", "upper"))
  ratio <- c(binomial = "odds_ratio", poisson = "rate_ratio")[s$family$family]
  if (!s$gaussian) table[[ratio]] <- named(exp(coef(model)))[-1]
  chosen <- c(deviance = deviance(model), AIC = AIC(model), BIC = BIC(model))
  if (s$gaussian) chosen <- c(chosen, R2 = summary(model)$r.squared, adjR2 = summary(model)$adj.r.squared)
  case(s, if (s$weighted) "se=classical", n = s$n, terms = I(s$labels), coef = named(coef(model)), chosen = chosen, table = table)
  case(s, "se=robust", table = list(se = named(sqrt(diag(sandwich::vcovHC(model, "HC3"))))))
  case(s, c("cluster=cluster_id", "se=HC1"), table = list(se = named(sqrt(diag(sandwich::vcovCL(model, s$cluster_id))))))
}

s <- studies$penguins
chosen_rows <- take(s, s$frame$year > 2007 & s$frame$bill_depth_mm <= 20)
case(s, "rows=(year > 2007 & bill_depth_mm <= 20)", n = chosen_rows$n, coef = with_terms(chosen_rows, s$labels)$coef)

# logistf does not converge when fitted probabilities come very near 0 or 1, so these stay clear of that.
firth_studies <- list(
  study("breast_cancer", "diagnosis ~ texture_mean + smoothness_mean + symmetry_mean", "binomial", malignant),
  study("penguins", "sex ~ species + bill_length_mm + bill_depth_mm", "binomial", male, weights = "counts"),
  study("wide", "event ~ x5 + x17 + x1", "binomial"),
  # Only one species lives on Torgersen, so the ordinary fit does not exist.
  study("penguins", 'I(species == "Adelie") ~ island + bill_depth_mm', "binomial")
)
for (s in firth_studies) {
  y <- s$y + 0
  x <- s$x[, -1]
  fit <- logistf::logistf(
    y ~ x,
    control = logistf::logistf.control(maxit = 5000, lconv = 1e-10, gconv = 1e-8, xconv = 1e-9),
    plcontrol = logistf::logistpl.control(maxit = 5000, lconv = 1e-9, xconv = 1e-9)
  )
  stopifnot(fit$iter[[1]] < 5000, fit$pl.iter < 5000)
  named <- function(values) setNames(values, colnames(s$x))
  s$spec <- if (grepl("event=", s$spec)) sub('(event="\\w+")', "\\1, firth=true", s$spec)
            else paste(s$spec, "| family=binomial(firth=true)")
  case(s, NULL, coef = named(coef(fit)), table = list(lower = named(fit$ci.lower), upper = named(fit$ci.upper)))
}
