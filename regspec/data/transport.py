"""A SAS transport file is a library of members, in records of 80 bytes (SAS technical note TS-140).

ReadStat knows of only one member, and takes whatever follows it, or is left of it, for rows.
"""

import re
from itertools import pairwise

RECORD_BYTES = 80
_LIBRARY_HEADER_BYTES = 3 * RECORD_BYTES
_START = re.compile(rb"HEADER RECORD\*{7}(?:(?P<member>MEMBER |MEMBV8 )|LIBRARY|LIBV8  ) HEADER RECORD!{7}")
_ROWS_HEADER = re.compile(rb"HEADER RECORD\*{7}OBS(?:  |V8)   HEADER RECORD!{7}(?P<rest>.{32})", re.DOTALL)


def members(content: bytes) -> list[tuple[str, bytes]]:
    """Return each member's name, with a transport file that holds it alone."""
    if len(content) % RECORD_BYTES:
        raise EOFError
    starts = [match for match in _START.finditer(content) if match.start() % RECORD_BYTES == 0]
    spans = pairwise([*(match.start() for match in starts), len(content)])
    found = []
    for match, (start, stop) in zip(starts, spans, strict=True):
        if match["member"]:
            name_start = start + 2 * RECORD_BYTES + 8
            name_length = 8 if match["member"] == b"MEMBER " else 32
            name = content[name_start : name_start + name_length].decode("latin-1").strip()
            found.append((name, content[:_LIBRARY_HEADER_BYTES] + content[start:stop]))
    return found


def require_whole_rows(member: bytes, n_rows: int, row_bytes: int) -> None:
    """Raise EOFError if part of a row follows the last one, or version 8 has counted more rows."""
    header = _ROWS_HEADER.search(member)
    if header is None:
        raise EOFError
    if member[header.end() + n_rows * row_bytes :].strip(b" \0"):
        raise EOFError
    count = header["rest"][:15].strip()
    if count.isdigit() and int(count) * row_bytes > len(member) - header.end():
        raise EOFError
