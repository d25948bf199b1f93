"""Ordered classes are modelled by proportional odds (McCullagh, 1980).

Equation k is the log odds of a class above k, and all share their slopes. So a threshold, as R's polr gives
it, is the negative of an intercept.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.families.binomial import Binomial
from regspec.families.classes import ClassFamily
from regspec.families.compiled_only import CompiledOnly
from regspec.families.conditional_rows import SumOfTerms
from regspec.families.curvature import CUMULATIVE_LOGIT, CurvatureDecay
from regspec.families.links import expit, logit
from regspec.families.loss import CompiledLoss, Derivatives, Loss, Observed
from regspec.runtime.caching import cached_property


@dataclass(frozen=True)
class Ordinal(ClassFamily):
    name = "ordinal"
    title = "proportional-odds regression"
    equation = "probability of class k or lower = 1/(1 + exp(η − threshold[k]))"
    curvature_decay = CurvatureDecay(CUMULATIVE_LOGIT)

    @property
    def equations(self) -> int:
        return self.classes - 1

    def loss(self, observed: Observed) -> Loss:
        return _CumulativeLoss(observed, self.equations)

    def given_effects(self, observed: Observed) -> SumOfTerms:
        classes = observed.y.astype(int)
        above = np.flatnonzero(classes > 0)
        below = np.flatnonzero(classes < self.equations)
        rows = np.concatenate([above, below])
        terms = observed.take(rows)._replace(y=np.repeat([1.0, 0.0], [len(above), len(below)]))
        equations = np.concatenate([classes[above] - 1, classes[below]])
        return _AboveAndBelow(terms, Binomial(), rows, equations, self.tally(observed.y, observed.weights))

    def averaged(self, eta: Floats, variance: Floats | float) -> Floats:
        return Binomial().averaged(eta, variance)

    def latent_variance(self, mean: float, estimates: Mapping[str, float]) -> float:
        return Binomial().latent_variance(mean, estimates)

    def mean(self, eta: Floats) -> Floats:
        return np.diff(expit(-eta), axis=-2, prepend=0.0, append=1.0)

    def null_intercepts(self, tally: Floats) -> Floats:
        shares = np.maximum(tally / tally.sum(), 1e-9)
        return -logit(np.cumsum(shares)[:-1] / shares.sum())


@dataclass(frozen=True, eq=False)
class _CumulativeLoss(CompiledOnly):
    """The loss is infinite where the thresholds on the two sides of a row's class are out of order."""

    equations: int

    @cached_property
    def compiled(self) -> CompiledLoss:
        from regspec.families.class_losses import couple_cumulative, cumulative
        from regspec.families.compiled import address_of

        y, weights, *_ = self.observed
        address = address_of(cumulative, couple_cumulative)
        floats = np.concatenate([y, weights])
        sizes = np.array([self.equations], np.int64)
        return CompiledLoss(address, floats, sizes, (self.equations + 5) * len(y), len(y))

    def margins(self) -> tuple[Ints, Ints]:
        y, weights, *_ = self.observed
        own = y.astype(int) * len(y) + np.arange(len(y))
        rising = own[(y > 0) & (weights > 0)] - len(y)
        falling = own[(y < self.equations) & (weights > 0)]
        return np.append(rising, np.full(len(falling), -1)), np.append(np.full(len(rising), -1), falling)


@dataclass(frozen=True, eq=False)
class _AboveAndBelow(SumOfTerms):
    """A row's class has the probability σ(a) σ(−b) (1 − exp(b − a)), with a and b the η below and above it.

    So a row is two logistic terms: it lies above one threshold, and below the next. In the last factor the
    slopes and the random effects cancel, and only the gap between the two thresholds is left.
    """

    term_rows: Ints
    equations: Ints  # by term
    tally: Floats  # by class

    @property
    def rows(self) -> Ints:
        return self.term_rows

    @property
    def intercept_columns(self) -> Floats:
        return np.eye(len(self.tally) - 1)[:, self.equations]

    def of_intercepts(self, intercepts: Floats) -> tuple[float, Floats, Floats]:
        contrasts = -np.diff(np.eye(len(intercepts)), axis=0)
        gaps = contrasts @ intercepts
        if not (gaps > 0).all():
            return np.inf, *super().of_intercepts(intercepts)[1:]
        middle = self.tally[1:-1]
        odds = 1 / np.expm1(np.minimum(gaps, 700))
        information = contrasts.T * (middle * odds * (1 + odds)) @ contrasts
        return 2 * float(middle @ np.log1p(odds)), (middle * odds) @ contrasts, information

    def other_scores(self, intercepts: Floats, at: Derivatives, x: Floats) -> Floats:
        """The gap's part of a middle class's score goes to its term above the lower threshold."""
        contrasts = -np.diff(np.eye(len(intercepts)), axis=0)
        by_class = contrasts.T / np.expm1(np.minimum(contrasts @ intercepts, 700))
        terms = np.flatnonzero((self.observed.y == 1) & (self.equations < len(contrasts)))
        scores = np.zeros_like(x)
        scores[: len(intercepts), terms] = by_class[:, self.equations[terms]] * self.observed.weights[terms]
        return scores


FAMILY = Ordinal
