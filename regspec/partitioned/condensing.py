"""The state of scale, poly, ns, bs and cut over all the parts, the same as over the rows themselves.

Each part stands in for its column with a few weighted values that agree with it in all that the
transform looks at: its moments, its range or certain quantiles.
"""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from regspec.arrays import Floats
from regspec.design.bases import TRANSFORMS, State, orthonormal_recurrence, quantiles, stateful_calls
from regspec.design.expressions import Scope, as_numbers
from regspec.errors import DataError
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
    """One pass for each level of nesting, and another where knots are quantiles."""
    states: dict[str, State] = {}
    calls = list(dict.fromkeys(call for expr in expressions for call in stateful_calls(expr)))
    while waiting := [call for call in calls if str(call) not in states]:
        ready = [call for call in waiting if all(str(inner) in states for inner in stateful_calls(call)[1:])]
        if (found := each_part(states, partial(_condensed, dict.fromkeys(ready)))) is None:
            break
        sketches = dict(zip(ready, map(_together, found), strict=True))
        edges = {call: _brackets(call, sketches[call]) for call in ready if arguments(call).has("df")}
        if edges:
            sketches |= zip(edges, map(_together, each_part(states, partial(_condensed, edges))), strict=True)
        states |= {str(call): _learned(call, sketch) for call, sketch in sketches.items()}
    return states


def _together(parts: list[Weighted]) -> Weighted:
    values, counts = map(np.concatenate, zip(*parts, strict=True))
    return values, counts


def _learned(call: Call, sketch: Weighted) -> State:
    try:
        return TRANSFORMS[call.function].learn(*sketch, arguments(call))
    except DataError as error:
        raise DataError(call.place.explain(f"Cannot make {call}: {error}.")) from None


def _condensed(
    edges: Mapping[Call, Floats | None], scope: Scope, counts: Floats
) -> tuple[list[Weighted], ...]:
    found = []
    for call, brackets in edges.items():
        given = arguments(call)
        x = as_numbers(scope.finite(given["x"]), given["x"])
        if brackets is not None:
            found.append([_exact_within(x, counts, brackets)])
        elif call.function in ("scale", "poly"):
            found.append([_quadrature(x, counts, (given["degree"] or 1) + 1)])
        else:
            steps = quantiles(x, counts, np.linspace(0, 1, STEPS + 1))
            found.append([_merged(steps[np.searchsorted(steps, x, side="right") - 1], counts)])
    return tuple(found)


def _merged(x: Floats, counts: Floats) -> Weighted:
    values, which = np.unique(x, return_inverse=True)
    return values, np.bincount(which, counts).astype(float)


def _quadrature(x: Floats, counts: Floats, size: int) -> Weighted:
    """`size` values with the same moments as x, up to order 2 size − 1 (Golub and Welsch, 1969)."""
    x, counts = _merged(x, counts)
    if len(x) <= size:
        return x, counts
    recurrence = orthonormal_recurrence(x, counts, size)
    values, vectors = np.linalg.eigh(np.diag(recurrence["shifts"]) + np.diag(recurrence["norms"][1:-1], -1))
    return values, counts.sum() * vectors[0] ** 2


def _brackets(call: Call, sketch: Weighted) -> Floats:
    """Lower and upper ends, in turn, of short ranges that are sure to hold the knots and boundaries."""
    state, (values, counts) = _learned(call, sketch), sketch
    # A knot that was moved off a boundary stands for a quantile at that boundary.
    marks = np.array([*state["knots"], *state["boundary"], values.min(), values.max()])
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
