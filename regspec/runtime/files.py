"""Whole files are read and written here, with errors that name the file."""

import os
import shutil
import stat
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from regspec.errors import RegspecError


def decode(content: bytes) -> str | None:
    """This returns the text in UTF-8, UTF-16 or Windows-1252, or None if it is none of them."""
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
            size = os.fstat(file.fileno()).st_size
            # A pipe has a size of 0, so it is read until it ends or passes the limit.
            content = b"" if size > most else file.read(size or most + 1)
    except (OSError, ValueError) as error:
        raise RegspecError(f"Cannot read the {what} {path}: {getattr(error, 'strerror', error)}.") from None
    if max(size, len(content)) > most:
        raise RegspecError(f"The {what} {path} is larger than the limit of {most:,} bytes.")
    return content


def write_files(contents: Mapping[Path, str]) -> None:
    """Each text is written beside its place before any is moved in, so a failure leaves no half file."""
    drafts: dict[Path, Path] = {}
    try:
        for path, text in contents.items():
            drafts[path] = path.parent / f".regspec-{os.urandom(8).hex()}.tmp"
            with _created(drafts[path], path) as file:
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


def _created(draft: Path, replaced: Path) -> BinaryIO:
    """This opens a new file that nobody can read who cannot read the one that it will replace."""
    if sys.platform == "win32" or not replaced.is_file():
        return draft.open("xb")
    file = os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb")
    earlier = replaced.stat()
    with suppress(OSError):  # only root may give a file away
        os.chown(draft, earlier.st_uid, -1)
    with suppress(OSError):  # only a member may give it to a group
        os.chown(draft, -1, earlier.st_gid)
    with suppress(OSError):  # some file systems have no permissions
        shutil.copystat(replaced, draft)  # with any access control list
        if draft.stat().st_gid != earlier.st_gid:
            draft.chmod(stat.S_IMODE(earlier.st_mode) & ~stat.S_IRWXG)
    return file
