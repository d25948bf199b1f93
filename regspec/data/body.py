"""The cells under the header of a text. pandas' C reader parses them, a piece of the text on each thread."""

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
from regspec.data.text import count, line_start
from regspec.errors import DataError, counted
from regspec.runtime import jobs
from regspec.runtime.caching import cached_property

# A piece is small enough to reuse its memory, but long enough to repay the setting up of each column.
PIECE_BYTES = 3 << 20
PIECE_BYTES_PER_COLUMN = 16 << 10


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


class Body:
    """The text below its first `above` lines, as `columns` of floats or, failing that, of text."""

    def __init__(self, text: bytes, dialect: Dialect, above: int) -> None:
        self.text, self.dialect, self.above, self.width = text, dialect, above, dialect.width
        step, self.cuts = max(PIECE_BYTES, PIECE_BYTES_PER_COLUMN * self.width), [line_start(text, above)]
        while cut := text.find(b"\n", self.cuts[-1] + step, len(text) - 1) + 1:
            self.cuts.append(cut)
        self.cuts.append(len(text))
        ends = jobs.parallel_map(lambda span: count(text, "\n", *span), pairwise(self.cuts))
        self.lines_before = dict(zip(self.cuts, accumulate(ends, initial=0), strict=True))
        self.n_lines = sum(ends) + (self.cuts[0] < len(text) and not text.endswith(b"\n"))
        try:
            numbers, pieces = self._sorted_out()
        except pd.errors.ParserError:
            # A row is longer than those at the top, a quote is open, or a cut fell inside a quoted cell.
            self.width = max(self.width, *(len(cells) for _, cells in self._records()))
            self.cuts = [self.cuts[0], self.cuts[-1]]
            try:
                numbers, pieces = self._sorted_out()
            except pd.errors.ParserError:
                raise DataError(f"A quote at line {self._spans[-1][0]} is never closed.") from None
        if missing := stated_missing(dialect.conventions.na, dialect.conventions.decimal):
            numbers[np.isin(numbers, missing)] = np.nan
        worded = set(dialect.padded).union(*pieces)
        whole = set() if dialect.number_marks else worded.intersection(*pieces)
        texts = self.written(sorted(worded - whole))
        texts |= {k: _joined(piece[k] for piece in pieces) for k in whole}
        self.n_rows, self.columns = numbers.shape[1], [texts.get(k, row) for k, row in enumerate(numbers)]

    def _sorted_out(self) -> tuple[Floats, Sequence[dict[int, Any]]]:
        """Columns by rows, filled in where a piece's column is all plain numbers; and each piece's others."""
        if self.width * self.n_lines > len(self.text) + limits.BLANK_CELLS:
            raise DataError(f"Short and empty lines pass the limit of {limits.BLANK_CELLS:,} blank cells.")
        numbers = np.empty((self.width, self.n_lines))

        def sort_out(piece: pd.DataFrame, line: int) -> tuple[slice, dict[Any, Any]]:
            # The numbers are put in place at once, so that the next piece can use their memory.
            rows, numeric = slice(line, line + len(piece) - 1), numeric_among(piece.dtypes)
            others = {k: piece[k] for k in np.flatnonzero(~numeric).tolist()}
            numbers[numeric, rows] = (piece.loc[:, numeric] if others else piece).to_numpy(float).T[:, 1:]
            return rows, others

        marks = [*self.dialect.conventions.marks, *self.dialect.number_marks]
        # With no mark settled, 1.234 must stay text until its whole column has been seen.
        decimal = self.dialect.conventions.decimal or "\x02"
        filled, others = zip(*self._read(sort_out, na_values=marks, decimal=decimal), strict=True)
        # There are fewer rows than lines if cells hold line breaks.
        whole = sum(rows.stop - rows.start for rows in filled) == self.n_lines
        return numbers if whole else np.hstack([numbers[:, rows] for rows in filled]), others

    def written(self, positions: Sequence[int]) -> dict[int, Any]:
        """Some columns with no cell made a number or a missing value."""
        options = {"usecols": positions, "dtype": str, "na_filter": False}
        pieces = self._read(lambda piece, _: piece, **options) if positions else []
        return {k: _joined(piece[k] for piece in pieces) for k in positions}

    def _read(self, keep: Callable[[pd.DataFrame, int], Any], **options: Any) -> Any:
        """What `keep` makes of each piece and the number of lines before it."""
        sep, decimal = self.dialect.sep, self.dialect.conventions.decimal
        # Each piece opens with a row of zeros: the parser takes its width from the first row, and would
        # otherwise make an index of surplus cells, or booleans of a column of TRUE and FALSE.
        opening = (sep.join("0" * self.width) + "\n").encode()

        def read_piece(span: tuple[int, int]) -> Any:
            piece = opening + memoryview(self.text)[span[0] : span[1]]
            # Skipping spaces slows the parser by a fifth. It is needed before quotes, and helps before NA.
            spaced = "na_values" in options and f"{sep} ".encode() in piece[: 4 * len(opening) + 4096]
            spaced = spaced or (b'"' in piece and b' "' in piece)
            tiny = _parser_drops_digits() and f"{decimal}000000".encode() in piece
            given = options | {"float_precision": "round_trip"} if tiny else options
            frame = _parse(piece, sep=r"\s+" if sep == " " else sep, skipinitialspace=spaced, **given)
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
        """The line on which a row starts, counted from 0 in the body."""
        return row if self.n_lines == self.n_rows else self._spans[row][0] - self.above - 1

    def place(self, row: int) -> str:
        return f"{self.dialect.noun} {self.above + self._line(row) + 1}"

    def length(self, row: int) -> int:
        return len(next(records(self._lines(self._line(row)), self.dialect.sep))[1])

    def bare(self, rows: Ints) -> Bools:
        """Which of some rows, in order, hold only separators. An export can end with a million of them."""
        wanted = np.zeros(self.n_lines, dtype=bool)
        wanted[list(map(self._line, rows.tolist()))] = True
        # A line of "" is how a lone column writes a missing value.
        nothing = f" \t\r\n{self.dialect.sep}".encode() + (b'"' if self.width > 1 else b"")
        return np.array([not line.strip(nothing) for line in compress(self._lines(), wanted.tolist())])

    def remarks(self) -> Iterator[str]:
        """Notes on what the parser passes over in silence: lines swallowed by a quote, and short rows."""
        sep, names = self.dialect.sep, self.dialect.names
        named = max((position for position, name in enumerate(names, 1) if name), default=1)
        gaps = np.asarray(pd.isna(self.columns[named - 1]) | (self.columns[named - 1] == ""))
        if self.n_lines > self.n_rows:
            long = [record for record in self._records() if len(record[0]) > 1]
            for lines, cells in reversed(long):
                quote = f"quote at line {lines[0]} is not closed until line {lines[-1]}"
                later = [line.split(sep) for cell in cells for line in cell.splitlines()[1:-1] if line]
                if later and all(len(row) == len(names) > 1 and any(map(is_value, row)) for row in later):
                    raise DataError(f"A {quote}, and takes in rows of data. Close it, or remove it.")
            yield f"Found cells of several lines in {counted(len(long), 'row')}: a {quote}."
            suspects: Iterable[tuple[range, list[str]]] = compress(self._records(), gaps)
        elif not gaps.any() or (
            sep != " " and count(self.text, sep, self.cuts[0], len(self.text)) == (named - 1) * self.n_rows
        ):
            return
        else:
            suspects = records(compress(self._lines(), gaps), sep)
        found = zip(np.flatnonzero(gaps).tolist(), suspects, strict=False)
        short = [row for row, (_, cells) in found if len(cells) < named and any(map(is_value, cells))]
        if short and sep == " ":
            raise DataError(f"There are too few cells at {self.place(short[0])}. Write NA for a missing one.")
        if short:
            where = f"{counted(len(short), 'row')}, first at {self.place(short[0])}"
            yield f"Found fewer cells than the header has in {where}, and took the last cells to be missing."
