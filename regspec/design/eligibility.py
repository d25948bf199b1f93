"""Which rows make up the analysis sample, and why the others do not."""

from dataclasses import replace

import numpy as np

from regspec.arrays import Bools, Floats
from regspec.data.columns import Labels
from regspec.design.expressions import as_numbers, is_missing
from regspec.design.formula import Formula, reads
from regspec.design.inputs import Inputs
from regspec.design.response import check_counts, is_cbind, successes_and_failures
from regspec.errors import DataError, counted, listing
from regspec.language.spec import Spec
from regspec.language.syntax import Expr


def eligible(spec: Spec, formula: Formula, inputs: Inputs) -> tuple[Inputs, list[str]]:
    """The rows that meet rows=, are complete and have some weight; and a note for each kind of loss."""
    notes = []
    wanted = np.ones(len(inputs.rows), bool)
    if formula.condition:
        wanted = _may_meet(formula.condition, inputs)
        if not wanted.all():
            notes.append(f"Left out {counted((~wanted).sum(), 'row')} by rows={formula.condition}.")
    if missing := inputs.missing(wanted):
        tally = sorted(((int(rows.sum()), name) for name, rows in missing.items()), key=lambda pair: -pair[0])
        causes = listing(f"{name} ({count:,})" for count, name in tally)
        lacking = np.logical_or.reduce(list(missing.values()))
        if spec["missing"].name == "error":
            place = inputs.place(int(np.argmax(lacking)))
            raise DataError(
                f"Values are missing in {causes}, first at {place}, and the spec has missing=error."
            )
        notes.append(f"Dropped {counted(lacking.sum(), 'row')} with a missing value in {causes}.")
        wanted &= ~lacking
    inputs = inputs.where(wanted)
    counts, relative = weights_of(spec, inputs)
    weighty = counts * relative > 0
    if is_cbind(formula.response):
        weighty &= np.add(*successes_and_failures(formula.response, inputs.scope({}))) > 0
    if not weighty.all():
        notes.append(f"Dropped {counted((~weighty).sum(), 'row')} with a weight of 0 or no trials.")
    return inputs.where(weighty), notes


def _may_meet(condition: Expr, inputs: Inputs) -> Bools:
    """True also where the condition lacks a value, since those rows are counted among the incomplete."""
    used = {reading: inputs.columns[reading] for reading in reads(condition) if reading in inputs.columns}
    unknown = np.logical_or.reduce([np.zeros(len(inputs.rows), bool), *map(is_missing, used.values())])
    known = replace(inputs, blocks=[], columns=used).where(~unknown)
    if not len(known.rows):
        return unknown
    value = known.scope({}, np.ones(len(known.rows))).finite(condition)
    holds = as_numbers(value, condition)
    if not isinstance(value, Labels) and not np.isin(holds, (0, 1)).all():
        raise DataError(condition.place.explain("rows= takes a condition, such as rows=(age >= 18)."))
    unknown[known.rows[holds == 1]] = True
    return unknown


def weights_of(spec: Spec, inputs: Inputs) -> tuple[Floats, Floats]:
    """Each row's count and its relative weight."""
    ones, name = np.ones(len(inputs.rows)), spec.weight_column
    if not name:
        return ones, ones
    weights = as_numbers(inputs.columns[name.name, False], name)
    if spec.has_counts:
        return np.round(check_counts(weights, f"The count {name}", inputs.scope({}))), ones
    if (weights < 0).any():
        raise DataError(f"The weight {name} is negative at {inputs.place(int(np.argmax(weights < 0)))}.")
    return ones, weights
