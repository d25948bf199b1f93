# Times to an event, classes, and skewed or overdispersed responses.

suppressMessages({
  library(survival)
  library(riskRegression)
})
with_rules <- function(name) {
  frame <- read_data(name)
  cbind(frame, by_rule(nrow(frame)), entry = (seq_len(nrow(frame)) - 1) %% 3 * 3.5)
}
named <- function(values) {
  levels <- "^(grade|hormone_therapy|health|deductible|sex)(.+)"
  setNames(as.vector(values), sub(levels, "\\1[\\2]", names(values)))
}
errors <- function(model, scale = 1) list(se = named(sqrt(diag(vcov(model)) * scale)))
every_100th <- function(frame) frame[seq(1, nrow(frame), 100), ]

# Whole months make many ties.
trial <- with_rules("recurrence")
terms <- "hormone_therapy + age + grade + nodes + progesterone"
for (response in c("Surv(ceiling(days / 30), recurred)", "Surv(entry * days / 9, days, recurred)")) {
  for (strata in c("", " + strata(menopause)")) for (ties in c("efron", "breslow")) {
    text <- paste0(response, " ~ ", terms, strata)
    s <- list(data = "recurrence", spec = sprintf("%s | family=cox(ties=%s)", text, ties))
    fitted <- function(rows, ...) coxph(as.formula(text), rows, ties = ties, eps = 1e-11, x = TRUE, ...)
    model <- fitted(trial)
    times <- c(6, 24, 60) * if (grepl("entry", response)) 30 else 1
    shares <- t(sapply(seq(1, nrow(trial), 100), function(row) summary(survfit(model, trial[row, ]), times)$surv))
    drift <- cox.zph(model)$table["GLOBAL", "p"]
    case(s, NULL, coef = named(coef(model)), table = errors(model), chosen = c(AIC = AIC(model), BIC = BIC(model)),
         survival = list(times = times, shares = shares), drift = if (drift < 0.05) signif(drift, 2))

    copied <- fitted(trial[rep(seq_len(nrow(trial)), trial$copies), ])
    case(s, "weights=counts(copies)", coef = named(coef(copied)), table = errors(copied))
    weighted <- coxph(as.formula(text), trial, weights = wt / mean(wt), cluster = cluster_id, ties = ties, eps = 1e-11)
    clusters <- length(unique(trial$cluster_id))
    case(s, c("weights=wt", "cluster=cluster_id", "se=HC1"), coef = named(coef(weighted)),
         table = errors(weighted, clusters / (clusters - 1)))

    training <- fitted(trial[!trial$held, ])
    held <- trial[trial$held, ]
    held$eta <- drop(model.matrix(as.formula(paste("~", terms)), held)[, -1] %*% coef(training))
    again <- coxph(as.formula(paste0(response, " ~ eta", strata)), held, ties = ties, eps = 1e-11)
    case(s, "validate=holdout(held)",
         validated = c(concordance = again$concordance[["concordance"]], calibration_slope = coef(again)[["eta"]]))
  }
}

trial$months <- ceiling(trial$days / 30)
training <- coxph(as.formula(paste("Surv(months, recurred) ~", terms)), trial[!trial$held, ], x = TRUE)
held <- trial[trial$held, ]
risks <- 1 - drop(summary(survfit(training, held), 36)$surv)
# A row censored at the horizon is known to have survived it, which Score sees only if it is censored later.
held$months[held$months == 36 & held$recurred == 0] <- 36.5
scores <- Score(list(risks), Hist(months, recurred) ~ 1, held, times = 36, null.model = FALSE, se.fit = FALSE)
case(list(data = "recurrence", spec = paste("Surv(ceiling(days / 30), recurred) ~", terms)),
     c("family=cox(horizon=36)", "validate=holdout(held)"),
     validated = c(auc = scores$AUC$score$AUC, brier = scores$Brier$score$Brier))

text <- "grade ~ age + log(size_mm) + log1p(progesterone) + hormone_therapy"
model <- nnet::multinom(as.formula(text), trial, trace = FALSE, reltol = 1e-15, maxit = 1000)
case(list(data = "recurrence", spec = text), NULL, chosen = c(AIC = AIC(model), BIC = BIC(model)),
     probabilities = unname(predict(model, every_100th(trial), "probs")), tol = 1e-5)
x <- model.matrix(as.formula(text), trial)[, -1]
for (alpha in c(0, 0.5, 1)) {
  model <- glmnet(x, trial$grade, "multinomial", alpha = alpha, lambda = 0.01, control = list(thresh = 1e-20, maxit = 1e7))
  case(list(data = "recurrence", spec = text), sprintf("penalty=enet(alpha=%g, lambda=0.01)", alpha),
       probabilities = unname(predict(model, every_100th(x), type = "response")[, , 1]), tol = 1e-5)
}
model <- ordinal::clm(as.formula(text), data = trial, gradTol = 1e-10)
case(list(data = "recurrence", spec = text), 'family=ordinal(levels=c("I", "II", "III"))', coef = named(coef(model)),
     table = errors(model), chosen = c(AIC = AIC(model)),
     probabilities = unname(predict(model, every_100th(trial)[names(trial) != "grade"])$fit))

visits <- with_rules("doctor_visits")
terms <- "log_incentive + deductible + chronic_diseases + health"
closely <- glm.control(1e-13, 200)
model <- MASS::glm.nb(as.formula(paste("visits ~", terms)), visits, control = closely)
case(list(data = "doctor_visits", spec = paste("visits ~", terms)), "family=negbin", coef = named(coef(model)),
     table = errors(model), chosen = c(theta = model$theta, AIC = AIC(model), deviance = deviance(model)))
glms <- list(
  list("visits", "quasipoisson", quasipoisson()),
  list("visits", "poisson | se=classical", quasipoisson()), # it is overdispersed
  list("visits", "poisson(dispersion=1)", poisson()),
  list("I(visits + 0.5)", "Gamma(link=log)", Gamma("log")),
  list("visits", "tweedie(power=1.3)", statmod::tweedie(1.3, 0)),
  list("I(pmin(visits, 10) / 10)", "quasibinomial", quasibinomial()),
  list("I(visits > 0)", "binomial(link=probit)", binomial("probit")),
  list("I(visits > 0)", "binomial(link=cloglog)", binomial("cloglog"))
)
for (each in glms) {
  text <- paste(each[[1]], "~", terms)
  model <- glm(as.formula(text), each[[3]], visits, control = closely)
  tests <- summary(model)$coefficients
  has_likelihood <- !is.na(model$aic)
  case(list(data = "doctor_visits", spec = text), paste0("family=", each[[2]]), coef = named(coef(model)),
       table = list(se = named(tests[, 2]), p = named(tests[, 4])), tol = 1e-5,
       chosen = c(deviance = deviance(model), AIC = if (has_likelihood) AIC(model)))
}
for (each in list(list("I(visits / copies)", "poisson", poisson()), list("I(pmin(visits, copies) / copies)", "binomial", binomial()))) {
  text <- paste(each[[1]], "~", terms)
  model <- suppressWarnings(glm(as.formula(text), each[[3]], visits, weights = copies, control = closely))
  case(list(data = "doctor_visits", spec = text), c(sprintf("family=%s(dispersion=1)", each[[2]]), "weights=copies"),
       coef = named(coef(model)), table = errors(model), chosen = c(deviance = deviance(model)))
}
