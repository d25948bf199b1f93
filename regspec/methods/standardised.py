"""This runs a method that needs a smooth loss, such as a penalty, on an estimator's smooth version."""

from dataclasses import dataclass, field

import numpy as np

from regspec.arrays import Bools, Floats
from regspec.estimators.estimator import Estimator
from regspec.estimators.standardised import Standardising
from regspec.methods.component_parts import ComponentParts
from regspec.methods.method import Method, Need
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Split
from regspec.problem.rows import Rows
from regspec.solvers.path import Counterparts, Path, Solution


@dataclass(frozen=True, eq=False)
class _RestoredPath(Path):
    inner: Path = field(kw_only=True)  # as the method made it, for the standardised response


@dataclass(frozen=True)
class Standardised(Method):
    """Its candidates are those of `method` for the standardised response, put back in the response's units.

    A training set of the tuning is standardised as the whole sample is, so that a λ means the same in both.
    """

    method: Method
    estimator: Estimator
    relaxed: bool = False  # the candidates are refitted with no penalty, which the estimator does exactly

    @property
    def needs(self) -> tuple[Need, ...]:
        return self.method.needs

    def path(self, design: Design) -> Path:
        return self._restored(design, self.method.path(self._prepared(design)[1]))

    def solution(self, design: Design, path: Path, index: int) -> Solution:
        assert isinstance(path, _RestoredPath)
        standardising, rows = self._prepared(design)
        lambda_ = path.labels["lambda"][index] if "lambda" in path.labels else None
        if self.relaxed or lambda_ in (0, np.inf):
            model = path.coefficients.take([index])
            columns = np.union1d(model.columns, np.flatnonzero(design.layout.kept_columns))
            return self.estimator.fit(design, columns, Solution(model, float(path.deviance[index])))
        solution = self.method.solution(rows, path.inner, index)
        model = standardising.restored(rows, solution.coefficients)
        deviance = float(self._deviances(design, model)[0])
        if "components" not in path.labels:
            return Solution(model, deviance, solution.notes, nuisance=standardising.reported)
        # The estimator has fitted the components itself, so any scale is its own.
        nuisance = {name: standardising.unit * value for name, value in solution.nuisance.items()}
        return Solution(model, deviance, solution.notes, nuisance=nuisance)

    def counterparts(self, design: Design, path: Path, split_count: int) -> Counterparts:
        assert isinstance(path, _RestoredPath)
        standardising, rows = self._prepared(design)
        inner = self.method.counterparts(rows, path.inner, split_count)

        def fit(split: Split) -> tuple[Split, Coefficients]:
            training = standardising.applied(split.training())
            given = Split(lambda: training, lambda: standardising.applied(split.held()), split.held_rows)
            scored, models = inner.fit(given)
            models = standardising.restored(scored.training(), models)
            if scored is given:
                return split, models
            # The models are for other columns, such as compressed ones, and must be scored on those.
            undone = Split(
                lambda: standardising.undone(scored.training()),
                lambda: standardising.undone(scored.held()),
                scored.held_rows,
            )
            return undone, models

        return Counterparts(fit, inner.threaded)

    def extended(self, design: Design, path: Path, best: int) -> Path | None:
        assert isinstance(path, _RestoredPath)
        longer = self.method.extended(self._prepared(design)[1], path.inner, best)
        return None if longer is None else self._restored(design, longer)

    def parts(self, design: Design, path: Path, index: int) -> ComponentParts:
        assert isinstance(path, _RestoredPath)
        return self.method.parts(self._prepared(design)[1], path.inner, index)

    def first_terms(self, design: Design, count: int) -> Bools:
        return self.method.first_terms(self._prepared(design)[1], count)

    def _prepared(self, design: Design) -> tuple[Standardising, Rows]:
        return design.once(_prepare, self.estimator)

    def _deviances(self, design: Design, models: Coefficients) -> Floats:
        """Return the estimator's own deviances of some restored models."""
        standardising, rows = self._prepared(design)
        return standardising.undone(rows).deviances(models)

    def _restored(self, design: Design, inner: Path) -> Path:
        standardising, rows = self._prepared(design)
        models = standardising.restored(rows, inner.coefficients)
        return _RestoredPath(
            models,
            inner.size,
            self._deviances(design, models),
            inner.df,
            inner.terms,
            inner.labels,
            inner.settled,
            inner.notes,
            shrinkage=inner.shrinkage * standardising.deviance_unit,
            inner=inner,
        )


def _prepare(design: Design, estimator: Estimator) -> tuple[Standardising, Rows]:
    standardising = estimator.standardising(design)
    return standardising, standardising.applied(design)
