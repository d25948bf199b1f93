"""The plain fit under missing=multiple: one fit to each imputation, and then their pooling."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from regspec.design.filling import Imputations
from regspec.errors import DataError, listing
from regspec.fitting.datasets import Dataset
from regspec.fitting.estimation import Estimate
from regspec.fitting.inferring import Inferred
from regspec.inference.pooling import Pooled, pool, pooled_tests
from regspec.inference.wald import Inference, infer
from regspec.solvers.likelihood.unpenalised import existing


@dataclass(frozen=True, eq=False)
class PooledFits(Inferred):
    inference: Pooled

    def tests(self) -> pd.DataFrame:
        return pooled_tests(self.inference, self.blueprint, self.terms)


def pooled_fit(found: Estimate, data: Dataset, imputations: Imputations) -> tuple[Estimate, PooledFits]:
    """`found` is the fit to the first imputation, and is returned with the pooled coefficients."""
    layout = data.design.layout
    solution = found.selected.solution
    deviances = []

    def fits() -> Iterator[Inference]:
        for rows in imputations:
            own = existing(rows, found.plan.estimator.fit_all(rows))
            if len(odd := np.setxor1d(own.coefficients.columns, solution.coefficients.columns)):
                raise DataError(
                    f"Only some imputations can estimate {listing(layout.columns[at] for at in odd)}, so "
                    "they cannot be pooled. Merge rare levels, or leave the term out."
                )
            deviances.append(own.deviance)
            yield infer(found.plan.estimator.fitted(rows, own), is_full=True, profiled=False)

    pooled = pool(fits())
    coefficients = data.design.anchored(pooled.fitted.regression.coefficients(pooled.fitted.theta))
    solution = replace(solution, coefficients=coefficients, deviance=float(np.mean(deviances)))
    terms = np.arange(len(layout.terms))
    table = PooledFits(pooled, round(data.design.n), terms, terms[:0], data.blueprint, terms)
    return replace(found, selected=replace(found.selected, solution=solution)), table
