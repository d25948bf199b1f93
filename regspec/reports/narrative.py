"""This says what was done, in a paragraph for the methods section of a paper."""

from collections.abc import Iterator

import numpy as np

from regspec.errors import counted, listing, printable
from regspec.language.spec import RESAMPLING, Spec
from regspec.language.syntax import Name
from regspec.language.values import Choice, listed
from regspec.language.words.families import is_cbind
from regspec.reports import groups, smooths, tables, wording
from regspec.reports.contrasts import contrast_sentences
from regspec.reports.objective import is_on, objective
from regspec.results.result import Result

_CRITERIA = {
    "AIC": "lowest Akaike information criterion (AIC)",
    "BIC": "lowest Bayesian information criterion (BIC)",
    "AICc": "lowest small-sample Akaike information criterion (AICc)",
    "EBIC": "lowest extended Bayesian information criterion (EBIC, γ = {gamma:g})",
    "Cp": "lowest Mallows' Cp",
    "adjR2": "highest adjusted R²",
    "GCV": "lowest generalised cross-validation score (GCV)",
    "L0": "lowest mean deviance plus {k:g} for each column",
}
_SEARCHES = {
    "subset": "which searches all combinations of terms for the best model of each size",
    "forward": "which starts from the smallest model and adds one term at a time",
    "backward": "which starts from the full model and removes one term at a time",
    "hybrid": "which adds one term at a time, and removes any whose removal beats the best smaller model",
    "stepwise": "which starts from the {start} model and adds or removes one term at a time",
}


def methods_paragraph(fit: Result) -> str:
    by_clause = {"select": _selection, "penalty": _penalty, "reduce": _reduction}
    method = by_clause.get(fit.spec.method_clause or "")
    parts = (
        _sample,
        _predictors,
        groups.sentences,
        smooths.sentences,
        method,
        _outcome,
        _inference,
        contrast_sentences,
        _validation,
        _software,
    )
    return printable(" ".join(sentence for part in parts if part for sentence in part(fit)))


def _sample(fit: Result) -> Iterator[str]:
    spec = fit.spec
    record = fit._record
    imputed = wording.missing(fit.spec)
    model = f"mixed-effects {record.family.title}" if record.groups else record.family.title
    response = record.blueprint.response.expr
    yield f"We fitted a {model} of {response} to {wording.sample_size(fit)}."
    if record.rows_used < record.rows_read:
        needs = []
        if spec["rows"]:
            needs.append(f"met the condition {spec['rows']}")
        needs.append(f"had {'its response' if imputed else 'a value for every variable in the analysis'}")
        if spec["weights"]:
            needs.append("had a weight above zero")
        if is_cbind(response):
            needs.append("had at least one trial")
        ending = "." if imputed else "; nothing was imputed."
        yield f"A row was used if it {listing(needs)}{ending}"
    if imputed:
        yield f"Missing predictors were {imputed}."
    counts = record.outcome_counts or ()
    yield from record.response.sentences(counts)
    if spec.has_counts:
        yield f"Each row counted as many times as {spec.weight_column} says."
    elif spec["weights"]:
        yield f"Rows were weighted in proportion to {spec.weight_column}."
    if spec["cluster"]:
        kept = ", which no split or resample divided" if _draws(spec) else ""
        yield f"Rows with the same {spec['cluster']} were treated as one cluster{kept}."


def _predictors(fit: Result) -> Iterator[str]:
    spec = fit.spec
    blueprint = fit._record.blueprint
    names = blueprint.names_of(range(len(blueprint.terms)))
    terms = len(names)
    columns = len(blueprint.column_names)
    size = counted(terms, "candidate term" if spec.method else "term")
    if columns != terms:
        size += f" in {counted(columns, 'column')}"
    yield f"The formula had {size}{_named(names)}."
    if density := wording.events_per_parameter(fit):
        yield f"That is {density}."
    if not blueprint.intercept:
        yield "There was no intercept."
    if factors := wording.absorbed(fit):
        yield f"Every model had a fixed effect for each level of {factors}, in place of an intercept."
        if spec["validate"] or (spec.criterion and spec.criterion.name in RESAMPLING):
            yield "In held-out rows, any level that the training rows lacked had its effect fitted afresh."
    if blueprint.offsets:
        yield f"The model included {listing(blueprint.offsets)}, with a coefficient fixed at 1."
    if spec["keep"]:
        manner = {"penalty": ", without penalty", "reduce": ", outside the components"}
        yield f"Every candidate model included {spec['keep']}{manner.get(str(spec.method_clause), '')}."
    for sign in filter(spec.clauses.has, ("positive", "negative")):
        yield f"The coefficients of {spec[sign]} were constrained to be {sign} or 0."


def _named(terms: list[str] | tuple[str, ...]) -> str:
    """Return a colon and the terms' names, to follow a count of them, or nothing if there are none."""
    return f": {listing(terms, wording.MOST_NAMED_TERMS)}" if terms else ""


def _units(spec: Spec) -> str:
    return "observations" if wording.units(spec) == "rows" else wording.units(spec)


def _selection(fit: Result) -> Iterator[str]:
    method = fit.spec["select"]
    path = fit._record.path
    criterion = method["criterion"]
    start = "full" if str(method["start"]) == "full" else "smallest"
    yield f"We used {wording.METHODS[method.name]}, {_SEARCHES[method.name].format(start=start)}."
    if any(len(term) > 1 for term in fit._record.blueprint.terms):
        yield "An interaction was allowed only together with its lower-order terms in the formula."
    if method["ridge"]:
        yield f"Every model had a ridge penalty of {method['ridge']:g}."
    if method.has("time_limit") and not path["proven"].all():
        yield f"The search had {method['time_limit']:g} seconds, and not every size's model was proven best."
    if criterion.name == "pvalue":
        moves = {"enter": "entered at p < {:g}", "remove": "left at p > {:g}"}
        rules = " and ".join(moves[option].format(value) for option, value in criterion.written)
        yield f"Terms {rules}, by {_tests_of_steps(fit)}."
    elif fit._record.shares:
        yield from _stability(fit)
    elif listed_models := fit._record.shortlist:
        yield f"We listed the {counted(len(listed_models.size), 'model')} with the {_best(fit, criterion)}."
        if listed_models.averaged:
            yield "Their coefficients were averaged by Akaike weights, with 0 where a term was absent."
    elif method.name == "stepwise" or str(method["stop"]) == "first":
        yield f"Each step took the move with the {_best(fit, criterion)}, until no move improved on it."
    else:
        if method.name != "subset" and criterion.name not in _CRITERIA:
            yield "Each step took the move with the lowest AIC."
        largest = counted(path["size"].max(), "column")
        yield f"This gave {counted(len(path['size']), 'candidate')}, of up to {largest}."
        yield from _choice(fit, "model")


def _tests_of_steps(fit: Result) -> str:
    if fit._record.groups and fit._record.step_errors == "classical":
        return (
            "F tests on Satterthwaite's degrees of freedom" if fit._record.family.quadratic else "Wald tests"
        )
    if fit._record.step_errors != "classical" or not fit._record.family.has_likelihood:
        return f"Wald tests with {wording.errors_called(fit, fit._record.step_errors)}"
    return "F tests" if fit._record.family.dispersion in ("profiled", "pearson") else "likelihood-ratio tests"


def _penalty(fit: Result) -> Iterator[str]:
    method = fit.spec["penalty"]
    path = fit._record.path
    chosen = fit.chosen
    unit = "whole terms" if method["grouped"] else "the coefficients"
    if fit._record.shares:
        yield f"We ranked the terms by the path of {wording.METHODS[method.name]}."
        yield from _stability(fit)
        return
    minimised = objective(fit.spec, fit._record.family, chosen["alpha"], "λ")
    yield f"We applied {wording.METHODS[method.name]} to {unit}, minimising {minimised}."
    if is_on(method["adaptive"]):
        pilot = "the unpenalised fit" if str(method["adaptive"]) == "plain" else "a cross-validated pilot fit"
        yield f"Each factor was the inverse size of its coefficient in {pilot}, redone in every training set."
    if method["relax"]:
        yield "The columns that the penalty left in were then refitted without it (the relaxed fit)."
    if fit.spec.criterion:
        alphas = listed(method["alpha"])
        count = len(path["lambda"])
        tried = f"{counted(count, 'value')} of λ,"
        if len(alphas) > 1:
            tried = f"{count:,} pairs of α ({listing(f'{alpha:g}' for alpha in alphas)}) and λ, with λ"
        yield f"We tried {tried} from {path['lambda'].min():.3g} to {path['lambda'].max():.3g}."
        yield from _choice(fit, "penalty")


def _stability(fit: Result) -> Iterator[str]:
    found = fit._record.shares
    assert found is not None
    yield (
        f"In stability selection, each of {found.halves:,} complementary half-samples chose its first "
        f"{counted(found.q, 'term')}. We refitted, with no penalty, those chosen in {found.cutoff:.0%} or "
        f"more, which bounds the expected number of false terms by {found.false:.2g}."
    )


def _reduction(fit: Result) -> Iterator[str]:
    method = fit.spec["reduce"]
    counts = fit._record.path["components"]
    kind = "principal components" if method.name == "pcr" else "partial least squares components"
    scale = "standardised" if method["standardize"] else "unscaled"
    yield f"The response was regressed on {kind} of the {scale} columns."
    if fit.spec.criterion:
        yield f"We tried {counted(len(counts), 'model')}, with {counts.min()} to {counts.max()} components."
        yield from _choice(fit, "number of components")


def _best(fit: Result, criterion: Choice) -> str:
    phrase = _CRITERIA[criterion.name].format(gamma=criterion["gamma"], k=criterion["k"])
    if str(criterion["sigma"]) == "full":
        return f"{phrase}, taking the error variance from the full model"
    if wording.is_quasi(fit, criterion):
        return f"{phrase}, scaled for the dispersion or the weights (Q{criterion.name})"
    return phrase


def _choice(fit: Result, subject: str) -> Iterator[str]:
    criterion = fit.spec.criterion
    assert criterion is not None
    if criterion.name == "size":
        unit = "component" if fit.spec["reduce"] else "column"
        kept = ", kept columns included" if fit.spec["keep"] else ""
        yield f"We took the last candidate with at most {counted(criterion['k'], unit)}{kept}."
    elif not criterion["metric"]:
        yield f"We chose the {subject} with the {_best(fit, criterion)}."
    else:
        end = "highest" if wording.is_maximised(criterion) else "lowest"
        best = f"{end} {wording.TUNING_METRICS[criterion['metric'].name]} in {_resampling(fit, criterion)}"
        if criterion["rule"].name == "min":
            yield f"We chose the {subject} with the {best}."
        else:
            yield f"We chose the simplest model within one standard error of the {best}."
        if fit.spec["select"]:
            yield "The search was repeated within each training set."


def _resampling(fit: Result, scheme: Choice) -> str:
    if scheme.name == "loo" and fit.spec["cluster"]:
        return "leave-one-cluster-out cross-validation"
    words = wording.resampling(scheme, fit.spec["order"])
    by_groups = wording.units(fit.spec) == "groups" and not fit.spec["order"]
    if by_groups and (scheme.name == "loo" or _is_random(scheme)):
        coarsest = min(fit._record.blueprint.random, key=lambda factor: len(factor.levels))
        return f"{words} (of whole groups of {coarsest.name})"
    dealt = scheme.name in ("cv", "holdout") and _is_random(scheme) and not fit.spec["order"]
    return f"{words} (stratified by outcome)" if dealt and fit._record.response.stratifies_folds else words


def _is_random(scheme: Choice) -> bool:
    return scheme.name != "loo" and not any(isinstance(value, Name) for _, value in scheme.written)


def _draws(spec: Spec) -> list[Choice]:
    """Return every way in which the spec divides or resamples the rows."""
    tuning = spec.criterion if spec.criterion and spec.criterion["metric"] else None
    return list(filter(None, (tuning, spec["validate"], spec["infer"] if spec.splits_rows else None)))


def _outcome(fit: Result) -> Iterator[str]:
    spec = fit.spec
    chosen = fit.chosen
    if spec["reduce"]:
        count = counted(chosen["components"], "component")
        yield f"The final model had {count}, and its coefficients are given for the original columns."
    elif spec.method:
        if most := spec.method["max"]:
            yield f"No candidate had more than {counted(most, 'column')}."
        held = []
        if spec.method.name == "enet" and "alpha" in chosen:
            held.append(f"α = {chosen['alpha']:g}")
        if "lambda" in chosen:
            held.append(f"λ = {chosen['lambda']:.4g}")
        if fit._record.selects_terms:
            held.append(counted(len(fit.terms), "term") + _named(fit.terms))
        yield f"The final model had {listing(held)}."
    if spec.firth:
        yield "Its coefficients were estimated by Firth's penalised likelihood."
    elif not spec.method and not fit._record.family.has_likelihood:
        yield f"It was fitted by minimising the {fit._record.family.loss_name}."
    elif not (spec.method or fit._record.groups):
        family = fit._record.family
        likelihood = "quasi-likelihood" if family.dispersion == "pearson" else family.likelihood_name
        manner = "least squares" if family.quadratic else f"maximum {likelihood}"
        yield f"It was fitted by {'penalised ' if spec.has_smooths else ''}{manner}."


def _inference(fit: Result) -> Iterator[str]:
    errors = fit._record.errors
    spec = fit.spec
    if not errors:
        if fit._record.selects_terms:
            yield "We give no p-values or intervals, since the usual ones are not valid after selection."
        return
    basis = wording.kind_of_errors(fit)
    reason = wording.reason_for_errors(fit)
    controls = f", with {wording.term_list(fit, errors.controls)} as controls" if errors.controls else ""
    if spec.splits_rows:
        which = "the earliest" if errors.reason == "order" else "a random"
        yield (
            f"For inference, the selection was repeated on {which} {100 * spec['infer']['fraction']:g}% of "
            f"the {_units(spec)}, and its terms were refitted with no penalty on the others{controls}. That "
            f"fit's estimates, with {basis}, are free of selection bias. They describe its own terms, which "
            "may differ from the final model's, and may stand in for terms that were left out."
        )
    elif spec["infer"] and spec["infer"].name == "double":
        yield (
            "The kept terms' effects were estimated by double selection (Belloni, Chernozhukov and Hansen, "
            f"2014): an unpenalised fit on the terms chosen for the response{controls}, and {basis}."
        )
    elif spec["infer"] and spec["infer"].name == "full":
        yield f"The table is from an unpenalised fit of every candidate term, with {basis}{reason}."
    elif spec["infer"]:
        refit = "an unpenalised refit of these terms on" if spec["penalty"] else "a fit to"
        yield (
            f"The table is from {refit} the same data, with {basis}. It ignores the selection, so its "
            "p-values are too small and its 95% confidence intervals too narrow."
        )
    else:
        yield f"We give 95% confidence intervals and two-sided p-values, with {basis}{reason}."
    if errors.dispersion != 1 and fit._record.family.has_likelihood and not fit._record.family.quadratic:
        yield f"The dispersion was estimated at {errors.dispersion:.3g}."


def _validation(fit: Result) -> Iterator[str]:
    if not (validation := fit.validation):
        return
    scheme = fit.spec["validate"]
    rerun = "the whole procedure" if fit.spec.method else "the fit"
    manner = {
        "cv": "on each training set and scored on the rows left out",
        "holdout": "on the other rows and scored on these",
        "bootstrap": "on each, and the mean optimism was subtracted from the apparent performance",
        "out-of-bag": "on each and scored on the rows that were not drawn",
    }[validation.kind]
    yield f"Performance was estimated from {_resampling(fit, scheme)}: {rerun} was repeated {manner}."
    planned = scheme["times"] if scheme.name == "bootstrap" else validation.resamples
    if validation.resamples < planned:
        yield f"Only {validation.resamples:,} of the resamples could be fitted."
    metric = fit._record.response.quoted_metric
    name = tables.METRIC_NAMES[metric].replace("R2", "R²")
    apparent, estimate = (validation.metrics[column][metric] for column in ("apparent", "estimate"))
    if np.isfinite(estimate):
        yield f"The validated {name} was {estimate:z.3f} (apparent {apparent:z.3f})."


def _software(fit: Result) -> Iterator[str]:
    spec = fit.spec
    draws_rows = any(map(_is_random, _draws(spec))) or fit._record.shares
    draws_values = spec["missing"].name == "multiple"
    tunes_a_pilot = spec["penalty"] and spec["penalty"]["adaptive"] is True
    seed = f", with random seed {spec['seed']}" if draws_rows or draws_values or tunes_a_pilot else ""
    yield f"The analysis used regspec {fit._record.version}{seed}."
