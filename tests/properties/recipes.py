"""Generated method clauses that a case can support. Their folds come from the data, so none is random."""

from hypothesis import strategies as st

SELECTIONS = ("subset", "forward", "backward", "hybrid", "stepwise")
PENALTIES = ("ridge", "lasso", "enet")
REDUCTIONS = ("pcr", "pls")
METHODS = (*SELECTIONS, *PENALTIES, *REDUCTIONS)
BY_LIKELIHOOD = ("AIC", "BIC", "AICc", "EBIC", "EBIC(0.5)", "L0(0.02)")
BY_SQUARES = ("Cp", "adjR2", "GCV", "AIC(sigma=full)", "BIC(sigma=full)")
METRICS = {
    "gaussian": ("mse", "mae"),
    "binomial": ("deviance", "auc", "brier", "error", "mae"),
    "poisson": ("deviance", "mse", "mae"),
}


def clause(method, *options):
    name = "select" if method in SELECTIONS else "reduce" if method in REDUCTIONS else "penalty"
    return f"{name}={method}({', '.join(filter(None, options))})"


def listed(values):
    return f"[{', '.join(repr(float(value)) for value in values)}]"


def information_criteria(family):
    return st.sampled_from(BY_LIKELIHOOD + BY_SQUARES * (family == "gaussian"))


@st.composite
def resampling_criteria(draw, family):
    scheme, rule = draw(st.sampled_from(["cv(fold", "holdout(held"])), draw(st.sampled_from(["min", "1se"]))
    return f"{scheme}, rule={rule}, metric={draw(st.sampled_from(METRICS[family]))})"


@st.composite
def recipes(draw, case, methods=METHODS):
    """For a case that was drawn with `folds=True`."""
    method = draw(st.sampled_from(methods))
    option = ""
    if method in ("lasso", "enet"):
        option = draw(st.sampled_from(["", "grouped=true", "relax=true"]))
    criteria = []
    if method != "stepwise":
        criteria.append(resampling_criteria(case.family))
    if method != "pls" and option != "grouped=true":
        criteria.append(information_criteria(case.family))
    if method in ("forward", "backward", "stepwise"):
        criteria.append(st.just("pvalue"))
    return clause(method, f"criterion={draw(st.one_of(criteria))}", option)


def cases_with_recipes(cases, methods=METHODS):
    return cases.flatmap(lambda case: st.tuples(st.just(case), recipes(case, methods)))
