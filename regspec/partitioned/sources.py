"""This tells which data comes in parts, and which files a folder or a pattern names, without Dask."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from regspec import limits
from regspec.errors import DataError
from regspec.runtime.memory import available_bytes

PART_BYTES = 2**25
# A table in memory, its design and the work on it take up to this many times the bytes of a file.
MEMORY_PER_FILE_BYTE = 8
# Any other file counts as data, so that one that cannot be read is an error and never a loss of rows.
_DOCUMENT = re.compile(
    r"(readme|licen[cs]e)(\..*)?|.*\.(md|pdf|docx?|html|json|ya?ml|log|png|jpe?g|svg|py|r|ipynb|regspec|ini)",
    re.IGNORECASE,
)
_WILDCARD = re.compile(r"[*?[]")


def comes_in_parts(source: object) -> bool:
    """Say whether it is a Dask frame, a folder, a pattern of file names or a file too large for memory."""
    if not isinstance(source, str | os.PathLike):
        return type(source).__module__.startswith("dask")
    path = os.path.expanduser(source)  # noqa: PTH111 (the method of Path refuses a file named ~$book.xlsx)
    if os.path.isfile(path):  # noqa: PTH113 (the method of Path raises for a name that is too long)
        size = Path(path).stat().st_size
        return size > 4 * PART_BYTES and size > min(
            available_bytes() / MEMORY_PER_FILE_BYTE, limits.FILE_BYTES
        )
    return os.path.isdir(path) or bool(_WILDCARD.search(path) and "://" not in path)  # noqa: PTH112


def data_files(source: str | os.PathLike[str]) -> tuple[dict[Path, dict[str, str | None]], list[Path]]:
    """Return each file, in order, with the columns that its folders give it; and the documents beside them.

    Paths are absolute, for workers elsewhere.
    """
    path = Path(source).expanduser().absolute()
    if path.is_file():
        return {path: {}}, []
    try:
        # As much as exists is taken as written, so a folder may be called run[1].
        root = next(folder for folder in (path, *path.parents) if folder.is_dir())
        pattern = str(path.relative_to(root))
        matches = glob.glob(pattern, root_dir=root, recursive=True)  # noqa: PTH207 (leaves out hidden files)
        found = sorted({file for match in matches for file in _files_under(root / match)}, key=_natural_order)
    except OSError as error:
        raise DataError(f"Cannot read {error.filename}: {error.strerror}.") from None
    files = {}
    documents = []
    for file in found:
        if any(_is_hidden(name) for name in file.relative_to(root).parts if name not in path.parts):
            continue
        if _DOCUMENT.fullmatch(file.name) and (root == path or file.suffix != path.suffix):
            documents.append(file)
        else:
            files[file] = _partition_columns(file.relative_to(root))
    if not files:
        raise DataError(f"There are no data files in {source}.")
    return files, documents


def _files_under(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for inside in path.iterdir():
        if not _is_hidden(inside.name):
            yield from _files_under(inside)


def _is_hidden(name: str) -> bool:
    """Hidden files include .git, Spark's _SUCCESS and Excel's lock files."""
    return name.startswith((".", "_", "~$")) and "=" not in name


def _natural_order(path: Path) -> tuple[list[list[str | int]], Path]:
    """part2 comes before part10."""
    names = (re.split(r"(\d+)", name) for name in path.parts)
    return [[int(run) if at % 2 else run for at, run in enumerate(runs)] for runs in names], path


def _partition_columns(path: Path) -> dict[str, str | None]:
    """Return the columns in the names of folders such as year=2024, as Hive, Spark and Arrow write them."""
    pairs = (map(unquote, name.split("=", 1)) for name in path.parent.parts if "=" in name)
    return {name: None if value == "__HIVE_DEFAULT_PARTITION__" else value for name, value in pairs}
