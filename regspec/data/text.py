"""The parser takes text in one form. A file that has that form already is not copied."""

import codecs
import io
from itertools import islice

import numpy as np

from regspec.data.cells import quoted
from regspec.errors import DataError, printable
from regspec.runtime.files import decode

# Scans go a block at a time, so that their temporary arrays stay in the cache.
BLOCK_BYTES = 1 << 18


def normalised(content: bytes, encoding: str | None, name: str) -> tuple[bytes, list[str]]:
    """Return the file as UTF-8, with LF or CRLF at the end of each line, and a note if it was not."""
    text = content
    notes = []
    if encoding is not None or b"\0" in content or not content.isascii():
        try:
            decoded = content.decode(encoding) if encoding is not None else decode(content)
            text = (decoded or "").encode()
        except (LookupError, ValueError) as error:
            raise DataError(
                f"Cannot read {name} as {quoted(encoding or 'text')}: {printable(str(error))}."
            ) from None
        # NUL at the very start is binary data, or UTF-16 with no byte-order mark.
        if decoded is None or "\0" in decoded[:4]:
            raise DataError(
                f"{name} is not a workbook, Parquet, or text in UTF-8, UTF-16 or Windows-1252. "
                "If it is text in another encoding, name that with data = table(..., encoding=...)."
            )
        if encoding is None and text != content.removeprefix(codecs.BOM_UTF8):
            notes.append(f"Read {name} as {'UTF-16' if 0 in content else 'Windows-1252'} text.")
        # Fixed-width exports pad with NUL, at which the C reader would cut a cell short.
        text = text.replace(b"\0", b" ")
    text = text.removeprefix(codecs.BOM_UTF8).removesuffix(b"\x1a")
    if b"\r" in text and _has_lone_returns(text):
        # Python's csv module can write the first of these on Windows.
        text = text.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return text, notes


def _has_lone_returns(text: bytes) -> bool:
    codes = np.frombuffer(text, np.uint8)
    blocks = (codes[start : start + BLOCK_BYTES + 1] for start in range(0, len(text), BLOCK_BYTES))
    lone_returns = ((block[:-1] == ord("\r")) & (block[1:] != ord("\n")) for block in blocks)
    return text.endswith(b"\r") or any(found.any() for found in lone_returns)


def line_start(text: bytes, lines_above: int) -> int:
    return sum(map(len, islice(io.BytesIO(text), lines_above)))
