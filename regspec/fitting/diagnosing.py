"""These checks set a fitted model against its training rows. They are made only on request."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from regspec.arrays import Floats
from regspec.errors import RegspecError
from regspec.estimators.fitted import Fitted
from regspec.estimators.pooled import PooledSolution, by_imputation
from regspec.fitting.datasets import Dataset, InMemory
from regspec.fitting.estimation import Estimate
from regspec.fitting.inferring import Inferred
from regspec.inference.assumptions import assumption_tests
from regspec.inference.inflation import inflation_factors
from regspec.problem.coefficients import Coefficients
from regspec.problem.rows import Rows
from regspec.responses.response import Misfit
from regspec.results.record import Record
from regspec.results.result import MOST_SAVED_CELLS, MOST_TEST_WORK

INFLUENCE = ("leverage", "residual", "cooks_distance")


@dataclass(frozen=True, eq=False)
class Diagnosing:
    """The checks are of the model itself, and never of a separate fit for infer=."""

    data: Dataset
    estimate: Estimate
    inferred: Inferred | None
    record: Record

    def influence(self) -> dict[str, Floats]:
        self._require_unpenalised("influence()")
        rows = self.data.sample.value.design
        if rows.imputations is not None:
            raise RegspecError(
                "A row has other values in each imputation. For influence(), use missing=impute."
            )
        if rows.blocks:
            raise RegspecError(
                "With random effects a row acts through its group, so influence() has no leverage for it "
                "alone. See residuals, and the groups' own effects."
            )
        fitted = next(self._fitted())
        if fitted.smoothing:
            fitted = replace(fitted, inverse=fitted.smoothing.inverse)
        with np.errstate(all="ignore"):
            measures = self.record.response.influence(fitted, rows, self._model)
        return dict(zip(INFLUENCE, measures, strict=True))

    def table(self, name: str) -> pd.DataFrame:
        """Return the inflation factors, under the name vif, or the tests of the response's assumption."""
        self._require_unpenalised("vif()" if name == "vif" else "This test")
        if not len(self._model.columns):
            raise RegspecError("The model has no terms to check.")
        if name != "vif":
            return assumption_tests(self._completed(), self.record.blueprint.smooths)
        record = self.record
        layout = self.data.design.layout
        terms = record.terms if record.spec.method else np.arange(len(layout.terms))
        tables = [
            inflation_factors(fitted, layout, terms, record.blueprint.smooths) for fitted in self._fitted()
        ]
        return tables[0].assign(vif=np.mean([table["vif"] for table in tables], axis=0))

    def quick_tables(self) -> dict[str, pd.DataFrame]:
        """Return those of the tables that apply and take no time to speak of."""
        record = self.record
        cells = (len(self._model.columns) * record.family.equations) ** 2
        tables = {}
        if cells <= MOST_SAVED_CELLS and cells * record.rows_used <= MOST_TEST_WORK and not record.in_parts:
            for name in filter(None, ("vif", record.response.assumption)):
                with suppress(RegspecError, np.linalg.LinAlgError):
                    tables[name] = self.table(name)
        return tables

    def notes(self) -> list[str]:
        """Return the notes on a failed assumption, a row that decides the fit, or an unequal spread."""
        data = self.data
        if not isinstance(data, InMemory):
            return []
        sample = data.sample.value
        errors = self.record.errors
        is_classical = bool(errors and errors.kind == "classical" and self.record.spec["se"].name == "auto")
        # Effects for groups take up more of a residual in a small group than in a large one.
        has_groups = bool(sample.design.blocks or sample.design.absorbed)

        def inverse() -> Floats | None:
            if not self._is_unpenalised or has_groups or data.blueprint.smooths:
                return None
            fitted = next(self._fitted())
            return fitted.natural(fitted.inverse)

        def place(row: int) -> str:
            return data.table.place(int(sample.rows[row]))

        deviance = self.estimate.selected.solution.deviance
        fit = Misfit(
            sample.design,
            self._model,
            deviance,
            self.record.spreads,
            inverse,
            place,
            is_classical and not has_groups,
        )
        response = self.record.response
        notes = []
        if self._is_unpenalised and len(self._model.columns):
            notes = response.assumption_notes(lambda: self.table(response.assumption))
        return [*notes, *response.misfit_notes(fit)]

    @property
    def _model(self) -> Coefficients:
        return self.estimate.selected.solution.coefficients

    @property
    def _is_unpenalised(self) -> bool:
        shortlist = self.record.shortlist
        return self.estimate.is_unpenalised and not (shortlist and shortlist.averaged)

    def _require_unpenalised(self, what: str) -> None:
        if not self._is_unpenalised:
            raise RegspecError(
                f"{what} is for a plain fit, or one model of select=, and this one is shrunken. "
                "Fit its terms with no method to check them."
            )

    def _fitted(self) -> Iterator[Fitted]:
        """Yield the model as inference sees it: once, or for each imputation."""
        estimator = self.estimate.plan.estimator
        solution = self.estimate.selected.solution
        if isinstance(solution, PooledSolution):
            yield from (estimator.fitted(*each) for each in by_imputation(self.data.design, solution))
        elif self.inferred and not self.record.spec.method:
            yield self.inferred.inference.fitted
        else:
            yield estimator.fitted(self.data.design, solution)

    def _completed(self) -> Iterator[tuple[Rows, Coefficients]]:
        """Yield the rows with their model: once, or for each imputation."""
        rows = self.data.sample.value.design
        solution = self.estimate.selected.solution
        if rows.imputations is not None and isinstance(solution, PooledSolution):
            for completed, own in zip(rows.imputations, solution.by_imputation, strict=True):
                yield completed, own.coefficients
        else:
            yield rows, solution.coefficients
