"""A combination of words that has no meaning is refused, with what to write instead."""

from collections.abc import Iterator

from regspec.errors import listing
from regspec.language.spec import Spec
from regspec.language.syntax import Name
from regspec.language.values import fault
from regspec.language.words import (
    absorb,
    components,
    criteria,
    families,
    inference,
    missing,
    panels,
    penalties,
    random_effects,
    selection,
    smooths,
)
from regspec.language.words.criteria import BY_SIZE
from regspec.language.words.options import Fault

CRITERIA_OF = selection.CRITERIA_OF | penalties.CRITERIA_OF | components.CRITERIA_OF


def check_combinations(spec: Spec) -> None:
    """Raise the first fault. It runs on the spec as written, and again once the data settles the family."""
    checks = (
        _criterion,
        absorb.faults,
        smooths.faults,
        families.faults,
        penalties.faults,
        selection.faults,
        criteria.faults,
        inference.faults,
        missing.faults,
        random_effects.faults,
        panels.faults,
        _order,
    )
    for check in checks:
        for place, message in check(spec):
            raise fault(place, message)


def _criterion(spec: Spec) -> Iterator[Fault]:
    method = spec.method
    criterion = spec.criterion
    if not method or not criterion or criterion.name == "auto":
        return
    name = "a grouped penalty" if method["grouped"] else method.name
    allowed = (*BY_SIZE, "stability") if method["grouped"] else CRITERIA_OF[method.name]
    if criterion.name not in allowed:
        advice = f"Use {listing(allowed, 20, 'or')}."
        if method.name == "stepwise":
            advice = "It has no path by size: use select=hybrid."
        elif criterion.name == "pvalue":
            advice = "Tests are for select=forward, backward and stepwise."
        yield criterion, f"{criterion.name} has no meaning for {name}. {advice}"
    if criterion.name in BY_SIZE and method["stop"] and method["stop"].name == "first":
        yield method["stop"], f"{criterion.name} picks from the whole path, so leave out stop=first."
    if criterion.name == "pvalue":
        unused = {"forward": "remove", "backward": "enter"}.get(method.name)
        if method.has("stop"):
            yield method["stop"], "pvalue ends the walk itself, so leave out stop=."
        if unused and criterion.has(unused):
            yield criterion, f"{method.name} has no use for {unused}=. Leave it out, or use select=stepwise."
        if not unused and criterion["enter"] > criterion["remove"]:
            yield criterion, f"enter= must not exceed remove={criterion['remove']}, or terms would cycle."


def _order(spec: Spec) -> Iterator[Fault]:
    if not spec["order"]:
        return
    for scheme in filter(None, (spec.criterion, spec["validate"])):
        if scheme.name in ("bootstrap", "loo", "stability"):
            yield scheme, f"{scheme.name} would train on the future, which order= forbids. Use cv or holdout."
        if (scheme["repeats"] or 1) > 1:
            yield scheme, "With order= the folds are fixed by time, so leave out repeats=."
        if any(isinstance(value, Name) for _, value in scheme.written):
            yield scheme, "With order= the splits are fixed by time, so they cannot come from a column."
