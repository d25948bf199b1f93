"""Classes with no order have an equation each, and probabilities in proportion to exp(η)."""

from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.families.classes import ClassFamily
from regspec.families.compiled_only import CompiledOnly
from regspec.families.curvature import SOFTMAX, CurvatureDecay
from regspec.families.loss import CompiledLoss, Derivatives, Loss, Observed
from regspec.runtime.caching import cached_property


@dataclass(frozen=True)
class Multinomial(ClassFamily):
    name = "multinomial"
    title = "multinomial logistic regression"
    equation = "probability of class k = exp(η[k]) / Σ exp(η[j])"
    curvature_decay = CurvatureDecay(SOFTMAX)
    # The diagonal p(1 − p) is at most |residual|, and the rest of its row is negative and sums to as much.
    curvature_per_residual = 2**0.5

    @property
    def equations(self) -> int:
        return self.classes

    @property
    def predictors(self) -> int:
        return self.classes

    def loss(self, observed: Observed) -> Loss:
        return _SoftmaxLoss(observed, self.classes)

    def mean(self, eta: Floats) -> Floats:
        odds = np.exp(eta - eta.max(axis=-2, keepdims=True))
        return odds / odds.sum(axis=-2, keepdims=True)

    def null_intercepts(self, tally: Floats) -> Floats:
        logs = np.log(np.maximum(tally / tally.sum(), 1e-9))
        return logs - logs.mean()


@dataclass(frozen=True, eq=False)
class _SoftmaxLoss(CompiledOnly):
    classes: int

    @cached_property
    def compiled(self) -> CompiledLoss:
        from regspec.families.class_losses import couple_softmax, softmax
        from regspec.families.compiled import address_of

        y, weights, *_ = self.observed
        floats = np.concatenate([y, weights, np.where(weights > 0, weights, np.inf) ** -0.5])
        address = address_of(softmax, couple_softmax)
        sizes = np.array([self.classes], np.int64)
        return CompiledLoss(address, floats, sizes, (self.classes + 2) * len(y), len(y))

    def pair_factors(self, at: Derivatives) -> Floats:
        """Return √w p, since diag(p) − pp′ is the sum over pairs with the factors p."""
        weights = self.observed.weights
        return at.curvature / np.sqrt(np.where(weights > 0, weights, 1))

    def margins(self) -> tuple[Ints, Ints]:
        y, weights, *_ = self.observed
        other, row = np.nonzero((np.arange(self.classes)[:, None] != y) & (weights > 0))
        return y[row].astype(int) * len(y) + row, other * len(y) + row


FAMILY = Multinomial
