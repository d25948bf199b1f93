"""A model's estimate and its table, where gaps in its predictors may have been filled."""

from dataclasses import replace

import numpy as np

from regspec.fitting.datasets import Dataset, InMemory
from regspec.fitting.estimation import Estimate
from regspec.fitting.inferring import Inferred, inferred


def with_table(found: Estimate, data: Dataset) -> tuple[Estimate, Inferred | None]:
    """One imputation gives no table. Several give a pooled one, and pooled coefficients."""
    prepared = data.prepared.value if isinstance(data, InMemory) else None
    if prepared and prepared.imputations:
        from regspec.fitting.pooled import pooled_fit

        return pooled_fit(found, data, prepared.imputations)
    if prepared and prepared.imputed:
        return found, None
    table, multiple = inferred(found, data), found.plan.spec["missing"].name == "multiple"
    return found, _with_nothing_lost(table) if table and multiple else table


def _with_nothing_lost(table: Inferred) -> Inferred:
    """Complete data gives the plain fit, in a table of the same columns as a pooled one."""
    inference, rows = table.inference, len(table.inference.positions)
    df = inference.table.get("df", np.full(rows, inference.errors.df))
    figures = inference.table | {"df": df, "fmi": np.zeros(rows)}
    return replace(table, inference=replace(inference, table=figures))
