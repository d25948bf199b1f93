"""Delimited text to a table. pandas' C reader does the parsing, a piece on each thread."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import accumulate, compress, islice, pairwise
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from regspec import limits
from regspec.arrays import Bools, Floats, Ints
from regspec.data.cells import MISSING, tidy
from regspec.data.grid import Grid, to_table, too_many_cells
from regspec.data.header import REMARK, is_value
from regspec.data.layout import Layout, records, settle_layout
from regspec.data.numbers import stated_missing
from regspec.data.options import FileOptions
from regspec.data.store import Store, array_of, holds_numbers
from regspec.data.table import File, Table
from regspec.data.text import count, normalised
from regspec.errors import DataError, counted
from regspec.runtime import jobs

# A piece is small enough to share out, but long enough to repay the setting up of each column.
PIECE_BYTES = 4 << 20
PIECE_BYTES_PER_COLUMN = 16 << 10

Kept = TypeVar("Kept")


def read_delimited(content: bytes, file: File, options: FileOptions, keep_empty_rows: bool) -> Table:
    options.only({"sep", "decimal", "na", "skip", "encoding"}, "a text file")
    notes: list[str] = []
    text = normalised(content, options.encoding, file.name, notes)
    layout = settle_layout(text, options, file.name)
    notes += layout.notes
    grid = parse(text, layout, notes)
    return to_table(grid, layout.names, layout.conventions, file, notes, keep_empty_rows)


def parse(text: bytes, layout: Layout, notes: list[str]) -> Grid:
    """The rows of normalised text that lie below `layout.lines_above_data`."""
    body = _Body(text, layout)
    numbers, pieces = body.first_pass()
    texts, mixed = {}, []
    for position in sorted(set(layout.padded).union(*pieces)):
        parts = [piece[position] for piece in pieces if position in piece]
        if len(parts) < len(pieces) or layout.number_marks:
            mixed.append(position)
        else:
            texts[position] = _joined(parts)
    texts |= body.columns(mixed)
    if missing := stated_missing(layout.conventions.na, layout.conventions.decimal):
        numbers[np.isin(numbers, missing)] = np.nan
    block, offset = np.zeros(body.width, np.intp), np.arange(body.width)
    block[list(texts)] = 1 + np.arange(len(texts))
    store = Store([numbers, *texts.values()], block, offset)
    body.check_rows(store, notes)
    return Grid(
        store,
        body.n_rows,
        body.row,
        lambda position: body.columns([position])[position],
        body.bare,
        body.place,
    )


def _joined(parts: list[Any]) -> Any:
    """Text stays in pandas' own arrays, since a Python string for each cell takes longer than the parsing."""
    return array_of(pd.concat([pd.Series(part, copy=False) for part in parts]))


@cache
def _reader_drops_digits() -> bool:
    """Older releases of pandas read only 17 digits, counting leading zeros, unless told to go slowly."""
    return bool(pd.read_csv(io.StringIO(f"{1e-20:.20f}"), header=None).iloc[0, 0] == 0)


class _Body:
    """The text under the header: parsed quickly as a whole, or slowly row by row to place a fault."""

    def __init__(self, text: bytes, layout: Layout) -> None:
        self.text, self.layout = text, layout
        self.start = sum(map(len, islice(io.BytesIO(text), layout.lines_above_data)))
        self.end = len(text)
        self.width, self.n_rows = layout.width, 0
        step = max(PIECE_BYTES, PIECE_BYTES_PER_COLUMN * self.width)
        self.cuts = [self.start]
        while cut := text.find(b"\n", self.cuts[-1] + step, self.end - 1) + 1:
            self.cuts.append(cut)
        self.cuts.append(self.end)
        ends = jobs.parallel_map(lambda span: count(text, "\n", *span), pairwise(self.cuts))
        self.lines_before = dict(zip(self.cuts, accumulate(ends, initial=0), strict=True))
        self.n_lines = sum(ends) + (self.start < self.end and not text.endswith(b"\n"))

    def first_pass(self) -> tuple[Floats, list[dict[int, Any]]]:
        """Columns by rows, filled in where a piece's column is all plain numbers; and each piece's others."""
        marks = [*MISSING, *self.layout.number_marks, *self.layout.conventions.na]
        # With no mark settled, 1.234 must stay text until its whole column has been seen.
        options = {"na_values": marks, "decimal": self.layout.conventions.decimal or "\x02"}
        try:
            return self._sorted_out(options)
        except pd.errors.ParserError:
            # A row is too long, a quote is open, or a cut fell inside a quoted cell.
            self.width = max(self.width, self._widest_row())
            self.cuts = [self.start, self.end]
        try:
            return self._sorted_out(options)
        except pd.errors.ParserError:
            raise DataError(f"A quote at line {self._first_lines[-1]} is never closed.") from None

    def _sorted_out(self, options: dict[str, Any]) -> tuple[Floats, list[dict[int, Any]]]:
        """Each piece's numbers are put in place at once, so that the next piece can use its memory."""
        if self.width * self.n_lines > len(self.text) + limits.BLANK_CELLS:
            raise DataError(
                f"The file has {counted(self.width, 'column')}, but its short and empty lines leave out more "
                f"cells than the limit of {limits.BLANK_CELLS:,}."
            )
        numbers = np.empty((self.width, self.n_lines))

        def sort_out(piece: pd.DataFrame, line: int) -> tuple[slice, dict[int, Any]]:
            store, others, stop = Store.of_frame(piece), {}, line + len(piece) - 1
            for position in range(self.width):
                if holds_numbers(values := store[position][1:]):
                    numbers[position, line:stop] = values
                else:
                    others[position] = values
            return slice(line, stop), others

        filled, others = zip(*self._read(options, sort_out), strict=True)
        self.n_rows = sum(rows.stop - rows.start for rows in filled)
        # There are fewer rows than lines if cells hold line breaks.
        whole = self.n_rows == self.n_lines
        return numbers if whole else np.hstack([numbers[:, rows] for rows in filled]), list(others)

    def columns(self, positions: Sequence[int]) -> dict[int, Any]:
        """Some columns as they were written."""
        if not positions:
            return {}
        pieces = self._read({"usecols": positions, "dtype": str, "na_filter": False}, lambda piece, _: piece)
        return {k: _joined([array_of(piece[k])[1:] for piece in pieces]) for k in positions}

    def _read(self, options: dict[str, Any], keep: Callable[[pd.DataFrame, int], Kept]) -> list[Kept]:
        """What `keep` makes of each piece and the number of lines before it."""
        sep = self.layout.sep
        # Each piece opens with a row of zeros: the reader takes its width from the first row, and would
        # otherwise make an index of surplus cells, or booleans of a column of TRUE and FALSE.
        opening = (sep.join("0" * self.width) + "\n").encode()

        def read_piece(span: tuple[int, int]) -> Kept:
            piece = opening + memoryview(self.text)[span[0] : span[1]]
            # Skipping spaces slows the reader by a fifth. It is needed before quotes, and helps before NA.
            spaced = f"{sep} ".encode() in piece[: 4 * len(opening) + 4096] or (
                b'"' in piece and b' "' in piece
            )
            tiny = _reader_drops_digits() and f"{self.layout.conventions.decimal}000000".encode() in piece
            frame = pd.read_csv(
                io.BytesIO(piece),
                sep=r"\s+" if sep == " " else sep,
                header=None,
                keep_default_na=False,
                skip_blank_lines=False,
                skipinitialspace=spaced,
                low_memory=False,
                **(options | {"float_precision": "round_trip"} if tiny else options),
            )
            return keep(frame, self.lines_before[span[0]])

        return jobs.parallel_map(read_piece, pairwise(self.cuts), label="Reading")

    def _lines(self) -> Iterator[bytes]:
        return islice(io.BytesIO(self.text), self.layout.lines_above_data, None)

    def _records(self) -> Iterator[tuple[range, list[str]]]:
        return records(self._lines(), self.layout.sep, self.layout.lines_above_data + 1)

    def _widest_row(self) -> int:
        """The most cells in a row, where only trailing separators or a footnote make it so long."""
        widest = 0
        for lines, cells in self._records():
            if len(cells) > self.width:
                if any(map(tidy, cells[self.width :])) and not REMARK.match(cells[0]):
                    raise too_many_cells(f"line {lines[0]}", cells, self.layout.names)
                widest = max(widest, len(cells))
        return widest

    def check_rows(self, store: Store, notes: list[str]) -> None:
        """Look for what the C reader passes over in silence: short rows, and rows swallowed by a quote."""
        sep, named = self.layout.sep, len(self.layout.names)
        while named > 1 and not self.layout.names[named - 1]:
            named -= 1
        short = []
        for lines, cells in self._suspects(store[named - 1], named):
            if len(lines) > 1 and self._swallows_rows(cells):
                raise DataError(
                    f"A quote at line {lines[0]} is not closed until line {lines[-1]}, "
                    "which makes one cell of the rows in between. Close it, or remove it."
                )
            if len(cells) < named and any(is_value(tidy(cell)) for cell in cells):
                short.append(lines[0])
        if short and sep == " ":
            raise DataError(
                f"There are too few cells at line {short[0]}, and spaces cannot show which is missing. "
                "Write NA in its place."
            )
        if short:
            notes.append(
                f"Found fewer cells than the header has in {counted(len(short), 'row')}, "
                f"first at line {short[0]}, and took the last cells to be missing."
            )

    def _suspects(self, last: Any, named: int) -> Iterable[tuple[range, list[str]]]:
        """The rows that may be short or hold line breaks. A short row shows as a missing `last` cell."""
        if self.n_lines > self.n_rows:
            return self._records()
        gaps = np.asarray(pd.isna(last) if holds_numbers(last) else pd.isna(last) | (last == ""))
        sep = self.layout.sep
        if not gaps.any() or (
            sep != " "
            and self.width == named
            and count(self.text, sep, self.start, self.end) == (named - 1) * self.n_rows
        ):
            return ()
        numbers = (self._first_lines[row] for row in np.flatnonzero(gaps).tolist())
        found = records(compress(self._lines(), gaps), sep)
        return ((range(line, line + 1), cells) for line, (_, cells) in zip(numbers, found, strict=False))

    def _swallows_rows(self, cells: list[str]) -> bool:
        """Whether the later lines of a row with line breaks would be rows of data by themselves."""
        sep = self.layout.sep
        later = [line.split(sep) for line in sep.join(cells).splitlines()[1:]]
        inside = any(sep in cell for cell in cells if "\n" in cell)
        whole = all(
            len(row) == len(self.layout.names) and any(map(is_value, row)) for row in later if row != [""]
        )
        return inside and whole

    @cached_property
    def _first_lines(self) -> Sequence[int]:
        """The number of the line on which each row starts."""
        first = self.layout.lines_above_data + 1
        if self.n_lines == self.n_rows:
            return range(first, first + self.n_rows)
        return [lines[0] for lines, _ in self._records()]

    @cached_property
    def _offsets(self) -> list[int]:
        """Where each line starts in the text."""
        return list(accumulate(map(len, io.BytesIO(self.text)), initial=0))

    def bare(self, rows: Ints) -> Bools:
        """Which rows hold only separators. A spreadsheet can end its export with a million of them."""
        wanted = np.zeros(self.n_lines, dtype=bool)
        wanted[np.asarray(self._first_lines)[rows] - self._first_lines[0]] = True
        # A line of "" is how a lone column writes a missing value.
        nothing = f" \t\r\n{self.layout.sep}".encode() + (b'"' if self.width > 1 else b"")
        return np.array([not line.strip(nothing) for line in compress(self._lines(), wanted.tolist())])

    def place(self, row: int) -> str:
        return f"line {self._first_lines[row]}"

    def row(self, row: int) -> list[str]:
        lines = io.BytesIO(self.text)
        lines.seek(self._offsets[self._first_lines[row] - 1])
        return next(records(lines, self.layout.sep, self._first_lines[row]))[1]
