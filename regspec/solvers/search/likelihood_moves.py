"""These are the moves of a stepwise search by maximum likelihood, for any loss but least squares.

The best move is always the one that refitting every move would find. Most refits are spared, by two proofs:

1. One Newton step from the current fit gives each single column a lower bound (`move_bounds.py`).
2. A refit stops once its own lower bound is above the deviance of another move to the same size.

Both need a convex loss whose family declares its shape (`families/curvature.py`). The negative binomial's is
not convex, since each model has its own θ. But under any loss, a fit is a *floor* for the models within it:

3. The fit without a term, or a bound on it, is a floor for removing it at any later step back.
4. Where 1 proves nothing, one fit with a batch of weak columns is a floor for adding each of them.

A *move* adds or removes one term. A fit's `members` are the numbers of its coefficients (`refitting.py`).
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.errors import ConvergenceError
from regspec.families.curvature import UNKNOWN
from regspec.problem.rows import Rows
from regspec.runtime.jobs import parallel_map
from regspec.solvers.likelihood.aliasing import estimable
from regspec.solvers.search.batches import clear_loss, weak_batches
from regspec.solvers.search.move_bounds import Forecast, MoveBounds
from regspec.solvers.search.moves import Candidate, Move, Moves, Scorer, highest_tie
from regspec.solvers.search.refitting import Refit, Refitter

# Moves are forecast in batches whose linear predictors, of about this many numbers, stay in the cache.
CELLS_PER_BATCH = 2**17
# A batch has at least this many moves, to repay its reading of X.
FEWEST_MOVES_PER_BATCH = 8
# The least rise in deviance from a removal is seldom above this multiple of its forecast.
FORECAST_ERROR = 1.2


class LikelihoodMoves(Moves):
    """It holds the current model's fit, and refits only those moves from it that might win.

    The least-squares QR decides which columns are aliased, as a fit's weights vanish under separation.
    """

    def __init__(self, design: Rows, terms: Bools) -> None:
        super().__init__(design, terms)
        self.design = design
        self.refitter = Refitter(design)
        # By term: the change in deviance when its move was last refitted. It only orders the moves.
        self._last_changes = np.zeros(len(terms))
        # By term: its removal cannot lead to a lower deviance. A partial likelihood's may be negative.
        self._floors = np.full(len(terms), -np.inf)
        self._leader: dict[int, Refit] = {}  # the fit after the best move so far, by its term
        self._stand_at(self.refitter.fit(self._members(self.qr.active), None))

    def candidate(self) -> Candidate:
        fit = self.fit
        return Candidate(
            self.qr.terms.copy(), fit.members, fit.beta, self.qr.size, fit.deviance, fit.separates
        )

    def best(self, terms: Ints, scorer: Scorer, worst: float) -> Move | None:
        size = self.least_squares(terms)[1]
        predicted, proven = self.forecast(terms, size)
        if self.refitter.data.decay.shape == UNKNOWN and not self.refitter.has_several_minima:
            proven = np.maximum(proven, self._floors_of_additions(terms, size, predicted))
        self._keep_floors(terms, proven)
        best_possible = self.scores(terms, scorer, proven, size)

        # The most promising moves come first, so that the score to beat soon rules out the rest.
        queue = np.argsort(scorer(predicted, size), kind="stable")
        queue = queue[(best_possible[queue] < np.inf) & (best_possible[queue] <= worst)]
        to_beat = worst
        cutoffs: dict[int, float] = {}  # by size: the deviance above which a move has lost
        scores = np.full(len(terms), np.inf)
        separates = np.zeros(len(terms), bool)
        for at in queue.tolist():
            if best_possible[at] > to_beat:
                continue
            term = int(terms[at])
            cutoff = cutoffs.get(size[at], np.inf)
            fit = self._fit_after(term, cutoff)
            self._last_changes[term] = fit.deviance - self.fit.deviance
            self._keep_floors(term, fit.deviance - clear_loss(fit.deviance))
            if fit.beaten:
                continue
            cutoffs[size[at]] = min(cutoff, fit.deviance + clear_loss(fit.deviance))
            scores[at] = scorer(np.array([fit.deviance]), size[at : at + 1])[0]
            separates[at] = fit.separates
            if highest_tie(scores[at]) < to_beat:
                to_beat = highest_tie(scores[at])
                self._leader = {term: fit}

        winner = self.winner(terms, scores, size, worst)
        if winner is None:
            return None
        return Move(int(terms[winner]), int(size[winner]), float(scores[winner]), bool(separates[winner]))

    def make(self, term: int) -> None:
        fit = self._leader[term] if term in self._leader else self._fit_after(term, np.inf)
        if self.qr.terms[term]:
            self._floors[term] = -np.inf
        else:
            self._floors[:] = -np.inf
        super().make(term)
        self._last_changes[term] = self.fit.deviance - fit.deviance
        # Rounding can leave a column on the other side of the limit for aliasing than was foreseen.
        members = self._members(self.qr.active)
        if len(members) != len(fit.members):
            fit = self.refitter.fit(members, None)
        self._stand_at(fit)

    def least_deviance(self) -> float:
        columns = estimable(self.design, np.arange(self.design.p)).columns
        try:
            full = self.refitter.fit_with_intercepts(columns)
        except ConvergenceError:
            return super().least_deviance()
        return full.deviance - clear_loss(full.deviance)

    def separate_all_rows(self, models: list[Ints]) -> list[bool]:
        return [self.refitter.fit_with_intercepts(columns).separates for columns in models]

    def forecast(self, terms: Ints, size: Ints) -> tuple[Floats, Floats]:
        """Return a guess at the deviance after each term's move, and a proven lower bound on it.

        `size` is the size of the model after each move.
        """
        fit = self.fit
        layout = self.design.layout
        inside = self.qr.terms[terms]
        predicted = fit.deviance + self._last_changes[terms]
        proven = np.maximum(self._floors[terms], self.design.loss.least_deviance)
        if fit.last_step is None:
            return predicted, proven

        # A term of several columns is bounded within its refit, after the first step.
        single = (layout.widths[terms] == 1) & (size != self.qr.size)
        bounds = MoveBounds(self.refitter, fit.members, fit.last_step)
        removals = single & inside
        if np.isfinite(self._floors[terms[removals]]).any():
            # A bound costs a pass over the rows, and is not needed where a floor is likely to do.
            predicted[removals] = fit.deviance + bounds.wald_statistics(layout.starts[terms[removals]])
            removals &= proven - fit.deviance <= FORECAST_ERROR * (predicted[removals].min() - fit.deviance)
        for chosen, adding in (removals, False), (single & ~inside, True):
            if not chosen.any():
                continue
            columns = layout.starts[terms[chosen]]
            forecast = self._in_batches(bounds.additions if adding else bounds.removals, columns)
            if adding:
                self._starts[columns] = forecast.steps
                self._starts[columns, : len(fit.beta)] += fit.beta
            predicted[chosen] = fit.deviance + forecast.predicted
            least = fit.deviance + forecast.proven - clear_loss(fit.deviance)
            proven[chosen] = np.fmax(least, proven[chosen])
        return predicted, proven

    def _keep_floors(self, terms: Ints | int, least: Floats | float) -> None:
        """Keep the least deviance after each move that is a removal. It holds until a term is added."""
        if not self.refitter.has_several_minima:
            self._floors[terms] = np.where(self.qr.terms[terms], least, -np.inf)

    def _floors_of_additions(self, terms: Ints, size: Ints, predicted: Floats) -> Floats:
        """Return a floor for each move that adds one weak column, and −∞ for the others."""
        layout = self.design.layout
        floors = np.full(len(terms), -np.inf)
        single = np.flatnonzero((layout.widths[terms] == 1) & (size > self.qr.size))
        for batch in weak_batches(single, self.fit.deviance - predicted):
            entering = self.refitter.members(layout.starts[terms[batch]])
            start = np.append(self.fit.beta, np.zeros(len(entering)))
            with suppress(ConvergenceError):
                fit = self.refitter.fit(np.concatenate([self.fit.members, entering]), start)
                floors[batch] = fit.deviance - clear_loss(fit.deviance)
        return floors

    def _in_batches(self, forecaster: Callable[[Ints], Forecast], columns: Ints) -> Forecast:
        """Return the forecast for all these columns, a cache-sized batch at a time."""
        data = self.refitter.data
        cells_per_move = len(data.offset) * data.equations * len(self.refitter.slope_equations)
        length = max(FEWEST_MOVES_PER_BATCH, CELLS_PER_BATCH // cells_per_move)
        if len(columns) <= length:
            return forecaster(columns)
        batches = [columns[start : start + length] for start in range(0, len(columns), length)]
        fields = zip(*parallel_map(forecaster, batches), strict=True)
        return Forecast(*(np.concatenate(field) for field in fields))

    def _members(self, qr_columns: Ints) -> Ints:
        """Return the members of some columns, which are numbered as in the QR."""
        return self.refitter.members(self.qr.in_design(qr_columns))

    def _stand_at(self, fit: Refit) -> None:
        """Make this fit the current one, and forget what was known of the moves from the last."""
        self.fit = fit
        self._leader = {}
        # By column: a start for the refit that adds it. A forecast improves on this one.
        width = len(self.refitter.slope_equations)
        self._starts = np.zeros((self.design.p, len(fit.members) + width))
        self._starts[:, : len(fit.beta)] = fit.beta

    def _fit_after(self, term: int, cutoff: float) -> Refit:
        """Return the fit after a term's move, or a proof that its deviance is above the cutoff."""
        if self.qr.terms[term]:
            return self._fit_without(term, cutoff)
        return self._fit_with(term, cutoff)

    def _fit_with(self, term: int, cutoff: float) -> Refit:
        """Refit with a term added. A single column starts from its forecast step, if it has one."""
        layout = self.design.layout
        if layout.widths[term] == 1:
            column = layout.starts[term]
            entering = self.refitter.members(np.array([column]))
            start = self._starts[column].copy()
        else:
            entering = self._members(self.qr.entering(term)[0])
            start = np.append(self.fit.beta, np.zeros(len(entering)))
        return self.refitter.fit(np.concatenate([self.fit.members, entering]), start, cutoff)

    def _fit_without(self, term: int, cutoff: float) -> Refit:
        """Refit with a term removed, starting from the quadratic model's best fit without it."""
        members = self.fit.members
        columns = members // self.refitter.data.equations
        starts = self.design.layout.starts
        staying = ((columns < starts[term]) | (columns >= starts[term + 1])).nonzero()[0]
        if self.qr.aliased:
            # Columns that this term made aliased take its place.
            returning = self._members(self.qr.leaving(term)[0])
            if len(returning):
                return self.refitter.fit(np.concatenate([members[staying], returning]), None, cutoff)
        return self.refitter.fit(members[staying], self.fit.start_for(staying), cutoff)
