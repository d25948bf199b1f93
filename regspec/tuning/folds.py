"""This settles which rows each resample holds out."""

from dataclasses import dataclass, replace

import numpy as np

from regspec import limits
from regspec.arrays import Floats, Ints
from regspec.errors import DataError, counted, listing
from regspec.language.syntax import Name
from regspec.language.values import Choice
from regspec.problem.blocks import Block
from regspec.problem.rows import Rows
from regspec.problem.sample import Sample
from regspec.problem.units import strays

# Each use of the seed has a stream of its own, so that inner folds are unrelated to outer ones.
TUNING, VALIDATION, INFERENCE = range(3)
# Folds are stratified by the outcome, which has at most this many values.
STRATA = limits.CLASSES
# Units are shuffled in blocks of this many, so that a part of larger data needs only its own blocks.
SHUFFLED_TOGETHER = 2**16
NEVER_HELD = -1
_HELD_MARKS = {"0": False, "1": True, "false": False, "true": True, "no": False, "yes": True}


def generator(*key: int) -> np.random.Generator:
    return np.random.default_rng(key)


def supplied_column(scheme: Choice) -> Name | None:
    """Return the column that gives the scheme's folds or hold-out marks, if they are not random."""
    return next((value for _, value in scheme.written if isinstance(value, Name)), None)


def held_out(sample: Sample, scheme: Choice, seed: int, purpose: int) -> list[list[Ints]]:
    """Return, for each repeat of a cv, loo or holdout, the rows of each of its folds."""
    design = sample.design
    if column := supplied_column(scheme):
        return [_members(_supplied(sample, scheme, column))]
    if design.sampling.periods is not None and purpose != INFERENCE:
        folds = _latest(design.sampling.periods, design.counts, scheme)
        _require_whole_strata(sample, folds, "order=")
        return [_members(folds)]
    units = sample.units
    require_units(scheme, units.count, units.noun)
    if scheme.name == "loo":
        return [_members(units.codes)]
    strata = strata_of(design, units.codes)
    totals = np.bincount(strata, minlength=STRATA)
    deals = (Deal(scheme, (seed, purpose, repeat), totals) for repeat in range(scheme["repeats"] or 1))
    return [_members(deal.folds(strata, np.zeros_like(totals))[units.codes]) for deal in deals]


def _latest(periods: Ints, counts: Floats, scheme: Choice) -> Ints:
    """Return each row's fold, where the folds are successive runs of times that end with the last."""
    times = int(periods.max()) + 1
    folds = scheme["folds"] or 1
    if times <= folds:
        raise DataError(
            f"With order=, {scheme.name} needs {folds + 1} different times, and there are {times}."
        )
    if scheme.name == "cv":
        runs_from_the_end = (times - 1 - periods) // (times // (folds + 1))
        return np.maximum(folds - 1 - runs_from_the_end, NEVER_HELD)
    later = counts.sum() - np.cumsum(np.bincount(periods, counts))[:-1]
    last_trained = np.argmin(np.abs(later - scheme["fraction"] * counts.sum()))
    return np.where(periods > last_trained, 0, NEVER_HELD)


def require_predictable(sample: Sample) -> None:
    """Refuse to score held-out clusters by a model that has a coefficient for each of them."""
    sampling = sample.design.sampling
    if sampling.nested_factors and not sampling.ordered:
        names = listing(sampling.nested_factors)
        raise DataError(
            f"Resampling holds out whole clusters, and each cluster of {sample.cluster} has its own levels "
            f"of {names}, so a model of the others cannot predict it. Move {names} to absorb= to compare "
            f"rows within clusters, leave {names} out of the formula to predict new clusters, or "
            "leave cluster= out to predict new rows of these ones."
        )


def require_units(scheme: Choice, count: int, noun: str) -> None:
    if count < (needed := scheme["folds"] or 2):
        advice = " Use fewer folds, or an information criterion." if count > 1 else ""
        raise DataError(f"{scheme.name} needs at least {needed} {noun}s, and there are {count}.{advice}")
    if scheme.name == "loo" and count > limits.RESAMPLES:
        raise DataError(f"loo would refit {count:,} times, above the limit of {limits.RESAMPLES:,}. Use cv.")


def strata_of(design: Rows, units: Ints) -> Ints:
    """Return a number for each unit, such as its class, by which random folds are balanced."""
    return design.response.fold_strata(design.y, units)


@dataclass(frozen=True, eq=False)
class Deal:
    """This shuffles each stratum, and deals its units out to the folds in turn.

    A unit's fold follows from its rank in its stratum alone, so data in parts gets the same folds.
    """

    scheme: Choice  # cv, or one with a fraction
    key: tuple[int, int, int]
    totals: Ints  # the number of units in each stratum

    def folds(self, strata: Ints, earlier: Ints) -> Ints:
        """Return the folds of successive units, which come after `earlier` ones in each stratum."""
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
        held = np.floor(share * (position + 1) + 0.5) > np.floor(share * position + 0.5)
        return np.where(held, 0, NEVER_HELD)

    def _shuffled(self, stratum: int, first: int, count: int) -> Ints:
        """Return the shuffled ranks of `count` units of a stratum, from its unit number `first` on."""
        skipped = first % SHUFFLED_TOGETHER
        blocks = []
        for start in range(first - skipped, first + count, SHUFFLED_TOGETHER):
            size = min(SHUFFLED_TOGETHER, int(self.totals[stratum]) - start)
            blocks.append(start + generator(*self.key, stratum, start).permutation(size))
        return np.concatenate(blocks)[skipped : skipped + count]


def bootstrap_counts(sample: Sample, random: np.random.Generator) -> Floats:
    """Return how many times each row is drawn, with replacement. Each unit is drawn whole."""
    counts = sample.design.counts
    units = sample.units
    if not units.grouped:
        return random.multinomial(int(counts.sum()), counts / counts.sum()).astype(float)
    times = np.bincount(random.integers(units.count, size=units.count), minlength=units.count)
    return counts * times[units.codes]


def bootstrap_resample(sample: Sample, counts: Floats) -> tuple[Sample, Ints]:
    """Return the resample that draws each row so many times, and its rows' positions in the sample.

    A row that is drawn twice is one row with a count of 2, and it stays whole in any inner split.
    """
    design = sample.design
    whole = sample.units.in_whole_stratum
    if whole is None and design.blocks:
        rows, copy = _copies((counts // design.counts).astype(int))
        resample = sample.take(rows)
        design = resample.design
    elif whole is None or design.follow_up is None:
        rows = np.flatnonzero(counts)
        resample = sample.take(rows)
        design = replace(resample.design, counts=counts[rows])
    else:
        # A pair that is drawn twice is two pairs, and not a set of four. So each copy gets a stratum.
        copies = np.where(whole, counts // design.counts, counts > 0).astype(int)
        rows, copy = _copies(copies)
        follow_up = design.follow_up[rows]
        stratum = follow_up.stratum + copy * (design.follow_up.stratum.max() + 1)
        resample = sample.take(rows)
        design = replace(
            resample.design, counts=counts[rows] / copies[rows], follow_up=replace(follow_up, stratum=stratum)
        )
    if design.blocks:
        units = sample.units.codes[rows]
        design = replace(design, blocks=tuple(_apart(block, copy, units) for block in design.blocks))
    return replace(resample, design=design, drawn_from=sample.units.take(rows)), rows


def _copies(times: Ints) -> tuple[Ints, Ints]:
    """Return the rows, each repeated so many times, and the number of each copy from 0."""
    rows = np.repeat(np.arange(len(times)), times)
    return rows, np.arange(len(rows)) - np.searchsorted(rows, rows)


def _apart(block: Block, copy: Ints, units: Ints) -> Block:
    """Return the block with a new level for each further copy of a group that is drawn whole."""
    if strays(block.codes, units).any():
        return block
    keys, further = np.unique((copy * block.levels + block.codes)[copy > 0], return_inverse=True)
    codes = block.codes.copy()
    codes[copy > 0] = block.levels + further
    return replace(block, codes=codes, levels=block.levels + len(keys))


def _members(groups: Ints) -> list[Ints]:
    """Return the rows of each group from 0 up that has any."""
    sizes = np.bincount(groups + 1)
    order = np.argsort((groups + 1).astype(np.min_scalar_type(len(sizes))), kind="stable")
    return [rows for rows in np.split(order, np.cumsum(sizes)[:-1])[1:] if len(rows)]


def supplied_folds(scheme: Choice, labels: tuple[str, ...], present: Ints) -> Ints:
    """Return the fold of each label of a column, given the codes of those that occur."""
    column = supplied_column(scheme)
    folds = np.full(len(labels), NEVER_HELD)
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


def _supplied(sample: Sample, scheme: Choice, column: Name) -> Ints:
    """Return each row's fold, as a column gives it."""
    grouping = sample.groupings[column.name]
    present = np.flatnonzero(np.bincount(grouping.codes))
    folds = supplied_folds(scheme, grouping.labels, present)[grouping.codes]
    if sample.cluster:
        clusters = sample.groupings[sample.cluster]
        if (torn := strays(clusters.codes, folds)).any():
            label = clusters.labels[clusters.codes[np.argmax(torn)]]
            raise DataError(
                f"{column} splits the cluster {label} of {sample.cluster}, which must stay whole."
            )
    _require_whole_strata(sample, folds, str(column))
    return folds


def _require_whole_strata(sample: Sample, folds: Ints, cause: str) -> None:
    whole = sample.units.in_whole_stratum
    follow_up = sample.design.follow_up
    if whole is not None and follow_up is not None and strays(follow_up.stratum, folds)[whole].any():
        raise DataError(
            f"{cause} splits a stratum between training and held-out rows. Strata as small as these are "
            "matched sets, which must stay whole: give all the rows of each the same value."
        )
