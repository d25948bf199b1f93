"""Prediction intervals are made from the residuals of the rows that validation held out."""

from dataclasses import dataclass, replace

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.families.gamma import Gamma
from regspec.families.loss import Observed
from regspec.responses.trend import NormalScores, fit_trend

# The quantiles of the residuals are kept at these shares.
_TAIL = np.array([0.0005, 0.001, 0.0025])
SHARES = np.concatenate([_TAIL, np.arange(1, 200) / 200, 1 - _TAIL[::-1]])
# A normal score beyond this has a tail probability that is lost to rounding.
LARGEST_SCORE = 8.0
# Counted rows are written out for their normal scores, up to about this many in all.
MOST_DRAWS = 100_000


@dataclass(frozen=True, eq=False)
class Spread:
    """This says how the size of a residual follows the prediction.

    It stays level beyond the first and the last.
    """

    predictions: Floats  # rising
    log_sizes: Floats

    def __post_init__(self) -> None:
        if self.predictions.ndim != 1 or not 0 < len(self.predictions) == self.log_sizes.size:
            raise ValueError("the sizes of its residuals do not match their predictions")

    @staticmethod
    def of(residuals: Floats, predicted: Floats, counts: Floats) -> "Spread | None":
        """Fit a gamma regression of the absolute residuals. Return None if they show no trend."""
        sizes = np.abs(residuals).clip(max=1e100)
        typical = np.average(sizes, weights=counts)
        if not typical:
            return None
        scale = NormalScores.of(predicted, counts)
        loss = Gamma().loss(Observed(np.maximum(sizes / typical, 1e-6), counts, counts))
        trend = fit_trend(loss, scale(predicted), counts.sum(), has_scale=True)
        return None if trend is None else Spread(_coarse(scale.values), trend(scale.scores))

    def __call__(self, predicted: Floats) -> Floats:
        return np.exp(np.interp(predicted, self.predictions, self.log_sizes))


def _coarse(values: Floats) -> Floats:
    """Round rising values to about a tenth of their gaps, since each is some row's own prediction."""
    gaps = np.diff(values)
    nearest = np.minimum(np.append(gaps[0], gaps), np.append(gaps, gaps[-1]))
    steps = 10.0 ** np.floor(np.log10(nearest) - 0.5)
    return np.round(values / steps) * steps


@dataclass(frozen=True, eq=False)
class Residuals:
    quantiles: Floats  # at `SHARES`, of the residuals over their spread
    count: int
    spread: Spread | None = None
    # Where the residuals are normal scores, one of these defines their distribution.
    theta: float | None = None  # of counts
    dispersion: float | None = None  # of amounts

    @staticmethod
    def of(residuals: Floats, predicted: Floats, counts: Floats) -> "Residuals":
        spread = Spread.of(residuals, predicted, counts)
        if spread:
            residuals = residuals / spread(predicted)
        return replace(Residuals.pooled(residuals, counts), spread=spread)

    @staticmethod
    def pooled(residuals: Floats, counts: Floats) -> "Residuals":
        """Summarise residuals that all have one distribution."""
        order = np.argsort(residuals)
        # Of n residuals, a new one falls below the kth with chance k/(n + 1).
        count = round(counts.sum())
        last_ranks = np.cumsum(counts[order])
        ranks = np.column_stack([last_ranks - counts[order] + 1, last_ranks]).ravel()
        return Residuals(np.interp(SHARES * (count + 1), ranks, residuals[order].repeat(2)), count)

    @property
    def highest_level(self) -> float:
        return 1 - 2 * max(1 / (self.count + 1), SHARES[0])

    def limits(self, predicted: Floats, level: float) -> Floats:
        """Return the lower and upper limits, by rows, for the residuals of rows with these predictions."""
        quantiles = np.interp([(1 - level) / 2, (1 + level) / 2], SHARES, self.quantiles)
        sizes = self.spread(predicted) if self.spread else np.ones_like(predicted)
        return quantiles[:, None] * sizes


def normal_scores(more: Floats, at_least: Floats, counts: Floats) -> tuple[Floats, Ints, Floats]:
    """Return the residuals of Dunn and Smyth (1996), which are standard normal if the distribution holds.

    The arguments are each row's chance of more than its response, and of at least as much. A response with a
    chance of its own is spread at random between the two, once for each observation that its row counts.
    So with the scores come their rows, and how many observations each stands for.
    """
    from scipy.special import ndtri

    draws = np.minimum(counts, max(MOST_DRAWS // len(counts), 1)).astype(int)
    row = np.repeat(np.arange(len(counts)), draws)
    above = more[row] + np.random.default_rng(0).random(len(row)) * (at_least - more)[row]
    return np.clip(-ndtri(above), -LARGEST_SCORE, LARGEST_SCORE), row, (counts / draws)[row]
