"""Tables as CSV in which text stays text when a spreadsheet opens it."""

from typing import Any

import pandas as pd

from regspec.errors import printable

# A spreadsheet takes a cell that starts with one of these for a formula.
_FORMULA_STARTS = ("=", "+", "-", "@")


def _as_text(cell: Any) -> Any:
    if isinstance(cell, list):
        cell = " + ".join(cell)
    if not isinstance(cell, str):
        return cell
    cell = printable(cell)
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_STARTS) else cell


def to_csv(table: pd.DataFrame, index: bool = True) -> str:
    texts = {str(name): table[name].map(_as_text) for name in table.select_dtypes(exclude=["number", "bool"])}
    table = table.assign(**texts).rename(columns=_as_text)
    return (table.rename(index=_as_text) if index else table).to_csv(index=index, lineterminator="\n")
