# Formulas mean what they mean to lm(). Two of the new penguins lie beyond the data, and one has missing values.

formula_case <- function(spec, data = "penguins", new = "new_penguins", r = spec, coefficients = FALSE) {
  frame <- read_data(data)
  # Unlike R, regspec learns its transforms from the rows that it fits.
  simplified <- formula(terms(as.formula(r), data = frame, simplify = TRUE))
  complete <- function(rows) rowSums(is.na(rows[all.vars(simplified)])) == 0
  model <- lm(simplified, frame[complete(frame), ])
  rows <- read_data(new)
  predicted <- suppressWarnings(predict(model, rows))
  case(list(spec = spec, data = data), NULL, n = nobs(model),
       chosen = c(deviance = deviance(model), size = model$rank - attr(terms(model), "intercept")),
       new = new, predicted = unname(predicted),
       coef_in_order = if (coefficients) I(unname(coef(model))))
}

# Short names keep the tables readable.
spelt_out <- function(text) {
  names <- c(Y = "body_mass_g", L = "bill_length_mm", D = "bill_depth_mm", F = "flipper_length_mm")
  for (short in names(names)) text <- gsub(sprintf("\\b%s\\b", short), names[[short]], text)
  text
}

operators <- c(
  "Y ~ 1", "Y ~ L + D", "Y ~ L + L + D - D", "Y ~ .", "Y ~ . - island - year", "Y ~ . - sex", "Y ~ L:D", "Y ~ L * D",
  "Y ~ L * species", "Y ~ L:species", "Y ~ species * sex", "Y ~ species:sex", "Y ~ sex + species:sex",
  "Y ~ species * sex * L", "Y ~ species * sex * L - species:sex:L", "Y ~ species * L - L", "Y ~ species / L",
  "Y ~ species / sex / L", "Y ~ (species + sex) / L", "Y ~ species / (L + D)", "Y ~ species + L %in% species",
  "Y ~ sex + (L + D) %in% sex", "Y ~ (L + D + species)^2", "Y ~ (L + D + F + sex)^3", "Y ~ (L + D)^2 - L:D", "Y ~ L^2",
  "Y ~ (L + D):(species + sex)", "Y ~ (L + sex) * (D + species)", "Y ~ (. - island - year)^2", "Y ~ . + L:sex",
  "Y ~ 0 + L", "Y ~ L - 1", "Y ~ -1 + species + sex", "Y ~ 0 + L + species", "Y ~ 0 + species:L", "Y ~ 0 + species * sex",
  "Y ~ 0 + L + 1", "Y ~ L + 0", "Y ~ L:sex + D:sex"
)
functions <- c(
  "log(Y) ~ log(L) + log2(D) + log10(F)", "log1p(Y) ~ log1p(L) + exp(D / 10)", "sqrt(Y) ~ sqrt(L) + abs(D - 17)",
  "Y ~ sin(L) + cos(2 * D)", "Y ~ pmin(L, 45) + pmax(D, 16, L / 3)", 'Y ~ ifelse(sex == "male", L, -D)',
  'Y ~ ifelse(L > 45, "long", "short") * D', "I(Y / 1000) ~ L + I(L^2) + I(L * D)", "Y ~ I(-L^2 + 2^-D) + I(2^3^0.5 * F)",
  "Y ~ I(L - D - F / 2 / 5)", "Y ~ I(L > 45) + I(D <= 17 & F >= 200)", 'Y ~ I(!(L < 40) | island != "Dream")',
  "Y ~ I(!L > 45 & D > 16)", "Y ~ I((L > 45) * (L - 45)) + L", "Y ~ I(1e-2 * L + .5)", "Y ~ log(L):species + log(L + D)",
  "Y ~ factor(year)", "Y ~ as.factor(year) * sex", "Y ~ factor(L > 45) + C(species)", "Y ~ L + offset(20 * F)",
  "log(Y) ~ species + offset(log(F)) + offset(D / 100)", "scale(Y) ~ . - year", "I(Y / F^2) ~ .",
  "Y ~ poly(L, 2) * sex", "Y ~ ns(L, df=3):species", "Y ~ bs(D, df=4) + ns(F, 2) * sex", "Y ~ poly(L, 2):poly(D, 2)"
)
with_coefficients <- c(
  "Y ~ scale(L) + scale(log(D))", "Y ~ scale(L, scale=FALSE) + scale(D, center=FALSE)", "Y ~ scale(L) * scale(D)",
  "Y ~ poly(L, 1)", "Y ~ poly(L, 3)", "Y ~ poly(F, degree=6) + sex", "Y ~ poly(L, 3, raw=TRUE)", "Y ~ poly(log(L), 2)",
  "Y ~ ns(L, df=1)", "Y ~ ns(L, df=4)", "Y ~ ns(F, 6) + sex", "Y ~ ns(L, knots=c(40, 48))",
  "Y ~ ns(L, knots=c(42, 46), Boundary.knots=c(36, 52))", "Y ~ bs(L)", "Y ~ bs(L, df=6)", "Y ~ bs(F, df=5, degree=2)",
  "Y ~ bs(L, knots=c(40, 48), degree=1)", "Y ~ bs(D, knots=17, Boundary.knots=c(10, 25))",
  "Y ~ cut(L, c(0, 40, 45, 100))", "Y ~ cut(F, breaks=c(100, 190, 210, 300), right=FALSE)", "Y ~ cut(L, c(-Inf, 42, Inf)) * sex",
  'Y ~ relevel(species, ref="Gentoo") + sex', 'Y ~ relevel(factor(year), ref="2009")', "Y ~ species * sex"
)
for (text in c(operators, functions)) formula_case(spelt_out(text))
for (text in with_coefficients) formula_case(spelt_out(text), coefficients = TRUE)

# R cuts new data at its own range, so the training rows are the new ones.
model <- lm(progression ~ cut(bmi, 4), read_data("diabetes"))
case(list(spec = "progression ~ cut(bmi, 4)", data = "diabetes"), NULL, coef_in_order = unname(coef(model)))

# Spellings that R lacks.
formula_case(spelt_out('Y ~ cols("bill_*")'), r = spelt_out("Y ~ L + D"), coefficients = TRUE)
formula_case(spelt_out("Y ~ cols(L, F) * sex"), r = spelt_out("Y ~ (L + D + F) * sex"))
formula_case(spelt_out("Y ~ C(year)"), r = spelt_out("Y ~ factor(year)"), coefficients = TRUE)

for (text in c("y ~ dose.mg * flag + pressão", "y ~ log(`waist (cm)`) + lambda + site")) {
  formula_case(text, "odd", "odd", coefficients = TRUE)
}
for (text in c("y ~ .", "y ~ (. - double_dose)^2", "y ~ 0 + flag + site")) formula_case(text, "odd", "odd")
