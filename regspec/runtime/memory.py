"""Refusing a design that would not fit in memory, before it is allocated."""

import sys
from pathlib import Path

from regspec.errors import DataError

# Fitting takes up to this many times the design's own size.
WORKING_COPIES = 3
# Asking the system takes longer than building a design this small.
TRIFLING_BYTES = 2**26


def available_bytes() -> int:
    """The least of what the machine, a limit on the process and a container's limit leave."""
    import psutil

    room = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        for limit, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (cap := process.rlimit(limit)[0]) != psutil.RLIM_INFINITY:
                room.append(cap - taken)
        container = Path("/sys/fs/cgroup/memory.max")
        if container.exists() and (text := container.read_text().strip()).isdigit():
            room.append(int(text) - used.rss)
    return max(min(room), 0)


def require_memory(rows: int, columns: int, cells: int) -> None:
    """`cells` is how many numbers are stored: fewer than rows × columns for a sparse design."""
    needed = 8 * cells * WORKING_COPIES
    if needed > TRIFLING_BYTES and needed > (available := available_bytes()):
        raise DataError(
            f"A design of {rows:,} rows and {columns:,} columns needs about {needed / 2**30:,.1f} GiB of "
            f"memory, and {available / 2**30:,.1f} GiB is available. Use fewer terms or levels, or give the "
            "data as a folder of files, which is read in parts."
        )
