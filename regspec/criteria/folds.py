"""Which rows each resample holds out."""

import numpy as np

from regspec import limits
from regspec.arrays import Floats, Ints
from regspec.errors import DataError, counted, listing
from regspec.language.syntax import Name
from regspec.language.values import Choice
from regspec.problem.families import BINOMIAL
from regspec.problem.sample import Sample

# Each use of the seed has a stream of its own, so that inner folds are unrelated to outer ones.
TUNING, VALIDATION, INFERENCE = range(3)
_HELD_MARKS = {"0": False, "1": True, "false": False, "true": True, "no": False, "yes": True}


def generator(seed: int, purpose: int, draw: int = 0) -> np.random.Generator:
    return np.random.default_rng([seed, purpose, draw])


def supplied_column(scheme: Choice) -> Name | None:
    return next((value for _, value in scheme.written if isinstance(value, Name)), None)


def held_out(sample: Sample, scheme: Choice, seed: int, purpose: int) -> list[list[Ints]]:
    """For each repeat of a cv, loo or holdout, disjoint sets of rows."""
    if column := supplied_column(scheme):
        return [_supplied(sample, scheme, column)]
    units, noun = _units(sample), "cluster" if sample.cluster else "row"
    count = int(units.max()) + 1
    folds = {"cv": scheme["folds"], "loo": max(count, 2), "holdout": 2}[scheme.name]
    if count < folds:
        advice = " Use fewer folds, or an information criterion." if count > 1 else ""
        raise DataError(f"{scheme.name} needs at least {folds} {noun}s, and there are {count}.{advice}")
    if scheme.name == "loo":
        if count > limits.RESAMPLES:
            raise DataError(
                f"loo would refit {count:,} times, above the limit of {limits.RESAMPLES:,}. Use cv."
            )
        return [_members(units)]
    if scheme.name == "holdout":
        return [[random_part(sample, scheme["fraction"], generator(seed, purpose))]]
    orders = (_shuffled(sample, units, generator(seed, purpose, draw)) for draw in range(scheme["repeats"]))
    return [_members((position % folds)[units]) for position in orders]


def random_part(sample: Sample, fraction: float, random: np.random.Generator) -> Ints:
    """The rows of about this share of the units: at least one unit, and not all."""
    units = _units(sample)
    position = _shuffled(sample, units, random)
    count = len(position)
    wanted = min(max(round(fraction * count), 1), count - 1)
    # Taking units at even steps along the order keeps the strata in proportion.
    taken = (2 * wanted * (position + 1) + count) // (2 * count) > (2 * wanted * position + count) // (
        2 * count
    )
    return np.flatnonzero(taken[units])


def bootstrap_counts(sample: Sample, random: np.random.Generator) -> Floats:
    """How many times each row is drawn, with replacement. Clusters are drawn whole."""
    counts, clusters = sample.design.counts, sample.clusters
    if clusters is not None:
        count = clusters.max() + 1
        return counts * np.bincount(random.integers(count, size=count), minlength=count)[clusters]
    return random.multinomial(int(counts.sum()), counts / counts.sum()).astype(float)


def _units(sample: Sample) -> Ints:
    clusters = sample.clusters
    return np.arange(len(sample.rows)) if clusters is None else clusters


def _shuffled(sample: Sample, units: Ints, random: np.random.Generator) -> Ints:
    """Each unit's position in a random order that is sorted by a binary outcome."""
    order = random.permutation(int(units.max()) + 1)
    if sample.design.family is BINOMIAL:
        share_of_events = np.bincount(units, sample.design.y) / np.bincount(units)
        order = order[np.argsort(share_of_events[order], kind="stable")]
    position = np.empty_like(order)
    position[order] = np.arange(len(order))
    return position


def _members(groups: Ints) -> list[Ints]:
    sizes = np.bincount(groups)
    order = np.argsort(groups.astype(np.min_scalar_type(len(sizes))), kind="stable")
    return [rows for rows in np.split(order, np.cumsum(sizes)[:-1]) if len(rows)]


def held_marks(column: Name, labels: list[str]) -> list[bool]:
    """Which labels of a hold-out column mark the rows that are held out."""
    if {_HELD_MARKS.get(label.casefold()) for label in labels} != {False, True}:
        raise DataError(f"The hold-out column {column} needs both 0 and 1, and has {listing(labels)}.")
    return [_HELD_MARKS[label.casefold()] for label in labels]


def _supplied(sample: Sample, scheme: Choice, column: Name) -> list[Ints]:
    grouping = sample.groupings[column.name]
    present, groups = np.unique(grouping.codes, return_inverse=True)
    if scheme.name == "holdout":
        groups = np.array(held_marks(column, [grouping.labels[code] for code in present]), int)[groups]
    elif not 2 <= len(present) <= limits.RESAMPLES:
        found = counted(len(present), "label")
        raise DataError(f"The fold column {column} needs 2 to {limits.RESAMPLES:,} labels, and has {found}.")
    if sample.cluster:
        clusters = sample.groupings[sample.cluster]
        group_of = np.zeros(len(clusters.labels), int)
        group_of[clusters.codes] = groups
        if (torn := group_of[clusters.codes] != groups).any():
            label = clusters.labels[clusters.codes[np.argmax(torn)]]
            raise DataError(
                f"{column} splits the cluster {label} of {sample.cluster}, whose rows belong together."
            )
    return _members(groups)[1:] if scheme.name == "holdout" else _members(groups)
