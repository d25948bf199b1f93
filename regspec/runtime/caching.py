"""This cached property takes no lock.

Python 3.11's holds one lock for all instances of a class while it computes. Threads that work on different
folds would queue behind it, and folds that wait for each other's passes over the data would never finish.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

__all__ = ["cached_property"]

if TYPE_CHECKING:
    from functools import cached_property
else:

    class cached_property:
        def __init__(self, compute: Callable[[Any], Any]) -> None:
            self.compute = compute
            self.__doc__ = compute.__doc__

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if instance is None:
                return self
            value = self.compute(instance)
            # As functools does, so that it works on a frozen dataclass too.
            vars(instance)[self.compute.__name__] = value
            return value
