"""Delimited text becomes a table without empty rows, totals and footnotes, and with a note on each."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from regspec.arrays import Ints
from regspec.data import footer
from regspec.data.body import Body
from regspec.data.cells import as_text, quoted
from regspec.data.dialect import Dialect, settle_dialect
from regspec.data.options import FileOptions, NoRows
from regspec.data.store import Store, holds_numbers
from regspec.data.table import File, Table, TextOrigin
from regspec.data.text import line_start, normalised
from regspec.errors import DataError, counted, listing


def read_delimited(text: bytes, dialect: Dialect, file: File, keep_empty_rows: bool) -> Table:
    above = dialect.lines_above_descriptions if keep_empty_rows else dialect.lines_above_data
    descriptions = dialect.descriptions if keep_empty_rows else 0
    return _table(Body(text, dialect, above), file, keep_empty_rows, descriptions)


@dataclass(frozen=True)
class Pieces:
    """A file that is too large for memory is read some lines at a time, all in the dialect of its opening."""

    name: str
    encoding: str | None
    dialect: Dialect
    start: int  # the bytes above the first row of data
    sep: str

    @staticmethod
    def of(opening: bytes, options: FileOptions, name: str) -> "Pieces":
        dialect = opened(opening, options, name)[1]
        start = line_start(opening, dialect.lines_above_data)
        return Pieces(name, options.encoding, dialect, start, dialect.sep)

    def read(self, lines: bytes, last: bool, keep_empty_rows: bool = False) -> Table:
        body = Body(normalised(lines, self.encoding, self.name)[0], self.dialect, 0)
        return _table(body, File(self.name, lines), keep_empty_rows, starts=False, ends=last)


def opened(content: bytes, options: FileOptions, name: str) -> tuple[bytes, Dialect]:
    options.only({"sep", "decimal", "na", "skip", "encoding"}, "a text file")
    text, notes = normalised(content, options.encoding, name)
    return text, settle_dialect(text, options, name, notes)


def _table(
    body: Body, file: File, every_row: bool, descriptions: int = 0, starts: bool = True, ends: bool = True
) -> Table:
    """With `every_row`, as for prediction, no row is left out, and the body may open with `descriptions`."""
    filled = _filled_rows(body)
    notes = [*body.dialect.notes, *body.remarks()]
    rows = filled[np.searchsorted(filled, descriptions) :]
    if not len(rows):
        raise NoRows(f"{file.name} has a header but no rows of data.")
    asides = footer.footer_rows(body, rows) if ends else {}
    rows = np.delete(rows, np.searchsorted(rows, list(asides)))
    names, unnamed = _name_columns(body, rows)
    if every_row:
        rows = np.arange(filled[-1] + 1)
    else:
        if asides:
            cited = listing((f"{body.place(row)} ({kind})" for row, kind in asides.items()), most=4)
            notes.append(f"Left out of the data: {cited}.")
        if ends and (doubt := footer.doubtful_total(body, rows)):
            if not starts and "labelled" in doubt:
                raise DataError(f"The last row {doubt}, and is in a file too large to check. Remove it.")
            notes.append(f"Kept {body.place(rows[-1])}, which {doubt}. Remove it if it is a total.")
        if empty := rows[-1] - np.searchsorted(filled, rows[-1]):
            notes.append(f"Skipped {counted(empty, 'empty row')}.")
    # A slice is a view, where a list of rows is a copy.
    kept = slice(len(rows)) if rows[-1] == len(rows) - 1 else rows
    positions = {name: position for position, name in names.items()}
    kept_asides = [*range(descriptions), *asides] if every_row else []
    origin = TextOrigin(body, rows, positions, unnamed, kept_asides)
    store = Store([body.columns[position][kept] for position in names])
    index = pd.RangeIndex(len(rows))
    return Table(list(names.values()), store, index, body.dialect.conventions, file, origin, notes)


def _filled_rows(body: Body) -> Ints:
    """Return the rows that have any cell at all. "NA,NA" is such a row."""
    rows = empty = np.arange(body.n_rows)
    for values in filter(holds_numbers, body.columns):
        empty = empty[np.isnan(values[empty])]
        if not len(empty):
            return rows
    return np.delete(rows, empty[body.bare(empty)]) if len(empty) else rows


def _name_columns(body: Body, rows: Ints) -> tuple[dict[int, str], dict[str, str]]:
    """Return the names of the columns to keep, by position, and why `.` leaves out those that had none."""
    header = body.dialect.names
    names: dict[int, str] = {}
    unnamed = {}
    for position, values in enumerate(body.columns):
        name = header[position] if position < len(header) else ""
        if not name:
            row = next((int(row) for row in rows[~pd.isna(values[rows])] if as_text(values[row])), None)
            if row is None:
                continue
            # Past the last name, a row that is longer than the header has had its cells pushed along.
            if not any(header[position:]) and (length := body.length(row)) > len(header):
                raise DataError(
                    f"There are too many cells at {body.place(row)}: {length:,}, where the header has "
                    f"{len(header):,}, and {quoted(as_text(values[row]))} is left over. "
                    "A cell that holds the separator, such as a decimal comma, needs quotes."
                )
            name = f"column {position + 1}"
            unnamed[name] = "without a name" if names else "row labels"
        names[position] = name
    return names, unnamed
