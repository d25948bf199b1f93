"""This is penalty= for an estimator that does not minimise its family's loss, and has its own fits."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from regspec.arrays import Bools, Floats
from regspec.errors import DataError, counted
from regspec.estimators.estimator import Estimator
from regspec.estimators.penalised import PenalisedFits
from regspec.methods.method import Method
from regspec.methods.penalised import Penalised
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Split
from regspec.problem.penalty import Penalty
from regspec.solvers.descent.bound import BOUND_ACCURACY
from regspec.solvers.descent.grid import SMALLEST_SHARE, continued
from regspec.solvers.path import Counterparts, Path, Solution

# A fit to a smaller design is mostly Python, which threads only slow down.
THREADED_CELLS = 10**5


@dataclass(frozen=True, eq=False)
class _PathOfSolutions(Path):
    solutions: tuple[Solution, ...] = field(kw_only=True)
    penalties: dict[float, Penalty] = field(kw_only=True)  # by α
    grids: dict[float, Floats] = field(
        kw_only=True
    )  # the λ of each α, which its path may not reach the end of


@dataclass(frozen=True)
class EstimatorPath(Method):
    """For each α, it fits each λ in turn from the largest down, starting from the fit before."""

    options: Penalised
    estimator: Estimator

    def path(self, design: Design) -> Path:
        penalties = {penalty.alpha: penalty for penalty in self.options.penalties(design)}
        return self._path_over(design, penalties, {})

    def extended(self, design: Design, path: Path, best: int) -> Path | None:
        assert isinstance(path, _PathOfSolutions)
        alpha = float(path.labels["alpha"][best])
        lambdas = path.grids[alpha]
        is_at_end = len(lambdas) > 1 and path.labels["lambda"][best] == lambdas[-1]
        # Ridge's grid leaves nothing to gain beyond its end.
        if self.options.lambdas or not alpha or not is_at_end or lambdas[-1] < SMALLEST_SHARE * lambdas[0]:
            return None
        grids = path.grids | {alpha: np.append(lambdas, continued(lambdas[-2], lambdas[-1]))}
        longer = self._path_over(design, path.penalties, grids)
        return longer if len(longer) > len(path) else None

    def _path_over(self, design: Design, penalties: dict[float, Penalty], grids: dict[float, Floats]) -> Path:
        """Return the path of each penalty, on the grid that is given for its α or else on its own."""
        most = self.options.max_size
        # Except under a lasso, degrees of freedom cost as much as the fits do.
        with_df = self.options.with_df or self.options.relax or self.options.lambdas or set(penalties) == {1}
        candidates = []
        grids = grids.copy()
        for penalty in penalties.values():
            fits = self.estimator.penalised(design, penalty)
            if penalty.alpha not in grids:
                grids[penalty.alpha] = self._grid(design, fits)
            lambdas = grids[penalty.alpha]
            for lambda_, solution in zip(lambdas, self._solutions(design, fits, lambdas), strict=False):
                size = design.layout.size_of(solution.coefficients.take([0]).columns)
                if most is not None and size > most:
                    break
                shrunken = 0 < lambda_ < np.inf and not self.options.relax
                df = fits.degrees_of_freedom(lambda_, solution) if shrunken and with_df else float(size)
                candidates.append((penalty.alpha, lambda_, size, df, solution))
        if not candidates:
            raise DataError(
                f"No value of lambda gives a model of at most {counted(most or 0, 'column')}. "
                "Raise max= or lambda."
            )
        alphas, visited, sizes, dfs, solutions = zip(*candidates, strict=True)
        return _PathOfSolutions(
            Coefficients.stacked([solution.coefficients for solution in solutions]),
            np.array(sizes),
            np.array([solution.deviance for solution in solutions]),
            np.array(dfs) if with_df else None,
            labels={"lambda": np.array(visited), "alpha": np.array(alphas, float)},
            solutions=solutions,
            penalties=penalties,
            grids=grids,
        )

    def solution(self, design: Design, path: Path, index: int) -> Solution:
        assert isinstance(path, _PathOfSolutions)
        lambda_ = float(path.labels["lambda"][index])
        if self.options.relax or lambda_ in (0, np.inf):
            return path.solutions[index]
        fits = self.estimator.penalised(design, path.penalties[float(path.labels["alpha"][index])])
        return fits.polished(lambda_, path.solutions[index])

    def counterparts(self, design: Design, path: Path, split_count: int) -> Counterparts:
        def fit(split: Split) -> tuple[Split, Coefficients]:
            training = split.training()
            models = []
            for penalty in self.options.penalties(training):
                fits = self.estimator.penalised(training, penalty)
                lambdas = path.labels["lambda"][path.labels["alpha"] == penalty.alpha]
                if not len(lambdas):
                    continue
                if self.options.bound is not None:
                    lambdas = self._grid(training, fits)
                own = [fit.coefficients for fit in self._solutions(training, fits, lambdas, roughly=True)]
                while 0 < len(own) < len(lambdas):  # a path that has ended early keeps its last model
                    own.append(own[-1])
                models += own
            return split, Coefficients.stacked(models)

        return Counterparts(fit, threaded=design.n * design.p >= THREADED_CELLS)

    def first_terms(self, design: Design, count: int) -> Bools:
        layout = design.layout
        fits = self.estimator.penalised(design, self.options.penalties(design)[0])
        entered = np.zeros(len(layout.terms), bool)
        for solution in self._solutions(design, fits, self._grid(design, fits)):
            more = entered.copy()
            more[layout.term_of[solution.coefficients.columns]] = True
            more &= ~layout.kept
            if np.count_nonzero(more) > count:
                break
            entered = more
        return entered

    def _grid(self, design: Design, fits: PenalisedFits) -> Floats:
        if self.options.bound is not None:
            return np.array([_lambda_at_bound(fits, self.options.bound)])
        if self.options.lambdas is None:
            return fits.automatic_grid(design.n < design.p)
        return np.unique(np.array(self.options.lambdas, float))[::-1]

    def _solutions(
        self, design: Design, fits: PenalisedFits, lambdas: Floats, roughly: bool = False
    ) -> Iterator[Solution]:
        """Yield the candidate at each λ, which under relax= is the unpenalised fit of the columns it uses."""
        kept = np.flatnonzero(design.layout.kept_columns | (design.layout.curve_of >= 0))
        if lambdas[0] == np.inf:
            yield self.estimator.fit(design, kept)
        refits: dict[bytes, Solution] = {}
        for solution in fits.path(lambdas[(lambdas > 0) & (lambdas < np.inf)], roughly):
            used = solution.coefficients.take([0])
            if not self.options.relax:
                yield replace(solution, coefficients=used)
                continue
            columns = np.union1d(used.columns, kept)
            if columns.tobytes() not in refits:
                refits[columns.tobytes()] = self.estimator.fit(design, columns, solution)
            yield refits[columns.tobytes()]
        if lambdas[-1] == 0:
            yield self.estimator.fit_all(design)


def _lambda_at_bound(fits: PenalisedFits, bound: float) -> float:
    """Return the λ at which the fit's penalty equals the bound, or 0 if the bound does not bind."""
    from scipy.optimize import brentq

    largest = float(fits.automatic_grid(wide=False)[0])
    if bound == 0 or largest == np.inf:
        return np.inf

    @cache
    def excess(log_lambda: float) -> float:
        return fits.size_of_penalty(fits.fit(float(np.exp(log_lambda)), None)) / bound - 1

    step = np.log(10)
    high = np.log(largest)
    while excess(high) > 0:
        high += step
    while excess(high - step) < 0:
        high -= step
        if high <= np.log(largest * SMALLEST_SHARE):
            return 0.0
    return float(np.exp(brentq(excess, high - step, high, xtol=BOUND_ACCURACY)))
