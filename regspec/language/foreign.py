"""A user who writes another tool's word is told what to write here instead."""

import re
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
    "family=binomial": "logit logistic lrm",
    "family=binomial(link=probit)": "probit",
    "family=gaussian": "normal linear regress reg",
    "criterion=pvalue(enter=..., remove=...)": "slentry slstay pin pout",
    "lambda=": "s",
    "family=cox": "coxph cph survival stcox",
    "family=finegray": "crr cmprsk stcrreg",
    "family=multinomial": "multinom mlogit",
    "family=ordinal": "polr ologit clm",
    "family=poisson": "poisson",
    "family=negbin": "nb glm.nb negative.binomial negativebinomial nbinom nbinom2 nbreg",
    "family=quantile(0.5)": "tau rq qreg sqreg",
    "absorb=id + year": "fe feols fepois xtreg areg reghdfe",
    "cluster=id, or se=robust": "vce vcov",
    "select=subset(within=6)": "dredge",
    "select=subset(within=6, average=true)": "model.avg",
    "AIC, AICc or BIC, which allow for overdispersion by themselves": "qaic qaicc qbic",
    "(1 | g) in the formula for a random effect": "re random lmer glmer mixed melogit",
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
_POINTERS |= dict.fromkeys(
    ("log", "identity"), " Whatever the link, contrast= gives ratios and differences of means, such as risks."
)
_POINTERS["subset"] = " Write select=subset for best subset, or rows=(condition) to use some of the rows."

NO_INSTRUMENTS = "regspec has no instrumental variables: see R's ivreg, or Python's linearmodels."
NO_PARAMETRIC_SURVIVAL = (
    "regspec has no parametric survival models. family=cox needs no distribution, and predicts risks, "
    "medians and restricted means. To extrapolate, see R's survreg or flexsurv."
)
# What users look for and regspec does not do, with the words by which they ask for it.
_LACKING = {
    (
        "regspec has no survey designs. weights=relative(w) with cluster= allows for the weights and the "
        "primary sampling units. For strata, finite populations or replicate weights, see R's survey."
    ): "survey design svydesign svyglm svycoxph svy svyset fpc psu ids repweights pweight pw sampling",
    (
        "regspec has no zero-inflated or hurdle models. family=negbin often accounts for many zeros among "
        "counts, and family=tweedie among amounts. Otherwise see R's glmmTMB or pscl."
    ): (
        "zip zinb zi ziformula zeroinfl zeroinflated zero_inflated zero_inflated_poisson "
        "zero_inflated_negbinomial inflate hurdle churdle hurdle_poisson truncated_poisson truncated_nbinom2"
    ),
    NO_INSTRUMENTS: "iv ivreg ivreg2 ivregress xtivreg iv_robust instrument instruments endog tsls 2sls",
    (
        "regspec has no effects that vary smoothly with time. Cut the follow-up into periods with "
        "Surv(start, stop, status) and write x:strata(period), or see tt() in R's survival."
    ): "tt tvc texp timevar timecox aalen",
    NO_PARAMETRIC_SURVIVAL: (
        "survreg flexsurv flexsurvreg flexsurvspline psm streg stpm2 aft dist distribution "
        "weibull exponential loglogistic gompertz gengamma"
    ),
}
_WHY_NOT = {word: f" {reason}" for reason, words in _LACKING.items() for word in words.split()}
_POINTERS |= _WHY_NOT
_POINTERS["lognormal"] = f" For an amount, write log(y) ~. For a time, note that {NO_PARAMETRIC_SURVIVAL}"
_POINTERS["strata"] = f" For times or matched sets, write strata(g) in the formula.{_WHY_NOT['survey']}"

# These match the start of a line: fit <- stats::lm(y ~ x), and svy: regress y x.
_R_CALL = re.compile(r"\s*(?:[\w.]+\s*(?:<-|=)\s*)?(?:\w+::)?([\w.]+)\([^~]*$")
_STATA_COMMAND = re.compile(r"\s*([a-z]\w*):?\s+\w[^~]*$")
# These match the text before a fault, or around it, and capture the other tool's word.
_STATA_WEIGHT = re.compile(r"\[\s*(pw|pweight)\s*=")
_OPTION_OR_FORMULA = re.compile(r"[|,]\s*([\w.]{1,30})\s*(?:\(|=\s*~)$")
_IN_A_PACKAGE = re.compile(r"::([\w.]+)\(")
_TWO_STAGES = re.compile(r"\b(2sls)$", re.IGNORECASE)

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
    "lag(x, year, id)": "l shift",
    "I(x - lag(x, year, id))": "d diff",
    "ave(x, id)": "between",
}
_FUNCTIONS = {name: ours for ours, names in _FUNCTIONS_INSTEAD.items() for name in names.split()}
_R_FUNCTIONS = ("cor", "cov", "col", "cat", "sum", "sort", "signif", "row", "is", "mad", "map", "c")


def pointer(word: str) -> str:
    """Return advice on a word that the language lacks, as a sentence with a leading space, or else ""."""
    return _POINTERS.get(word.casefold(), "")


def syntax_pointer(before: str, token: str, after: str) -> str:
    """Return the message for a line in another tool's syntax, which fails at this token, or else ""."""
    ours = "A spec is a formula and its clauses, as in y ~ x | family=binomial"
    if token == "~" and before.count("(") > before.count(")") and (call := _R_CALL.match(before)):
        return f"{ours}, with no {call[1]}() around it.{pointer(call[1])}"
    if (command := _STATA_COMMAND.match(before + token + after)) and pointer(command[1]):
        return f"{ours}.{pointer(command[1])}"
    if (qualified := _IN_A_PACKAGE.match(before[-1:] + token + after)) and qualified[1] in _WHY_NOT:
        return _WHY_NOT[qualified[1]].strip()
    found = (
        _STATA_WEIGHT.match(token + after)
        or _OPTION_OR_FORMULA.search(before + token)
        or _TWO_STAGES.search(before + token)
    )
    if found and pointer(found[1]):
        return f"{found[1]} is not a word of this language.{pointer(found[1])}"
    return ""


def prefix_pointer(name: str) -> str:
    """Returns advice on a name with one of Stata's operators, such as i.region, or else ""."""
    prefix, _, column = name.partition(".")
    ours = {
        "i": f"factor({column})",
        "c": column,
        "l": f"lag({column}, year, id)",
        "d": f"I({column} - lag({column}, year, id))",
    }
    if column and prefix.casefold() in ours:
        return f" Stata's {name} is {ours[prefix.casefold()]} here."
    return ""


def function_pointer(name: str, ours: Iterable[str]) -> str:
    """Return advice on a function that formulas lack. One of R's is not taken for a misspelling."""
    if name.casefold() in _FUNCTIONS:
        return f" Write {_FUNCTIONS[name.casefold()]}."
    if name.casefold() in _WHY_NOT:
        return _WHY_NOT[name.casefold()]
    return "" if name in _R_FUNCTIONS else did_you_mean(name, ours)
