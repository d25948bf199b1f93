"""Data in parts, and one pass over them on Dask: the active cluster, or else this machine's threads."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from regspec.data.options import FileOptions
from regspec.data.parts import PART_BYTES, TextPart, data_files, is_parquet, text_parts
from regspec.data.sources import read
from regspec.data.table import Table
from regspec.errors import DataError, RegspecError, listing
from regspec.problem.design import Summand, added
from regspec.runtime.caching import cached_property
from regspec.runtime.jobs import progress, threads
from regspec.runtime.workers import NEEDS_DASK, active_client, as_node, result_of, run_alone, unwrapped

try:
    import dask.dataframe
    from dask.base import compute
    from dask.delayed import delayed
except ImportError:
    raise RegspecError(f"The data is a folder, a pattern or too large for memory. {NEEDS_DASK}") from None

# Results are added this many at a time, so that few are ever waiting.
FAN_IN = 8


@dataclass(frozen=True, eq=False)
class Parts:
    nodes: Sequence[Any]  # each a TextPart, or a Dask task that gives a pandas frame
    source: str

    @cached_property
    def first(self) -> Table:
        """It names the columns."""
        return table_of(*self._computed([as_node(self.nodes[0])]))

    def total(self, summand: Callable[[int, Table], Summand]) -> Summand:
        """The sum of `summand(number, table)` over the parts, in their order. None counts as nothing."""
        work = as_node(partial(_on_part, summand, frozenset(self.first.names)))
        task = delayed(partial(run_alone, _applied))
        level = [task(work, at, as_node(node)) for at, node in enumerate(self.nodes)]
        while len(level) > 2 * FAN_IN:
            level = [
                delayed(partial(run_alone, _sum))(*level[at : at + FAN_IN])
                for at in range(0, len(level), FAN_IN)
            ]
        result: Summand = _sum(*self._computed(level))
        return result

    def _computed(self, nodes: list[Any]) -> list[Any]:
        client, waiting = active_client(), {node.key for node in nodes}
        with progress("Passing over the data", len(nodes)) as advance:
            try:
                if client:
                    return [(result_of(future), advance(1))[0] for future in client.compute(nodes)]
                after_task = (None, None, None, lambda key, *_: advance(key in waiting), None)
                results = compute(*nodes, scheduler="threads", num_workers=threads(), callbacks=[after_task])
            except OSError as error:
                raise DataError(f"Cannot read {self.source or 'the data'}: {error}") from None
        return list(map(unwrapped, results))


def open_parts(source: Any, options: FileOptions) -> Parts:
    if not isinstance(source, str | os.PathLike):
        if not isinstance(source, dask.dataframe.DataFrame):
            raise DataError(f"The data must be a Dask DataFrame, not a {type(source).__name__}.")
        return Parts(source.to_delayed(), "")
    try:
        files = data_files(source)
        if not any(parquet := [is_parquet(file) for file in files]):
            return Parts([part for file in files for part in text_parts(file, options)], Path(source).name)
        if not all(parquet):
            raise DataError(f"{source} has both Parquet and other files. Name one kind with a pattern.")
        options.only(set(), "a Parquet file")
        names = [str(file) for file in files]
        frame = dask.dataframe.read_parquet(
            names, index=False, split_row_groups="adaptive", blocksize=2 * PART_BYTES
        )
    except (OSError, ValueError, ImportError) as error:
        raise DataError(f"Cannot read {source}: {error}") from None
    return Parts(frame.to_delayed(), Path(source).name)


def table_of(part: Any, keep_empty_rows: bool = False) -> Table:
    return part.read(keep_empty_rows) if isinstance(part, TextPart) else read(part)


def _applied(work: Callable[[int, Any], Any], number: int, part: Any) -> Any:
    return work(number, part)


def _on_part(
    summand: Callable[[int, Table], Summand], names: frozenset[str], number: int, part: Any
) -> Summand:
    try:
        table = table_of(part)
        if odd := sorted(name for name in table.names if name not in names and not _is_variant(name, names)):
            raise DataError(f"The first part has no column {listing(odd, last='or')}.")
        return summand(number, table)
    except DataError as error:
        raise DataError(
            f"In {part if isinstance(part, TextPart) else f'partition {number}'}: {error}"
        ) from None


def _is_variant(name: str, names: frozenset[str]) -> bool:
    return name.casefold() in map(str.casefold, names)


def _sum(*summands: Any) -> Any:
    return added(summands)
