"""A pass over data in parts runs on Dask: on the active cluster, or else this machine's threads."""

import os
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import call
from pathlib import Path
from typing import Any, TypeVar

from regspec.data.options import FileOptions
from regspec.data.sources import read
from regspec.data.table import Table
from regspec.errors import DataError, RegspecError, listing
from regspec.partitioned.files import FilePart, parts_of
from regspec.partitioned.sources import data_files
from regspec.problem.design import Summand, added
from regspec.runtime.caching import cached_property
from regspec.runtime.jobs import parallel_map, progress, threads
from regspec.runtime.workers import NEEDS_DASK, active_client, as_node, result_of, run_alone, unwrapped

try:
    import dask
    from dask.base import compute
    from dask.delayed import delayed
except ImportError:
    raise RegspecError(f"The data is a folder, a pattern or too large for memory. {NEEDS_DASK}") from None

Result = TypeVar("Result")

# Results are added this many at a time, so that few are ever waiting.
FAN_IN = 8
# A partition is known again by this many of its rows and columns.
FINGERPRINT_SIZE = 12


@dataclass(frozen=True, eq=False)
class Parts:
    nodes: Sequence[Any]  # each a FilePart, or a Dask task that gives a pandas frame
    source: str = ""
    notes: Sequence[str] = ()
    fingerprints: list[int] = field(default_factory=list)  # of each part's rows, in the first pass

    @cached_property
    def first(self) -> Table:
        """Return the first part that has rows, which names the columns."""
        for number, node in enumerate(self.nodes):
            if (table := on_table(read, self._computed([as_node(node)])[0], number)) is not None:
                return table
        raise DataError(f"{self.source} has no rows of data.")

    def total(self, summand: Callable[[int, Table], Summand]) -> Summand:
        """Return the sum of `summand(number, table)` over the parts, in order. None counts as nothing."""
        work = as_node(partial(_on_part, summand, frozenset(map(str.casefold, self.first.names))))
        task = delayed(partial(run_alone, call))
        add = delayed(partial(run_alone, _sum))
        level = [task(work, at, as_node(node)) for at, node in enumerate(self.nodes)]
        while len(level) > 2 * FAN_IN:
            level = [add(*level[at : at + FAN_IN]) for at in range(0, len(level), FAN_IN)]
        result: Summand
        result, fingerprints = _sum(*self._computed(level))
        if self.fingerprints and fingerprints != self.fingerprints:
            cure = (
                "Let its files be written first." if self.source else "persist() it, or write it to Parquet."
            )
            raise DataError(f"The data's rows, or their order, changed from one pass to the next. {cure}")
        self.fingerprints[:] = fingerprints
        return result

    def _computed(self, nodes: list[Any]) -> list[Any]:
        client = active_client()
        waiting = {node.key for node in nodes}
        with progress("Passing over the data", len(nodes)) as advance:
            try:
                if client:
                    finished = []
                    for future in client.compute(nodes):
                        finished.append(result_of(future))
                        advance(1)
                    return finished
                # The fourth of Dask's five callbacks follows each task.
                after_task = (None, None, None, lambda key, *_: advance(1 if key in waiting else 0), None)
                results = compute(*nodes, scheduler="threads", num_workers=threads(), callbacks=[after_task])
            except OSError as error:
                raise DataError(f"Cannot read {self.source or 'the data'}: {error}") from None
        return list(map(unwrapped, results))


def open_parts(source: Any, options: FileOptions) -> Parts:
    if isinstance(source, str | os.PathLike):
        files, documents = data_files(source)
        cut = parallel_map(lambda file: parts_of(file, files[file], options), files)
        notes = [f"Did not read {listing(file.name for file in documents)} as data."] if documents else []
        return Parts([part for parts in cut for part in parts], Path(source).name, notes)
    from dask.dataframe import DataFrame

    if not isinstance(source, DataFrame):
        raise DataError(f"The data must be a Dask DataFrame, not a {type(source).__name__}.")
    # Dask's other ways to shuffle put the rows in a new order each time.
    with dask.config.set({"dataframe.shuffle.method": "tasks"}):
        return Parts(source.to_delayed())


def on_table(
    work: Callable[[Table], Result], part: Any, number: int | None = None, keep_empty_rows: bool = False
) -> Result | None:
    """Return `work` on a part's table, or None for a file with no rows. A fault names the part."""
    try:
        table = part.read(keep_empty_rows) if isinstance(part, FilePart) else read(part)
        return None if table is None else work(table)
    except DataError as error:
        if isinstance(part, FilePart):
            place = part.place
        elif number is None:
            place = "a partition"
        else:
            place = f"partition {number}"
        raise type(error)(f"In {place}: {error}") from None


def _on_part(
    summand: Callable[[int, Table], Summand], names: frozenset[str], number: int, part: Any
) -> tuple[Summand, list[int]] | None:
    def with_fingerprint(table: Table) -> tuple[Summand, list[int]]:
        if odd := [name for name in table.names if name.casefold() not in names]:
            raise DataError(f"The first part has no column {listing(odd, last='or')}.")
        return summand(number, table), [table.n_rows if isinstance(part, FilePart) else _fingerprint(part)]

    return on_table(with_fingerprint, part, number)


def _fingerprint(frame: Any) -> int:
    """Numbers are rounded, since a sum that Dask works out afresh may differ in its last digits."""
    cells = frame.iloc[:: len(frame) // FINGERPRINT_SIZE + 1].to_numpy(object)[:, :FINGERPRINT_SIZE].flat
    texts = [f"{cell:.5g}" if isinstance(cell, float) else str(cell) for cell in cells]
    return zlib.crc32(ascii((len(frame), texts)).encode())


def _sum(*summands: Any) -> Any:
    return added(summands)
