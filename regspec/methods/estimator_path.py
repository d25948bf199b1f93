"""penalty= for an estimator that does not minimise its family's loss, and so has its own penalised fits."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from regspec.arrays import Bools, Floats
from regspec.errors import DataError, counted
from regspec.estimators.estimator import Estimator
from regspec.estimators.penalised import PenalisedFits
from regspec.methods.method import Method
from regspec.methods.penalised import Penalised
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Split
from regspec.solvers.descent import grid
from regspec.solvers.path import Counterparts, Path, Solution


@dataclass(frozen=True, eq=False)
class _PathOfSolutions(Path):
    solutions: tuple[Solution, ...] = field(kw_only=True)


@dataclass(frozen=True)
class EstimatorPath(Method):
    """For each α, it fits each λ in turn from the largest down, starting from the fit before."""

    options: Penalised
    estimator: Estimator

    def path(self, design: Design) -> Path:
        most = self.options.max_size
        candidates = []
        for penalty in self.options.penalties(design):
            fits = self.estimator.penalised(design, penalty)
            lambdas = self._grid(design, fits)
            for lambda_, solution in zip(lambdas, self._solutions(design, fits, lambdas), strict=True):
                size = np.count_nonzero(solution.coefficients.used)
                if most is not None and size > most:
                    break
                shrunken = 0 < lambda_ < np.inf and not self.options.relax
                df = fits.degrees_of_freedom(lambda_, solution) if shrunken else float(size)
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
            np.array(dfs),
            labels={"lambda": np.array(visited), "alpha": np.array(alphas, float)},
            solutions=solutions,
        )

    def solution(self, design: Design, path: Path, index: int) -> Solution:
        assert isinstance(path, _PathOfSolutions)
        return path.solutions[index]

    def counterparts(self, design: Design, path: Path, split_count: int) -> Counterparts:
        def fit(split: Split) -> tuple[Split, Coefficients]:
            training = split.training()
            models = []
            for penalty in self.options.penalties(training):
                fits = self.estimator.penalised(training, penalty)
                lambdas = path.labels["lambda"][path.labels["alpha"] == penalty.alpha]
                models += [solution.coefficients for solution in self._solutions(training, fits, lambdas)]
            return split, Coefficients.stacked(models)

        return Counterparts(fit)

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
        if self.options.lambdas is None:
            return grid.automatic(fits.largest_lambda(), design.n < design.p)
        return np.unique(np.array(self.options.lambdas, float))[::-1]

    def _solutions(self, design: Design, fits: PenalisedFits, lambdas: Floats) -> Iterator[Solution]:
        """Yield the candidate at each λ, which under relax= is the unpenalised fit of the columns it uses."""
        kept = np.flatnonzero(design.layout.kept_columns)
        solution = None
        for lambda_ in lambdas.tolist():
            if lambda_ == np.inf:
                solution = self.estimator.fit(design, kept)
            elif lambda_ == 0:
                solution = self.estimator.fit(design, np.arange(design.p), solution)
            else:
                solution = fits.fit(lambda_, solution)
            used = solution.coefficients.take([0])
            if self.options.relax:
                yield self.estimator.fit(design, np.union1d(used.columns, kept), solution)
            else:
                yield replace(solution, coefficients=used)
