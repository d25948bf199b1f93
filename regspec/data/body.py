"""pandas' C reader parses the cells under the header of a text, with a piece of the text on each thread."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import accumulate, compress, islice, pairwise
from typing import Any

import numpy as np
import pandas as pd

from regspec import limits
from regspec.arrays import Bools, Floats, Ints
from regspec.data.dialect import Dialect, records
from regspec.data.numbers import is_value, stated_missing
from regspec.data.store import array_of, numeric_among
from regspec.data.text import line_start
from regspec.errors import DataError, counted
from regspec.runtime import jobs
from regspec.runtime.caching import cached_property

# A piece is small enough to reuse its memory, but long enough to repay the setting up of each column.
PIECE_BYTES = 3 << 20
PIECE_BYTES_PER_COLUMN = 16 << 10
# The parser must have some decimal mark, and no number has this one.
_NO_DECIMAL_MARK = "\x02"


def _parse(text: bytes, **options: Any) -> pd.DataFrame:
    options |= {"header": None, "keep_default_na": False, "skip_blank_lines": False, "low_memory": False}
    return pd.read_csv(io.BytesIO(text), **options)


@cache
def _parser_drops_digits() -> bool:
    """Older releases of pandas read only 17 digits, counting leading zeros, unless told to go slowly."""
    return bool(_parse(f"{1e-20:.20f}".encode()).iloc[0, 0] == 0)


def _joined(parts: Iterable[Any]) -> Any:
    """Text stays in pandas' own arrays, since a Python string for each cell takes longer than the parsing."""
    return array_of(pd.concat([part.iloc[1:] for part in parts]))


def _cuts(text: bytes, start: int, piece_bytes: int) -> list[int]:
    """Return the places, each at the start of a line, that divide the text from `start` into pieces."""
    cuts = [start]
    while (line_end := text.find(b"\n", cuts[-1] + piece_bytes, len(text) - 1)) >= 0:
        cuts.append(line_end + 1)
    return [*cuts, len(text)]


class Body:
    """A body is the text below its first `above` lines, as `columns` of floats or, failing that, of text."""

    def __init__(self, text: bytes, dialect: Dialect, above: int) -> None:
        self.text = text
        self.dialect = dialect
        self.above = above
        self.width = dialect.width
        self.cuts = _cuts(
            text, line_start(text, above), max(PIECE_BYTES, PIECE_BYTES_PER_COLUMN * self.width)
        )
        line_ends = [text.count(b"\n", start, stop) for start, stop in pairwise(self.cuts)]
        self.lines_before = dict(zip(self.cuts, accumulate(line_ends, initial=0), strict=True))
        self.n_lines = sum(line_ends)
        if self.cuts[0] < len(text) and not text.endswith(b"\n"):
            self.n_lines += 1
        try:
            numbers, pieces = self._numbers_and_texts()
        except pd.errors.ParserError:
            # A row is longer than those at the top, a quote is open, or a cut fell inside a quoted cell.
            self.width = max(self.width, *(len(cells) for _, cells in self._records()))
            self.cuts = [self.cuts[0], self.cuts[-1]]
            try:
                numbers, pieces = self._numbers_and_texts()
            except pd.errors.ParserError:
                raise DataError(f"A quote at line {self._spans[-1][0]} is never closed.") from None
        if missing := stated_missing(dialect.conventions.na, dialect.conventions.decimal):
            numbers[np.isin(numbers, missing)] = np.nan
        # A column of text is parsed again if some piece made numbers of it, or took a "-" for missing.
        text_columns = set(dialect.padded).union(*pieces)
        intact = set() if dialect.number_marks else text_columns.intersection(*pieces)
        texts = self.written(sorted(text_columns - intact))
        texts |= {position: _joined(piece[position] for piece in pieces) for position in intact}
        self.n_rows = numbers.shape[1]
        self.columns = [texts.get(position, column) for position, column in enumerate(numbers)]

    def _numbers_and_texts(self) -> tuple[Floats, Sequence[dict[int, Any]]]:
        """Return an array of columns by rows, and for each piece its columns of text, by position.

        The array is filled in only where a piece's column is all plain numbers.
        """
        if self.width * self.n_lines > len(self.text) + limits.BLANK_CELLS:
            raise DataError(f"Short and empty lines pass the limit of {limits.BLANK_CELLS:,} blank cells.")
        numbers = np.empty((self.width, self.n_lines))

        def store_numbers(piece: pd.DataFrame, line: int) -> tuple[slice, dict[Any, Any]]:
            # The numbers are put in place at once, so that the next piece can use their memory.
            rows = slice(line, line + len(piece) - 1)
            numeric = numeric_among(piece.dtypes)
            texts = {position: piece[position] for position in np.flatnonzero(~numeric).tolist()}
            numbers[numeric, rows] = (piece.loc[:, numeric] if texts else piece).to_numpy(float).T[:, 1:]
            return rows, texts

        marks = [*self.dialect.conventions.marks, *self.dialect.number_marks]
        # With no mark settled, 1.234 must stay text until its whole column has been seen.
        decimal = self.dialect.conventions.decimal or _NO_DECIMAL_MARK
        filled, texts = zip(*self._read(store_numbers, na_values=marks, decimal=decimal), strict=True)
        if sum(rows.stop - rows.start for rows in filled) == self.n_lines:
            return numbers, texts
        # There are fewer rows than lines, since some cells hold line breaks.
        return np.hstack([numbers[:, rows] for rows in filled]), texts

    def written(self, positions: Sequence[int]) -> dict[int, Any]:
        """Return some columns with no cell made a number or a missing value."""
        options = {"usecols": positions, "dtype": str, "na_filter": False}
        pieces = self._read(lambda piece, _: piece, **options) if positions else []
        return {k: _joined(piece[k] for piece in pieces) for k in positions}

    def _read(self, keep: Callable[[pd.DataFrame, int], Any], **options: Any) -> Any:
        """Return what `keep` makes of each piece and the number of lines before it."""
        sep = self.dialect.sep
        decimal = self.dialect.conventions.decimal
        # Each piece opens with a row of zeros: the parser takes its width from the first row, and would
        # otherwise make an index of surplus cells, or booleans of a column of TRUE and FALSE.
        opening = (sep.join("0" * self.width) + "\n").encode()

        def read_piece(span: tuple[int, int]) -> Any:
            piece = opening + memoryview(self.text)[span[0] : span[1]]
            # Skipping spaces slows the parser by a fifth. It is needed before quotes, and helps before NA.
            spaces_before_marks = (
                "na_values" in options and f"{sep} ".encode() in piece[: 4 * len(opening) + 4096]
            )
            spaces_before_quotes = b'"' in piece and b' "' in piece
            given = options | {"skipinitialspace": spaces_before_marks or spaces_before_quotes}
            if _parser_drops_digits() and f"{decimal}000000".encode() in piece:
                given["float_precision"] = "round_trip"
            frame = _parse(piece, sep=r"\s+" if sep == " " else sep, **given)
            return keep(frame, self.lines_before[span[0]])

        return jobs.parallel_map(read_piece, pairwise(self.cuts), label="Reading")

    def _lines(self, first: int = 0) -> Iterator[bytes]:
        return islice(io.BytesIO(self.text), self.above + first, None)

    def _records(self) -> Iterator[tuple[range, list[str]]]:
        return records(self._lines(), self.dialect.sep, self.above + 1)

    @cached_property
    def _spans(self) -> list[range]:
        return [lines for lines, _ in self._records()]

    def _line(self, row: int) -> int:
        """Return the line on which a row starts, counted from 0 in the body."""
        return row if self.n_lines == self.n_rows else self._spans[row][0] - self.above - 1

    def place(self, row: int) -> str:
        return f"{self.dialect.noun} {self.above + self._line(row) + 1}"

    def length(self, row: int) -> int:
        return len(next(records(self._lines(self._line(row)), self.dialect.sep))[1])

    def bare(self, rows: Ints) -> Bools:
        """Say which of these ascending rows hold only separators. An export can end with a million."""
        wanted = np.zeros(self.n_lines, dtype=bool)
        wanted[list(map(self._line, rows.tolist()))] = True
        filler = f" \t\r\n{self.dialect.sep}".encode()
        if self.width > 1:  # a line of "" is how a lone column writes a missing value
            filler += b'"'
        return np.array([not line.strip(filler) for line in compress(self._lines(), wanted.tolist())])

    def remarks(self) -> Iterator[str]:
        """Yield notes on what the parser passes over in silence: cells of several lines, and short rows."""
        if self.n_lines > self.n_rows:
            yield self._note_on_line_breaks()
        if short := self._short_rows():
            if self.dialect.sep == " ":
                raise DataError(
                    f"There are too few cells at {self.place(short[0])}. Write NA for a missing one."
                )
            where = f"{counted(len(short), 'row')}, first at {self.place(short[0])}"
            yield f"Found fewer cells than the header has in {where}, and took the last cells to be missing."

    def _note_on_line_breaks(self) -> str:
        """A quoted cell of several lines is an error if those lines are rows of data."""
        width = len(self.dialect.names)
        long_rows = [(lines, cells) for lines, cells in self._records() if len(lines) > 1]
        for lines, cells in reversed(long_rows):
            quote = f"quote at line {lines[0]} is not closed until line {lines[-1]}"
            inner = [
                line.split(self.dialect.sep) for cell in cells for line in cell.splitlines()[1:-1] if line
            ]
            if inner and width > 1 and all(len(row) == width and any(map(is_value, row)) for row in inner):
                raise DataError(f"A {quote}, and takes in rows of data. Close it, or remove it.")
        return f"Found cells of several lines in {counted(len(long_rows), 'row')}: a {quote}."

    def _short_rows(self) -> list[int]:
        """Return the rows of data that end before the last named column."""
        sep = self.dialect.sep
        width = max((position for position, name in enumerate(self.dialect.names, 1) if name), default=1)
        last_column = self.columns[width - 1]
        lacks_last = np.asarray(pd.isna(last_column) | (last_column == ""))
        if not lacks_last.any():
            return []
        suspects: Iterable[tuple[range, list[str]]]
        if self.n_lines > self.n_rows:
            suspects = compress(self._records(), lacks_last)
        elif sep != " " and self.text.count(sep.encode(), self.cuts[0]) == (width - 1) * self.n_rows:
            return []
        else:
            suspects = records(compress(self._lines(), lacks_last), sep)
        found = zip(np.flatnonzero(lacks_last).tolist(), suspects, strict=False)
        return [row for row, (_, cells) in found if len(cells) < width and any(map(is_value, cells))]
