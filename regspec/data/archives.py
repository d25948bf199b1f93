"""Compressed files, known by their first bytes and unpacked only up to a limit."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable
from typing import Any

from regspec import limits
from regspec.errors import DataError, listing, printable

# What the standard library raises for an archive that is damaged, encrypted or of a kind that it lacks.
DAMAGE = (OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)

_OPENERS: dict[bytes, Callable[[io.BytesIO], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\0": lzma.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
}
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}
_BLOCK_BYTES = 16 << 20


def unpacked(content: bytes, name: str) -> bytes:
    """The one file inside a gzip, bzip2, xz or zip file. A workbook or any other file stays as it is."""
    most = min(limits.FILE_BYTES, max(limits.FREELY_UNPACKED_BYTES, limits.UNPACKING_RATIO * len(content)))
    too_large = DataError(
        f"{name} unpacks to more than {most:,} bytes, the limit for a file of its size. Unpack it first."
    )
    if content.startswith(_ZIP):
        archive = zipfile.ZipFile(io.BytesIO(content))
        if sum(member.file_size for member in archive.infolist()) > most:
            raise too_large
        if _WORKBOOK_MEMBERS.intersection(archive.namelist()):
            return content
        stream = archive.open(_only_member(archive, name))
    elif opener := next((opener for start, opener in _OPENERS.items() if content.startswith(start)), None):
        stream = opener(io.BytesIO(content))
    else:
        return content
    result = io.BytesIO()
    while block := stream.read(_BLOCK_BYTES):
        if result.tell() + len(block) > most:
            raise too_large
        result.write(block)
    return result.getvalue()


def _only_member(archive: zipfile.ZipFile, name: str) -> str:
    # macOS adds hidden files of its own.
    members = [
        member for member in archive.namelist() if not member.endswith("/") and "/." not in f"/{member}"
    ]
    if len(members) != 1:
        raise DataError(f"{name} must hold one data file, but holds {printable(listing(members)) or 'none'}.")
    return members[0]
