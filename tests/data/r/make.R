# Writes the R files beside it: Rscript make.R
trial <- data.frame(
  y = c(1.5, NA, 4), n = c(1L, NA, 3L), ok = c(TRUE, NA, FALSE), region = c("NA", NA, "São Paulo"),
  dose = factor(c("low", NA, "high"), c("low ", "low", "high")),
  grade = ordered(c("b", "a", "b"), c("b", "a")),
  day = as.Date(c("1970-01-03", NA, "1969-12-31")),
  moment = as.POSIXct(c("1970-01-01 07:00", NA, "1970-01-01 19:00"), "America/New_York"),
  row.names = c("u", "v", "w")
)
trial$spectrum <- I(matrix(1:6, 3, dimnames = list(NULL, c("a", "b"))))
trial$smoker <- structure(
  c(2, 9, 1), labels = c(never = 1, daily = 2, refused = 9), na_values = 9,
  class = c("haven_labelled_spss", "haven_labelled", "vctrs_vctr", "double")
)
class(trial) <- c("tbl_df", "tbl", "data.frame")
other <- data.frame(z = 1:3)
saveRDS(trial, "trial.rds")
save(trial, other, file = "two.rda", compress = "xz")
save(other, version = 2, file = "one.rda", compress = "bzip2")
saveRDS(1:3, "vector.rds")

# Three rows of each kind of column, of which the last is missing.
library(lubridate)
columns <- data.frame(x = c(1, 3, NA))
columns$scaled <- scale(c(1, 2, 3))
columns$code <- as.character(c(1.5, 1e5, NA))
columns$site <- as.character(c(7L, 8L, NA))
columns$sequence <- 4:6
columns$sorted <- sort(c(2, 1, 3))
columns$latin <- iconv(c("é", "a b\n\"c\"?", NA), "UTF-8", "latin1")
columns$long <- bit64::as.integer64(c("9007199254740993", "-2", NA))
columns$local <- as.POSIXlt(c("1970-01-01 07:00", "1970-06-30 20:00", NA), "America/New_York")
columns$distant <- as.Date(c("9999-12-31", "1970-01-02", NA))
columns$idate <- data.table::as.IDate(c("1970-01-03", "1969-12-31", NA))
columns$month <- zoo::as.yearmon(c(1970 + 1 / 12, 1969, NA))
columns$hours <- as.difftime(c(6, 36, NA), units = "hours")
columns$clock <- hms::hms(hours = c(6, 36, NA))
columns$period <- days(c(0, 1, NA)) + hours(c(6, 12, NA))
columns$duration <- dhours(c(6, 36, NA))
columns$died <- haven::labelled(c(0L, 1L, NA), c(alive = 0L, dead = 1L))
columns$sex <- haven::labelled_spss(c("M", "F", "?"), c(Male = "M", Female = "F"), na_values = "?")
columns$never <- as.Date(c(0, -Inf, NA))
columns$nested <- list(1:5, "a", NULL)
columns$inner <- data.frame(a = 1:3, b = 4:6)
columns$bytes <- as.raw(1:3)
columns <- cbind(columns, twice = 1:3, twice = 4:6)
saveRDS(columns, "columns.rds")
saveRDS(columns, "columns.txt", ascii = TRUE, compress = FALSE)

# A workspace as a session leaves it, with the data frame last.
model <- lm(c(0, 1, 0, 1) ~ c(1, 2, 4, 3))
compiled <- compiler::cmpfun(function(x, unset) for (i in x) if (i > 1) sum(i, i))
kept <- list(baseenv(), .BaseNamespaceEnv, asNamespace("stats"), new.env(), as.raw(1:9), 1i, quote(a + b), sum)
counters <- paste0("v", 1:1200)
for (name in counters) assign(name, 1)
save(list = c("model", "compiled", "kept", counters, "other"), file = "workspace.rda", compress = "xz")

# The same follow-up in three of R's units, and as plain numbers.
weeks <- c(10, 52, 3, 80, 26, 52, 61, 17, 40, 95)
plain <- data.frame(t = weeks, dead = c(1, 1, 1, 0, 1, 0, 1, 1, 0, 1), x = c(2, 0, 1, -1, 3, 1, -2, 0, 2, 1))
plain$y <- 1 + 2 * weeks
plain$start <- as.Date("2020-01-01") + 1:10
plain$end <- plain$start + 7 * weeks
in_weeks <- transform(plain, t = as.difftime(weeks, units = "weeks"))
in_days <- transform(plain, t = as.difftime(7 * weeks, units = "days"))
in_hours <- transform(plain, t = as.difftime(168 * weeks, units = "hours"))
for (name in c("plain", "in_weeks", "in_days", "in_hours")) saveRDS(get(name), paste0(name, ".rds"))

# A formula is nested once for each term, and a sequence takes no room in a file.
formula <- reformulate(rep("x", 3000), "y")
sequence <- 1:2e9
save(formula, sequence, other, file = "deep.rda", compress = "xz")
saveRDS(data.frame(a = 1:1e9), "endless.rds")
