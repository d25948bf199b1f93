"""A design that would not fit in memory is refused before it is allocated."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from regspec.errors import DataError

# Fitting takes up to this many times the design's own size.
WORKING_COPIES = 3
# Asking the system takes longer than building a design this small.
TRIFLING_BYTES = 2**26
MEMBERSHIP = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")


def available_bytes() -> int:
    """This is the least of what the machine, a limit on the process and a container's limit leave."""
    import psutil

    room = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        for limit, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (cap := process.rlimit(limit)[0]) != psutil.RLIM_INFINITY:
                room.append(cap - taken)
        room += _room_in_cgroups(used.rss)
    return max(min(room), 0)


def _room_in_cgroups(resident: int) -> Iterator[int]:
    """This yields what the process's control group leaves, and each above it, in cgroups 1 or 2."""
    for line in _text(MEMBERSHIP).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers:
            root = CGROUPS
            limit_file = "memory.max"
            statistic = "anon"
        elif "memory" in controllers.split(","):
            root = CGROUPS / "memory"
            limit_file = "memory.limit_in_bytes"
            statistic = "total_rss"
        else:
            continue
        group = Path(name.lstrip("/"))
        for folder in (root / above for above in (group, *group.parents)):
            if (limit := _text(folder / limit_file).strip()).isdecimal():
                # The group's cache of files does not count as taken, since it gives way.
                usage = dict(entry.split() for entry in _text(folder / "memory.stat").splitlines())
                yield int(limit) - int(usage.get(statistic, resident))


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def require_memory(rows: int, columns: int, cells: int) -> None:
    """Raise unless so many `cells` fit in memory. A sparse design stores fewer than rows × columns."""
    needed = 8 * cells * WORKING_COPIES
    if needed > TRIFLING_BYTES and needed > (available := available_bytes()):
        raise DataError(
            f"A design of {rows:,} rows and {columns:,} columns needs about {needed / 2**30:,.1f} GiB of "
            f"memory, and {available / 2**30:,.1f} GiB is available. Use fewer terms or levels, or give the "
            "data as a folder of files, which is read in parts."
        )
