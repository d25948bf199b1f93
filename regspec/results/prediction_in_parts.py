"""Predictions for data in parts, as a lazy Dask series."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from regspec.data.options import FileOptions
from regspec.data.table import Table
from regspec.partitioned.parts import open_parts, table_of
from regspec.runtime.workers import as_node


def predict_in_parts(predict: Callable[[Table], pd.Series], new: Any, empty: pd.Series) -> Any:
    """`empty` has the name and type of the result. A Dask frame's index and divisions carry over."""
    parts = open_parts(new, FileOptions())
    from dask.dataframe import DataFrame, from_delayed
    from dask.delayed import delayed

    work = partial(_predicted, predict)
    if isinstance(new, DataFrame):
        return new.map_partitions(work, meta=empty.set_axis(new._meta.index))
    return from_delayed([delayed(work)(as_node(node)) for node in parts.nodes], meta=empty)


def _predicted(predict: Callable[[Table], pd.Series], part: Any) -> pd.Series:
    return predict(table_of(part, keep_empty_rows=True))
