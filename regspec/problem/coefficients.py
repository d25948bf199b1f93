"""The coefficients of several models are stored together, for the columns that any of them uses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.problem.blocks import GroupEffects, mean_effects


@dataclass(frozen=True, eq=False)
class Coefficients:
    """These are one or more models, for the design's centred and scaled columns.

    With several equations, `intercepts` has an axis for those, and `slopes` a middle one for predictors.
    So `slopes @ x + intercepts[..., None]` is η, whether the equations have their own slopes or share one.
    """

    intercepts: Floats  # one for each model; 0 where none is solved for
    columns: Ints  # distinct, in any order
    slopes: Floats  # models by `columns`
    groups: tuple[GroupEffects, ...] | None = None  # each model's random effects, if the design has any

    def __len__(self) -> int:
        return len(self.intercepts)

    @property
    def used(self) -> Bools:
        """Say whether each model has a slope that is not 0, for each of `columns`."""
        return self.slopes != 0 if self.slopes.ndim == 2 else (self.slopes != 0).any(axis=1)

    def take(self, models: Ints | Sequence[int]) -> "Coefficients":
        """Return some of the models, without the columns that none of them uses."""
        slopes = self.slopes[models]
        used = slopes.any(axis=tuple(range(slopes.ndim - 1)))
        groups = self.groups and tuple(self.groups[model] for model in models)
        return Coefficients(self.intercepts[models], self.columns[used], slopes[..., used], groups)

    def dense(self, width: int) -> Floats:
        """Return the slopes of all `width` columns."""
        slopes = np.zeros((*self.slopes.shape[:-1], width))
        slopes[..., self.columns] = self.slopes
        return slopes

    @staticmethod
    def stacked(parts: Sequence["Coefficients"]) -> "Coefficients":
        """Return the models of all the parts, in order."""
        if len(parts) == 1:
            return parts[0]
        columns = np.unique(np.concatenate([part.columns for part in parts]))
        slopes = np.zeros((sum(map(len, parts)), *parts[0].slopes.shape[1:-1], len(columns)))
        start = 0
        for part in parts:
            slopes[start : start + len(part)][..., np.searchsorted(columns, part.columns)] = part.slopes
            start += len(part)
        intercepts = np.concatenate([part.intercepts for part in parts])
        groups = tuple(effects for part in parts for effects in part.groups or ())
        return Coefficients(intercepts, columns, slopes, groups if len(groups) == len(slopes) else None)

    def averaged(self, weights: Floats) -> "Coefficients":
        """Return the weighted mean of the models, as one model. The weights add up to 1."""
        intercepts = np.tensordot(weights[None], self.intercepts, 1)
        slopes = np.tensordot(weights[None], self.slopes, 1)
        groups = self.groups and (mean_effects(self.groups, weights),)
        return Coefficients(intercepts, self.columns, slopes, groups)
