"""The imputations are states of a Markov chain.

A sweep draws the parameters of both models, and then each incomplete column in turn. The covariate model
proposes several values for each gap, and one of those or the present value is taken, with a chance in
proportion to the likelihood of the row's response. Keeping the present value among them makes the draw exact
for any number of proposals (Tjelmeland, 2004).
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regspec.arrays import Floats, Ints
from regspec.design.multiple.choosing import drawn_in_proportion
from regspec.design.multiple.columns import (
    MOST_MATCHED_VALUES,
    DataColumn,
    Roles,
    TermColumns,
    centres_and_units,
)
from regspec.design.multiple.covariate_model import CovariateModel, Regressand
from regspec.design.multiple.groups import RandomSlope, RowGroups
from regspec.design.multiple.outcome_model import OutcomeModel
from regspec.design.multiple.spacing import forgotten_among_rows, forgotten_at, spacing
from regspec.design.sources import Reading
from regspec.errors import DataError, counted
from regspec.problem.rows import Rows
from regspec.runtime.jobs import checkpoint

PROPOSALS = 7
# Where the likelihood is more than this many times as precise as the covariate model, few proposals land
# near enough. A second round then looks around the value that was taken.
SHARP = 1.0
# For a skewed column each row's step is drawn, down to this share of the longest.
SHORTEST_STEP = 0.03
# The chain runs for so many sweeps before it judges how fast it forgets, and then for so many spacings more.
FIRST_SWEEPS = 4
BURN_IN_SPACINGS = 2
# Groups' means of the columns join the outcome model if there are more than this many groups for each.
GROUPS_PER_MEAN = 3


@dataclass(frozen=True, eq=False)
class Target:
    """A target is an incomplete column. Its units are the rows, or the groups if each shares one value."""

    column: DataColumn
    groups: RowGroups | None
    absent: Ints  # the units that lack it
    rows: Ints  # their rows, unit by unit
    starts: Ints  # where each unit begins among those rows
    matched: bool  # it is only given values that it has
    betas: Floats  # of a factor's logistic regressions
    in_covariates: Ints  # its columns in the covariate model
    in_outcome: Ints  # and those of the outcome model that are made from it

    def by_row(self, by_unit: NDArray[Any]) -> NDArray[Any]:
        """Return values of the absent units, along the last axis, for each of their rows."""
        if self.groups is None:
            return by_unit
        return np.repeat(by_unit, np.diff(self.starts, append=len(self.rows)), axis=-1)

    def unit_values(self) -> Floats:
        """Return every unit's present value."""
        if self.groups is None:
            return self.column.values
        values = np.empty(len(self.groups))
        values[self.groups.codes] = self.column.values
        return values


class ImputationChain:
    """The chain draws the imputations of one sample, by overwriting the gaps in `data`.

    The covariate model's matrix has a constant, the `conditions`, the data's columns, the groups' means of
    those and, last, the groups' levels of the response. The outcome model has the design's columns, the
    auxiliary ones, the `conditions` and the groups' means.
    """

    def __init__(
        self,
        rows: Rows,
        data: Mapping[Reading, DataColumn],
        terms: TermColumns,
        conditions: Floats,
        groupings: Sequence[RowGroups],
        slopes: Sequence[RandomSlope],
        roles: Roles,
        random: np.random.Generator,
    ) -> None:
        self._counts = rows.counts
        self._terms = terms
        self._groupings = groupings
        self._random = random
        self._auxiliary = set(roles.auxiliary)
        columns = [column for reading, column in data.items() if reading not in roles.redundant]
        by_response = np.lexsort((random.random(len(rows.y)), rows.y - rows.offset))
        shared = {
            column.reading: self._start(column, by_response) for column in columns if column.lacking.any()
        }

        parts = [conditions, *(column.as_numbers(column.values) for column in columns)]
        spans = _in_turn(1, (part.shape[1] for part in parts))[1:]
        places = {column.reading: span for column, span in zip(columns, spans, strict=True)}
        self._set_up_covariates(np.column_stack([np.ones(len(rows.y)), *parts]))

        x = terms.at(range(len(rows.layout.terms)), np.arange(len(rows.y)), {})
        outcome_places = {reading: terms.places(terms.terms_with[reading]) for reading in shared}
        extras = [x]
        for reading in roles.auxiliary:
            first = sum(map(len, extras))
            outcome_places[reading] = first + np.arange(len(places[reading]))
            extras.append(data[reading].as_numbers(data[reading].values).T)
        self._complete = ~np.any([column.lacking for column in columns], axis=0)
        self._set_up_outcomes(rows, np.vstack([*extras, conditions.T]), slopes)

        targets = (
            self._target(data[reading], groups, places[reading], outcome_places[reading], roles)
            for reading, groups in shared.items()
            if len(data[reading].distinct) > 1
        )
        self._targets = [target for target in targets if len(target.absent)]
        self._is_plain = {target: terms.is_plain(target.column) for target in self._targets}
        self._levels = [
            (groups, own, [self._regressand(target) for target in own])
            for groups in (*groupings, None)
            if (own := [target for target in self._targets if target.groups is groups])
        ]
        self._row_precision: Floats | None = None
        self._columns_of_spread: dict[Target, Ints] = {}

    def _set_up_covariates(self, z: Floats) -> None:
        """Standardise the covariate model's matrix, and add columns for the groups' means and levels."""
        groupings = self._groupings
        self._centre, self._unit = centres_and_units(z)
        self._centre[0] = 0
        self._unit[0] = 1
        z = (z - self._centre) / self._unit
        # A column that is constant in its groups is its own mean.
        self._averaged = [
            np.flatnonzero(np.abs(z - groups.means(z)[groups.codes]).max(axis=0) > 1e-9)
            for groups in groupings
        ]
        self._places_of_means = _in_turn(z.shape[1], map(len, self._averaged))
        mean_count = sum(map(len, self._averaged))
        self._z: Floats = np.ascontiguousarray(np.pad(z, [(0, 0), (0, mean_count + len(groupings))]))
        self._update_group_means()

    def _set_up_outcomes(self, rows: Rows, x: Floats, slopes: Sequence[RandomSlope]) -> None:
        """Make a model of each outcome from x, which is columns by rows, and from the groups' means."""
        # With the groups' means in it, the outcome model's slopes are those within groups (Mundlak, 1978).
        # A few groups need none, since their intercepts are then as good as fixed.
        mean_count = sum(map(len, self._averaged))
        means_in_outcome = [
            span if len(groups) > GROUPS_PER_MEAN * mean_count else span[:0]
            for groups, span in zip(self._groupings, self._places_of_means, strict=True)
        ]
        # For each grouping, these are the places of its means in the covariate and the outcome models.
        outcome_spans = _in_turn(len(x), map(len, means_in_outcome))
        self._shared_means = list(zip(means_in_outcome, outcome_spans, strict=True))

        self._x_centre, self._x_unit = (values[:, None] for values in centres_and_units(x.T))
        self._x_unit[list(rows.layout.blanked)] = np.inf
        x = np.vstack([(x - self._x_centre) / self._x_unit, *(self._z.T[span] for span in means_in_outcome)])
        slopes = [slope.standardised(self._x_centre[:, 0], self._x_unit[:, 0]) for slope in slopes]
        self._outcomes = [
            OutcomeModel(own, x.copy(), self._groupings, slopes, self._random)
            for own in rows.response.separate_outcomes(rows)
            if not own.response.lacks_outcome(own.tally)
        ]

    def _start(self, column: DataColumn, by_response: Ints) -> RowGroups | None:
        """Give a column's gaps their first values. Return the largest groups that each share one, if any do.

        A gap copies the next row in order of the response. So columns that are missing together start with
        values that suit each other and the response, which draws of one at a time might never reach.
        """
        present = ~column.lacking
        if not present.any():
            return None
        for groups in sorted(self._groupings, key=len):
            own = groups.own_values(column.values, present)
            if own is not None:
                absent = np.isnan(own)
                own[absent] = self._random.choice(own[~absent], absent.sum())
                column.values[:] = own[groups.codes]
                return groups
        donors = np.flatnonzero(present[by_response])
        gaps = np.flatnonzero(column.lacking[by_response])
        following = donors[np.minimum(donors.searchsorted(gaps), len(donors) - 1)]
        column.values[by_response[gaps]] = column.values[by_response[following]]
        return None

    def _target(
        self,
        column: DataColumn,
        groups: RowGroups | None,
        in_covariates: Ints,
        in_outcome: Ints,
        roles: Roles,
    ) -> Target:
        observed = self._counts[~column.lacking].sum()
        others = int(np.isfinite(self._unit).sum()) - len(in_covariates) - 1
        if observed <= others + 1:
            raise DataError(
                f"{column.reading[0]} has {counted(observed, 'value')}, too few to impute it from "
                f"{counted(others, 'other column')}. Leave it out, fit fewer terms, or write missing=impute."
            )
        if groups is None:
            absent = rows = np.flatnonzero(column.lacking)
            starts = np.arange(len(rows))
        else:
            absent = np.flatnonzero(np.bincount(groups.codes, ~column.lacking) == 0)
            rows = np.flatnonzero(np.isin(groups.codes, absent))
            rows = rows[np.argsort(groups.codes[rows], kind="stable")]
            starts = groups.codes[rows].searchsorted(absent)
        matched = column.must_match(roles)
        betas = np.zeros((len(in_covariates), len(in_covariates) + 1))
        return Target(column, groups, absent, rows, starts, matched, betas, in_covariates, in_outcome)

    def _regressand(self, target: Target) -> Regressand:
        if target.groups is not None:
            return Regressand(target.in_covariates, np.arange(0))
        averaged = np.concatenate([np.arange(0), *self._averaged])
        means = len(self._unit) + np.flatnonzero(np.isin(averaged, target.in_covariates))
        return Regressand(target.in_covariates, means)

    @property
    def rows_of_groups_with_gaps(self) -> Ints:
        """Return the rows that are given a value which their whole group shares."""
        shared = [target.rows for target in self._targets if target.groups is not None]
        return np.concatenate([np.arange(0), *shared])

    def states(self, times: int, advance: Callable[[float], None]) -> Iterator[None]:
        """Run the chain, and pause each time that the data holds an imputation."""
        self._sweep(FIRST_SWEEPS)
        apart = self._spacing()
        self._sweep(BURN_IN_SPACINGS * apart)
        # The draws have now reached any long tail, and show how the spreads vary.
        if self._find_uneven_spreads() or any(target.column.scale for target in self._targets):
            apart = self._spacing()
            self._sweep(apart)
        for _ in range(times):
            self._sweep(apart)
            advance(1)
            yield

    def _find_uneven_spreads(self) -> bool:
        """Find the columns that the spread of the response or of a target follows. Say if there are any."""
        if not self._targets:
            return False
        found = [outcome.find_uneven_spread(self._complete) for outcome in self._outcomes]
        for groups, targets, regressands in self._levels:
            if groups is None:
                model = self._covariate_model(None, regressands)[1]
                for number, target in enumerate(targets):
                    if not target.column.has_levels:
                        counts = np.where(target.column.lacking, 0, self._counts)
                        self._columns_of_spread[target] = model.columns_of_spread(number, counts)
        return any(found) or any(map(len, self._columns_of_spread.values()))

    def _spacing(self) -> int:
        """Return the sweeps between imputations, by the column that forgets most slowly."""
        forgotten = [1.0]
        for groups, targets, _ in self._levels:
            if groups is not None:
                forgotten += list(
                    forgotten_at(np.array([len(each.absent) / len(groups) for each in targets]))
                )
                continue
            assert self._row_precision is not None
            gaps = np.array([target.column.lacking for target in targets], float)
            places = np.array([target.in_covariates[0] for target in targets])
            forgotten += list(forgotten_among_rows(gaps, self._counts, self._z, self._row_precision, places))
            forgotten += [self._share_observed(target) ** 2 for target in targets if target.column.scale]
        return spacing(min(forgotten), has_groups=bool(self._groupings))

    def _share_observed(self, target: Target) -> float:
        """Return the observed rows' share of a column's variation in the model.

        A few draws from a long tail can hold a slope where it is, and it holds them in turn.
        """
        if not self._outcomes:
            return 1.0
        squares = np.square(self._outcomes[0].x[target.in_outcome]).sum(axis=0) * self._counts
        return float(1 - squares[target.rows].sum() / (squares.sum() or 1))

    def _sweep(self, times: int) -> None:
        for _ in range(times if self._targets else 0):
            checkpoint()
            self._update_group_means()
            for outcome in reversed(self._outcomes):  # the first has the last word on the groups' levels
                self._draw_outcome_model(outcome)
            for groups, targets, regressands in self._levels:
                z, model = self._covariate_model(groups, regressands)
                for number, target in enumerate(targets):
                    with np.errstate(all="ignore"):
                        self._redraw(target, model, number)
                    if groups is not None:
                        first_rows = target.rows[target.starts, None]
                        z[target.absent[:, None], target.in_covariates] = self._z[
                            first_rows, target.in_covariates
                        ]

    def _update_group_means(self) -> None:
        for groups, columns, places in zip(
            self._groupings, self._averaged, self._places_of_means, strict=True
        ):
            self._z[:, places] = groups.means(self._z[:, columns])[groups.codes]

    def _draw_outcome_model(self, outcome: OutcomeModel) -> None:
        """Draw it, and tell the covariate model how high each group's response lies.

        A gap is drawn with that level held, so this is how the level bears on it.
        """
        for groups, (in_covariates, in_outcome) in zip(self._groupings, self._shared_means, strict=True):
            outcome.replace_means(groups, in_outcome, self._z.T[in_covariates])
        outcome.draw(self._random)
        for at, groups in enumerate(self._groupings):
            level = outcome.group_levels(groups, self._shared_means[at][1])
            centre, unit = centres_and_units(level[:, None])
            self._z[:, at - len(self._groupings)] = (level - centre) / unit

    def _covariate_model(
        self, groups: RowGroups | None, regressands: Sequence[Regressand]
    ) -> tuple[Floats, CovariateModel]:
        """Draw the regressions among the rows or among some groups, and return them after their matrix."""
        if groups is not None:
            z = groups.means(self._z[:, : len(self._unit)])
            return z, CovariateModel(z, np.ones(len(z)), regressands, [], self._random)
        model = CovariateModel(self._z, self._counts, regressands, self._groupings, self._random)
        self._row_precision = model.precision
        return self._z, model

    def _redraw(self, target: Target, model: CovariateModel, number: int) -> None:
        column = target.column
        values = target.unit_values()
        if column.has_levels:
            levels = column.distinct.searchsorted(values)
            log_priors = model.log_probabilities(number, levels, target.absent, target.betas)
            self._take_one(
                target, np.repeat(column.distinct[:, None], len(target.absent), axis=1), log_priors
            )
            return

        # A donor gives its value (Little, 1988), or else its residual (Schenker and Taylor, 1996).
        (place,) = target.in_covariates
        (means,) = model.means(number, target.absent)
        donors, shortfalls = model.donors(number, means, PROPOSALS + 1, target.matched)
        spreads = model.spreads(number, self._columns_of_spread.get(target, np.arange(0)))
        proposals = values.take(donors)
        if not target.matched:
            stretches = spreads[target.absent] / spreads.take(donors) - 1
            shifts = shortfalls + stretches * model.residuals(number).take(donors)
            proposals = column.from_straight(column.straight(proposals) + shifts * self._unit[place])
        proposals[0] = values[target.absent]
        logs = self._take_one(target, proposals, 0.0)

        # A proposal's log likelihood falls short of the present value's by about the ratio of the precisions.
        sharpness = np.minimum(logs[0] - logs[1], 1e12).mean()
        if sharpness > SHARP and len(column.distinct) > MOST_MATCHED_VALUES:
            sd = spreads[target.absent] * self._unit[place]
            self._draw_locally(target, self._centre[place] + means * self._unit[place], sd, sharpness)

    def _draw_locally(self, target: Target, means: Floats, sd: Floats, sharpness: float) -> None:
        """Draw again among values near the present one. The covariate model's shape hardly matters within
        so narrow a likelihood, and is taken to be normal."""
        column = target.column
        present = column.values[target.rows[target.starts]]
        step = 2 * sd / np.sqrt(1 + sharpness)
        if column.scale:
            # On a logarithmic scale the likelihood is far sharper in some rows than in others.
            step = 2 * sd * SHORTEST_STEP ** self._random.random(len(present))
        noise = step * self._random.standard_normal((PROPOSALS + 1, len(present)))
        proposals = column.from_straight(column.straight(present) + noise - noise[0])
        if target.matched:
            distinct = column.distinct
            proposals = distinct[((distinct[1:] + distinct[:-1]) / 2).searchsorted(proposals)]
        self._take_one(target, proposals, -0.5 * ((column.straight(proposals) - means) / sd) ** 2)

    def _take_one(self, target: Target, proposals: Floats, log_priors: Floats | float) -> Floats:
        """Give each absent unit one of its proposals, and return the log likelihoods of them all.

        All three are proposals by units.
        """
        rows = target.rows
        units = np.arange(len(target.absent))
        logs: Floats = np.zeros(proposals.shape)
        x = self._outcome_columns(target, target.by_row(proposals))
        moves = {}
        for outcome in self._outcomes:
            changes = outcome.changes(rows, target.in_outcome, x)
            widening = outcome.widening(rows, target.in_outcome, x)
            if target.groups is None:
                logs += outcome.log_likelihoods(rows, changes, widening)
            else:
                own, moves[outcome] = outcome.group_log_likelihoods(
                    target.groups, rows, target.starts, changes, widening
                )
                logs += own
        chosen = drawn_in_proportion(logs + log_priors, self._random)

        values = target.by_row(proposals[chosen, units])
        target.column.values[rows] = values
        places = target.in_covariates
        numbers = target.column.as_numbers(values)
        self._z[rows[:, None], places] = (numbers - self._centre[places]) / self._unit[places]
        for outcome in self._outcomes:
            outcome.accept(rows, target.in_outcome, x[target.by_row(chosen), :, np.arange(len(rows))].T)
            if target.groups is not None:
                outcome.move_intercepts(target.groups, target.absent, moves[outcome][chosen, units])
        return logs

    def _outcome_columns(self, target: Target, proposals: Floats) -> Floats:
        """Return what proposals by rows make of the outcome model, as proposals by its columns by rows."""
        column = target.column
        if self._is_plain[target]:
            x = proposals[:, None]
        elif column.reading in self._auxiliary:
            x = column.as_numbers(proposals).swapaxes(1, 2)
        else:
            terms = self._terms.terms_with[column.reading]
            flat = self._terms.at(
                terms, np.tile(target.rows, len(proposals)), {column.reading: proposals.ravel()}
            )
            x = flat.reshape(len(flat), *proposals.shape).swapaxes(0, 1)
        return (x - self._x_centre[target.in_outcome]) / self._x_unit[target.in_outcome]


def _in_turn(start: int, widths: Iterable[int]) -> list[Ints]:
    """Return the places of runs of columns that follow each other from `start`."""
    return [np.arange(*ends) for ends in pairwise(accumulate(widths, initial=start))]
