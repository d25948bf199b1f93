"""The rows under a header to a table: without empty rows, totals and footnotes, and with a word on each."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from regspec.arrays import Bools, Floats, Ints
from regspec.data.cells import Conventions, as_text, missing_among_numbers, quoted
from regspec.data.header import REMARK, SAMPLE_COLUMNS, SAMPLE_ROWS, is_value
from regspec.data.numbers import decimal_votes, written
from regspec.data.store import Store, holds_numbers
from regspec.data.table import File, Origin, Table
from regspec.errors import DataError, counted, listing

# Footnotes and summaries that go on for longer are a second table, and the user's to remove.
MOST_FOOTER_ROWS = 50
# With fewer rows than this, small whole numbers add up to the last row by chance.
FEWEST_SUMMED_ROWS = 5

_AFTER_WORD = r"( geral| general)?( ?[^\w\s].*)?"
_TOTAL = re.compile(
    r"(grand |sub-?)?(total[es]?|totais|sum|soma|suma|somme|summe|gesamt|insgesamt)" + _AFTER_WORD,
    re.IGNORECASE,
)
_SUMMARY = re.compile(
    r"(mean|average|avg|m[eé]dia|moyenne|mittelwert|median|sd|std|st\.? ?dev|min|max|count|all|overall)"
    + _AFTER_WORD,
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Grid:
    """Every row under the header of a text file or a sheet. A column is floats or, failing that, text."""

    store: Store
    n_rows: int
    # The cells of a row, and of a column, as they were written.
    row: Callable[[int], Sequence[str]]
    column: Callable[[int], Any] | None
    # Which of some rows, in order, have nothing written in them.
    bare: Callable[[Ints], Bools]
    place: Callable[[int], str]

    @property
    def width(self) -> int:
        return len(self.store.block)


def _blank(values: Any) -> Bools:
    blank = np.array(pd.isna(values))
    if not holds_numbers(values):
        blank[~blank] = [not as_text(value) for value in values[~blank]]
    return blank


def _filled_rows(grid: Grid) -> Ints:
    """The rows that have any cell at all. "NA,NA" is such a row."""
    empty = np.arange(grid.n_rows)
    for position in np.argsort(~grid.store.plain(), kind="stable"):
        empty = empty[_blank(grid.store[position][empty])]
        if not len(empty):
            break
    return np.delete(np.arange(grid.n_rows), empty[grid.bare(empty)] if len(empty) else [])


def _texts(values: Iterable[Any]) -> list[str]:
    return ["" if pd.isna(value) else as_text(value) for value in values]


def _rough_numbers(values: Any) -> Floats:
    numbers = list(map(written, _texts(values)))
    decimal = max(".,", key=decimal_votes(numbers).__getitem__)
    return np.array([n.value(decimal) if n and decimal in n.marks else np.nan for n in numbers])


def _adds_up(grid: Grid, row: int, above: Ints, average: bool = False) -> bool:
    """Whether most of the row's numbers are the sums, or the rounded means, of those above."""
    columns = [grid.store[position] for position in range(min(grid.width, SAMPLE_COLUMNS))]
    cells = _texts(values[row] for values in columns)
    agree = []
    for values, cell in zip(columns, cells, strict=True):
        # Text is slow to sum, so it takes an empty cell, where a label would be, to raise the suspicion.
        if not holds_numbers(values) and "" in cells and written(cell):
            values = _rough_numbers(values)
        if holds_numbers(values) and np.isfinite(values[row]):
            earlier = values[above]
            earlier = earlier[np.isfinite(earlier)]
            if np.count_nonzero(earlier) >= (2 if average else FEWEST_SUMMED_ROWS):
                with np.errstate(all="ignore"):
                    due, slack = (earlier.mean(), 0.05 * earlier.std()) if average else (earlier.sum(), 0)
                    agree.append(abs(values[row] - due) <= slack + 1e-6 * abs(due) and (average or due != 0))
        # A long file is not summed further once it is clear that its last row is ordinary.
        if agree == [False] * 4:
            break
    return sum(agree) >= (1 if average else 2) and 2 * sum(agree) > len(agree)


def _footer_kind(grid: Grid, row: int, above: Ints) -> str | None:
    """What the last row is, if it is no observation."""
    cells = _texts(grid.store[position][row] for position in range(grid.width))
    # Of a wide row, the start says enough.
    filled = list(
        islice((k for k, cell in enumerate(cells) if not missing_among_numbers(cell)), SAMPLE_COLUMNS)
    )
    worded = [position for position in filled if not is_value(cells[position])]
    if worded:
        word, column = cells[worded[0]], grid.store[worded[0]]
        earlier = [text for text in _texts(column[above[:SAMPLE_ROWS]]) if text]
        out_of_place = 2 * sum(map(is_value, earlier)) >= len(earlier)
        total, summary = _TOTAL.fullmatch(word), _SUMMARY.fullmatch(word)
        # A label that other rows have too is only a label.
        if (total or summary) and len(worded) == 1 and word not in _texts(pd.unique(column[above])):
            names_rows = len(set(earlier)) == len(earlier) > FEWEST_SUMMED_ROWS
            if total or out_of_place or names_rows or _adds_up(grid, row, above, average=True):
                return "a summary"
        at_left = (
            not any(map(as_text, grid.row(int(above[0]))[: worded[0]]))
            if len(filled) == 1
            else worded[0] == 0
        )
        set_apart = above[-1] < row - 1 and word not in earlier
        if at_left and REMARK.match(word) and not any(map(REMARK.match, earlier)):
            if out_of_place or set_apart or worded == filled:
                return "a footnote"
        elif at_left and len(filled) == 1 < grid.width and (out_of_place or set_apart):
            return "a footnote"
    return "a summary" if _adds_up(grid, row, above) else None


def _without_footer(grid: Grid, rows: Ints, notes: list[str]) -> Ints:
    left_out: list[str] = []
    last = rows[-1:]
    while len(rows) > 1 and len(left_out) < MOST_FOOTER_ROWS:
        row = int(rows[-1])
        kind = _footer_kind(grid, row, rows[:-1])
        if kind is None:
            break
        start = next(filter(None, map(as_text, grid.row(row))), "")
        left_out.append(f"{grid.place(row)} ({kind}, {quoted(start)})")
        rows = rows[:-1]
    if left_out:
        notes.append(f"Left out below the data: {listing(reversed(left_out), most=4)}.")
    notes += _remaining_totals(grid, last, rows)
    return rows


def _remaining_totals(grid: Grid, last: Ints, rows: Ints) -> Iterator[str]:
    """A file that ends in a total may have subtotals. They stay, as Total can be a group like any other."""
    for position in range(min(grid.width, SAMPLE_COLUMNS)):
        values = grid.store[position]
        if any(map(_TOTAL.fullmatch, _texts(values[last]))):
            for row, text in zip(rows.tolist(), _texts(values[rows]), strict=True):
                if _TOTAL.fullmatch(text):
                    yield (
                        f"Rows labelled {quoted(text)}, first at {grid.place(row)}, were kept as data. "
                        "If they are subtotals, leave them out with rows=."
                    )
                    return


def _name_columns(grid: Grid, header: Sequence[str], rows: Ints) -> tuple[dict[int, str], dict[str, str]]:
    """The names of the columns worth keeping, by position, and why `.` leaves out those that had none."""
    names: dict[int, str] = {}
    unnamed = {}
    for position in range(grid.width):
        name = header[position] if position < len(header) else ""
        if not name:
            filled = rows[~_blank(grid.store[position][rows])]
            if not len(filled):
                continue
            # Past the last name, a row that is longer than the header has had its cells pushed along.
            for row in () if any(header[position:]) else map(int, filled[:1]):
                if len(cells := grid.row(row)) > len(header):
                    raise too_many_cells(grid.place(row), cells, header)
            name = f"column {position + 1}"
            unnamed[name] = "without a name" if names else "row labels"
        names[position] = name
    return names, unnamed


def too_many_cells(place: str, cells: Sequence[str], header: Sequence[str]) -> DataError:
    surplus = next(filter(None, map(as_text, cells[len(header) :])), "")
    return DataError(
        f"There are too many cells at {place}: {len(cells):,}, where the header has {len(header):,}"
        f"{f', and {quoted(surplus)} is left over' if surplus else ''}. "
        "A cell that holds the separator, such as a decimal comma, needs quotes."
    )


def to_table(
    grid: Grid,
    header: Sequence[str],
    conventions: Conventions,
    file: File,
    notes: list[str],
    keep_empty_rows: bool,
) -> Table:
    rows = _filled_rows(grid) if file.continues else _without_footer(grid, _filled_rows(grid), notes)
    if not len(rows):
        raise DataError(f"{file.name} has a header but no rows of data.")
    names, unnamed = _name_columns(grid, header, rows)
    span = int(rows[-1]) + 1
    if keep_empty_rows:
        rows = np.arange(span)
    elif len(rows) < span:
        notes.append(f"Skipped {counted(span - len(rows), 'empty row')}.")
    positions = list(names)
    kept = slice(span) if len(rows) == span else rows
    column = grid.column
    origin = Origin(
        file,
        place=lambda row: grid.place(int(rows[row])),
        texts=(lambda position: column(positions[position])[kept]) if column else None,
        unnamed=unnamed,
    )
    store = grid.store.columns(positions).rows(kept)
    return Table(list(names.values()), store, pd.RangeIndex(len(rows)), conventions, origin, notes)
