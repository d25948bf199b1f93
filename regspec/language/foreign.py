"""Other tools' words, and what to write here instead."""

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
    "keep=": "force.in penalty.factor",
    "rows=(condition)": "where filter",
    "missing=": "na.action",
    "seed=": "random_state set.seed",
    "- 1 in the formula to remove the intercept": "intercept fit_intercept",
    "offset(...) in the formula": "offset",
    "family=binomial": "logit",
    "family=gaussian": "normal linear",
    "criterion=pvalue(enter=..., remove=...)": "slentry slstay pin pout",
    "ns() or bs()": "s te rcs cr",
    "relevel(x, ref=...)": "treatment",
}
_LACKING = {
    "survival models": "surv cox strata",
    "multinomial or ordinal models": "multinomial ordinal",
    "that family": "gamma quasipoisson quasibinomial negbin probit tweedie",
    "the SCAD or MCP penalties": "scad mcp",
}
_POINTERS = {word: f" Write {ours}." for ours, words in _INSTEAD.items() for word in words.split()} | {
    word: f" regspec does not have {what}." for what, words in _LACKING.items() for word in words.split()
}
# Our own words, for when they turn up under the wrong clause.
_HOMES = {
    "select={}": "subset forward backward stepwise hybrid",
    "penalty={}": "ridge lasso enet",
    "reduce={}": "pcr pls",
    "it inside the method, as in select=forward(criterion=BIC)": "criterion",
}
_POINTERS |= {w: f" Write {home.format(w)}." for home, words in _HOMES.items() for w in words.split()}
_POINTERS["subset"] = " Write select=subset for best subset, or rows=(condition) to use some of the rows."


def pointer(word: str) -> str:
    """A sentence, with a leading space, or nothing."""
    return _POINTERS.get(word.casefold(), "")
