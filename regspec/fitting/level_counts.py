"""How many of the training rows, and of their events, each level of a factor has."""

from dataclasses import replace

import numpy as np
import pandas as pd

from regspec.arrays import Ints
from regspec.data.columns import Labels
from regspec.design.blueprint import value_of
from regspec.design.inputs import Inputs, as_expr
from regspec.design.terms import Variable
from regspec.fitting.datasets import InMemory
from regspec.problem.rows import Rows
from regspec.responses.reading import shown
from regspec.results.parameters import factors_among

IMPUTED = "(imputed)"


def level_counts(data: InMemory, terms: list[int]) -> dict[Variable, pd.DataFrame]:
    """Return a table by level for each factor of these terms. Rows whose level was imputed come last."""
    blueprint = data.blueprint
    sample = data.sample.value
    tables = {}
    for factor, levels in factors_among(blueprint, terms).items():
        inputs = blueprint.read(data.table, [], [factor]).take(sample.rows)
        codes = _observed_levels(data, inputs, factor, len(levels))
        if not (codes == len(levels) - 1).any():
            # Gaps were given a level of their own, which is the last.
            codes = np.minimum(codes, len(levels) - 1)
        names = [*levels, IMPUTED] if (codes == len(levels)).any() else list(levels)
        ends = np.bincount(codes, minlength=len(names)).cumsum()
        members = np.split(np.argsort(codes, kind="stable"), ends[:-1])
        tables[factor] = pd.DataFrame([_counts(data, sample.design, own) for own in members], names)
    return tables


def _observed_levels(data: InMemory, inputs: Inputs, factor: Variable, unknown: int) -> Ints:
    """Return the number of each row's level, or `unknown` where the data has a gap."""
    blueprint = data.blueprint
    inputs = replace(inputs, columns=inputs.unfilled or inputs.columns, unfilled=None)
    is_known = np.ones(len(inputs.rows), bool)
    for _, gaps in inputs.scope(blueprint.states).gaps(as_expr(factor)):
        is_known &= ~gaps
    scope = inputs.where(is_known).scope(blueprint.states)
    labels = blueprint.shaped(factor, value_of(factor, scope), scope)
    assert isinstance(labels, Labels)
    codes = np.full(len(is_known), unknown)
    codes[is_known] = labels.codes
    return codes


def _counts(data: InMemory, rows: Rows, members: Ints) -> dict[str, float]:
    """Count some rows and their outcomes, whatever their relative weights."""
    response = data.blueprint.response
    family = response.family
    counts = rows.counts[members]
    sizes = counts * rows.trials[members]
    tally = family.tally(rows.y[members], sizes)
    found = {"rows": float(counts.sum())}
    if family.equations > 1:
        return found | {
            f"n {shown(name)}": count for name, count in zip(response.classes, tally, strict=True)
        }
    if rows.outcome_counts and response.weights_are_trials:
        found["trials"] = float(sizes.sum())
    if rows.outcome_counts or family.ratio == "rate_ratio":
        found["events"] = tally[1]
    return found
