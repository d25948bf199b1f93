"""This solves the relaxed problem at each node of a search for the best subset with a ridge penalty.

At a node some terms are inside the model, some are outside it, and the rest are free. The relaxation gives
the inside terms their ridge penalty, and gives some of the free ones, the working set, the convex envelope of
their ridge penalty and price (`kernels/perspective.py`). The intercept and the kept terms are not penalised.

It is solved by proximal Newton steps. The bound of `subset_ridge.py` holds at any coefficients for which the
unpenalised columns' scores are 0, so only those scores have to converge.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from regspec.arrays import Floats, Ints
from regspec.errors import ConvergenceError
from regspec.families.parameters import information
from regspec.newton import Objective, Point, Step, minimise
from regspec.problem.rows import Rows
from regspec.solvers.kernels.perspective import solve_relaxation

# A Newton step may move no linear predictor by more than this.
LONGEST_ETA_STEP = 3.0
# A solution ends with a step that moves none by this much.
LAST_STEP = 1e-4
# After this many steps the working set's coefficients are held, and the others converge.
RELAXING_STEPS = 3
# Coordinate descent ends when no change is worth this share of the best objective so far.
RELAXATION_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class Node:
    """A node is the models with all the terms `inside` and none `outside`. Kept terms count as outside."""

    inside: Ints
    outside: Ints
    working: Ints  # the free terms that the relaxation covers
    columns: Ints  # the penalised columns that `beta` has values for
    beta: Floats  # for the unpenalised columns and then those: a start or, once solved, the solution
    price: float  # of a column in the relaxation, with the multiplier of the limit on size in it
    deviance: float = np.inf  # at `beta`, once solved
    settled: bool = False  # a pass over X has found little to add to the working set, here or at an ancestor


class Relaxation:
    """It solves the relaxations of a search's nodes. Penalised coefficients are for standardised columns."""

    def __init__(self, design: Rows, kept_columns: Ints, ridge: float, price: float, room: int) -> None:
        """`price` is that of a column in the objective, and `room` the most penalised columns of a model."""
        self.design = design
        self.ridge = ridge
        self.price = price
        self.room = room
        spread = design.spread[:-1]
        is_penalised = (spread > 0) & ~design.layout.kept_columns
        # Multiplying by this standardises a column. It is 0 for one that is kept or constant.
        self.scale = np.divide(1, spread, np.zeros(design.p), where=is_penalised)
        ones = np.ones((design.intercepts, len(design.y)))
        self._unpenalised_x = np.vstack([ones, design.dense(kept_columns).T])
        self.unpenalised_count = len(self._unpenalised_x)

    def penalised_part(self, node: Node) -> Floats:
        """Return the coefficients of `node.columns`."""
        return node.beta[self.unpenalised_count :]

    def solve(self, node: Node, best_objective: float) -> tuple[Node, Floats]:
        """Return the node with its relaxation solved, and the residual there."""
        design = self.design
        widths = design.layout.widths
        first = self.unpenalised_count
        columns = self._columns_of(np.append(node.inside, node.working))
        x = np.vstack([self._unpenalised_x, design.dense(columns).T])
        x[first:] *= self.scale[columns, None]
        by_column = np.zeros(design.p)
        by_column[node.columns] = self.penalised_part(node)

        inside_count = int(widths[node.inside].sum())
        objective = _NodeObjective(
            relaxation=self,
            x=x,
            ridged=np.arange(first, first + inside_count),
            working_starts=np.append(0, widths[node.working].cumsum()),
            descent_tolerance=RELAXATION_TOLERANCE * abs(best_objective),
            prices=[node.price],
        )
        minimum = minimise(objective, np.append(node.beta[:first], by_column[columns]))
        if not minimum.converged:
            raise ConvergenceError("A fit within the subset search did not converge. Raise ridge=.")
        beta = minimum.theta
        at = design.loss.derivatives(design.offset + beta @ x)
        solved = replace(node, columns=columns, beta=beta, price=objective.prices[-1], deviance=at.deviance)
        return solved, at.residual

    def _columns_of(self, terms: Ints) -> Ints:
        """Return the columns of these terms, in the terms' own order."""
        layout = self.design.layout
        widths = layout.widths[terms]
        columns_before = widths.cumsum() - widths
        return np.repeat(layout.starts[terms] - columns_before, widths) + np.arange(widths.sum())


@dataclass(frozen=True, eq=False, kw_only=True)
class _NodeObjective(Objective):
    """Its parameters are for the unpenalised columns, then the inside ones, and then the working set's."""

    relaxation: Relaxation
    x: Floats  # parameters by rows
    ridged: Ints  # the positions of the inside columns
    working_starts: Ints  # where each working term's columns start, counted from the first of them
    descent_tolerance: float
    prices: list[float]  # the price at the start, to which each relaxing step appends its own

    def at(self, theta: Floats) -> Point:
        design = self.relaxation.design
        ridge = self.relaxation.ridge
        derivatives = design.loss.derivatives(design.offset + theta @ self.x)
        ridged = theta[self.ridged]
        score = self.x @ derivatives.residual
        score[self.ridged] -= ridge * ridged
        hessian = information(design.loss, derivatives, self.x, 0, 1)
        hessian[self.ridged, self.ridged] += ridge
        return Point(theta, derivatives.deviance + ridge * float(ridged @ ridged), score, hessian)

    def step(self, here: Point, damping: float) -> Step:
        relaxation = self.relaxation
        smooth = relaxation.unpenalised_count + len(self.ridged)
        hessian = here.information

        # 1. Eliminate the smooth parameters: regress the working columns and the score on their columns.
        right_sides = np.column_stack([hessian[:, smooth:], here.score])
        regression = right_sides[:0]
        if smooth:
            regression = lapack.dposv(hessian[:smooth, :smooth], right_sides[:smooth])[1]

        # 2. Minimise the quadratic model that is left, plus the working terms' envelopes.
        working = here.theta[smooth:]
        relaxed = working.copy()
        penalty_rise = 0.0
        if len(working) and len(self.prices) <= RELAXING_STEPS:
            reduced = right_sides[smooth:] - hessian[smooth:, :smooth] @ regression
            price = solve_relaxation(
                np.ascontiguousarray(reduced[:, :-1]),
                reduced[:, -1].copy(),
                self.working_starts,
                relaxation.ridge,
                relaxation.price,
                self.prices[-1],
                relaxation.room - len(self.ridged),
                self.descent_tolerance,
                relaxed,
                np.empty(len(relaxed)),
            )
            self.prices.append(price)
            penalty_rise = self._envelope(relaxed, price) - self._envelope(working, price)

        # 3. Move the smooth parameters to match.
        working_change = relaxed - working
        smooth_change = regression[:, -1] - regression[:, :-1] @ working_change
        return Step(np.append(smooth_change, working_change) / (1 + damping), penalty_rise / (1 + damping))

    def share_to_take(self, here: Point, change: Floats) -> float:
        return LONGEST_ETA_STEP / max(self._longest_move(change), LONGEST_ETA_STEP)

    def is_converged(self, here: Point, change: Floats, decrement: float, last_decrement: float) -> bool:
        # For least squares the quadratic model is exact, so the first step is the last.
        return self.relaxation.design.family.quadratic or self._longest_move(change) < LAST_STEP

    def _longest_move(self, change: Floats) -> float:
        return float(np.abs(change @ self.x).max())

    def _envelope(self, working: Floats, price: float) -> float:
        """Return the sum of the working terms' reverse Huber penalties."""
        ridge_costs = self.relaxation.ridge * np.add.reduceat(working**2, self.working_starts[:-1])
        prices = price * np.diff(self.working_starts)
        return float(
            np.where(ridge_costs < prices, 2 * np.sqrt(ridge_costs * prices), ridge_costs + prices).sum()
        )
