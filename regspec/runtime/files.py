"""Reading and writing whole files, with errors that name the file."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from regspec.errors import RegspecError


def decode(content: bytes) -> str | None:
    """The text in UTF-8, UTF-16 or Windows-1252, or None if it is none of them."""
    from charset_normalizer import from_bytes

    # The first of these that decodes every byte. A table is not prose, so its looks and its words get no say.
    match = from_bytes(
        content,
        steps=1,
        chunk_size=1,
        threshold=100,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        preemptive_behaviour=False,
    ).best()
    return None if match is None else str(match)


def read_bytes(path: Path, what: str, most: int) -> bytes:
    try:
        with path.open("rb") as file:
            content = b"" if (size := os.fstat(file.fileno()).st_size) > most else file.read(size or most + 1)
    except (OSError, ValueError) as error:
        raise RegspecError(f"Cannot read the {what} {path}: {getattr(error, 'strerror', error)}.") from None
    if max(size, len(content)) > most:
        raise RegspecError(f"The {what} {path} is larger than the limit of {most:,} bytes.")
    return content


def write_files(contents: Mapping[Path, str]) -> None:
    """Write each text in full beside its place before any is moved in, so a failure leaves no half file."""
    drafts: dict[Path, Path] = {}
    try:
        for path, text in contents.items():
            drafts[path] = path.parent / f".regspec-{os.urandom(8).hex()}.tmp"
            with drafts[path].open("xb") as file:
                file.write(text.encode("utf-8", "backslashreplace"))
                file.flush()
                os.fsync(file.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise RegspecError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()
