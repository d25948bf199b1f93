"""What methods return."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regspec.arrays import Bools, Floats, Ints
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Split

# Scores this close, relative to their size, tie.
TIE = 1e-10


@dataclass(frozen=True, eq=False)
class Shortlist:
    """The best few models under a criterion, best first."""

    terms: Bools  # models by terms
    size: Ints
    delta: Floats  # each score less the best
    averaged: bool  # the solution is the weighted mean of their coefficients

    @property
    def weight(self) -> Floats:
        """Akaike weights (Burnham and Anderson, 2002)."""
        support = np.exp(-self.delta / 2)
        return support / support.sum()


@dataclass(frozen=True, eq=False)
class Shares:
    """What stability selection found."""

    shares: Floats  # by term: of the halves that chose it
    cutoff: float
    q: int  # the terms that each half chose
    halves: int
    false: float  # the bound on the expected number of false terms


@dataclass(frozen=True, eq=False)
class Path:
    """Candidate models, simplest first."""

    coefficients: Coefficients
    size: Ints  # columns in the model, the intercept and aliased ones aside
    deviance: Floats
    df: Floats | None  # the d of the criteria; None where the method has none, or was not asked for it
    terms: Bools | None = None  # candidates by terms, for methods that choose whole terms
    labels: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # lambda, alpha, components, proven
    settled: bool = False  # the walk has made the choice itself: the last candidate
    notes: tuple[str, ...] = ()
    shrinkage: Floats | float = field(default=0.0, kw_only=True)  # what a ridge penalty adds to each deviance
    shortlist: Shortlist | None = field(default=None, kw_only=True)
    stability: Shares | None = field(default=None, kw_only=True)

    def __len__(self) -> int:
        return len(self.size)


@dataclass(frozen=True, eq=False)
class Solution:
    """One model at full accuracy."""

    coefficients: Coefficients
    deviance: float
    notes: tuple[str, ...] = ()
    separated: bool = False  # the coefficients stand for infinite ones, and give the limiting predictions


@dataclass(frozen=True)
class Counterparts:
    """How a training set gives its own version of each candidate of a path.

    `fit` takes a split, and returns the split to score on and one model for each candidate. That split is
    the one given, unless the models are for other columns, as they are when a wide design is compressed.
    """

    fit: Callable[[Split], tuple[Split, Coefficients]]
    threaded: bool = True  # whether one fit is enough work to repay a thread
