# What `regspec run "y ~ . | penalty=lasso" --data FILE` does, as a user of R would write it.
suppressMessages(library(glmnet))
frame <- read.csv(commandArgs(trailingOnly = TRUE))
fit <- cv.glmnet(as.matrix(frame[names(frame) != "y"]), frame$y)
print(coef(fit, s = "lambda.min"))
