# Small data sets of the kinds that examples/data lacks.

save_data <- function(frame, name) write.csv(frame, sprintf("data/%s.csv", name), row.names = FALSE, quote = FALSE)
set.seed(1)

# More columns than rows.
x <- round(matrix(rnorm(50 * 80), 50, dimnames = list(NULL, paste0("x", 1:80))) + 0.5 * rnorm(50), 2)
signal <- 3 * x[, 5] - 2 * x[, 17] + 2 * x[, 60]
save_data(data.frame(x, y = round(signal + rnorm(50), 2), event = rbinom(50, 1, plogis(signal))), "wide")

# Counts out of an exposure.
claims <- expand.grid(district = paste0("d", 1:4), car = c("large", "medium", "small"), age = seq(20, 65, 5))
claims$mileage <- round(rgamma(120, 8), 1)
claims$rain <- round(runif(120), 2)
claims$policies <- 20 + rpois(120, 30 * rexp(120))
rate <- with(claims, plogis(-1 - 0.025 * age + 0.4 * (car == "large") + 0.04 * mileage))
claims$claims <- rbinom(120, claims$policies, rate)
save_data(claims[sample(120), ], "claims")

# Awkward names, a boolean, labels in mixed case, and an aliased column.
odd <- data.frame(dose.mg = round(runif(40, 1, 9), 1), "pressão" = round(rnorm(40), 2), "waist (cm)" = rpois(40, 80),
                  lambda = round(rnorm(40), 2), flag = runif(40) < 0.5,
                  site = sample(c("Zurich", "bern", "Évian"), 40, TRUE), check.names = FALSE)
odd$double_dose <- 2 * odd$dose.mg
odd$y <- round(odd$dose.mg + odd$flag + rnorm(40), 2)
save_data(odd, "odd")
