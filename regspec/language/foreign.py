"""A user who writes another tool's word is told what to write here instead."""

from collections.abc import Iterable

from regspec.errors import did_you_mean

_INSTEAD = {
    "select=subset": "exhaustive regsubsets bestsubset best_subset leaps",
    "select=stepwise": "both step stepaic",
    "select=hybrid": "seqrep",
    "penalty=enet": "elasticnet elastic_net elastic.net elnet",
    "penalty=lasso": "l1",
    "penalty=ridge": "l2",
    "penalty=lasso, ridge or enet": "glmnet cv.glmnet",
    "max=": "nvmax dfmax max_features",
    "penalty=enet(alpha=...)": "l1_ratio mixture",
    "cv(folds=...)": "foldid nfolds kfold n_splits segments",
    "cv(metric=...)": "type.measure scoring",
    "cv(rule=1se)": "lambda.1se",
    "cv(rule=min)": "lambda.min",
    "lambda=grid(lo, hi, n)": "nlambda lambda.min.ratio alphas n_alphas seq",
    "components=": "ncomp n_components",
    "reduce=pls": "plsr",
    "reduce=pcr": "pca",
    "standardize=": "scale normalize standardise",
    "select=forward, backward or stepwise": "direction",
    "select=, penalty= or reduce=": "method",
    "keep=": "force.in",
    "factors=c(age=0.2) in the penalty, or keep=": "penalty.factor",
    "positive=": "lower.limits",
    "negative=": "upper.limits",
    "penalty=mcp or scad": "ncvreg cv.ncvreg",
    "rows=(condition)": "where filter",
    "missing=": "na.action",
    "seed=": "random_state set.seed",
    "- 1 in the formula to remove the intercept": "intercept fit_intercept",
    "offset(...) in the formula": "offset",
    "family=binomial": "logit",
    "family=binomial(link=probit)": "probit",
    "family=gaussian": "normal linear",
    "criterion=pvalue(enter=..., remove=...)": "slentry slstay pin pout",
    "lambda=": "s",
    "family=cox": "coxph cph survival",
    "family=finegray": "crr cmprsk stcrreg",
    "family=multinomial": "multinom",
    "family=ordinal": "polr",
    "family=negbin": "nb glm.nb negative.binomial negativebinomial nbinom",
    "select=subset(within=6)": "dredge",
    "select=subset(within=6, average=true)": "model.avg",
    "AIC, AICc or BIC, which allow for overdispersion by themselves": "qaic qaicc qbic",
    "(1 | g) in the formula for a random effect": "re random",
    "missing=multiple(20)": "mice pmm",
    "missing=drop": "na.omit omit na.exclude",
    "missing=error": "na.fail",
    "missing=impute(median)": "median",
}
_POINTERS = {word: f" Write {ours}." for ours, words in _INSTEAD.items() for word in words.split()}
# Our own words, for when they turn up under the wrong clause.
_HOMES = {
    "select={}": "subset forward backward stepwise hybrid",
    "penalty={}": "ridge lasso enet mcp scad",
    "reduce={}": "pcr pls",
    "it inside the method, as in select=forward(criterion=BIC)": "criterion",
}
_POINTERS |= {w: f" Write {home.format(w)}." for home, words in _HOMES.items() for w in words.split()}
_POINTERS["subset"] = " Write select=subset for best subset, or rows=(condition) to use some of the rows."

NO_INSTRUMENTS = "regspec has no instrumental variables: see R's ivreg, or Python's linearmodels."
# What users look for and regspec does not do, with the words by which they ask for it.
_LACKING = {
    (
        "regspec has no survey designs. weights=relative(w) with cluster= allows for the weights and the "
        "primary sampling units. For strata, finite populations or replicate weights, see R's survey."
    ): "survey design svydesign svyglm svy fpc psu ids repweights pweight",
    (
        "regspec has no zero-inflated or hurdle models. family=negbin often accounts for many zeros among "
        "counts, and family=tweedie among amounts. Otherwise see R's glmmTMB or pscl."
    ): "zip zinb zi ziformula zeroinfl zeroinflated zero_inflated hurdle",
    NO_INSTRUMENTS: "iv ivreg instrument instruments endog tsls",
    (
        "regspec has no effects that vary smoothly with time. Cut the follow-up into periods with "
        "Surv(start, stop, status) and write x:strata(period), or see tt() in R's survival."
    ): "tt tvc timevar",
    (
        "regspec has no parametric survival models. family=cox needs no distribution, and predicts risks, "
        "medians and restricted means. To extrapolate, see R's survreg or flexsurv."
    ): "survreg flexsurv aft dist weibull exponential loglogistic gompertz",
}
_WHY_NOT = {word: f" {reason}" for reason, words in _LACKING.items() for word in words.split()}
_POINTERS |= _WHY_NOT

_FUNCTIONS_INSTEAD = {
    "s() for a smooth of one column, or an interaction of ns() terms": "te ti t2",
    "s()": "cr lo pspline",
    "ns()": "nsk",
    "bs(x, knots=..., degree=1)": "lsp",
    "poly(x, 2, raw=true)": "pol",
    "relevel(x, ref=...)": "treatment fct_relevel",
    "C(x, contr.sum)": "contr.sum",
    "factor()": "as.character catg as_factor",
    "ordered()": "as.ordered scored",
    "as.numeric()": "as.double",
    "ifelse()": "if_else case_when where",
    "cut()": "cut2 ntile qcut",
    "log()": "ln np.log",
    "log(p / (1 - p))": "logit qlogis",
    "ceiling()": "ceil",
    "sd()": "std",
    "sd(x)^2": "var",
    "scale()": "standardize center zscore",
    "is.na()": "isna isnull is.nan",
    "I()": "asis",
    "the name in back-ticks": "q",
    "cluster= as a clause": "cluster",
    "(1 | g)": "frailty",
    "c(min(x), max(x))": "range",
}
_FUNCTIONS = {name: ours for ours, names in _FUNCTIONS_INSTEAD.items() for name in names.split()}
_R_FUNCTIONS = ("lag", "cor", "cov", "col", "cat", "sum", "sort", "signif", "row", "is", "mad", "map", "c")


def pointer(word: str) -> str:
    """Returns advice on a word that the language lacks, as a sentence with a leading space, or else ""."""
    return _POINTERS.get(word.casefold(), "")


def function_pointer(name: str, ours: Iterable[str]) -> str:
    """Returns advice on a function that formulas lack. One of R's is not taken for a misspelling."""
    if name.casefold() in _FUNCTIONS:
        return f" Write {_FUNCTIONS[name.casefold()]}."
    if name.casefold() in _WHY_NOT:
        return _WHY_NOT[name.casefold()]
    return "" if name in _R_FUNCTIONS else did_you_mean(name, ours)
