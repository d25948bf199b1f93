"""Any source of data to a Table."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from regspec.data import frames
from regspec.data.table import Table


@dataclass(frozen=True)
class FileOptions:
    """What `table(...)` settles. The reader works out whatever is left as None."""

    sep: str | None = None
    decimal: str | None = None
    na: tuple[str, ...] = ()
    sheet: str | int | None = None
    skip: int | None = None
    encoding: str | None = None


def read(source: object, options: FileOptions = FileOptions(), keep_empty_rows: bool = False) -> Table:  # noqa: B008
    if isinstance(source, Table):
        return source
    if isinstance(source, pd.DataFrame):
        return frames.from_pandas(source)
    if isinstance(source, Mapping):
        return frames.from_mapping(source)
    if isinstance(source, str | os.PathLike):
        return frames.from_pandas(pd.read_csv(source))
    return frames.from_other(source)
