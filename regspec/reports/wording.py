"""The phrases that describe a fit, shared by the printed summary and the report."""

import math

from regspec.errors import counted, printable
from regspec.language.spec import Spec
from regspec.language.syntax import Name
from regspec.language.values import Choice, listed
from regspec.problem.families import FAMILIES
from regspec.results.result import Result

MODELS = {"gaussian": "linear regression", "binomial": "logistic regression", "poisson": "Poisson regression"}
METHODS = {
    "subset": "best subset selection",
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
TUNING_METRICS = {
    "mse": "mean squared error",
    "mae": "mean absolute error",
    "deviance": "mean deviance",
    "auc": "area under the ROC curve",
    "brier": "Brier score",
    "error": "misclassification rate",
}
ERRORS = {
    "classical": "classical standard errors",
    "robust": "robust (HC3) standard errors",
    "cluster": "cluster-robust standard errors",
    "profile": "profile-likelihood limits and tests",
}
LONGEST_FORMULA = 260  # three lines of a summary


def figure(value: float, digits: int = 4) -> str:
    """A number to `digits` significant digits, with an exponent only at the extremes."""
    if math.isnan(value):
        return ""
    if value == 0 or 10 ** (digits - 1) <= abs(value) < 1e7:
        return f"{value:z.0f}"
    return f"{value:#.{digits}g}".removesuffix(".").replace("inf", "Inf")


def shortened(text: str, most: int) -> str:
    """Printable, and cut in the middle, since long names tend to differ at their ends."""
    text, tail = printable(text), most // 3
    return text if len(text) <= most else f"{text[: most - tail - 3]}...{text[-tail:]}"


def sentence_case(text: str) -> str:
    return text[:1].upper() + text[1:]


def p_value(value: float) -> str:
    return "" if math.isnan(value) else "<0.0001" if value < 1e-4 else f"{value:.4f}"


def ratio_name(fit: Result) -> str:
    """What the exponential of a coefficient is called, if anything."""
    return (FAMILIES[fit.family].ratio or "").replace("_", " ")


def spread_name(fit: Result) -> str:
    """What `Record.spreads` holds."""
    return "SD" if fit.record.blueprint.intercept else "root mean square"


def selects_terms(spec: Spec) -> bool:
    penalty = spec["penalty"]
    return bool(spec["select"] or (penalty and penalty.name != "ridge" and listed(penalty["alpha"]) != (0,)))


def measures_selection(fit: Result) -> bool:
    """Whether validation has found how often each term is chosen."""
    found = fit.validation
    return bool(found and found.resamples > 1 and len(found.stability) and selects_terms(fit.spec))


def what_was_fitted(fit: Result) -> str:
    """'logistic regression of y, with a lasso penalty'."""
    method, response = fit.spec.method, fit.record.blueprint.response.expr
    phrase = f"{'Firth-corrected ' * fit.spec.firth}{MODELS[fit.family]} of {response}"
    if not method:
        return phrase
    manner = " and ".join(
        word for word, option in (("grouped", "grouped"), ("relaxed", "relax")) if method[option]
    )
    return f"{phrase}, with {METHODS[method.name]}{f' ({manner})' if manner else ''}"


def sample_size(fit: Result) -> str:
    record = fit.record
    rows = counted(record.rows_used, "row")
    if record.rows_used < record.rows_read:
        rows = f"{record.rows_used:,} of {counted(record.rows_read, 'row')}"
    return f"{counted(fit.n, 'observation')} in {rows}" if fit.spec.has_counts else rows


def event(fit: Result) -> str:
    """'Yes (59 of 189); 6.6 events per candidate parameter', or nothing unless the fit is binomial."""
    if not (counts := fit.record.outcome_counts):
        return ""
    phrase = f"{fit.spec['family']['event'] or 'a success'} ({counts[1]:,.0f} of {sum(counts):,.0f})"
    return "; ".join(filter(None, (phrase, events_per_parameter(fit))))


def events_per_parameter(fit: Result) -> str:
    counts, ratio = fit.record.outcome_counts, fit.events_per_parameter
    if not counts or ratio is None:
        return ""
    rarer = "non-events" if counts[0] < counts[1] else "events"
    return f"{ratio:,.{1 if ratio >= 1 else 2}f} {rarer} per candidate parameter"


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


def is_maximised(criterion: Choice) -> bool:
    return criterion.name == "adjR2" or str(criterion["metric"]) == "auc"


def how_chosen(criterion: Choice) -> str:
    """Completes 'chosen by ...'."""
    if criterion["metric"]:
        rule = "" if criterion["rule"].name == "min" else ", 1-SE rule"
        return f"{resampling(criterion)} ({criterion['metric']}{rule})"
    if criterion.name == "size":
        return f"a limit of {counted(criterion['k'], 'column')}"
    if criterion.name == "pvalue":
        return f"p-values ({', '.join(f'{option} at {value:g}' for option, value in criterion.written)})"
    return str(criterion) if criterion.name == "L0" else criterion_name(criterion)


def what_was_chosen(fit: Result) -> str:
    """'lambda = 0.5, with 4 of 10 terms'."""
    chosen, method = fit.chosen, fit.spec.method
    terms = f"{len(fit.terms):,} of {counted(len(fit.record.blueprint.terms), 'term')}"
    if "components" in chosen:
        return counted(chosen["components"], "component")
    if "lambda" not in chosen:
        return terms
    alpha = f"alpha = {chosen['alpha']:g}, " if method and method.name == "enet" else ""
    return f"{alpha}lambda = {chosen['lambda']:.4g}, with {terms}"


def objective(spec: Spec, alpha: float, strength: str = "lambda") -> str:
    """The formula that a penalised fit minimised, with b for the coefficients."""
    penalty, gaussian = spec["penalty"], spec["family"].name == "gaussian"
    form = penalty["objective"].name
    if form == "auto":
        form = "glmnet" if 0 < alpha < 1 else "mean"
    loss = ("RSS" if gaussian else "-log L") + ("" if form == "sum" else "/2n" if gaussian else "/n")
    lasso, ridge = ("sqrt(rank) s", "s^2") if penalty["grouped"] else ("|b|", "b^2")
    ridge = f"sum({ridge}){'' if form == 'sum' else '/2'}{'/sd(y)' if form == 'glmnet' and gaussian else ''}"
    mixture = f"({alpha:g} sum({lasso}) + {1 - alpha:g} {ridge})"
    parts = ridge if alpha == 0 else f"sum({lasso})" if alpha == 1 else mixture
    share = " p/(penalised columns)" if form == "glmnet" and spec["keep"] else ""
    scale = "standardised" if penalty["standardize"] else "unscaled"
    where = "s the SD of a term's contribution" if penalty["grouped"] else f"b the {scale} coefficients"
    if penalty.has("bound"):
        return f"{loss} subject to {parts} <= {penalty['bound']:g}, with {where}"
    return f"{loss} + {strength}{share} {parts}, with {where}"


def limits(fit: Result) -> str:
    """What the limits in a plot are."""
    infer = fit.spec["infer"]
    if not infer:
        return "With 95% confidence limits"
    if infer.name == "split":
        return "With 95% confidence limits, from rows that took no part in the selection"
    return f"{'Unpenalised, with' if fit.spec['penalty'] else 'With'} 95% limits that ignore the selection"


def inference_caveat(fit: Result) -> str:
    """What the table's errors are, or how to get some."""
    errors, infer = fit.record.errors, fit.spec["infer"]
    if errors and infer and infer.name == "split":
        share = f"{100 * infer['fraction']:g}%"
        units = "clusters" if fit.spec["cluster"] else "rows"
        return f"Selected on {share} of the {units}, and refitted on the rest with {ERRORS[errors.kind]}."
    if errors and infer:
        return f"An unpenalised fit of these terms, with {ERRORS[errors.kind]} that ignore the selection."
    if errors:
        return f"With {ERRORS[errors.kind]}." if errors.kind != "classical" else ""
    if selects_terms(fit.spec):
        return "The usual p-values would be too small after selection. For valid ones, add infer=split."
    return ""


def facts(fit: Result) -> dict[str, str]:
    """The lines that head a summary, by label."""
    spec, chosen, record = fit.spec, fit.chosen, fit.record
    lines = {
        "Formula": shortened(spec.formula, LONGEST_FORMULA),
        "Data": sample_size(fit) + (f" of {record.source}" if record.source else ""),
        "Weights": str(spec["weights"] or ""),
        "Clusters": str(spec["cluster"] or ""),
        "Event": event(fit),
        "Kept": shortened(str(spec["keep"] or ""), LONGEST_FORMULA),
    }
    if spec.method:
        by = f", by {how_chosen(spec.criterion)}" if spec.criterion else ""
        lines["Chosen" if by else "Model"] = what_was_chosen(fit) + by
    if spec["penalty"]:
        lines["Minimised"] = objective(spec, chosen["alpha"])
    shown = ("R2", "adjR2", "AIC", "BIC") if fit.family == "gaussian" else ("deviance", "AIC", "BIC")
    places = {name: 3 if "R2" in name else 1 for name in shown if name in chosen}
    whose = " (on the rows that selected)" if spec.splits_rows else " (without Firth's correction)"
    lines["Fit"] = ", ".join(f"{name} {chosen[name]:z.{count}f}" for name, count in places.items())
    lines["Fit"] += whose * (spec.splits_rows or (spec.firth and bool(spec.method)))
    return {label: text for label, text in lines.items() if text}


def validation_method(fit: Result) -> str:
    """Completes 'validated by ...'."""
    kind = fit.validation.kind if fit.validation else ""
    manner = {"bootstrap": ", corrected for optimism", "out-of-bag": ", scored out of bag"}.get(kind, "")
    return resampling(fit.spec["validate"]) + manner
