"""Which rows each resample holds out."""

from dataclasses import dataclass

import numpy as np

from regspec import limits
from regspec.arrays import Floats, Ints
from regspec.errors import DataError, counted, listing
from regspec.language.syntax import Name
from regspec.language.values import Choice
from regspec.problem.rows import Rows
from regspec.problem.sample import Sample

# Each use of the seed has a stream of its own, so that inner folds are unrelated to outer ones.
TUNING, VALIDATION, INFERENCE = range(3)
STRATA = limits.CLASSES
# Units are shuffled this many at a time, so that a part of larger data needs only its own decks.
DECK = 2**16
_HELD_MARKS = {"0": False, "1": True, "false": False, "true": True, "no": False, "yes": True}


def generator(*key: int) -> np.random.Generator:
    return np.random.default_rng(key)


def supplied_column(scheme: Choice) -> Name | None:
    return next((value for _, value in scheme.written if isinstance(value, Name)), None)


def held_out(sample: Sample, scheme: Choice, seed: int, purpose: int) -> list[list[Ints]]:
    """For each repeat of a cv, loo or holdout, disjoint sets of rows."""
    if column := supplied_column(scheme):
        return [_supplied(sample, scheme, column)]
    if sample.design.sampling.time is not None and purpose != INFERENCE:
        return [_latest(sample.design.sampling.time, sample.design.counts, scheme)]
    units = sample.design.sampling.units(len(sample.rows))
    count = int(units.max()) + 1
    require_units(scheme, count, "cluster" if sample.cluster else "row")
    if scheme.name == "loo":
        return [_members(units)]
    strata = strata_of(sample.design, units)
    totals = np.bincount(strata, minlength=STRATA)
    draws = (Deal(scheme, (seed, purpose, draw), totals) for draw in range(scheme["repeats"] or 1))
    return [_members(deal.folds(strata, np.zeros_like(totals))[units]) for deal in draws]


def _latest(time: Floats, counts: Floats, scheme: Choice) -> list[Ints]:
    """Successive runs of times that end with the last. Each is predicted from all that came before it."""
    times, turn = np.unique(time, return_inverse=True)
    folds = scheme["folds"] or 1
    if len(times) <= folds:
        raise DataError(
            f"With order=, {scheme.name} needs {folds + 1} different times, and there are {len(times)}."
        )
    if scheme.name == "cv":
        return _members(np.maximum(folds - 1 - (len(times) - 1 - turn) // (len(times) // (folds + 1)), -1))
    later = counts.sum() - np.cumsum(np.bincount(turn, counts))[:-1]
    return [np.flatnonzero(turn > np.argmin(np.abs(later - scheme["fraction"] * counts.sum())))]


def require_classes(design: Rows, repeats: list[list[Ints]]) -> None:
    """A model of several classes cannot be fitted to rows that lack one of them."""
    for held in (held for folds in repeats for held in folds if design.family.equations > 1):
        rows = design.training_rows(held)
        if design.family.lacks_outcome(tally := design.family.tally(design.y[rows], design.counts[rows])):
            rarest = int(np.argmin(tally))
            raise DataError(
                f"A training set lacks class {rarest + 1} of the response's {len(tally)}, which has only "
                f"{counted(design.tally[rarest], 'row')}. Merge it with another, or use criterion=BIC."
            )


def require_units(scheme: Choice, count: int, noun: str) -> None:
    if count < (needed := scheme["folds"] or 2):
        advice = " Use fewer folds, or an information criterion." if count > 1 else ""
        raise DataError(f"{scheme.name} needs at least {needed} {noun}s, and there are {count}.{advice}")
    if scheme.name == "loo" and count > limits.RESAMPLES:
        raise DataError(f"loo would refit {count:,} times, above the limit of {limits.RESAMPLES:,}. Use cv.")


def strata_of(design: Rows, units: Ints) -> Ints:
    """For each unit, its highest class, or whether it has no events (0), some (1) or only events (2)."""
    family, strata = design.family, np.zeros(int(units.max()) + 1, int)
    if family.response == "number":
        return strata
    if family.equations > 1:
        np.maximum.at(strata, units, design.y.astype(int))
        return strata
    return (np.bincount(units, design.y) > 0) + (np.bincount(units, 1 - design.y) == 0).astype(int)


@dataclass(frozen=True, eq=False)
class Deal:
    """Shuffles each stratum and deals its units out in turn.

    A unit's fold follows from its rank in its stratum alone, so data in parts gets the same folds.
    """

    scheme: Choice  # cv, or one with a fraction
    key: tuple[int, int, int]
    totals: Ints  # the number of units in each stratum

    def folds(self, strata: Ints, earlier: Ints) -> Ints:
        """For successive units, after `earlier` ones in each stratum. -1 is never held out."""
        position = np.empty(len(strata), int)
        for stratum in np.flatnonzero(np.bincount(strata)).tolist():
            members = np.flatnonzero(strata == stratum)
            shuffled = self._shuffled(stratum, int(earlier[stratum]), len(members))
            position[members] = self.totals[:stratum].sum() + shuffled
        if self.scheme.name == "cv":
            return position % self.scheme["folds"]
        count = int(self.totals.sum())
        share = min(max(round(self.scheme["fraction"] * count), 1), count - 1) / count
        # Taking units at even steps keeps the strata in proportion.
        return (np.floor(share * (position + 1) + 0.5) > np.floor(share * position + 0.5)) - 1

    def _shuffled(self, stratum: int, first: int, count: int) -> Ints:
        starts = range(first - first % DECK, first + count, DECK)
        sizes = (min(DECK, int(self.totals[stratum]) - start) for start in starts)
        decks = [
            at + generator(*self.key, stratum, at).permutation(size)
            for at, size in zip(starts, sizes, strict=True)
        ]
        return np.concatenate(decks)[first % DECK :][:count]


def bootstrap_counts(sample: Sample, random: np.random.Generator) -> Floats:
    """How many times each row is drawn, with replacement. Clusters are drawn whole."""
    counts, clusters = sample.design.counts, sample.clusters
    if clusters is not None:
        count = clusters.max() + 1
        return counts * np.bincount(random.integers(count, size=count), minlength=count)[clusters]
    return random.multinomial(int(counts.sum()), counts / counts.sum()).astype(float)


def _members(groups: Ints) -> list[Ints]:
    """The rows of each group from 0 up that has any."""
    sizes = np.bincount(groups + 1)
    order = np.argsort((groups + 1).astype(np.min_scalar_type(len(sizes))), kind="stable")
    return [rows for rows in np.split(order, np.cumsum(sizes)[:-1])[1:] if len(rows)]


def supplied_folds(scheme: Choice, labels: tuple[str, ...], present: Ints) -> Ints:
    """The fold of each label of a column, given those that occur. -1 is never held out."""
    column, folds = supplied_column(scheme), np.full(len(labels), -1)
    found = [labels[code] for code in present]
    if scheme.name == "holdout":
        held = [_HELD_MARKS.get(label.casefold()) for label in found]
        if set(held) != {False, True}:
            raise DataError(f"The hold-out column {column} needs both 0 and 1, and has {listing(found)}.")
        folds[present[np.array(held)]] = 0
    elif 2 <= len(found) <= limits.RESAMPLES:
        folds[present] = np.arange(len(found))
    else:
        count = counted(len(found), "label")
        raise DataError(f"The fold column {column} needs 2 to {limits.RESAMPLES:,} labels, and has {count}.")
    return folds


def _supplied(sample: Sample, scheme: Choice, column: Name) -> list[Ints]:
    grouping = sample.groupings[column.name]
    groups = supplied_folds(scheme, grouping.labels, np.flatnonzero(np.bincount(grouping.codes)))[
        grouping.codes
    ]
    if sample.cluster:
        clusters = sample.groupings[sample.cluster]
        group_of = np.zeros(len(clusters.labels), int)
        group_of[clusters.codes] = groups
        if (torn := group_of[clusters.codes] != groups).any():
            label = clusters.labels[clusters.codes[np.argmax(torn)]]
            raise DataError(
                f"{column} splits the cluster {label} of {sample.cluster}, which must stay whole."
            )
    return _members(groups)
