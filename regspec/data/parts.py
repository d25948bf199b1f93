"""The former home of these names."""

from typing import Any

from regspec.partitioned import sources
from regspec.partitioned.sources import comes_in_parts

__all__ = ["comes_in_parts", "data_files"]


def data_files(source: Any) -> Any:
    return sources.data_files(source)[0]
