"""A large file is cut into parts that can be read by themselves."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from regspec.data.delimited import Pieces
from regspec.data.formats import format_of
from regspec.data.options import FileOptions, NoRows
from regspec.data.sources import read
from regspec.data.table import Table
from regspec.errors import DataError
from regspec.partitioned import sources

OPENING_BYTES = 2**20


@dataclass(frozen=True)
class FilePart:
    place: str
    reader: Callable[[bool], Table]
    columns: Mapping[str, str | None]  # that its folders give it

    def read(self, keep_empty_rows: bool) -> Table | None:
        """Return the part as a table, or None if it has no rows."""
        try:
            table = self.reader(keep_empty_rows)
        except NoRows:
            return None
        lacking = {name: value for name, value in self.columns.items() if not table.has(name)}
        texts = {name: np.full(table.n_rows, value, object) for name, value in lacking.items()}
        return table.with_columns(texts) if texts else table


def parts_of(path: Path, columns: Mapping[str, str | None], options: FileOptions) -> list[FilePart]:
    name = str(Path(*path.parts[-1 - len(columns) :]))
    try:
        with path.open("rb") as file:
            cut = _row_groups if file.read(4) == b"PAR1" else _lines
            pieces = list(cut(path, file, options))
    except (OSError, ValueError, ImportError) as error:
        raise DataError(f"Cannot read {name}: {getattr(error, 'strerror', None) or error}.") from None
    if not pieces:
        return [FilePart(name, partial(read, path, options), columns)]
    return [
        FilePart(f"{name}, {place}" if len(pieces) > 1 else name, reader, columns) for place, reader in pieces
    ]


def _row_groups(path: Path, file: BinaryIO, options: FileOptions) -> Iterator[tuple[str, Any]]:
    from pyarrow.parquet import read_metadata

    options.only({"na"}, "a Parquet file")
    metadata = read_metadata(file)
    groups = range(metadata.num_row_groups)
    starts = np.cumsum([0, *(metadata.row_group(group).num_rows for group in groups)])
    rows_in_part = max(sources.PART_BYTES // (4 * max(metadata.num_columns, 1)), 1)
    for _, run in groupby(groups, lambda group: starts[group] // rows_in_part):
        together = list(run)
        yield (
            f"counting from row {starts[together[0]] + 1:,}",
            partial(_read_row_groups, path, options, together),
        )


def _read_row_groups(path: Path, options: FileOptions, groups: list[int], keep_empty_rows: bool) -> Table:
    from pyarrow import ArrowException

    from regspec.data import parquet

    try:
        return parquet.read(path, None, options, groups)
    except ArrowException as error:
        raise DataError(f"Cannot read it as Parquet: {error}") from None


def _lines(path: Path, file: BinaryIO, options: FileOptions) -> Iterator[tuple[str, Any]]:
    """Yield the pieces of a text, cut between rows, in one dialect.

    A compressed or UTF-16 file stays whole.
    """
    if (size := path.stat().st_size) <= sources.PART_BYTES:
        return
    file.seek(0)
    opening = file.read(OPENING_BYTES) + file.readline(sources.PART_BYTES)
    if format_of(opening, path.name) != "text" or b"\0" in opening or b"\n" not in opening:
        return
    pieces = Pieces.of(opening, options, path.name)
    start = file.seek(pieces.start)
    while start < size:
        quoted = ends_in_quotes(file.read(sources.PART_BYTES) + file.readline(), pieces.sep, False)
        while quoted and (line := file.readline()):
            if file.tell() - start > 2 * sources.PART_BYTES:
                raise DataError(f"A quote in {path.name}, after byte {start:,}, is never closed.")
            quoted = ends_in_quotes(line, pieces.sep, True)
        stop = file.tell()
        yield (
            f"counting from byte {start:,}",
            partial(_read_lines, path, pieces, start, stop, stop == size),
        )
        start = stop


def ends_in_quotes(lines: bytes, sep: str, starts_in_quotes: bool) -> bool:
    """Say whether the last line end is inside a quoted cell.

    An even run of quotes changes nothing. An odd run at the start of a cell opens or closes one. Any other
    either closes one or is a mere character, as in 5" pipe, so nothing before it matters.
    """
    before_cell = b"\n\t " if sep == " " else b"\n" + sep.encode()
    flipped = False
    at = len(lines)
    while (last := lines.rfind(b'"', 0, at)) >= 0:
        at = _start_of_run(lines, last, b'"')
        if (last - at) % 2 == 0:
            cell = at if sep == " " else _start_of_run(lines, at, b" ")
            if cell and lines[cell - 1] not in before_cell:
                return flipped
            flipped = not flipped
    return flipped != starts_in_quotes


def _start_of_run(text: bytes, at: int, character: bytes) -> int:
    while text.endswith(character, 0, at):
        at -= 1
    return at


def _read_lines(
    path: Path, pieces: Pieces, start: int, stop: int, last: bool, keep_empty_rows: bool
) -> Table:
    with path.open("rb") as file:
        file.seek(start)
        return pieces.read(file.read(stop - start), last, keep_empty_rows)
