"""One fit with a batch of weak columns is a floor for adding each of them, and may rule them all out."""

from collections.abc import Iterator

import numpy as np

from regspec.arrays import Floats, Ints

# A batch is forecast to gain at most this share of what the best column gains alone.
SHARE_OF_BEST_GAIN = 0.8
# A fit with more new columns than this takes longer than two fits of half as many.
MOST_WEAK_COLUMNS = 32
# A move is ruled out only if it loses by this share of the deviance, which is well clear of a tie.
CLEAR_LOSS = 1e-7


def weak_batches(additions: Ints, gains: Floats) -> Iterator[Ints]:
    """Yield batches of some additions, which are positions in `gains`, the forecast falls in deviance."""
    waiting = additions[np.argsort(gains[additions], kind="stable")]
    most_gain = SHARE_OF_BEST_GAIN * gains[waiting].max(initial=0)
    while (count := np.count_nonzero(gains[waiting[:MOST_WEAK_COLUMNS]].cumsum() < most_gain)) > 1:
        batch, waiting = np.split(waiting, [count])
        yield batch


def clear_loss(deviance: float) -> float:
    """Return a difference from this deviance that is neither rounding error nor a tie."""
    return CLEAR_LOSS * (1 + abs(deviance))
