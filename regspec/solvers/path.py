"""Methods return a path of candidate models, and estimators return one model at full accuracy.

A deviance here is the estimator's own. For maximum likelihood it is the family's, and for least squares the
residual sum of squares.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regspec.arrays import Bools, Floats, Ints
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Split

# Two scores tie if they differ by less than this share of their size.
TIE = 1e-10


@dataclass(frozen=True, eq=False)
class Shortlist:
    """A shortlist has the best few models under a criterion, best first."""

    terms: Bools  # models by terms
    size: Ints
    delta: Floats  # each score less the best
    averaged: bool  # the solution is the weighted mean of their coefficients

    @property
    def weight(self) -> Floats:
        """This is each model's Akaike weight (Burnham and Anderson, 2002)."""
        support = np.exp(-self.delta / 2)
        return support / support.sum()


@dataclass(frozen=True, eq=False)
class Shares:
    """Stability selection fits random halves of the rows, and keeps the terms that enough of them chose."""

    shares: Floats  # by term: the share of the halves that chose it
    cutoff: float  # the share that a term needs
    q: int  # how many terms each half chose
    halves: int
    false: float  # the bound on the expected number of false terms


@dataclass(frozen=True, eq=False)
class Path:
    """A path lists candidate models, simplest first. Each array has an entry for each candidate."""

    coefficients: Coefficients
    size: Ints  # columns in the model, the intercept and aliased ones aside
    deviance: Floats
    df: Floats | None  # what criteria count; None where the method has none, or was not asked for it
    terms: Bools | None = None  # candidates by terms, for methods that choose whole terms
    labels: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # lambda, alpha, components, proven
    settled: bool = False  # the search has made the choice itself, which is the last candidate
    notes: tuple[str, ...] = ()
    shrinkage: Floats | float = field(default=0.0, kw_only=True)  # what a ridge penalty adds to each deviance
    shortlist: Shortlist | None = field(default=None, kw_only=True)
    stability: Shares | None = field(default=None, kw_only=True)

    def __len__(self) -> int:
        return len(self.size)


@dataclass(frozen=True, eq=False)
class Solution:
    """A solution is one model at full accuracy."""

    coefficients: Coefficients
    deviance: float
    notes: tuple[str, ...] = ()
    separated: bool = False  # the coefficients stand for infinite ones, and give the limiting predictions
    # The estimator's other parameters by name, such as a scale or a variance. The fit reports them.
    nuisance: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Counterparts:
    """This says how a training set gives its own version of each candidate of a path.

    `fit` takes a split, and returns the split to score on and one model for each candidate. That split is
    the one given, unless the models are for other columns, as they are when a wide design is compressed.
    """

    fit: Callable[[Split], tuple[Split, Coefficients]]
    threaded: bool = True  # whether one fit is enough work to repay a thread
