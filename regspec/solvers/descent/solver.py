"""Runs the path kernel, and gives it room as its working set grows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.errors import ConvergenceError
from regspec.runtime.jobs import checkpoint
from regspec.solvers.descent.problem import Points, Problem, points_of
from regspec.solvers.descent.workspace import (
    carry_over,
    gram_oracle,
    row_oracle,
    screen_for,
    tactics_for,
    working_set,
)
from regspec.solvers.kernels.descent import FINISHED, STUCK, Course, descend
from regspec.solvers.kernels.gram_oracle import GramOracle
from regspec.solvers.kernels.row_oracle import ETA, OFFSET, RESIDUAL
from regspec.solvers.kernels.working_set import ACTIVE, BASE, ENTRY, LASSO, MEMBERS, OWNER, POINT, enrol

# Stands for λ = ∞, and can still be multiplied by any weight.
ENDLESS = 1e150
# With fewer blocks, or fewer numbers in the matrix, screening costs more than it saves.
LEAST_BLOCKS, LEAST_CELLS = 150, 20_000
# A working set has room for this multiple of its coefficients, and so many more.
GROWTH, SPARE_SLOTS = 1.5, 200
# The strong rule's bar is λ times this power of the grid's next fall, and no lower than this share of λ.
STRONG_POWER, LOWEST_BAR = 1.5, 0.8
# An unpenalised η that is slow to settle, with a standard deviation above this, has no finite limit.
WIDEST_SPREAD = 30.0


@dataclass(frozen=True)
class Goal:
    """How closely to solve, and when to end a path early."""

    tolerance: float
    promised: float = 0.0  # a looser tolerance that will do where convergence is slow
    least_value: float = -np.inf  # of the loss
    most_size: int = 2**62  # in coefficients that are not 0, intercepts included


class Descent:
    """A path at falling λ from the point `start`. Given `only`, all other blocks are held at 0."""

    def __init__(
        self, problem: Problem, lambdas: Floats, goal: Goal, start: Floats, only: Ints | None = None
    ):
        self._problem, self._goal, self._lambdas = problem, goal, np.array(lambdas, float)
        smooth, table, self._bars = problem.smooth, problem.blocks.table, self._lambdas
        count = problem.count if only is None else len(only)
        large = table.shape[1] >= LEAST_BLOCKS and len(smooth.columns.values) >= LEAST_CELLS
        self._tactics, self._screened = (
            tactics_for(problem, count),
            bool(only is None and smooth.loss and large),
        )
        self._gram: GramOracle | None = None if smooth.loss else gram_oracle(smooth)
        self._rows: Any = row_oracle(problem) if smooth.loss else None
        self._screen: Any = screen_for(problem, self._screened) if smooth.loss else None
        if self._screened:
            only = np.flatnonzero((table[LASSO] == 0) | (problem.lengths(start) > 0))
            self._sway = self._screen.sway.copy()
            self._screen.sway[only] = 0
            falls = np.append(self._lambdas[1:] / self._lambdas[:-1], 1)
            self._bars = self._lambdas * np.maximum(falls**STRONG_POWER, LOWEST_BAR)
            count = self._capacity(int(np.diff(problem.blocks.starts)[only].sum()))
        self._work = working_set(problem, self._tactics, count)
        self._points, self._values = np.zeros((len(lambdas), count)), np.empty(len(lambdas))
        self._pieces: list[Points] = []
        self._stored = self._guessed = 0
        enrol(self._work, problem.blocks, np.arange(table.shape[1]) if only is None else only)
        entries = self._entries
        self._work.vectors[POINT, : len(entries)] = start[entries]

    @property
    def done(self) -> int:
        """How many values of λ are solved."""
        return int(self._work.tally[0]["done"])

    @property
    def residual(self) -> Floats:
        """At the last solution, as equations by rows."""
        return self._rows.by_row[RESIDUAL].reshape(self._rows.equations, -1)

    @property
    def ended(self) -> bool:
        goal, done = self._goal, self.done
        size = int(np.count_nonzero(self._work.vectors[POINT]))
        return (
            done == len(self._lambdas) or self._values[done - 1] < goal.least_value or size > goal.most_size
        )

    def advance(self, most_size: int = 2**62) -> "Descent":
        """To the path's end, the end of any guesses, or the first solution with more coefficients."""
        goal, problem, tactics = self._goal, self._problem, self._tactics
        stop = self._guessed if self._guessed and self._guessed > self.done else len(self._lambdas)
        limits = goal.tolerance, max(goal.tolerance, goal.promised), problem.least_gauge, goal.least_value
        rest = stop, self._guessed, *limits, min(most_size, goal.most_size), tactics.order, tactics.depth
        while True:
            course = Course(self._lambdas, self._bars, self._points, self._values, *rest)
            outcome = descend(self._work, course, tactics.costs, self._gram, self._rows, self._screen)
            if outcome != FINISHED and self._diverges():
                return self
            if outcome == STUCK:
                raise ConvergenceError(
                    f"The penalised fit did not converge at lambda = {self._lambdas[self.done]:.6g}. "
                    "The columns may be too nearly dependent for so small a penalty: try a larger lambda."
                )
            if outcome == FINISHED:
                return self
            checkpoint()
            if wanted := self._work.tally[0]["wanted"]:
                self._make_room(int(wanted))

    def guess(self, entries: Ints, points: Floats) -> None:
        """Close guesses at the next solutions, with which a factor is not worth having. Blocks are single."""
        tally, screen = self._work.tally[0], self._screen
        if self._screened:
            if tally["count"] + np.count_nonzero(screen.sway[entries]) > len(self._work.blocks):
                self._make_room(len(entries))
            missing = entries[screen.sway[entries] > 0]
            enrol(self._work, self._problem.blocks, missing)
            screen.sway[missing] = screen.ratio[missing] = 0
        tally = self._work.tally[0]
        slots, self._guessed = np.empty(self._problem.count, int), self.done + len(points)
        slots[self._entries] = np.arange(len(self._entries))
        self._points[self.done : self._guessed, slots[entries]] = points
        tally["has_base"], tally["blur"], self._tactics.costs["most_factored"] = 0, np.inf, 0

    def latest(self, count: int) -> Points:
        """The last few solutions."""
        if self.done - count >= self._stored:
            return self._piece(self.done - count)
        return self.solutions()[0].take(range(self.done - count, self.done))

    def solutions(self) -> tuple[Points, Floats]:
        """With their losses."""
        done = self.done
        if not self._screened:
            return points_of(self._entries, self._points[:done]), self._values[:done]
        return Points.stacked([*self._pieces, self._piece(self._stored)]), self._values[:done]

    @property
    def _entries(self) -> Ints:
        return self._work.indices[ENTRY, : self._work.tally[0]["count"]]

    def _diverges(self) -> bool:
        """If the fit is on its way to infinity, it stands for every λ that is left, with a loss of NaN."""
        if not (self._problem.unbounded and self._rows and self._work.tally[0]["has_base"]):
            return False
        eta = (self._rows.by_row[ETA] - self._rows.by_row[OFFSET]).reshape(self._rows.equations, -1)
        if not eta[:, self._problem.smooth.per_root > 0].std(axis=1).max() > WIDEST_SPREAD:
            return False
        self._points[self.done :], self._values[self.done :] = self._work.vectors[BASE], np.nan
        self._work.tally["done"] = len(self._lambdas)
        return True

    def _piece(self, first: int) -> Points:
        points = self._points[first : self.done]
        slots = np.flatnonzero(points.any(axis=0))
        slots = slots[self._entries[slots].argsort()]
        return points_of(self._entries[slots], points.take(slots, 1))

    def _capacity(self, count: int) -> int:
        return min(int(GROWTH * count) + SPARE_SLOTS, self._problem.count)

    def _make_room(self, wanted: int) -> None:
        """Let go of the blocks that now pass the strong rule."""
        self._pieces.append(self._piece(self._stored))
        old, self._stored, screen = self._work, self.done, self._screen
        blocks, size = old.blocks[: old.tally[0]["blocks"]], old.tally[0]["size"]
        slack = 1 - self._bars[self.done] / self._lambdas[self.done]
        kept = (blocks["lasso"] == 0) | (blocks["length"] > 0) | (blocks["status"] == ACTIVE)
        kept |= blocks["violation"] > -slack * blocks["threshold"]
        kept[old.indices[OWNER, old.indices[MEMBERS, :size]]] = True
        dropped = blocks["number"][~kept]
        screen.sway[dropped], screen.read_at[dropped] = self._sway[dropped], -len(screen.residuals)
        capacity = max(
            self._capacity(int((blocks["stop"] - blocks["start"]) @ kept) + wanted), len(old.blocks)
        )
        guesses = self._points[self.done : self._guessed, : old.tally[0]["count"]]
        self._work = working_set(self._problem, self._tactics, capacity)
        self._points = np.zeros((len(self._lambdas), capacity))
        carry_over(old, kept, self._work)
        guesses = guesses[:, kept[old.indices[OWNER, : guesses.shape[1]]]]
        self._points[self.done : self._guessed, : guesses.shape[1]] = guesses
