"""This sets models of one quantity side by side, on the rows that they share and on the same resamples."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial, reduce

import numpy as np
import pandas as pd

from regspec.arrays import Ints
from regspec.assessment.overlap import difference_factor
from regspec.assessment.validation import Validation, scores_its_training_rows
from regspec.errors import DataError, counted, listing
from regspec.language.spec import Spec
from regspec.language.values import Choice
from regspec.language.words.criteria import VALIDATIONS
from regspec.problem.sample import Grouping, Sample
from regspec.problem.units import Units
from regspec.responses.metrics import BY_RANK
from regspec.responses.response import Response
from regspec.responses.transformed import undone
from regspec.runtime.workers import Shared


@dataclass(frozen=True)
class Entrant:
    """An entrant is a fitted model, as a comparison sees it."""

    spec: Spec
    size: int
    sample: Shared[Sample]
    # Validates the model on some of its rows by a scheme and seed. The flag asks for out-of-bag scores,
    # and the last argument is `scoring`.
    validate: Callable[[Shared[Sample], Choice, int, bool, Response | None], Validation]
    wide: bool
    scoring: Response | None = None  # what judges its predictions, if not its own response

    @property
    def response(self) -> Response:
        return self.scoring or self.sample.value.design.response

    @property
    def key(self) -> tuple[str, ...]:
        """Entrants can be ranked together if they agree in this."""
        spec = self.spec
        sampling = spec.weight_column, spec.has_counts, spec["cluster"], spec["order"]
        return tuple(str(part).casefold() for part in (*self.response.comparison_key, *sampling))


@dataclass(frozen=True)
class Comparison:
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    groups: tuple[tuple[tuple[str, ...], Choice], ...] = ()  # the models compared together, and how
    notes: tuple[str, ...] = ()


def compare(entrants: Mapping[str, Entrant]) -> Comparison:
    """Rank each group of models whose predictions can be scored alike."""
    tables = []
    compared = []
    notes: list[str] = []
    alone: list[str] = []
    for group in _groups(entrants):
        if len(names := list(group)) == 1:
            alone += names
            continue
        specs = [entrant.spec for entrant in group.values()]
        leader = next((spec for spec in specs if spec["validate"]), specs[0])
        scheme = leader["validate"] or _default_scheme(group)
        try:
            tables.append(_table(group, scheme, leader["seed"], notes))
            compared.append((tuple(group), scheme))
        except DataError as error:
            notes.append(f"{listing(group)} could not be compared. {error}")
    if alone:
        notes.append(
            f"No other model has the response, quantile, strata, weights, clusters and order of "
            f"{listing(alone, last='or')}, so there is no ranking for {'it' if len(alone) == 1 else 'them'}."
        )
    return Comparison(pd.concat(tables) if tables else pd.DataFrame(), tuple(compared), tuple(notes))


def _groups(entrants: Mapping[str, Entrant]) -> list[dict[str, Entrant]]:
    """Group the models by response. Groups of one quantity, such as y and log(y), join on its own scale."""
    alike: dict[tuple[str, ...], dict[str, Entrant]] = {}
    for name, entrant in entrants.items():
        alike.setdefault(entrant.key, {})[name] = entrant

    by_quantity: dict[object, list[dict[str, Entrant]]] = {}
    for key, group in alike.items():
        rescored = [_on_own_scale(entrant) for entrant in group.values()]
        if rescored[0] and all(rescored):
            by_quantity.setdefault(("own scale", rescored[0].key), []).append(group)
        else:
            by_quantity[key] = [group]

    groups = []
    for members in by_quantity.values():
        if len(members) == 1:
            groups.append(members[0])
            continue
        names = {name for member in members for name in member}
        groups.append({name: _on_own_scale(each) or each for name, each in entrants.items() if name in names})
    return groups


def _on_own_scale(entrant: Entrant) -> Entrant | None:
    scoring = entrant.response.on_own_scale()
    if scoring is None:
        return None
    # Residuals within groups say nothing of how much new groups add to the mean of y.
    if entrant.sample.value.design.blocks and undone(scoring.expr)[1]:
        return None
    return replace(entrant, scoring=scoring)


def _default_scheme(group: Mapping[str, Entrant]) -> Choice:
    """Return cross-validation, with fewer folds than usual if random effects have fewer groups."""
    scheme = VALIDATIONS["cv"]().filled()
    samples = (entrant.sample.value for entrant in group.values())
    counts = [sample.units.count for sample in samples if sample.design.blocks]
    return scheme.updated(folds=min([scheme["folds"], *counts]))


def _on_shared_rows(group: Mapping[str, Entrant], notes: list[str]) -> dict[str, Shared[Sample]]:
    """Return each model's sample, cut down to the rows that all of them use."""
    samples = [entrant.sample.value for entrant in group.values()]
    rows = reduce(np.intersect1d, (sample.rows for sample in samples))
    if not len(rows):
        raise DataError("They have no rows in common.")
    if any(len(sample.rows) > len(rows) for sample in samples):
        notes.append(f"{listing(group)} are compared on the {counted(len(rows), 'row')} that they share.")
    # The scheme's fold column may be one that only some of the models have read.
    groupings = {
        name: found for sample in samples for name, found in _part(rows, {}, sample).groupings.items()
    }
    # Where any model holds out whole groups, all of them hold out those of the coarsest such factor.
    grouped = [_part(rows, {}, sample).units for sample in samples if sample.design.blocks]
    units = min(grouped, key=lambda units: units.count, default=None)
    part = partial(_part, rows, groupings, units=units)
    return {name: entrant.sample.derived(part) for name, entrant in group.items()}


def _part(
    rows: Ints, groupings: Mapping[str, Grouping], sample: Sample, units: Units | None = None
) -> Sample:
    part = sample if len(sample.rows) == len(rows) else sample.take(np.searchsorted(sample.rows, rows))
    if units is not None and not np.array_equal(units.codes, part.units.codes):
        part = replace(part, drawn_from=units)
    return replace(part, groupings={**part.groupings, **groupings})


def _table(group: Mapping[str, Entrant], scheme: Choice, seed: int, notes: list[str]) -> pd.DataFrame:
    samples = _on_shared_rows(group, notes)
    results = _validated_alike(group, samples, scheme, seed)
    for name, result in results.items():
        notes += [f"{name}: {note}" for note in result.notes if "could not be fitted" in note]

    sample = next(iter(samples.values())).value
    responses = [entrant.response for entrant in group.values()]
    metric, shared = responses[0].shared_metrics(responses)
    table = pd.DataFrame({name: result.metrics["estimate"] for name, result in results.items()}).T
    at = list(table.columns).index(metric)
    if unshared := [name for name in table.columns if name not in shared]:
        table = table.drop(columns=unshared)
        notes.append(f"{listing(group)} have different strata, so {listing(unshared)} cannot compare them.")
    losses = -table[metric] if metric in BY_RANK else table[metric]
    best = int(np.argmin(np.nan_to_num(losses.to_numpy(), nan=np.inf)))
    deviations = [result.deviations for result in results.values() if result.deviations]
    differences = table[metric] - table[metric].iloc[best]
    difference_errors = np.array([(own - deviations[best]).errors[at] for own in deviations])
    if scores_its_training_rows(next(iter(results.values())).kind, sample):
        apparent = np.array([result.metrics["apparent"][metric] for result in results.values()])
        difference_errors *= list(map(difference_factor, apparent - apparent[best], differences))
    if horizons := responses[0].metric_horizons():
        table["horizon"] = max(horizons.values())
    first = next(iter(group.values()))
    table.insert(0, "response", first.scoring.subject if first.scoring else str(first.spec.response))
    table.insert(1, "n", round(sample.design.n))
    table.insert(2, "size", [entrant.size for entrant in group.values()])
    return table.assign(
        metric=metric,
        se=[result.metrics["se"][metric] for result in results.values()],
        difference=differences,
        difference_se=difference_errors,
    )


def _validated_alike(
    group: Mapping[str, Entrant], samples: Mapping[str, Shared[Sample]], scheme: Choice, seed: int
) -> dict[str, Validation]:
    """Validate each model. If a bootstrap has to score one of them out of bag, it scores all of them so."""
    out_of_bag = any(entrant.wide for entrant in group.values())
    results = {}
    for name, entrant in group.items():
        results[name] = entrant.validate(samples[name], scheme, seed, out_of_bag, entrant.scoring)
        out_of_bag = out_of_bag or results[name].kind == "out-of-bag"
    for name, entrant in group.items():
        if out_of_bag and results[name].kind == "bootstrap":
            results[name] = entrant.validate(samples[name], scheme, seed, True, entrant.scoring)
    return results
