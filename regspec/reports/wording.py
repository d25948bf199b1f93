"""These phrases describe a fit, in both the printed summary and the report."""

import math
from collections.abc import Iterable

from regspec.errors import counted, listing, printable
from regspec.families.glm import GLM
from regspec.language.spec import RESAMPLING, Spec
from regspec.language.syntax import Name
from regspec.language.values import Choice
from regspec.reports.objective import is_on, objective
from regspec.responses.metrics import BY_RANK
from regspec.results.evaluation import Evaluation
from regspec.results.result import Result

METHODS = {
    "subset": "best subset selection",
    "forward": "forward selection",
    "backward": "backward elimination",
    "stepwise": "stepwise selection",
    "hybrid": "hybrid stepwise selection",
    "ridge": "a ridge penalty",
    "lasso": "a lasso penalty",
    "enet": "an elastic net penalty",
    "mcp": "an MCP penalty",
    "scad": "a SCAD penalty",
    "pcr": "principal components",
    "pls": "partial least squares",
}
TUNING_METRICS = {
    "mse": "mean squared error",
    "mae": "mean absolute error",
    "deviance": "mean deviance",
    "pinball": "mean pinball loss",
    "auc": "area under the ROC curve",
    "brier": "Brier score",
    "error": "misclassification rate",
    "concordance": "concordance",
}
_ERRORS = {
    "classical": "classical standard errors",
    "robust": "robust (HC3) standard errors",
    "HC1": "robust (HC1) standard errors",
    "cluster": "cluster-robust standard errors",
    "jackknife": "cluster-robust (jackknife) standard errors",
    "autocorrelation": "standard errors that are robust to autocorrelation",
    "profile": "profile-likelihood limits and tests",
}
# What sets the rows apart from independent ones of equal standing.
_REASONS = {
    "clusters": "the rows are in clusters",
    "order": "the rows are in order of time",
    "clusters and order": "the rows are in clusters and in order of time",
    "weights": "the weights are unequal",
    "loss": "the rows may differ in spread",
    "overdispersion": "the response is overdispersed",
    "competing events": "rows with a competing event are weighted",
}
MANNERS = ("adaptive", "adaptive"), ("grouped", "grouped"), ("relaxed", "relax"), ("averaged", "average")
MOST_NAMED_TERMS = 12
LONGEST_FORMULA = 260  # three lines of a summary


def figure(value: float, digits: int = 4) -> str:
    """Return a number to `digits` significant digits, with an exponent only at the extremes."""
    if math.isnan(value):
        return ""
    if value == 0 or 10 ** (digits - 1) <= abs(value) < 1e7:
        return f"{value:z.0f}"
    return f"{value:#.{digits}g}".removesuffix(".").replace("inf", "Inf")


def shortened(text: str, most: int) -> str:
    """Make text printable, and cut it in the middle, since long names tend to differ at their ends."""
    text = printable(text)
    tail = most // 3
    return text if len(text) <= most else f"{text[: most - tail - 3]}...{text[-tail:]}"


def sentence_case(text: str) -> str:
    return text[:1].upper() + text[1:]


def p_value(value: float) -> str:
    if math.isnan(value):
        return ""
    return "<0.0001" if value < 1e-4 else f"{value:.4f}"


def p_phrase(p: float) -> str:
    """Return what follows the letter p in a sentence."""
    return "< 0.001" if p < 0.001 else f"= {p:.3f}"


def ratio_name(fit: Result) -> str:
    """Return what the exponential of a coefficient is called, if anything."""
    return (fit._record.family.ratio or "").replace("_", " ")


def ratio_step(step: float) -> str:
    """Return what follows the name of a column whose ratio is for this step."""
    return "" if step == 1 else f" (ratio per {step:,.10g})"


def spread_name(fit: Result) -> str:
    """Return the name of what `Record.spreads` holds."""
    return "SD" if fit._record.blueprint.intercept else "root mean square"


def measures_selection(fit: Result) -> bool:
    """Say whether validation has found how often each term is chosen."""
    found = fit.validation
    return bool(found and found.resamples > 1 and len(found.stability) and fit._record.selects_terms)


def what_was_fitted(fit: Result) -> str:
    """Return a phrase such as 'logistic regression of y, with a lasso penalty'."""
    method = fit.spec.method
    response = fit._record.blueprint.response.expr
    phrase = f"{fit._record.family.title} of {response}"
    if fit._record.groups:
        phrase = f"mixed-effects {phrase}"
    if fit.spec.firth:
        phrase = f"Firth-corrected {phrase}"
    if not method:
        return phrase
    if fit._record.shares:
        return f"{phrase}, with stability selection by {METHODS[method.name]}"
    manner = " and ".join(word for word, option in MANNERS if is_on(method[option]))
    phrase += f", with {METHODS[method.name]}"
    return f"{phrase} ({manner})" if manner else phrase


def sample_size(fit: Result) -> str:
    record = fit._record
    rows = counted(record.rows_used, "row")
    if record.rows_used < record.rows_read:
        rows = f"{record.rows_used:,} of {counted(record.rows_read, 'row')}"
    return f"{counted(fit.n, 'observation')} in {rows}" if fit.spec.has_counts else rows


def events_per_parameter(fit: Result) -> str:
    record = fit._record
    if not record.outcome_counts or not len(record.spreads):
        return ""
    return record.response.events_phrase(record.outcome_counts, len(record.spreads))


def missing(spec: Spec) -> str:
    """Say how gaps in the predictors were filled, if they were."""
    rule = spec["missing"]
    if rule.name == "multiple":
        using = f", with the help of {rule['using']}" if rule["using"] else ""
        drawn = f"imputed {rule['times']} times by chained equations that agree with the model{using}"
        if spec["validate"] or (spec.criterion and spec.criterion.name in (*RESAMPLING, "stability")):
            drawn += ", afresh in each training set"
        if not spec.method:
            return f"{drawn}, and pooled by Rubin's rules"
        if spec.criterion and spec.criterion.name == "pvalue":
            return f"{drawn}, and one model was chosen by pooled tests"
        return f"{drawn}, and one model was chosen on the stacked imputations"
    if rule.name != "impute":
        return ""
    by = "medians" if "median" in str(rule) else "regression on the other predictors"
    return f"imputed by {by}, learnt afresh in each training set"


def resampling(scheme: Choice, order: Name | None = None) -> str:
    """Return a cv, loo, holdout or bootstrap in words. `order` is the column of order=."""
    if order and scheme.name == "cv" and not isinstance(scheme["folds"], Name):
        return f"{scheme['folds']} folds in order of {order}, each predicted from the rows before it"
    if order and scheme.name == "holdout" and not isinstance(scheme["fraction"], Name):
        return f"the last {100 * scheme['fraction']:g}% of the rows by {order}"
    if scheme.name == "loo":
        return "leave-one-out cross-validation"
    if scheme.name == "bootstrap":
        return f"{scheme['times']:,} bootstrap resamples"
    if scheme.name == "holdout":
        held = scheme["fraction"]
        return (
            f"the rows marked by {held}" if isinstance(held, Name) else f"a {100 * held:g}% hold-out sample"
        )
    folds = scheme["folds"]
    repeats = scheme["repeats"]
    if isinstance(folds, Name):
        return f"cross-validation over the folds in {folds}"
    return f"{folds}-fold cross-validation{f' repeated {repeats} times' if repeats > 1 else ''}"


def is_quasi(fit: Result, criterion: Choice) -> bool:
    """Say whether the criterion divided the likelihood by a dispersion or a design effect."""
    of_likelihood = criterion.name in ("AIC", "AICc", "BIC", "EBIC") and str(criterion["sigma"]) != "full"
    return of_likelihood and "QAIC" in fit._record.path


def criterion_name(fit: Result, criterion: Choice) -> str:
    """Return what the `score` column holds."""
    if is_quasi(fit, criterion):
        return f"Q{criterion.name}"
    if criterion["metric"]:
        return f"{criterion.name} {criterion['metric']}"
    return f"{criterion.name}(sigma=full)" if str(criterion["sigma"]) == "full" else criterion.name


def is_maximised(criterion: Choice) -> bool:
    return criterion.name == "adjR2" or str(criterion["metric"]) in BY_RANK


def how_chosen(fit: Result, criterion: Choice) -> str:
    """Return the words that complete 'chosen by ...'."""
    if criterion["metric"]:
        rule = "" if criterion["rule"].name == "min" else ", 1-SE rule"
        return f"{resampling(criterion, fit.spec['order'])} ({criterion['metric']}{rule})"
    if criterion.name == "size":
        return f"a limit of {counted(criterion['k'], 'column')}"
    if criterion.name == "pvalue":
        return f"p-values ({', '.join(f'{option} at {value:g}' for option, value in criterion.written)})"
    if criterion.name == "stability":
        return (
            f"stability selection (in {criterion['cutoff']:.0%} or more of {2 * criterion['pairs']:,} halves)"
        )
    return str(criterion) if criterion.name == "L0" else criterion_name(fit, criterion)


def what_was_chosen(fit: Result) -> str:
    """Return a phrase such as 'lambda = 0.5, with 4 of 10 terms'."""
    chosen = fit.chosen
    method = fit.spec.method
    blueprint = fit._record.blueprint
    offered = blueprint.names_of(range(len(blueprint.terms)))
    terms = f"{len(fit.terms):,} of {counted(len(offered), 'term')}"
    if "components" in chosen:
        return counted(chosen["components"], "component")
    if (listed := fit._record.shortlist) and listed.averaged:
        return f"the average of {counted(len(listed.size), 'model')}, with {terms}"
    if "lambda" not in chosen:
        return terms
    mixes_penalties = method and (method.name == "enet" or 0 < chosen["alpha"] < 1)
    alpha = f"alpha = {chosen['alpha']:g}, " if mixes_penalties else ""
    return f"{alpha}lambda = {chosen['lambda']:.4g}, with {terms}"


def limits(fit: Result) -> str:
    """Say what the limits in a plot are."""
    infer = fit.spec["infer"]
    if not infer:
        return "With 95% confidence limits"
    if infer.name == "split":
        return "A separate fit, with 95% confidence limits from rows that took no part in its selection"
    if infer.name == "full":
        return "A separate fit of every term, with 95% confidence limits"
    if infer.name == "double":
        return "With 95% confidence limits, by double selection"
    return f"{'Unpenalised, with' if fit.spec['penalty'] else 'With'} 95% limits that ignore the selection"


def units(spec: Spec) -> str:
    if spec["cluster"]:
        return "clusters"
    return "groups" if spec.has_random_effects else "rows"


def term_list(fit: Result, terms: Iterable[int]) -> str:
    return listing((fit._record.blueprint.term_names[term] for term in terms), MOST_NAMED_TERMS)


def errors_called(fit: Result, kind: str) -> str:
    """Return the name of a kind of errors. Only a generalised linear model has the leverages of HC3."""
    words = _ERRORS[kind]
    record = fit._record
    if record.groups and not record.family.quadratic:
        return words.replace("HC3", "jackknife over groups")
    return words if isinstance(record.family, GLM) else words.replace("HC3", "sandwich")


def kind_of_errors(fit: Result) -> str:
    errors = fit._record.errors
    assert errors is not None
    words = errors_called(fit, errors.kind)
    if errors.test == "scaled likelihood-ratio":
        return f"{words}, and profile-likelihood limits and tests that are scaled to them"
    return words


def reason_for_errors(fit: Result) -> str:
    """Return a clause, with its comma, on why the table has its kind of errors. It may be empty."""
    errors = fit._record.errors
    assert errors is not None
    if not errors.reason:
        return ""
    reason = _REASONS[errors.reason]
    if errors.kind in ("classical", "profile"):
        return "" if errors.reason == "overdispersion" else f", which ignore that {reason}"
    if "order" in errors.reason and errors.kind in ("HC1", "cluster"):
        return ", which ignore the order of the rows"
    if errors.reason == "clusters and order":
        return f", or those robust to autocorrelation where they are larger, because {reason}"
    return f", because {reason}"


def inference_caveat(fit: Result) -> str:
    """Return what the table's errors are, if it has any that need a word."""
    record = fit._record
    errors = record.errors
    infer = fit.spec["infer"]
    if not errors:
        return ""
    basis = kind_of_errors(fit)
    reason = reason_for_errors(fit)
    if not infer:
        return f"With {basis}{reason}." if reason or errors.kind != "classical" else ""
    if infer.name == "double":
        others = term_list(fit, (term for term in errors.terms if term not in record.kept)) or "no other term"
        return f"With {basis}{reason}, given what predicts the response or a kept term: {others}."
    if infer.name == "full":
        return f"An unpenalised fit of every term, which no selection has touched, with {basis}{reason}."
    if infer.name == "naive":
        return f"An unpenalised fit of these terms, with {basis} that ignore the selection."
    share = f"{100 * infer['fraction']:g}% of the {units(fit.spec)}"
    caveat = f"Selected on {share}, and refitted on the rest with {basis}{reason}."
    caveat += " Its terms may differ from the model's above, and its p-values are not that model's."
    caveat += " A term may stand in for one that was left out."
    if errors.controls:
        caveat += f" The controls, which predict a kept term: {term_list(fit, errors.controls)}."
    return caveat


def _clusters(fit: Result) -> str:
    column = fit.spec["cluster"]
    if not column:
        return ""
    count = fit._record.clusters
    return str(column) if count is None else f"{column} ({counted(count, 'cluster')})"


def absorbed(fit: Result) -> str:
    """Return the absorbed factors, each with its number of levels."""
    named = [f"{each.name} ({counted(len(each.levels), 'level')})" for each in fit._record.absorbed]
    return listing(named) if named else ""


def facts(fit: Result) -> dict[str, str]:
    """Return the lines that head a summary, by label."""
    spec = fit.spec
    chosen = fit.chosen
    record = fit._record
    lines = {
        "Formula": shortened(spec.formula, LONGEST_FORMULA),
        "Data": sample_size(fit) + (f" of {record.source}" if record.source else ""),
        "Weights": str(spec["weights"] or ""),
        "Clusters": _clusters(fit),
        "Groups": listing(f"{factor.name} ({len(factor.levels):,})" for factor in record.blueprint.random),
        "Absorbed": absorbed(fit),
        **record.response.facts(record.outcome_counts or (), len(record.spreads)),
        "Missing": missing(spec),
        "Signs": "; ".join(f"{sign} for {spec[sign]}" for sign in ("positive", "negative") if spec[sign]),
        "Kept": shortened(str(spec["keep"] or ""), LONGEST_FORMULA),
    }
    if spec.method:
        by = f", by {how_chosen(fit, spec.criterion)}" if spec.criterion else ""
        lines["Chosen" if by else "Model"] = what_was_chosen(fit) + by
    if "alpha" in chosen:
        lines["Minimised"] = objective(spec, record.family, chosen["alpha"])
    lines["Fit"] = _figures_of_fit(fit)
    return {label: text for label, text in lines.items() if text}


def _figures_of_fit(fit: Result) -> str:
    """Return the summary's line on how well the model fits, with any parameters besides its coefficients."""
    spec = fit.spec
    chosen = fit.chosen
    record = fit._record
    figures: tuple[str, ...]
    figures = ("R2", "adjR2", "AIC", "BIC") if record.family.quadratic else ("deviance", "AIC", "BIC")
    figures += ("QAIC", "QBIC")
    places = {name: 3 if "R2" in name else 1 for name in figures if name in chosen}
    parts = [f"{name} {chosen[name]:z.{count}f}" for name, count in places.items()]
    parts += [
        f"{name} {figure(value)}" for name, value in (record.estimates or {}).items() if name not in figures
    ]
    has_dispersion = record.family.has_likelihood and not record.family.quadratic
    if record.errors and record.errors.dispersion != 1 and has_dispersion and not record.refitted:
        parts.append(f"dispersion {figure(record.errors.dispersion)}")
    line = ", ".join(parts)
    if record.shortlist and record.shortlist.averaged:
        line += " (of the best model)"
    elif record.groups and record.family.quadratic:
        line += " (by maximum likelihood)"
    elif spec.firth and spec.method:
        line += " (without Firth's correction)"
    return line


def evaluation_facts(fit: Result, found: Evaluation) -> dict[str, str]:
    trained = facts(fit)
    read = found.rows_read
    used = found.n
    lines = {
        "Formula": trained["Formula"],
        "Fitted to": trained["Data"],
        "New data": f"{found.source or 'a data frame'}: {counted(used, 'row')} used, {read - used:,} dropped",
    }
    return lines | fit._record.response.facts_of_rows(found.rows)


def validation_method(fit: Result) -> str:
    """Return the words that complete 'validated by ...'."""
    kind = fit.validation.kind if fit.validation else ""
    manner = {"bootstrap": ", corrected for optimism", "out-of-bag": ", scored out of bag"}.get(kind, "")
    scheme = fit.spec["validate"]
    if fit.validation and scheme.name == "bootstrap":
        scheme = scheme.updated(times=fit.validation.resamples)  # some may have failed
    return resampling(scheme, fit.spec["order"]) + manner
