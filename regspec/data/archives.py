"""A compressed file is known by its first bytes, and is unpacked only up to a limit."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable
from typing import Any

from regspec import limits
from regspec.data.workbook import refuse_huge_sheets
from regspec.errors import DataError, listing, printable

# What the standard library raises for an archive that is damaged, encrypted or of a kind that it lacks.
_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)

_OPENERS: dict[bytes, Callable[[io.BytesIO], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\0": lzma.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
}
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}
_BLOCK_BYTES = 16 << 20


def unpacked(content: bytes, name: str) -> bytes:
    """Return the one file inside a gzip, bzip2, xz or zip file. Any other file, or a workbook, stays."""
    try:
        inner = _unpacked_once(content, name)
        return _unpacked_once(inner, name) if inner is not content else inner
    except _DAMAGE as error:
        raise DataError(f"Cannot unpack {name}: {printable(str(error))}.") from None


def most_unpacked(packed_bytes: int) -> int:
    """Return the most bytes that a file of this size may unpack to."""
    return min(limits.FILE_BYTES, max(limits.FREELY_UNPACKED_BYTES, limits.UNPACKING_RATIO * packed_bytes))


def _unpacked_once(content: bytes, name: str) -> bytes:
    most = most_unpacked(len(content))
    too_large = ValueError(f"it unpacks to more than {most:,} bytes, the limit for its size. Unpack it first")
    if content.startswith(_ZIP):
        archive = zipfile.ZipFile(io.BytesIO(content))
        if sum(member.file_size for member in archive.infolist()) > most:
            raise too_large
        if _WORKBOOK_MEMBERS.intersection(archive.namelist()):
            refuse_huge_sheets(archive, name)
            return content
        # macOS adds hidden files of its own.
        files = [file for file in archive.namelist() if not file.endswith("/") and "/." not in f"/{file}"]
        if len(files) != 1:
            raise ValueError(f"it must hold one data file, but holds {listing(files) or 'none'}")
        return archive.read(files[0])
    opener = next((opener for start, opener in _OPENERS.items() if content.startswith(start)), None)
    if opener is None:
        return content
    stream = opener(io.BytesIO(content))
    result = io.BytesIO()
    while result.write(stream.read(_BLOCK_BYTES)):
        if result.tell() > most:
            raise too_large
    return result.getvalue()
