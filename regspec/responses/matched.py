"""A matched response has cases and controls in sets. y is whether a row is a case.

Each set has its own odds of a case, which the conditional likelihood removes. So a model predicts only how
the rows of one set compare. The sets are the strata of a follow-up in which every row has the same time.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from regspec import limits
from regspec.arrays import Bools, Floats, Ints
from regspec.data.columns import Labels
from regspec.errors import DataError, RegspecError, counted, listing
from regspec.families.catalogue import family_named
from regspec.families.family import Family
from regspec.families.follow_up import FollowUp
from regspec.families.loss import Loss, Observed
from regspec.families.matched_sets import SetSizes, sets_of
from regspec.language.syntax import Expr, Text
from regspec.language.values import Choice
from regspec.language.words.families import FAMILIES
from regspec.problem.design import Design
from regspec.problem.rows import Rows
from regspec.problem.units import strays
from regspec.responses import labels
from regspec.responses.binary import event_among
from regspec.responses.learnt import Auxiliary
from regspec.responses.metrics import Measure, calibration_slope
from regspec.responses.quantities import Request
from regspec.responses.reading import Cells, Outcome, TrainingData, Values, shown, some_outcomes
from regspec.responses.response import Counts, ResidualPlot, Response, per_parameter
from regspec.responses.strata import strata_in
from regspec.responses.survival_measures import concordance
from regspec.responses.working import as_counts
from regspec.runtime.caching import cached_property

# Weights that agree to this share are the same.
SAME_WEIGHT = 1e-9


@dataclass(frozen=True)
class Matched(Response):
    task = "matching"
    metrics = "concordance", "calibration_slope"
    leading_metric = "concordance"
    strata_are_units = True
    scale_of_link = "odds"
    plots = {"residuals": "residual_scatter"}  # noqa: RUF012

    outcomes: tuple[Outcome, ...] = ()  # that of a control, and that of a case
    strata: tuple[Expr, ...] = ()  # their labels may identify people, and no prediction needs them
    sets: int = 0
    most_chosen: int | None = None  # see the family

    @cached_property
    def family(self) -> Family:
        return family_named(self.word.name, most_chosen=self.most_chosen)

    # Reading the data.

    @classmethod
    def learn(cls, expr: Expr, word: Choice, data: TrainingData) -> tuple[Self, list[str]]:
        value = data.used.finite(expr)
        found = some_outcomes(expr, data.used)
        if len(found) > 2:
            raise DataError(
                f"strata() is for cases and controls, or a Surv(time, status) response, and {expr} has "
                f"{listing(map(shown, found), 5)}. Here, write the variable as a term."
            )
        if not (word.has("event") or isinstance(value, Labels) or found == [0, 1]):
            raise DataError(
                f"{expr} is only ever {listing(map(shown, found), last='or')}. Say which is a case, as in "
                f"family=clogit(event={shown(found[1])})."
            )
        event = event_among(expr, found, word["event"], value, "clogit")
        word = FAMILIES["clogit"](event=shown(found[event]))
        response = cls(expr, word, (found[1 - event], found[event]), data.strata)
        ones = np.ones(data.used.size)
        sizes = SetSizes.of(response.values(data.used, ones, ones).observed)
        most_chosen = None if data.spec.has_counts else int(sizes.chosen.max())
        return replace(response, sets=len(sizes.cases), most_chosen=most_chosen), []

    @property
    def variables(self) -> list[Expr]:
        return [self.expr, *self.strata]

    def values(self, cells: Cells, counts: Floats, relative: Floats) -> Values:
        y = labels.class_numbers(self.expr, self.outcomes, cells)
        sets, names = strata_in(self.strata, cells)
        ones = np.ones(cells.size)
        values = Values(y, counts, relative, ones, replace(FollowUp.until(ones), stratum=sets))

        def named(number: int) -> str:
            return f"The set {listing(map(Text, names[number]))} of {listing(self.strata)}"

        _require_one_weight(sets, np.where(counts > 0, relative, 0.0), named)
        _require_within_limits(SetSizes.of(values.observed), named)
        return values

    def check_sample(self, rows: Rows) -> list[str]:
        sets = sets_of(rows.observed)
        for clause, groups in (("cluster", rows.sampling.clusters), ("order", rows.sampling.periods)):
            if groups is not None and strays(sets, groups).any():
                raise DataError(
                    f"{clause}= splits a set of {listing(self.strata)}, whose rows are judged against each "
                    "other and must stay together. Give all the rows of each set the same value."
                )
        sizes = SetSizes.of(rows.observed)
        if not sizes.chosen.any():
            raise DataError(
                f"No set of {listing(self.strata)} has both a case and a control, so there is nothing to fit."
            )
        notes = []
        lacking = {
            "case": int(np.sum(sizes.cases == 0)),
            "control": int(np.sum(sizes.controls == 0)),
        }
        if any(lacking.values()):
            parts = (f"{counted(number, 'set')} with no {role}" for role, number in lacking.items() if number)
            notes.append(
                f"Of {counted(len(sizes.cases), 'matched set')}, {listing(parts)} cannot show any effect."
            )
        if rows.counts.max() > 1 and not strays(sets, rows.counts.astype(int)).any():
            notes.append(
                "A count repeats a row within its set, and makes the set larger. If the counts are numbers "
                "of sets that are alike, give each of those sets rows of its own."
            )
        return notes

    # How much the rows tell, which goes by their cases.

    def sample_size(self, design: Design) -> float:
        return float(design.tally[1])

    def limiting_count(self, design: Design) -> float:
        return round(design.tally.min())

    def working_rows(self, rows: Rows, eta: Floats, random: np.random.Generator) -> Rows:
        """Each set's rate of cases has a gamma posterior. For a set with one case, that is exact."""
        sets = sets_of(rows.observed)
        odds = np.exp(np.maximum(eta - eta.max(), -600))
        cases = random.gamma(np.bincount(sets, rows.counts * rows.y))
        return as_counts(rows, eta, odds * cases[sets] / np.bincount(sets, rows.counts * odds)[sets])

    def require_means(self, request: Request) -> None:
        raise RegspecError('Matched sets show only how rows compare, so use contrast() with scale="odds".')

    # Scoring.

    @property
    def comparison_key(self) -> tuple[object, ...]:
        return *super().comparison_key, *sorted(str(variable).casefold() for variable in self.strata)

    def measure(self, metric: str, observed: Observed, forecast: Floats) -> Measure:
        if metric == "calibration_slope":
            return calibration_slope(self.family.loss(observed), forecast, intercept=False)
        # A pair's weight is the product of its rows', and should be its set's weight just once.
        return concordance(observed._replace(weights=np.sqrt(observed.weights * observed.counts)), forecast)

    def residuals(self, loss: Loss, eta: Floats) -> dict[Any, Floats]:
        """A residual is y less the row's chance of being a case, given the number of cases in its set."""
        return {"residual": loss.derivatives(eta).residual / loss.observed.weights}

    # Words.

    @property
    def subject(self) -> str:
        return f"{self.expr}, with the event {self.word['event']}"

    def facts(self, counts: Counts, columns: int) -> dict[str, str]:
        cases = f"{self.word['event']} ({counts[1]:,.0f} of {sum(counts):,.0f})"
        return {
            "Cases": f"{cases}; {self.events_phrase(counts, columns)}" if columns else cases,
            "Sets": f"{self.sets:,}, by {listing(self.strata)}",
        }

    def facts_of_rows(self, rows: pd.DataFrame) -> dict[str, str]:
        return {"Cases": f"{rows['observed'] @ rows['weight']:,.0f}"}

    def sentences(self, counts: Counts) -> list[str]:
        return [
            f"There were {counted(counts[1], 'case')} and {counted(counts[0], 'control')} in "
            f"{counted(self.sets, 'matched set')} of {listing(self.strata)}, and the conditional likelihood "
            "was exact."
        ]

    def events_phrase(self, counts: Counts, columns: int) -> str:
        rarer = "controls" if counts[0] < counts[1] else "cases"
        return per_parameter(self.events_per_parameter(counts, columns), rarer)

    # Plots.

    def effect_axis(self, shortened: Callable[[str], str]) -> tuple[str, bool]:
        return "Relative odds (log scale)", True

    def residual_plot(
        self, rows: pd.DataFrame, residuals: Floats, precision: Floats, learnt: Auxiliary
    ) -> ResidualPlot:
        log_odds = np.log(rows["predicted"].to_numpy(float))
        return ResidualPlot(log_odds, "Log relative odds", residuals, "Residual within the set")


def _require_one_weight(sets: Ints, weights: Floats, named: Callable[[int], str]) -> None:
    """Raise if two rows of a set that take part have different relative weights."""
    largest = np.zeros(sets.max() + 1)
    np.maximum.at(largest, sets, weights)
    unequal: Bools = (weights > 0) & (weights < (1 - SAME_WEIGHT) * largest[sets])
    if unequal.any():
        raise DataError(
            f"{named(sets[np.argmax(unequal)])} has unequal weights. A set's likelihood is not a sum over "
            "rows, so only a whole set has a weight: give all its rows the same one."
        )


def _require_within_limits(sizes: SetSizes, named: Callable[[int], str]) -> None:
    """Raise if the sets with several cases and several controls are too large for the exact likelihood."""
    mixed = np.where(sizes.chosen > 1, sizes.total, 0).astype(float)
    advice = "Sets so large can each have a coefficient: write the variable as a factor, without strata()."
    if mixed.max() > limits.MATCHED_SET:
        raise DataError(
            f"{named(int(mixed.argmax()))} is too large, with {mixed.max():,.0f} observations. With several "
            f"cases and several controls, the exact likelihood has a limit of {limits.MATCHED_SET:,}. "
            f"{advice}"
        )
    if mixed @ mixed > limits.MATCHED_PAIRS:
        raise DataError(
            f"The sets with several cases and several controls are too large: their squared sizes add up to "
            f"{mixed @ mixed:,.0f}, and the exact likelihood has a limit of {limits.MATCHED_PAIRS:,}. "
            f"{advice}"
        )
