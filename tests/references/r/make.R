# Writes the simulated data and every stored result from R. From tests/references: Rscript r/make.R [KIND...]

suppressMessages({
  library(glmnet)
  library(splines)
})
for (file in c("simulate", "studies", "resampling", "criteria", "searches")) source(sprintf("r/%s.R", file))

kinds <- commandArgs(trailingOnly = TRUE)
if (!length(kinds)) kinds <- c("plain", "selection", "penalties", "components", "validation", "formulas", "families")
packages <- c("glmnet", "leaps", "pls", "logistf", "sandwich", "survival", "riskRegression", "nnet", "ordinal", "MASS")
packages <- intersect(packages, rownames(installed.packages()))
versions <- c(R = format(getRversion()), sapply(packages, function(name) format(packageVersion(name))))

# A named vector becomes an object, and I() keeps a vector of length one a list.
as_json <- function(value) {
  objects <- function(x) if (is.list(x)) lapply(x, objects) else if (is.null(names(x))) x else as.list(x)
  jsonlite::toJSON(objects(value), auto_unbox = TRUE, digits = I(9), na = "null")
}

for (kind in kinds) {
  cases <- character()
  # Records what regspec must give for the study's formula with these clauses.
  case <- function(study, clauses, ...) {
    spec <- paste(c(study$spec, clauses), collapse = " | ")
    # R's criteria take weights for precisions.
    by_information <- grepl("select=\\w+\\(criterion=(AIC|BIC|EBIC|Cp|GCV|adjR2|pvalue)", spec)
    if (isTRUE(study$weighted) && by_information) spec <- paste(spec, "| se=classical")
    cases <<- c(cases, as_json(Filter(Negate(is.null), list(spec = spec, data = study$data, ...))))
  }
  source(sprintf("r/cases_%s.R", kind))
  lines <- c(sprintf('{"versions":%s,"cases":[', as_json(versions)), paste(cases, collapse = ",\n"), "]}")
  writeLines(lines, sprintf("results/%s.json", kind))
}
