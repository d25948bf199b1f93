"""The plain fit has every term, and no penalty."""

from dataclasses import dataclass, field

import numpy as np

from regspec.estimators.estimator import Estimator
from regspec.estimators.maximum_likelihood import MaximumLikelihood
from regspec.estimators.pooled import pooled_fit
from regspec.methods.method import Method
from regspec.problem.design import Design
from regspec.problem.imputations import imputations_of
from regspec.solvers.path import Counterparts, Path, Solution


@dataclass(frozen=True, eq=False)
class _SolvedPath(Path):
    """This is a path of one candidate, which is at full accuracy already."""

    solution: Solution = field(kw_only=True)


@dataclass(frozen=True)
class Plain(Method):
    """Its one candidate is the estimator's fit of every column."""

    estimator: Estimator = field(default_factory=MaximumLikelihood)

    def _fit(self, design: Design) -> Solution:
        if imputations_of(design) is None:
            return self.estimator.fit_all(design)
        return pooled_fit(self.estimator, design, np.arange(design.p))

    def path(self, design: Design) -> Path:
        solution = self._fit(design)
        size = np.array([design.layout.size_of(solution.coefficients.columns)])
        terms = np.ones((1, len(design.layout.terms)), bool)
        deviance = np.array([solution.deviance])
        return _SolvedPath(
            solution.coefficients, size, deviance, size.astype(float), terms, solution=solution
        )

    def solution(self, design: Design, path: Path, index: int) -> Solution:
        return path.solution if isinstance(path, _SolvedPath) else self._fit(design)

    def counterparts(self, design: Design, path: Path, split_count: int) -> Counterparts:
        return Counterparts(lambda split: (split, self._fit(split.training()).coefficients))
