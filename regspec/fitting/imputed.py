"""A model whose gaps were filled once has no table of errors, and one with several imputations pools them."""

from dataclasses import replace

import numpy as np

from regspec.fitting.datasets import Dataset, InMemory
from regspec.fitting.estimation import Estimate
from regspec.fitting.inferring import Inferred, inferred
from regspec.problem.imputations import imputations_of


def is_imputed_once(found: Estimate, data: Dataset) -> bool:
    """Say whether gaps were filled with one value each, which errors would take for data."""
    has_filled_gaps = isinstance(data, InMemory) and bool(data.prepared.value.imputed)
    return has_filled_gaps and imputations_of(found.design) is None


def table_of(found: Estimate, data: Dataset) -> Inferred | None:
    """Return the inference for an estimate. One imputation gives none, and several give a pooled one."""
    is_pooled = imputations_of(found.design) is not None
    if is_imputed_once(found, data):
        return None
    table = inferred(found, data)
    if table and found.plan.spec["missing"].name == "multiple" and not is_pooled:
        return _with_nothing_lost(table)
    return table


def _with_nothing_lost(table: Inferred) -> Inferred:
    """Return the table of complete data, with the further columns that a pooled one has."""
    inference = table.inference
    rows = len(inference.positions)
    df = inference.table.get("df", np.full(rows, inference.errors.df))
    figures = inference.table | {"df": df, "fmi": np.zeros(rows)}
    return replace(table, inference=replace(inference, table=figures))
