"""The phrases that describe a fit, shared by the printed summary and the report."""

import math

from regspec.errors import counted
from regspec.language.spec import Spec
from regspec.language.syntax import Name
from regspec.language.values import Choice
from regspec.results.fit import Fit

MODELS = {"gaussian": "linear regression", "binomial": "logistic regression", "poisson": "Poisson regression"}
METHODS = {
    "subset": "exact best subset selection",
    "forward": "forward selection",
    "backward": "backward elimination",
    "stepwise": "stepwise selection",
    "hybrid": "hybrid stepwise selection",
    "ridge": "a ridge penalty",
    "lasso": "a lasso penalty",
    "enet": "an elastic net penalty",
    "pcr": "principal components",
    "pls": "partial least squares",
}
ERRORS = {
    "classical": "classical standard errors",
    "robust": "robust (HC3) standard errors",
    "cluster": "cluster-robust standard errors",
    "profile": "profile-likelihood limits and tests",
}


def figure(value: float, digits: int = 4) -> str:
    """A number to about `digits` significant digits, with an exponent only at the extremes."""
    if math.isnan(value):
        return ""
    if 10 ** (digits - 1) <= abs(value) < 1e9:
        return f"{value:.0f}"
    return f"{value:.{digits}g}".replace("inf", "Inf")


def p_value(value: float) -> str:
    return "" if math.isnan(value) else "<0.0001" if value < 1e-4 else f"{value:.4f}"


def what_was_fitted(fit: Fit) -> str:
    """'logistic regression of y, with a lasso penalty'."""
    method, response = fit.spec.method, fit.record.blueprint.response.expr
    phrase = f"{'Firth-corrected ' * fit.spec.firth}{MODELS[fit.family]} of {response}"
    if not method:
        return phrase
    manner = " and ".join(
        word for word, option in (("grouped", "grouped"), ("relaxed", "relax")) if method[option]
    )
    return f"{phrase}, with {METHODS[method.name]}{f' ({manner})' if manner else ''}"


def sample_size(fit: Fit) -> str:
    record = fit.record
    rows = counted(record.rows_used, "row")
    if record.rows_used < record.rows_read:
        rows = f"{record.rows_used:,} of {counted(record.rows_read, 'row')}"
    return f"{counted(fit.n, 'observation')} in {rows}" if fit.spec.has_counts else rows


def event(fit: Fit) -> str:
    """'Yes (59 of 189); 6.6 events per candidate parameter', or nothing unless the fit is binomial."""
    if not (counts := fit.record.outcome_counts):
        return ""
    phrase = f"{fit.spec['family']['event'] or 'a success'} ({counts[1]:,.0f} of {sum(counts):,.0f})"
    if (ratio := fit.events_per_parameter) is None:
        return phrase
    return f"{phrase}; {figure(ratio, 2)} {'non-' * (counts[0] < counts[1])}events per candidate parameter"


def resampling(scheme: Choice) -> str:
    """A cv, loo, holdout or bootstrap in words."""
    if scheme.name == "loo":
        return "leave-one-out cross-validation"
    if scheme.name == "bootstrap":
        return f"{scheme['times']:,} bootstrap resamples"
    if scheme.name == "holdout":
        held = scheme["fraction"]
        return (
            f"the rows marked by {held}" if isinstance(held, Name) else f"a {100 * held:g}% hold-out sample"
        )
    folds, repeats = scheme["folds"], scheme["repeats"]
    if isinstance(folds, Name):
        return f"cross-validation over the folds in {folds}"
    return f"{folds}-fold cross-validation{f' repeated {repeats} times' if repeats > 1 else ''}"


def criterion_name(criterion: Choice) -> str:
    """What the `score` column holds."""
    if criterion["metric"]:
        return f"{criterion.name} {criterion['metric']}"
    return f"{criterion.name}(sigma=full)" if str(criterion["sigma"]) == "full" else criterion.name


def how_chosen(criterion: Choice) -> str:
    """Completes 'chosen by ...'."""
    if criterion["metric"]:
        best = "best" if criterion["rule"].name == "min" else "one-standard-error rule on the"
        return f"the {best} {criterion['metric']} in {resampling(criterion)}"
    if criterion.name == "size":
        return f"a limit of {counted(criterion['k'], 'column')}"
    if criterion.name == "pvalue":
        return f"p-values ({', '.join(f'{option} at {value:g}' for option, value in criterion.written)})"
    return str(criterion) if criterion.name == "L0" else criterion_name(criterion)


def what_was_chosen(fit: Fit) -> str:
    """'lambda = 0.5, with 4 of 10 terms'."""
    chosen, method = fit.chosen, fit.spec.method
    terms = f"{len(fit.terms):,} of {counted(len(fit.record.blueprint.terms), 'term')}"
    if "components" in chosen:
        return counted(chosen["components"], "component")
    if "lambda" not in chosen:
        return terms
    alpha = f"alpha = {chosen['alpha']:g}, " if method and method.name == "enet" else ""
    return f"{alpha}lambda = {figure(chosen['lambda'])}, with {terms}"


def objective(spec: Spec, alpha: float) -> str:
    """The formula that a penalised fit minimised, with b for the coefficients."""
    penalty, gaussian = spec["penalty"], spec["family"].name == "gaussian"
    form = penalty["objective"].name
    if form == "auto":
        form = "glmnet" if 0 < alpha < 1 else "mean"
    loss = ("RSS" if gaussian else "-log L") + ("" if form == "sum" else "/2n" if gaussian else "/n")
    lasso, ridge = ("sqrt(rank) s", "s^2") if penalty["grouped"] else ("|b|", "b^2")
    ridge = f"sum({ridge}){'' if form == 'sum' else '/2'}{'/sd(y)' if form == 'glmnet' and gaussian else ''}"
    parts = {0: ridge, 1: f"sum({lasso})"}.get(alpha, f"({alpha:g} sum({lasso}) + {1 - alpha:g} {ridge})")  # type: ignore[call-overload]
    share = " p/(penalised columns)" if form == "glmnet" and spec["keep"] else ""
    scale = "standardised" if penalty["standardize"] else "unscaled"
    where = "s being the sd of a term's contribution" if penalty["grouped"] else f"on {scale} columns"
    if penalty.has("bound"):
        return f"{loss} subject to {parts} <= {penalty['bound']:g}, {where}"
    return f"{loss} + lambda{share} {parts}, {where}"


def inference_caveat(fit: Fit) -> str:
    """What the table's errors are, or how to get some."""
    errors, infer, method = fit.record.errors, fit.spec["infer"], fit.spec.method
    if errors and infer and infer.name == "split":
        share = f"{100 * infer['fraction']:g}%"
        return f"Selected on {share} of the rows, and refitted on the rest with {ERRORS[errors.kind]}."
    if errors and infer:
        return f"An unpenalised fit of these terms, with {ERRORS[errors.kind]} that ignore the selection."
    if errors:
        return f"With {ERRORS[errors.kind]}." if errors.kind != "classical" else ""
    if method and method.name not in ("ridge", "pcr", "pls"):
        return "The usual p-values would be too small after selection. For valid ones, add infer=split."
    return ""


def validation_method(fit: Fit) -> str:
    """Completes 'validated by ...'."""
    kind = fit.validation.kind if fit.validation else ""
    manner = {"bootstrap": ", corrected for optimism", "out-of-bag": ", scored out of bag"}.get(kind, "")
    return resampling(fit.spec["validate"]) + manner
