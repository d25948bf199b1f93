"""These transforms learn from the sample, each as in R: scale, poly, the splines, cut and statistics.

`learn` takes a column, how many times each value counts, and the call's arguments. It returns lists of
numbers, which a saved model stores and `apply` uses on any rows.
"""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from regspec import limits
from regspec.arrays import Floats
from regspec.data.columns import Labels
from regspec.design import cubic_splines
from regspec.design.elementwise import as_typed
from regspec.design.quantiles import quantiles
from regspec.errors import DataError
from regspec.language.formulas import STATISTICS, arguments
from regspec.language.syntax import Call, Expr
from regspec.language.values import Choice, listed

State: TypeAlias = dict[str, list[float]]


@dataclass(frozen=True)
class Transform:
    learn: Callable[[Floats, Floats, Choice], State]
    apply: Callable[[Floats, State, Choice], Floats | Labels]


def _mean(x: Floats, counts: Floats) -> Floats:
    return counts @ x / counts.sum()


def _spread(x: Floats, counts: Floats, centre: Floats) -> Floats:
    return np.sqrt(counts @ (x - centre) ** 2 / max(counts.sum() - 1, 1))


def _learn_scale(x: Floats, counts: Floats, given: Choice) -> State:
    x = x.reshape(len(x), -1)
    centred = given["center"]
    scaled = given["scale"]
    centre = _mean(x, counts) if centred is True else np.full(x.shape[1], float(centred))
    spread = _spread(x, counts, centre) if scaled is True else np.full(x.shape[1], scaled or 1.0)
    if not spread.all() or (centred is scaled is True and not np.ptp(x, axis=0).all()):
        raise DataError("its column is constant")
    return {"centre": centre.tolist(), "spread": spread.tolist()}


def _scale(x: Floats, state: State, given: Choice) -> Floats:
    return (x - np.array(state["centre"])) / np.array(state["spread"])


def _learn_poly(x: Floats, counts: Floats, given: Choice) -> State:
    if given["raw"]:
        return {}
    if (distinct := len(np.unique(x))) <= given["degree"]:
        raise DataError(f"the degree must be below the number of distinct values, {distinct}")
    return orthonormal_recurrence(x, counts, given["degree"])


def orthonormal_recurrence(x: Floats, counts: Floats, degree: int) -> State:
    """Return the recurrence of the polynomials that are orthonormal over the sample, by Stieltjes' method."""
    shifts = []
    norms = [float(np.sqrt(counts.sum()))]
    previous = np.zeros_like(x)
    current = np.full_like(x, 1 / norms[0])
    for _ in range(degree):
        shifts.append(float(counts @ (x * current**2)))
        following = (x - shifts[-1]) * current - norms[-1] * previous
        norms.append(float(np.sqrt(counts @ following**2)))
        previous = current
        current = following / norms[-1]
    return {"shifts": shifts, "norms": norms}


def _poly(x: Floats, state: State, given: Choice) -> Floats:
    if given["raw"]:
        return x[:, None] ** np.arange(1, given["degree"] + 1)
    norms = state["norms"]
    columns = [np.zeros_like(x), np.full_like(x, 1 / norms[0])]
    for shift, (norm, next_norm) in zip(state["shifts"], pairwise(norms), strict=True):
        columns.append(((x - shift) * columns[-1] - norm * columns[-2]) / next_norm)
    return np.array(columns[2:]).T


def _learn_knots(x: Floats, counts: Floats, given: Choice) -> State:
    ends = sorted(listed(given["Boundary.knots"] or (float(x.min()), float(x.max()))))
    if len(ends) != 2 or ends[0] == ends[1]:
        raise DataError("it needs two different boundary knots, by default the column's least and greatest")
    knots = np.sort(listed(given["knots"])) if given.has("knots") else np.empty(0)
    inside = (x >= ends[0]) & (x <= ends[1])
    if given.has("df") and not given.has("knots"):
        least = given["degree"] or 1
        if given["intercept"]:
            least += 1
        if given["df"] < least or not inside.any():
            raise DataError(f"df must be at least {least}, with some values inside the boundary knots")
        knots = quantiles(x[inside], counts[inside], np.linspace(0, 1, given["df"] - least + 2)[1:-1])
        inner = knots[(knots > ends[0]) & (knots < ends[1])]
        if len(inner):
            # As R does, move a knot that ties with a boundary an eighth of the way to the next knot.
            knots = np.clip(knots, ends[0] + (inner[0] - ends[0]) / 8, ends[1] - (ends[1] - inner[-1]) / 8)
    if len(knots) > limits.SPLINE_DF:
        raise DataError(f"it has more than the limit of {limits.SPLINE_DF} knots")
    if ((knots < ends[0]) | (knots > ends[1])).any():
        raise DataError(f"its knots must lie between {ends[0]:g} and {ends[1]:g}; give other knots=")
    # A knot on the boundary would add a column, and nothing to their span.
    return {"knots": knots[~np.isin(knots, ends)].tolist(), "boundary": ends}


def _b_splines(state: State, degree: int, intercept: bool) -> Callable[..., Floats]:
    from scipy.interpolate import BSpline

    low, high = state["boundary"]
    knots = np.array([low] * (degree + 1) + state["knots"] + [high] * (degree + 1))
    return BSpline(knots, np.eye(len(knots) - degree - 1)[:, 0 if intercept else 1 :], degree)


def _bs(x: Floats, state: State, given: Choice) -> Floats:
    return _b_splines(state, given["degree"], given["intercept"])(x)


def _ns(x: Floats, state: State, given: Choice) -> Floats:
    """Return the cubic B-splines' combinations that are straight at both boundaries, and beyond them."""
    splines = _b_splines(state, 3, given["intercept"])
    nearest = np.clip(x, state["boundary"][0], state["boundary"][1])
    basis = splines(nearest)
    outside = x != nearest
    basis[outside] += (x - nearest)[outside, None] * splines(nearest[outside], 1)
    return basis @ np.linalg.qr(splines(state["boundary"], 2).T, mode="complete").Q[:, 2:]


def _state_of_knots(knots: Floats) -> State:
    return {"knots": knots[1:-1].tolist(), "boundary": knots[[0, -1]].tolist()}


def _every_knot(state: State) -> Floats:
    low, high = state["boundary"]
    return np.array([low, *state["knots"], high])


def _learn_rcs(x: Floats, counts: Floats, given: Choice) -> State:
    least = cubic_splines.LEAST_KNOTS
    written = given["parms"]
    if isinstance(written, tuple):
        knots = np.unique(written)
    elif least <= written <= limits.SPLINE_DF and written == int(written):
        knots = cubic_splines.restricted_knots(x, counts, int(written))
    else:
        raise DataError(f"it needs a list of knots, or their number, from {least} to {limits.SPLINE_DF}")
    if not least <= len(knots) <= limits.SPLINE_DF:
        raise DataError(
            f"it needs {least} to {limits.SPLINE_DF} different knots, and has {len(knots)}. "
            "List them, as in rcs(x, c(1, 5, 20))"
        )
    return _state_of_knots(knots)


def _rcs(x: Floats, state: State, given: Choice) -> Floats:
    return cubic_splines.restricted_splines(x, _every_knot(state))


def _learn_smooth(x: Floats, counts: Floats, given: Choice) -> State:
    knots, values, second_derivatives = cubic_splines.smooth_basis(x, given["k"])
    basis = {"values": values.ravel().tolist(), "second_derivatives": second_derivatives.ravel().tolist()}
    return _state_of_knots(knots) | basis


def _smooth(x: Floats, state: State, given: Choice) -> Floats:
    """Return the columns of the curve. The smooth's straight line is a term of its own."""
    knots = _every_knot(state)
    values = np.reshape(state["values"], (len(knots), -1))
    second_derivatives = np.reshape(state["second_derivatives"], values.shape)
    return cubic_splines.natural_splines(x, knots, values, second_derivatives)


def _learn_cut(x: Floats, counts: Floats, given: Choice) -> State:
    intervals = given["breaks"]
    if isinstance(intervals, tuple):
        if len(set(intervals)) < max(len(intervals), 2):
            raise DataError("it needs two or more breaks, all different")
        # JSON has no infinity.
        return {"breaks": np.nan_to_num(sorted(intervals)).tolist()}
    low = float(x.min())
    high = float(x.max())
    if not (2 <= intervals <= limits.INTERVALS and intervals.is_integer() and low < high):
        raise DataError(
            f"it needs a list of breaks, or 2 to {limits.INTERVALS:,} intervals of a varying column"
        )
    margin = (high - low) / 1000
    inner = np.linspace(low, high, int(intervals) + 1)[1:-1].tolist()
    return {"breaks": [low - margin, *inner, high + margin]}


def _interval_labels(breaks: list[float], right: bool) -> list[str]:
    """Return names such as (0,5], with as few digits as tell the breaks apart, but at least three."""
    for digits in range(3, 18):
        ends = [f"{end + 0.0:.{digits}g}".replace("inf", "Inf") for end in breaks]
        if len(set(ends)) == len(ends):
            break
    return [f"({low},{high}]" if right else f"[{low},{high})" for low, high in pairwise(ends)]


def _cut(x: Floats, state: State, given: Choice) -> Labels:
    right = given["right"]
    stored = state.get("breaks") or sorted(given["breaks"])
    breaks = [end * np.inf if abs(end) == sys.float_info.max else end for end in stored]
    labels = _interval_labels(breaks, right)
    if "inner" in state:
        breaks = [-np.inf, *state["inner"], np.inf]
    x = as_typed(x, np.isin(x, np.array(breaks, np.float32)) & ~np.isin(x, breaks))
    codes = np.searchsorted(breaks, x, side="left" if right else "right") - 1
    if given["include.lowest"]:
        outermost = 0 if right else len(labels) - 1
        codes[x == breaks[0 if right else -1]] = outermost
        labels[outermost] = f"[{labels[outermost][1:-1]}]"
    if given.has("labels") and len(listed(given["labels"])) != len(labels):
        raise DataError(f"it needs one label for each of its {len(labels)} intervals")
    return Labels(np.where(codes < len(labels), codes, -1), listed(given["labels"] or tuple(labels)))


def cut_at(learnt: State, named_as: State) -> State:
    """Return the state of a cut at a training set's breaks, whose intervals have the whole sample's names.

    The outer intervals are open, since other rows may lie beyond the training set's range.
    """
    if len(learnt["breaks"]) != len(named_as["breaks"]):
        raise DataError("it has another number of breaks in these rows")
    return {"breaks": named_as["breaks"], "inner": learnt["breaks"][1:-1]}


def _learn_statistic(x: Floats, counts: Floats, given: Choice) -> State:
    if given.name in ("mean", "sd"):
        mean = _mean(x, counts)
        return {"value": [float(mean if given.name == "mean" else _spread(x, counts, mean))]}
    return {"value": quantiles(x, counts, np.array(shares_of(given))).tolist()}


def shares_of(statistic: Choice) -> tuple[float, ...]:
    """Return the quantiles that min, max, median or quantile stands for."""
    return listed({"min": 0.0, "median": 0.5, "max": 1.0}.get(statistic.name, statistic["probs"]))


def _statistic(x: Floats, state: State, given: Choice) -> Floats:
    return np.full(len(x), state["value"][0])


TRANSFORMS = {
    **dict.fromkeys(STATISTICS, Transform(_learn_statistic, _statistic)),
    "scale": Transform(_learn_scale, _scale),
    "poly": Transform(_learn_poly, _poly),
    "ns": Transform(_learn_knots, _ns),
    "bs": Transform(_learn_knots, _bs),
    "rcs": Transform(_learn_rcs, _rcs),
    "s": Transform(_learn_smooth, _smooth),
    "cut": Transform(_learn_cut, _cut),
}


def stateful_calls(expr: Expr) -> list[Call]:
    """Return the calls of transforms that learn from the sample, with the outer ones first."""
    return [node for node in expr.walk() if isinstance(node, Call) and node.function in TRANSFORMS]


def learn_state(call: Call, x: Floats, counts: Floats, states: Mapping[str, State]) -> State:
    """Return what a transform learns from x. `states` has the statistics among its breaks or knots."""

    def points(value: tuple[float | Call, ...]) -> tuple[float, ...]:
        found = (states[str(item)]["value"] if isinstance(item, Call) else [item] for item in value)
        return tuple(point for item in found for point in item)

    given = arguments(call)
    lists = {name: points(value) for name, value in given.written if isinstance(value, tuple)}
    given = given.updated(**lists)
    try:
        if not len(x):
            raise DataError("no row has a value for it")
        return TRANSFORMS[call.function].learn(x, counts, given)
    except DataError as error:
        raise cannot_make(call, error) from None


def cannot_make(call: Call, cause: DataError) -> DataError:
    return DataError(call.place.explain(f"Cannot make {call}: {cause}."))
