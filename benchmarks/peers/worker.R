# The peers in R, at their default settings. __init__.py has the protocol.
# A task takes the data and the request. It returns `run`, which is timed, and `answer`, which is not.

package <- commandArgs(trailingOnly = TRUE)
if (!all(c(package, "jsonlite") %in% .packages(all.available = TRUE))) quit()
suppressMessages(library(package, character.only = TRUE))
options(warn = -1)
# Loading these is no part of a task's time.
others <- switch(package, stats = c("survival", "MASS", "nnet"), glmnet = c("MASS", "statmod"), stabs = "glmnet")
for (other in others) requireNamespace(other, quietly = TRUE)

response <- function(d, r) {
  switch(r$family, cox = survival::Surv(d$time, d$y), multinomial = factor(d$y), ordinal = ordered(d$y), d$y)
}

# glmnet has its own quicker code for a family that is given by name. It cannot estimate theta.
family_of <- function(name) {
  switch(name, gamma = Gamma("log"), tweedie = statmod::tweedie(1.5, 0), probit = binomial("probit"),
         cloglog = binomial("cloglog"), negbin = MASS::negative.binomial(2), sub("quasi", "", name))
}

# A term with several columns becomes a matrix in the frame, and so enters and leaves whole.
as_frame <- function(d, r) {
  frame <- data.frame(row.names = seq_along(d$y))
  frame$y <- response(d, r)
  for (term in unique(d$terms)) frame[[paste0("x", term)]] <- d$x[, d$terms == term]
  frame
}

# The columns of a grouped job by their own names, with the groups as factors.
grouped_frame <- function(d, r) {
  frame <- setNames(as.data.frame(d$x), r$names)
  groups <- startsWith(r$names, "g")
  frame[groups] <- lapply(frame[groups], factor)
  cbind(frame, y = d$y)
}

# The call holds the frame itself, since step and dredge evaluate it again elsewhere.
mixed_model <- function(frame, r, ...) {
  if (r$family != "gaussian") return(lme4::glmer(as.formula(r$formula), frame, r$family))
  do.call(if (package == "lmerTest") lmerTest::lmer else lme4::lmer, list(as.formula(r$formula), frame, ...))
}

regression <- function(formula, frame, family) {
  # step() refits from the call, in the formula's environment.
  environment(formula) <- environment()
  eval(switch(family,
    gaussian = bquote(lm(.(formula), frame)),
    cox = bquote(survival::coxph(.(formula), frame)),
    multinomial = bquote(nnet::multinom(.(formula), frame, trace = FALSE, maxit = 1000)),
    ordinal = bquote(MASS::polr(.(formula), frame)),
    negbin = bquote(MASS::glm.nb(.(formula), frame)),
    bquote(glm(.(formula), family_of(family), frame))
  ))
}

run_step <- function(frame, family, method, k = 2) {
  full <- reformulate(names(frame)[-1], "y")
  start <- regression(if (method == "backward") full else y ~ 1, frame, family)
  walk <- if (family %in% c("multinomial", "ordinal", "negbin")) MASS::stepAIC else step
  walk(start, list(lower = ~1, upper = full), direction = sub("stepwise", "both", method), k = k, trace = 0)
}

tasks <- list(
  Penalised = function(d, r) {
    y <- response(d, r)
    family <- family_of(r$family)
    list(
      run = function() {
        if (!r$cv) return(glmnet(d$x, y, family, d$weights, alpha = r$alpha, lambda = r$lambdas))
        cv.glmnet(d$x, y, d$weights, family = family, alpha = r$alpha, lambda = r$lambdas,
                  foldid = d$folds, relax = r$relax, gamma = 0)
      },
      answer = function(fit) {
        path <- if (r$cv) fit$glmnet.fit else fit
        if (r$relax) path <- path$relaxed
        coef <- coef(path)
        coef <- if (is.list(coef)) do.call(rbind, lapply(coef, as.matrix)) else as.matrix(coef)
        # With theta fixed it solves another problem.
        if (r$family == "negbin") return(list())
        list(coef = if (r$family == "cox") rbind(0, coef) else coef, lambdas = path$lambda,
             values = if (r$relax) fit$relaxed$statlist[[1]]$cvm else fit$cvm)
      }
    )
  },

  Adaptive = function(d, r) {
    path <- function(rows, lambda = NULL) {
      x <- d$x[rows, ]
      pilot <- cv.glmnet(x, d$y[rows], alpha = as.numeric(ncol(x) > nrow(x) / 2))
      sizes <- abs(coef(pilot, s = "lambda.min")[-1]) * apply(x, 2, sd)
      glmnet(x, d$y[rows], penalty.factor = 1 / pmax(sizes, 1e-12), lambda = lambda)
    }
    run <- function() {
      whole <- path(TRUE)
      lapply(unique(d$folds), function(k) predict(path(d$folds != k, whole$lambda), d$x[d$folds == k, ]))
    }
    list(run = run, answer = function(fit) list())
  },

  Stability = function(d, r) list(
    run = function() stabsel(d$x, d$y, glmnet.lasso, cutoff = 0.75, PFER = 1, B = 50, assumption = "none"),
    answer = function(fit) list()
  ),

  TopSubsets = function(d, r) {
    frame <- as_frame(d, r)
    list(run = function() suppressMessages(dredge(lm(y ~ ., frame, na.action = na.fail))),
         answer = function(table) list(values = head(table$AICc, r$top)))
  },

  MixedFit = function(d, r) {
    frame <- grouped_frame(d, r)
    list(run = function() coef(summary(mixed_model(frame, r))), answer = function(table) list(values = table[, 2]))
  },

  MixedBackward = function(d, r) {
    frame <- grouped_frame(d, r)
    run <- function() {
      full <- mixed_model(frame, r)
      if (r$family == "gaussian") lmerTest::step(full, reduce.random = FALSE)
    }
    list(run = run, answer = function(steps) list())
  },

  MixedSubsets = function(d, r) {
    frame <- grouped_frame(d, r)
    list(run = function() suppressMessages(dredge(mixed_model(frame, r, REML = FALSE, na.action = "na.fail"))),
         answer = function(table) list(values = table$AICc))
  },

  MultiplyImputed = function(d, r) {
    frame <- as_frame(d, r)
    run <- function() {
      filled <- complete(mice(frame, r$times, printFlag = FALSE, seed = 1), "all")
      pool(lapply(filled, function(rows) lm(y ~ ., rows)))
    }
    list(run = run, answer = function(fit) list(values = fit$pooled$estimate))
  },

  EverySize = function(d, r) list(
    run = function() {
      regsubsets(d$x, d$y, nvmax = ncol(d$x), method = sub("subset", "exhaustive", r$method), really.big = TRUE)
    },
    answer = function(fit) list(values = fit$ress[, 1])
  ),

  BestSubset = function(d, r) {
    frame <- as_frame(d, r)
    n <- if (r$family == "cox") sum(d$y) else nrow(frame)
    list(run = function() run_step(frame, r$family, "backward", k = log(n)),
         answer = function(fit) list(values = BIC(fit)))
  },

  Steps = function(d, r) {
    frame <- as_frame(d, r)
    list(run = function() run_step(frame, r$family, r$method), answer = function(fit) list(values = AIC(fit)))
  },

  PValueSteps = function(d, r) {
    frame <- as_frame(d, r)
    run <- function() {
      family <- r$family
      model <- regression(reformulate(names(frame)[-1], "y"), frame, family)
      repeat {
        tests <- drop1(model, test = if (r$family == "gaussian") "F" else "LRT")[-1, ]
        p <- tests[[ncol(tests)]]
        if (!any(p > 0.1)) return(model)
        model <- update(model, paste(". ~ . -", rownames(tests)[which.max(p)]))
      }
    }
    list(run = run, answer = function(fit) list(values = deviance(fit)))
  },

  Components = function(d, r) list(
    run = function() {
      regress <- if (r$method == "pcr") pcr else plsr
      regress(y ~ x, min(r$count, ncol(d$x)), data = d[c("x", "y")], validation = "CV", segments = split(seq_along(d$y), d$folds))
    },
    answer = function(fit) list(values = fit$validation$PRESS / length(d$y))
  ),

  Absorbed = function(d, r) {
    frame <- data.frame(y = d$y, d$x)
    slopes <- names(frame)[1 + seq_len(r$slopes)]
    factors <- setdiff(names(frame)[-1], slopes)
    frame[factors] <- lapply(frame[factors], as.integer)
    formula <- as.formula(paste("y ~", paste(slopes, collapse = " + "), "|", paste(factors, collapse = " + ")))
    fitter <- if (r$family == "poisson") fepois else feols
    list(run = function() coeftable(fitter(formula, frame, cluster = factors[1], nthreads = 1, notes = FALSE)),
         answer = function(table) list(values = table[, 1]))
  },

  Smooths = function(d, r) {
    frame <- data.frame(y = d$y, d$x)
    formula <- reformulate(sprintf("s(%s, bs = 'cr')", names(frame)[-1]), "y")
    list(run = function() bam(formula, r$family, frame, select = r$selects, discrete = r$discrete),
         answer = function(fit) list(values = mean((d$y - fitted(fit))^2)))
  },

  HuberFit = function(d, r) {
    frame <- as_frame(d, r)
    list(run = function() summary(rlm(y ~ ., frame, scale.est = "Huber")), answer = function(fit) list(values = fit$sigma))
  },

  QuantileFit = function(d, r) {
    x <- cbind(1, d$x)
    loss <- function(e) sum(e * (r$tau - (e < 0)))
    list(run = function() rq.fit(x, d$y, r$tau, method = "pfn"),
         answer = function(fit) list(values = loss(d$y - x %*% fit$coefficients)))
  },

  QuantileLasso = function(d, r) {
    list(run = function() conquer.cv.reg(d$x, d$y, tau = r$tau, kfolds = 10), answer = function(fit) list(values = fit$deviance))
  },

  Contrasts = function(d, r) {
    frame <- as_frame(d, r)
    last <- ncol(frame)
    frame$g0 <- factor(frame[[last]] %*% seq_len(ncol(frame[[last]])))
    frame <- frame[-last]
    list(
      run = function() {
        fit <- regression(reformulate(names(frame)[-1], "y"), frame, r$family)
        means <- emmeans(do.call(ref_grid, list(fit, data = frame, counterfactuals = "g0")), ~g0)
        summary(contrast(means, "trt.vs.ctrl", adjust = "none"))
      },
      answer = function(table) list(values = table$SE)
    )
  },

  Diagnostics = function(d, r) {
    frame <- as_frame(d, r)
    list(
      run = function() {
        fit <- regression(reformulate(names(frame)[-1], "y"), frame, r$family)
        rows <- influence(fit, do.coef = FALSE)
        list(rows$hat, rstandard(fit, rows), cooks.distance(fit, rows), vif = vif(fit))
      },
      answer = function(found) list(values = found$vif)
    )
  },

  Errors = function(d, r) list(
    run = function() {
      if (r$family == "finegray") return(crr(d$time, d$y + 2 * d$competing, d$x))
      clogit(d$y ~ d$x + strata(d$sets))
    },
    answer = function(fit) list(values = sqrt(diag(fit$var)))
  ),

  Firth = function(d, r) {
    frame <- as_frame(d, r)
    list(run = function() logistf(y ~ ., frame),
         answer = function(fit) list(values = exp(c(coef(fit), fit$ci.lower, fit$ci.upper))))
  },

  Bootstrap = function(d, r) {
    frame <- as_frame(d, r)
    predictions <- function(rows) {
      if (r$method == "backward") return(predict(run_step(frame[rows, ], r$family, "backward"), frame, type = "response"))
      fit <- cv.glmnet(d$x[rows, ], d$y[rows], family = r$family, foldid = d$folds[rows])
      predict(fit, d$x, s = "lambda.min", type = "response")
    }
    errors <- function(rows) {
      squared <- (d$y - predictions(rows))^2
      sqrt(c(own = mean(squared[rows]), original = mean(squared)))
    }
    run <- function() {
      set.seed(1)
      resampled <- replicate(r$peer_times, errors(sample(nrow(frame), replace = TRUE)))
      errors(seq_along(d$y))[["own"]] + mean(resampled["original", ] - resampled["own", ])
    }
    list(run = run, answer = function(corrected) list(values = corrected))
  }
)

read_data <- function(folder) {
  files <- list.files(folder, "f64$", full.names = TRUE)
  d <- lapply(files, function(file) readBin(file, "double", file.size(file) / 8))
  names(d) <- sub(".f64", "", basename(files))
  shape <- c(length(d$y), length(d$terms))
  d$x <- if (is.null(d$indptr)) matrix(d$x, shape[1], dimnames = list(NULL, paste0("x", seq_len(shape[2]))))
         else Matrix::sparseMatrix(d$indices, p = d$indptr, x = d$data, dims = shape, index1 = FALSE)
  d
}

reply <- function(text) {
  cat(text, "\n")
  flush(stdout())
}

input <- file("stdin", "r")
reply(paste0(packageVersion(package), " (R ", getRversion(), ")"))
while (length(line <- readLines(input, 1))) {
  if (line == "run") {
    start <- Sys.time()
    # Whatever a task prints must not be taken for a reply.
    capture.output(result <- task$run())
    reply(as.numeric(Sys.time() - start, units = "secs"))
  } else if (line == "save") {
    answer <- task$answer(result)
    for (name in names(Filter(length, answer))) writeBin(as.double(answer[[name]]), file.path(folder, "answer", paste0(name, ".f64")))
    reply("saved")
  } else {
    folder <- sub("^load ", "", line)
    request <- jsonlite::read_json(file.path(folder, "request.json"), simplifyVector = TRUE)
    data <- read_data(folder)
    task <- tasks[[request$task]](data, request)
    invisible(gc())
    reply("loaded")
  }
}
