"""Transforms such as poly and median learn the same from all the parts as from the rows themselves.

Each part stands in for its column with a few weighted values that agree with it in all that the
transform looks at: its moments, its range or certain quantiles.
"""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import chain

import numpy as np

from regspec.arrays import Floats
from regspec.design.bases import State, learn_state, orthonormal_recurrence, stateful_calls
from regspec.design.expressions import Scope
from regspec.design.quantiles import quantiles
from regspec.language.formulas import arguments
from regspec.language.syntax import Call, Expr

Weighted = tuple[Floats, Floats]  # values, and how many times each counts
# One pass: a function of each part's rows, given the states so far and with the rows' counts.
Pass = Callable[
    [dict[str, State], Callable[[Scope, Floats], tuple[list[Weighted], ...]]], tuple[list[Weighted], ...]
]

# A part's quantiles at this many even steps place any quantile of the whole within one step.
STEPS = 1000


def learn_states(expressions: list[Expr], each_part: Pass) -> dict[str, State]:
    """Return each transform's state, after a pass for each level of nesting and another for quantiles."""
    states: dict[str, State] = {}
    calls = list(dict.fromkeys(call for expr in expressions for call in stateful_calls(expr)))

    def sketched(edges: Mapping[Call, Floats | None]) -> dict[Call, Weighted]:
        found = each_part(states, partial(_condensed, edges)) if edges else None
        return dict(zip(edges, map(_together, found), strict=True)) if found else {}

    while waiting := [call for call in calls if str(call) not in states]:
        ready = [call for call in waiting if all(str(inner) in states for inner in stateful_calls(call)[1:])]
        sketches = sketched(dict.fromkeys(ready))
        if not sketches:  # no row is eligible
            break
        # The first sketch places each quantile roughly, and the second has every value near it.
        brackets = {
            call: _brackets(learn_state(call, *sketches[call], states), *sketches[call])
            for call in filter(_has_quantiles, ready)
        }
        sketches |= sketched(brackets)
        states |= {str(call): learn_state(call, *sketch, states) for call, sketch in sketches.items()}
    return states


def _has_quantiles(call: Call) -> bool:
    """The least and the greatest value do not count, since every sketch has them exactly."""
    given = arguments(call)
    return call.function in ("median", "quantile") or (given.has("df") and not given.has("knots"))


def _together(parts: list[Weighted]) -> Weighted:
    filled = [(values, counts) for values, counts in parts if len(values)] or parts
    return np.concatenate([values for values, _ in filled]), np.concatenate([counts for _, counts in filled])


def _condensed(
    edges: Mapping[Call, Floats | None], scope: Scope, counts: Floats
) -> tuple[list[Weighted], ...]:
    found = []
    for call, brackets in edges.items():
        x, present = scope.argument(call)
        found.append([_sketch(call, x, counts[present], brackets) if len(x) else (x, counts[:0])])
    return tuple(found)


def _sketch(call: Call, x: Floats, counts: Floats, brackets: Floats | None) -> Weighted:
    if brackets is not None:
        return _exact_within(x, counts, brackets)
    if call.function == "poly":
        return _quadrature(x, counts, arguments(call)["degree"] + 1)
    if call.function in ("scale", "mean", "sd"):
        # Measuring from the first row leaves a constant column with a spread of exactly 0.
        shift = np.average(x - x[0], 0, counts)
        spread = np.sqrt(np.average((x - x[0] - shift) ** 2, 0, counts))
        return x[0] + np.array([shift - spread, shift + spread]), np.full(2, counts.sum() / 2)
    steps = quantiles(x, counts, np.linspace(0, 1, STEPS + 1))
    return _merged(steps[np.searchsorted(steps, x, side="right") - 1], counts)


def _merged(x: Floats, counts: Floats) -> Weighted:
    values, which = np.unique(x, return_inverse=True)
    return values, np.bincount(which, counts).astype(float)


def _quadrature(x: Floats, counts: Floats, size: int) -> Weighted:
    """Return `size` values with the moments of x, up to order 2 size − 1 (Golub and Welsch, 1969)."""
    x, counts = _merged(x, counts)
    if len(x) <= size:
        return x, counts
    recurrence = orthonormal_recurrence(x, counts, size)
    values, vectors = np.linalg.eigh(np.diag(recurrence["shifts"]) + np.diag(recurrence["norms"][1:-1], -1))
    return values, counts.sum() * vectors[0] ** 2


def _brackets(state: State, values: Floats, counts: Floats) -> Floats:
    """Return the two ends of a short range for each quantile in a rough state, which is sure to hold it."""
    # A knot that was moved off a boundary stands for a quantile at that boundary.
    marks = np.array([*chain(*state.values()), values.min(), values.max()])
    below = np.array([[counts @ (values < mark), counts @ (values <= mark)] for mark in marks]) / counts.sum()
    slack = 4 / STEPS + 2 / counts.sum()
    return quantiles(values, counts, np.clip(below + np.array([-slack, slack]), 0, 1))


def _exact_within(x: Floats, counts: Floats, brackets: Floats) -> Weighted:
    """Values in a bracket stay as they are. The others are lumped together, between the same brackets."""
    inside = ((x >= brackets[:, :1]) & (x <= brackets[:, 1:])).any(axis=0)
    zone = np.searchsorted(np.sort(brackets, axis=None), x)
    lump = np.zeros(brackets.size + 1)
    lump[zone[~inside]] = x[~inside]
    return _merged(np.where(inside, x, lump[zone]), counts)
