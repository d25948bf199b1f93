# Writes smooths.json: fits by mgcv's gam, and the knots and columns of Hmisc's restricted cubic splines.
# Run from this folder: Rscript smooths.R
library(mgcv)
example <- function(name) {
  d <- read.csv(file.path("../../examples/data", paste0(name, ".csv")), stringsAsFactors = TRUE)
  d$wt <- 0.5 + seq_len(nrow(d)) %% 3
  d$site <- factor(seq_len(nrow(d)) %/% 20)
  d
}
s_cr <- function(text) as.formula(gsub("re\\(", "s(bs = 're', ", gsub("s\\(", "s(bs = 'cr', ", text)))
shown <- seq(1, 300, 25)

case <- function(data, spec, formula, family = gaussian(), weighted = FALSE) {
  d <- na.omit(example(data))
  if (!weighted) d$wt <- 1
  if (data == "recurrence" && grepl("Surv", spec)) d$wt <- d$recurred
  fit <- gam(s_cr(formula), family, d, weights = wt, method = "REML", control = list(newton = list(conv.tol = 1e-9)))
  predicted <- predict(fit, d[shown, ], se.fit = TRUE)
  smooths <- summary(fit)$s.table
  list(data = data, spec = spec, link = as.vector(predicted$fit), se = as.vector(predicted$se.fit),
       edf = I(unname(smooths[, "edf"])), p = I(unname(smooths[, "p-value"])))
}
same <- function(data, formula, clauses = "", ...) case(data, paste0(formula, clauses), formula, ...)

fits <- list(
  same("diabetes", "progression ~ s(bmi) + s(age) + s(glucose, k=6) + sex"),
  same("diabetes", "progression ~ s(bmi) + s(age)", " | weights=wt | se=classical", weighted = TRUE),
  same("diabetes", "progression ~ s(age, by=bmi)"),
  same("penguins", "body_mass_g ~ sex + s(bill_length_mm, by=sex)"),
  same("diabetes", "progression ~ s(bmi) + s(age)", " | family=gamma", family = Gamma("log")),
  same("recurrence", "recurred ~ s(age) + s(nodes) + grade", " | family=binomial", family = binomial()),
  same("recurrence", "recurred ~ s(age) + s(nodes)", " | family=binomial(link=probit)", family = binomial("probit")),
  same("recurrence", "nodes ~ s(size_mm) + s(age)", " | family=poisson(dispersion=1)", family = poisson()),
  same("recurrence", "nodes ~ s(size_mm) + s(age)", " | family=quasipoisson", family = quasipoisson()),
  same("recurrence", "nodes ~ s(size_mm) + s(age)", " | family=negbin", family = nb()),
  case("recurrence", "Surv(days, recurred) ~ s(age) + s(nodes) | family=cox(ties=breslow)", "days ~ s(age) + s(nodes)", cox.ph()),
  case("penguins", "body_mass_g ~ s(flipper_length_mm) + (1 | site)", "body_mass_g ~ s(flipper_length_mm) + re(site)")
)

columns <- list(spread = (1:200)^2, few_rows = 1:50, tied_low = c(rep(0, 50), 1:200), tied_high = c(1:200, rep(300, 50)),
                tied_both = c(rep(0, 50), 1:200, rep(300, 50)), tied_few = c(rep(0, 10), 1:40), six = rep(1:6, 30))
restricted <- list()
for (name in names(columns)) for (count in c(3, 4, 5, 7)) {
  x <- columns[[name]]
  basis <- suppressWarnings(Hmisc::rcspline.eval(x, nk = count, inclx = TRUE))
  y <- sin(seq_along(x))
  restricted[[length(restricted) + 1]] <- list(column = name, count = count, coef = unname(coef(lm(y ~ basis))))
}
jsonlite::write_json(list(fits = fits, columns = columns, restricted = restricted), "smooths.json", digits = 10, auto_unbox = TRUE)
