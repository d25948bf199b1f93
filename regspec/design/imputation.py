"""Under missing=impute, a training set learns how to fill gaps. It never sees the response."""

from collections.abc import Container, Mapping
from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats
from regspec.data.columns import Labels
from regspec.design.expressions import recoded
from regspec.design.factors import MISSING_LEVEL, filled_with
from regspec.design.joint_normal import JointNormal, fit_joint_normal
from regspec.design.predictors import Predictors
from regspec.design.quantiles import quantiles
from regspec.design.sources import Reading

# A factor with more levels than this does not help to fill the numbers.
MOST_HELPING_LEVELS = 50
# Numbers with fewer values than this may be codes, which a calculation such as x == 2 needs whole.
CODES_LIMIT = 20


@dataclass(frozen=True)
class LabelFill:
    """This says how the gaps of one column of labels are filled."""

    name: str
    as_written: bool
    label: str  # what a missing one becomes
    helping: tuple[str, ...]  # the levels whose indicators follow the numbers in the joint model

    @property
    def reading(self) -> Reading:
        return self.name, self.as_written

    def indicators(self, labels: Labels) -> Floats:
        """Return a column for each helping level. A gap is NaN there, unless gaps are a level."""
        known = filled_with(labels, self.label) if self.label == MISSING_LEVEL else labels
        indicators = recoded(known, self.helping).codes[:, None] == np.arange(len(self.helping))
        return np.where(known.codes[:, None] < 0, np.nan, indicators)


@dataclass(frozen=True, eq=False)
class Imputer:
    """An imputer fills the gaps of any rows, by what one training set has learnt."""

    names: tuple[str, ...]  # of the columns of numbers
    # An imputed number stays within these: the training range, or else both are the median.
    low: Floats
    high: Floats
    codes: Mapping[str, Floats]  # of some columns, the only values that may be imputed
    labels: tuple[LabelFill, ...]
    joint: JointNormal | None

    def __post_init__(self) -> None:
        """A saved imputer may have been edited, so its parts are checked against each other."""
        width = len(self.names) + sum(len(fill.helping) for fill in self.labels)
        consistent = (
            self.low.shape == self.high.shape == (len(self.names),)
            and self.codes.keys() <= set(self.names)
            and all(values.ndim == 1 and len(values) > 0 for values in self.codes.values())
            and (self.joint is None or self.joint.mean.shape == (width,))
        )
        if not consistent:
            raise ValueError("its imputation does not match its columns")

    @property
    def readings(self) -> list[Reading]:
        return [*((name, False) for name in self.names), *(fill.reading for fill in self.labels)]

    def filled(self, predictors: Predictors) -> Predictors:
        """Return complete predictors. A column that they lack counts as missing in every row."""
        numbers = predictors.numbers
        size = len(numbers)
        if tuple(predictors.names) != self.names:
            place = {name: at for at, name in enumerate(predictors.names)}
            padded = np.column_stack([numbers, np.full(size, np.nan)])
            numbers = padded[:, [place.get(name, -1) for name in self.names]]
        absent = np.isnan(numbers)
        nothing = Labels(np.full(size, -1), ())
        labels = {fill.reading: predictors.labels.get(fill.reading, nothing) for fill in self.labels}
        guesses = self.low
        if self.joint and absent.any():
            means = self.joint.filled(_joined(numbers, labels, self.labels))
            guesses = means[:, : len(self.names)].clip(self.low, self.high)
        numbers = np.where(absent, guesses, numbers)
        for name, values in self.codes.items():
            at = self.names.index(name)
            nearest = np.searchsorted((values[1:] + values[:-1]) / 2, numbers[absent[:, at], at])
            numbers[absent[:, at], at] = values[nearest]
        return Predictors(
            self.names,
            numbers,
            {fill.reading: filled_with(labels[fill.reading], fill.label) for fill in self.labels},
        )


def _joined(numbers: Floats, labels: Mapping[Reading, Labels], fills: tuple[LabelFill, ...]) -> Floats:
    """Return the columns of the joint model: the numbers, and then the labels' indicators."""
    joined = np.column_stack([numbers, *(fill.indicators(labels[fill.reading]) for fill in fills)])
    joined[np.isinf(joined)] = np.nan
    return joined


def learn_imputer(
    predictors: Predictors,
    counts: Floats,
    by: str,
    calculated: Container[Reading],
    least_gaps: Mapping[Reading, float] | None = None,
) -> Imputer:
    """Learn from the rows whose count is not 0, `by` regression or by the median.

    `calculated` names the columns that a calculation reads. A factor's gaps become a level if it has an entry
    in `least_gaps`, and these rows have that many.
    """
    rows = np.flatnonzero(counts)
    counts = counts[rows]
    labels = {key: Labels(found.codes[rows], found.levels) for key, found in predictors.labels.items()}
    fills = tuple(
        _label_fill(reading, found, counts, (least_gaps or {}).get(reading, np.inf), by)
        for reading, found in labels.items()
    )

    names = tuple(predictors.names)
    numbers = predictors.numbers[rows]
    # A column with no value in these rows is constant in them whatever fills it, so any valid value does.
    empty = np.isnan(numbers).all(axis=0)
    numbers[:, empty] = np.fmax.reduce(predictors.numbers[:, empty])
    codes = {}
    for name, x in zip(names, numbers.T, strict=True):
        if (name, False) in calculated and len(values := np.unique(x[~np.isnan(x)])) < CODES_LIMIT:
            codes[name] = values

    if by == "median" or not names:
        medians = np.array([_median(x, counts) for x in numbers.T])
        return Imputer(names, medians, medians, codes, fills, None)
    joint = fit_joint_normal(_joined(numbers, labels, fills), counts)
    return Imputer(names, np.fmin.reduce(numbers), np.fmax.reduce(numbers), codes, fills, joint)


def _median(x: Floats, counts: Floats) -> Floats:
    known = ~np.isnan(x)
    return quantiles(x[known], counts[known], np.array(0.5))


def _label_fill(reading: Reading, labels: Labels, counts: Floats, least_gaps: float, by: str) -> LabelFill:
    gap_count, *tally = np.bincount(labels.codes + 1, counts, len(labels.levels) + 1)
    commonest = labels.levels[int(np.argmax(tally))]
    label = MISSING_LEVEL if gap_count >= least_gaps else commonest
    present = dict.fromkeys([*(level for level, n in zip(labels.levels, tally, strict=True) if n), label])
    helps = by != "median" and len(present) <= MOST_HELPING_LEVELS
    return LabelFill(*reading, label, tuple(present)[1:] if helps else ())
