"""A method lists candidate models, for a criterion to choose among. This is its contract."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from regspec.arrays import Bools
from regspec.families.family import Family
from regspec.methods.component_parts import ComponentParts
from regspec.problem.design import Design
from regspec.solvers.path import Counterparts, Path, Solution


class Need(NamedTuple):
    """A need is something that a method cannot do without."""

    met_by: Callable[[Family], bool]
    statement: str  # such as "subset(ridge=) needs one slope for each column"


class Deferred(NamedTuple):
    """Costly candidates that belong at the end of a path, and are fitted only as far as they might win."""

    length: int
    counterparts: Callable[[int], Counterparts]  # those of the first so many, which may use `Split.start`
    appended: Callable[[int], Path]  # the path with the first so many, unless it ends early among them


class Method(ABC):
    """A method is a way to list candidates. Instances are frozen dataclasses of options, and hold no data."""

    @property
    def needs(self) -> tuple[Need, ...]:
        """This says what it needs of a family. A plan refuses a family that lacks one of these."""
        return ()

    @abstractmethod
    def path(self, design: Design) -> Path:
        """Return the candidates for these rows, solved closely enough to be compared."""

    @abstractmethod
    def solution(self, design: Design, path: Path, index: int) -> Solution:
        """Return one candidate of the path, at full accuracy."""

    @abstractmethod
    def counterparts(self, design: Design, path: Path, split_count: int) -> Counterparts:
        """Say how each of `split_count` training sets is to fit its version of the path's candidates."""

    def deferred(self, design: Design, path: Path) -> Deferred | None:
        """Return the candidates that `path` has put off, for a method that has been allowed to do so."""
        return None

    def extended(self, design: Design, path: Path, best: int) -> Path | None:
        """Return a longer path, if `best` lies on an edge of this one that the method is free to move."""
        return None

    def parts(self, design: Design, path: Path, index: int) -> ComponentParts:
        """Return what a candidate's components are made of. The methods of reduce= have this."""
        raise NotImplementedError

    def first_terms(self, design: Design, count: int) -> Bools:
        """Return the first free terms to enter, at most `count`. Methods that allow stability have this."""
        raise NotImplementedError
