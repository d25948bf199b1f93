"""These functions make factors from other factors."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regspec.data.columns import Labels, alphabetical, number_spelt, relabel
from regspec.errors import DataError

MISSING_LEVEL = "(missing)"


def filled_with(labels: Labels, label: str) -> Labels:
    """Return the labels with this one in their gaps. A new level comes last, so that the baseline stays."""
    if label in labels.levels:
        return replace(labels, codes=np.where(labels.codes < 0, labels.levels.index(label), labels.codes))
    return Labels(np.where(labels.codes < 0, len(labels.levels), labels.codes), (*labels.levels, label))


def has_own_order(labels: Labels) -> bool:
    """Say whether the levels are in an order that numbers, codes or the data's author gave them."""
    if labels.ordered or labels.has_numbers:
        return True
    levels = [level for level in labels.levels if level != MISSING_LEVEL]
    if all(number_spelt(level) is not None for level in levels):
        return True
    return levels != sorted(levels, key=alphabetical)


def crossed(factors: Sequence[Labels], separator: str) -> Labels:
    """Return a level for each combination that occurs. The first factor varies fastest."""
    codes = np.column_stack([factor.codes for factor in reversed(factors)])
    combinations, which = np.unique(codes, axis=0, return_inverse=True)

    def text_of(row: list[int]) -> str | None:
        if min(row) < 0:
            return None
        return separator.join(factor.levels[code] for factor, code in zip(factors, row[::-1], strict=True))

    texts = [text_of(row) for row in combinations.tolist()]
    labels = relabel(which.ravel(), texts)
    if len(labels.levels) < len(texts) - texts.count(None):
        raise DataError("two combinations would have the same label; give another sep=")
    return labels
