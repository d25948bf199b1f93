"""This writes tables as CSV in which text stays text when a spreadsheet opens it."""

import re
from typing import Any

import pandas as pd

from regspec.errors import printable
from regspec.results.json_values import label

# A spreadsheet takes a cell that starts with one of these for a formula.
_FORMULA_STARTS = ("=", "+", "-", "@")
_NUMBER = re.compile(r"-[0-9]+([.,][0-9]+)?")


def _as_text(cell: Any) -> Any:
    if isinstance(cell, list):
        cell = " + ".join(cell)
    if not isinstance(cell, str):
        return cell
    cell = printable(cell)
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_STARTS) and not _NUMBER.fullmatch(cell) else cell


def to_csv(table: pd.DataFrame, index: bool = True) -> str:
    names = [_as_text(label(name)) for name in table.columns]
    table = table.set_axis(range(len(names)), axis="columns")
    for at in table.select_dtypes(exclude=["number", "bool"]):
        table[at] = table[at].map(_as_text)
    if index:
        table = table.rename(index=_as_text)
    return table.to_csv(header=names, index=index, lineterminator="\n")
