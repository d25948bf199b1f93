"""A model's estimate and its table, where gaps in its predictors may have been filled."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from regspec.errors import DataError, listing
from regspec.fitting.datasets import Dataset, InMemory
from regspec.fitting.estimation import Estimate
from regspec.fitting.inferring import Inferred, inferred
from regspec.inference.pooling import Pooled, pool, pooled_tests
from regspec.inference.wald import Inference, infer
from regspec.solvers.likelihood.firth import fit_firth
from regspec.solvers.likelihood.unpenalised import existing, fit_columns


@dataclass(frozen=True, eq=False)
class PooledFits(Inferred):
    inference: Pooled

    def tests(self) -> pd.DataFrame:
        return pooled_tests(self.inference, self.blueprint, self.terms)


def with_table(found: Estimate, data: Dataset) -> tuple[Estimate, Inferred | None]:
    """One imputation gives no table. Of several, `found` is the first fit, and becomes the pooled one."""
    prepared = data.prepared.value if isinstance(data, InMemory) else None
    if not prepared or prepared.sample.design.relearn is None:
        table = inferred(found, data)
        return found, _with_nothing_lost(table) if table and found.plan.spec[
            "missing"
        ].name == "multiple" else table
    if not (imputations := prepared.imputations):
        return found, None
    spec, layout, solution = found.plan.spec, data.design.layout, found.selected.solution
    clusters, deviances = prepared.sample.clusters, []

    def fits() -> Iterator[Inference]:
        for rows in imputations:
            own = existing(rows, (fit_firth if spec.firth else fit_columns)(rows, np.arange(rows.p)))
            if len(odd := np.setxor1d(own.coefficients.columns, solution.coefficients.columns)):
                raise DataError(
                    f"Only some imputations can estimate {listing(layout.columns[at] for at in odd)}, so "
                    "they cannot be pooled. Merge rare levels, or leave the term out."
                )
            deviances.append(own.deviance)
            yield infer(rows, own.coefficients, spec["se"].name == "robust", clusters, False, True)

    pooled = pool(fits())
    coefficients = data.design.anchored(pooled.fitted.regression.coefficients(pooled.fitted.theta))
    solution = replace(solution, coefficients=coefficients, deviance=float(np.mean(deviances)))
    terms = np.arange(len(layout.terms))
    table = PooledFits(pooled, round(data.design.n), terms, terms[:0], data.blueprint, terms)
    return replace(found, selected=replace(found.selected, solution=solution)), table


def _with_nothing_lost(table: Inferred) -> Inferred:
    """Complete data gives the plain fit, in a table of the same columns as a pooled one."""
    inference, rows = table.inference, len(table.inference.positions)
    figures = inference.table | {"df": np.full(rows, inference.df), "fmi": np.zeros(rows)}
    return replace(table, inference=replace(inference, table=figures))
