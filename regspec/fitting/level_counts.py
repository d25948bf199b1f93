"""This counts the training rows, and their events, at each level of a factor."""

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
    """Return a table by level for each factor of these terms, and for each that is a column of few numbers.

    Rows whose level was imputed come last.
    """
    blueprint = data.blueprint
    sample = data.sample.value
    lone = (blueprint.terms[term][0] for term in terms if len(blueprint.terms[term]) == 1)
    tables = {}
    for factor in dict.fromkeys([*factors_among(blueprint, terms), *lone]):
        labels = _observed_levels(data, blueprint.read(data.table, [], [factor]).take(sample.rows), factor)
        ends = np.bincount(labels.codes, minlength=len(labels.levels)).cumsum()
        members = np.split(np.argsort(labels.codes, kind="stable"), ends[:-1])
        counts = [_counts(data, sample.design, own) for own in members]
        tables[factor] = pd.DataFrame(counts, list(labels.levels))
    return tables


def _observed_levels(data: InMemory, inputs: Inputs, factor: Variable) -> Labels:
    """Return each row's level as the data has it, with a last level for any gaps."""
    blueprint = data.blueprint
    inputs = replace(inputs, columns=inputs.unfilled or inputs.columns, unfilled=None)
    is_known = np.ones(len(inputs.rows), bool)
    for _, gaps in inputs.scope(blueprint.states).gaps(as_expr(factor)):
        is_known &= ~gaps
    scope = inputs.where(is_known).scope(blueprint.states)
    known = blueprint.shaped(factor, value_of(factor, scope), scope)
    if not isinstance(known, Labels):
        values, codes = np.unique(known, return_inverse=True)
        known = Labels(codes, tuple(map(shown, values.tolist())))
    levels = known.levels
    # A last level that no row has is the one that missing=impute made for the gaps.
    if not is_known.all() and known.codes.max() == len(levels) - 1:
        levels = (*levels, IMPUTED)
    codes = np.full(len(is_known), len(levels) - 1)
    codes[is_known] = known.codes
    return Labels(codes, levels)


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
    if rows.outcome_counts and (response.weights_are_trials or (rows.trials != 1).any()):
        found["trials"] = float(sizes.sum())
    if rows.outcome_counts or family.ratio == "rate_ratio":
        found["events"] = tally[1]
    return found
