# Each criterion by its name in a spec, as a function of a refit(). Lower is better.

criteria <- function(s) {
  n <- s$n
  p <- ncol(s$x) - 1
  k <- function(m) m$size + 1 + s$gaussian
  bic <- function(m) m$AIC + (log(n) - 2) * k(m)
  every_family <- list(
    AIC = function(m) m$AIC,
    BIC = bic,
    AICc = function(m) m$AIC + 2 * k(m) * (k(m) + 1) / (n - k(m) - 1),
    EBIC = function(m) bic(m) + 2 * m$size * log(p)
  )
  if (!s$gaussian || p >= n - 1) return(every_family)
  variance <- sigma(regression(s))^2
  total <- refit(s, 1)$deviance
  c(every_family, list(
    Cp = function(m) (m$deviance + 2 * m$size * variance) / n,
    "BIC(sigma=full)" = function(m) (m$deviance + log(n) * m$size * variance) / n,
    GCV = function(m) m$deviance / n / (1 - (m$size + 1) / n)^2,
    adjR2 = function(m) m$deviance / (n - m$size - 1) / (total / (n - 1)) - 1
  ))
}
