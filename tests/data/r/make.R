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
