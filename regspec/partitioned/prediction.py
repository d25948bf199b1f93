"""Predictions for data in parts are a lazy Dask series or frame."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar
from uuid import uuid4

import pandas as pd

from regspec.data.options import FileOptions
from regspec.data.table import Table
from regspec.partitioned.parts import on_table, open_parts
from regspec.runtime.workers import as_node

Predicted = TypeVar("Predicted", "pd.Series[Any]", pd.DataFrame)


def predict_in_parts(
    predict: Callable[[Table], Predicted], new: Any, empty: Predicted, options: FileOptions | None = None
) -> Any:
    """Return the predictions. `empty` has their names and types.

    A Dask frame's index and divisions carry over.
    """
    parts = open_parts(new, options or FileOptions())
    from dask.dataframe import DataFrame, from_delayed
    from dask.dataframe.dispatch import make_meta
    from dask.delayed import delayed

    work = _OnPart(predict, empty)
    if isinstance(new, DataFrame):
        return new.map_partitions(work, meta=empty.set_axis(make_meta(new).index))
    return from_delayed([delayed(work)(as_node(node)) for node in parts.nodes], meta=empty)


@dataclass(frozen=True)
class _OnPart(Generic[Predicted]):
    predict: Callable[[Table], Predicted]
    empty: Predicted
    token: str = field(default_factory=lambda: uuid4().hex)

    def __call__(self, part: Any) -> Predicted:
        return self.empty if (found := on_table(self.predict, part, keep_empty_rows=True)) is None else found

    def __dask_tokenize__(self) -> str:
        """Without this, Dask pickles the model twice, and gives up if the bytes differ."""
        return self.token
