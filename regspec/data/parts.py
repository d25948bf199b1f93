"""Data that is too large to read at once: telling when it is, and cutting its files into parts."""

import glob
import os
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from pathlib import Path

from regspec import limits
from regspec.data.layout import settle_layout
from regspec.data.options import FileOptions
from regspec.data.sources import from_file, read
from regspec.data.table import File, Table
from regspec.data.text import normalised
from regspec.errors import DataError
from regspec.runtime.memory import available_bytes

PART_BYTES = 2**25
# A table in memory, its design and the work on it take up to this many times the bytes of a file.
GROWTH = 8
_DATA_SUFFIXES = {".csv", ".tsv", ".txt", ".dat", ".gz", ".bz2", ".xz", ".parquet", ".parq", ".pq"}


def comes_in_parts(source: object) -> bool:
    """True of a Dask frame, a folder, a pattern of file names, and a file too large for memory."""
    if not isinstance(source, str | os.PathLike):
        return type(source).__module__.startswith("dask")
    path = os.path.expanduser(source)  # noqa: PTH111 (the method of Path refuses a file named ~$book.xlsx)
    if os.path.isfile(path):  # noqa: PTH113 (the method of Path raises for a name that is too long)
        size = Path(path).stat().st_size
        return size > 4 * PART_BYTES and size > min(available_bytes() / GROWTH, limits.FILE_BYTES)
    return os.path.isdir(path) or bool(set(path) & set("*?[") and "://" not in path)  # noqa: PTH112


def data_files(source: str | os.PathLike[str]) -> list[Path]:
    """Absolute, for workers elsewhere, and by name. Hidden files and the like of _SUCCESS are not data."""
    path = Path(source).expanduser().absolute()
    if path.is_file():
        return [path]
    if path.is_dir():
        inside = (file for file in path.rglob("*") if file.suffix.lower() in _DATA_SUFFIXES)
        files = [file for file in inside if not any(n[0] in "._" for n in file.relative_to(path).parts)]
    else:
        files = list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207 (takes absolute patterns)
    if not (files := sorted(file for file in files if file.is_file())):
        raise DataError(f"There are no Parquet or delimited text files in {source}.")
    return files


def is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


@dataclass(frozen=True)
class TextPart:
    """A whole file, or some of its lines with its header."""

    path: Path
    options: FileOptions
    header: bytes = b""
    span: tuple[int, int] | None = None

    def __str__(self) -> str:
        return f"{self.path.name}, in the lines from byte {self.span[0]:,}" if self.span else self.path.name

    def read(self, keep_empty_rows: bool = False) -> Table:
        if not self.span:
            return read(self.path, self.options, keep_empty_rows)
        with self.path.open("rb") as file:
            file.seek(self.span[0])
            lines = file.read(self.span[1] - self.span[0])
            continues = bool(file.read(1))
        return from_file(File(self.path.name, self.header + lines, continues), self.options, keep_empty_rows)


def text_parts(path: Path, options: FileOptions) -> list[TextPart]:
    """Cut at line ends, with the layout settled once. A compressed or UTF-16 file cannot be cut."""
    size = path.stat().st_size
    with path.open("rb") as file:
        opening = file.read(2**20) + file.readline(PART_BYTES)
        if size <= PART_BYTES or b"\0" in opening or not opening.endswith(b"\n"):
            return [TextPart(path, options)]
        layout = settle_layout(normalised(opening, options.encoding, path.name, []), options, path.name)
        file.seek(0)
        header = b"".join(islice(file, layout.lines_above_data))
        cuts = [len(header)]
        while file.seek(cuts[-1] + PART_BYTES) + len(file.readline()) < size:
            cuts.append(file.tell())
    settled = replace(options, sep=layout.sep, decimal=layout.conventions.decimal or None)
    return [TextPart(path, settled, header, span) for span in pairwise([*cuts, size])]
