"""What every method is."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from regspec.arrays import Bools
from regspec.families.family import Family
from regspec.problem.design import Design
from regspec.solvers.path import Counterparts, Path, Solution


class Need(NamedTuple):
    """Something that a method cannot do without."""

    met_by: Callable[[Family], bool]
    statement: str  # such as "subset(ridge=) needs one slope for each column"


class Method(ABC):
    """A way to list candidates. Instances are frozen dataclasses of options, and hold no data."""

    @property
    def needs(self) -> tuple[Need, ...]:
        """A plan refuses a family that lacks one of these."""
        return ()

    @abstractmethod
    def path(self, design: Design) -> Path: ...

    @abstractmethod
    def solution(self, design: Design, path: Path, index: int) -> Solution:
        """One candidate of the path, at full accuracy."""

    @abstractmethod
    def counterparts(self, design: Design, path: Path, split_count: int) -> Counterparts:
        """Says how each of `split_count` training sets is to fit its version of the path's candidates."""

    def extended(self, design: Design, path: Path, best: int) -> Path | None:
        """A longer path, if `best` lies on an edge of this one that the method is free to move."""
        return None

    def first_terms(self, design: Design, count: int) -> Bools:
        """The free terms that enter the path first, at most `count` of them. Only some methods have such."""
        raise NotImplementedError
