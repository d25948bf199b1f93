"""The table of a fit under missing=multiple: each imputation's own, pooled by Rubin's rules."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from regspec.estimators.pooled import OverImputations
from regspec.fitting.datasets import Dataset
from regspec.fitting.estimation import Estimate
from regspec.fitting.inferring import Inferred
from regspec.inference.pooling import Pooled, pool, pooled_tests
from regspec.inference.wald import infer


@dataclass(frozen=True, eq=False)
class PooledFits(Inferred):
    inference: Pooled

    def tests(self) -> pd.DataFrame:
        return pooled_tests(self.inference, self.blueprint, self.terms)


def pooled_table(found: Estimate, data: Dataset) -> PooledFits:
    """Return the inference for a plain fit of a design that has imputations."""
    estimator = found.plan.estimator
    assert isinstance(estimator, OverImputations)
    fits = estimator.fitted_by_imputation(found.design, found.selected.solution)
    pooled = pool(infer(fitted, is_full=True, profiled=False) for fitted in fits)
    terms = np.arange(len(data.design.layout.terms))
    return PooledFits(pooled, round(data.design.n), terms, terms[:0], data.blueprint, terms)
