"""Each row is followed to the first of several kinds of event. One is modelled, and y is whether it was seen.

A row with a competing event is known never to have the event of interest. So its risk is the cumulative
incidence, and its "survival" is one less that: being free of the event of interest, alive or not.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from regspec import limits
from regspec.arrays import Bools, Floats, Matrix
from regspec.data.columns import Labels
from regspec.errors import DataError, counted, listing
from regspec.families.follow_up import FollowUp, time_tolerance
from regspec.families.loss import Observed
from regspec.families.risk_sets import PartialLikelihood, Timeline
from regspec.families.subdistribution import (
    CompetingFollowUp,
    SubdistributionLikelihood,
    competing_follow_up,
    competing_rows,
)
from regspec.language.syntax import Expr, Text
from regspec.language.values import Choice
from regspec.language.words.families import COMPETING_TIES
from regspec.problem.rows import Rows
from regspec.responses import labels, survival_measures
from regspec.responses.censored import RELATIVE
from regspec.responses.censoring_classes import Classified, classified
from regspec.responses.metrics import Measure
from regspec.responses.proportional_hazards import ProportionalHazards
from regspec.responses.reading import Cells, Outcome, TrainingData, Values, are_whole, shown
from regspec.responses.response import Counts
from regspec.responses.surv import Surv

# The places of two outcomes among `causes`. Those that compete come after them.
CENSORED, EVENT = range(2)
# Rows need not have this code of a censored time, since a study may have followed everyone to the end.
USUAL_CENSORED = "0"
# Efron's rule is used where Breslow's would understate the cumulative hazard by so many standard errors.
MOST_BIAS_OF_TIES = 0.5


@dataclass(frozen=True)
class CompetingRisks(ProportionalHazards):
    observed_risk_name = "Observed risk (Aalen–Johansen)"
    curve_title = "Cumulative incidence"

    causes: tuple[Outcome, ...] = ()

    # Reading the data.

    @classmethod
    def learn(cls, expr: Expr, word: Choice, data: TrainingData) -> tuple[Self, list[str]]:
        status = Surv.of(expr).status
        found = _outcomes(status, data.used)
        censored, notes = _censored(status, word["censored"] or USUAL_CENSORED, found, data)
        events = [outcome for outcome in found if outcome != censored]
        if not events:
            raise DataError(f"{expr} has no events in the rows used, so there is nothing to fit.")
        event = _event(status, word["event"], events, data.used)
        causes = (censored, event, *(outcome for outcome in events if outcome != event))
        if len(events) == 1:
            notes.append(f"No event competes with {shown(event)}, so the fit is that of a Cox model.")
        word = word.updated(event=shown(event), censored=shown(censored))
        response = replace(cls.over_follow_up(expr, word, data), causes=causes)
        if word["ties"].name != "auto":
            return response, notes
        rule = "breslow"
        if response._bias_of_ties(data.used) > MOST_BIAS_OF_TIES:
            rule = "efron"
            notes.append(
                "So many events are tied that Breslow's rule would understate the risks, so Efron's is used. "
                "finegray(ties=breslow) gives the numbers of R's crr."
            )
        return replace(response, word=response.word.updated(ties=COMPETING_TIES[rule]())), notes

    def _bias_of_ties(self, cells: Cells) -> float:
        """Return roughly by how many standard errors Breslow's rule understates the cumulative hazard.

        It keeps an event's ties at risk, when on average half of them have already failed.
        """
        counts = np.ones(cells.size) if cells.counts is None else cells.counts
        observed = self.values(cells, counts, np.ones(cells.size)).observed
        follow_up = competing_follow_up(observed)
        stop = np.where(follow_up.competing, np.inf, follow_up.stop)
        events = observed.y * counts
        line = Timeline.of(observed._replace(follow_up=replace(follow_up, stop=stop)), events)
        tied = line.at_end(events)
        shares = np.maximum(tied - 1, 0) / np.maximum(line.at_risk(counts), 1)
        return float(tied @ shares / 2 / np.sqrt(max(events.sum(), 1)))

    def values(self, cells: Cells, counts: Floats, relative: Floats) -> Values:
        cause = labels.class_numbers(Surv.of(self.expr).status, self.causes, cells)
        times = self.follow_up(cells)
        follow_up = _in_one_class(times, cause > EVENT)
        return Values(np.where(cause == EVENT, 1.0, 0.0), counts, relative, np.ones(cells.size), follow_up)

    def given_predictors(self, rows: Rows) -> tuple[Rows, list[str]]:
        """Rows whose predictors show that they are censored differently get different estimates of G."""
        found = self._classified(rows.observed, rows.x)
        if found is None:
            return rows, []
        names = listing(rows.layout.columns[column] for column in found.columns)
        note = (
            f"The length of follow-up depends on {names}, so the weights for competing events allow for "
            "that. finegray(censoring=common) takes it to be the same for all, as R's crr does."
        )
        return replace(rows, follow_up=found.follow_up), [note]

    def _classified(self, observed: Observed, x: Matrix) -> Classified | None:
        return None if self.word["censoring"].name == "common" else classified(observed, x)

    def separate_outcomes(self, rows: Rows) -> list[Rows]:
        """The event and its competitors each get a Cox model of their own rate.

        Fine and Gray's loss is no likelihood, and does not see how soon a competing event came.
        """
        follow_up = competing_follow_up(rows.observed)
        one_cause = replace(rows, follow_up=_in_one_class(follow_up, np.zeros_like(follow_up.competing)))
        return [one_cause, replace(one_cause, y=follow_up.competing.astype(float))]

    # Scoring.

    @property
    def comparison_key(self) -> tuple[object, ...]:
        return *super().comparison_key, self.word["censored"]

    def censoring_weights(self, observed: Observed, risk: Floats) -> Floats:
        """After a competing event the outcome by the horizon is known."""
        return super().censoring_weights(_of_any_event(observed), risk)

    def partial_likelihood(self, observed: Observed) -> PartialLikelihood:
        return SubdistributionLikelihood(observed, efron=self.word["ties"].name == "efron")

    def measure(self, metric: str, observed: Observed, forecast: Floats) -> Measure:
        """In the concordance, a competing event outlasts every event of interest (Wolbers et al., 2009)."""
        if metric == "concordance":
            assert observed.follow_up is not None
            stop = np.where(competing_rows(observed), np.inf, observed.follow_up.stop)
            observed = observed._replace(follow_up=replace(observed.follow_up, stop=stop))
        if metric == "calibration_slope" and not competing_follow_up(observed).censoring_class.any():
            # New rows have no classes yet, and their censoring may follow the prediction.
            found = self._classified(observed, np.atleast_2d(forecast)[RELATIVE, :, None])
            if found is not None:
                observed = observed._replace(follow_up=found.follow_up)
        return super().measure(metric, observed, forecast)

    def tabulated(self, observed: Observed, forecast: Floats) -> dict[str, Floats]:
        return super().tabulated(observed, forecast) | {"competing": competing_rows(observed).astype(float)}

    # Words.

    @property
    def subject(self) -> str:
        return f"{self.expr}, with the event {self.word['event']}"

    def facts(self, counts: Counts, columns: int) -> dict[str, str]:
        causes = f"{self.word['event']}, against {self._competitors}; {self.word['censored']} is censored"
        return {"Cause": causes} | super().facts(counts, columns)

    def facts_of_rows(self, rows: pd.DataFrame) -> dict[str, str]:
        return super().facts_of_rows(rows) | {"Competing": f"{rows['competing'] @ rows['weight']:,.0f}"}

    def sentence_on_events(self, counts: Counts) -> str:
        return (
            f"The event of interest was “{self.word['event']}” ({counted(counts[1], 'event')}), and "
            f"{self._competitors} competed with it."
        )

    def coefficient_note(self, has_baseline_class: bool) -> str:
        return (
            f"A hazard ratio is of the subdistribution hazard: above 1, the cumulative incidence of "
            f"{self.word['event']} is higher."
        )

    @property
    def _competitors(self) -> str:
        return listing(map(shown, self.causes[EVENT + 1 :]), 5) or "no other cause"

    # Plots.

    def effect_axis(self, shortened: Callable[[str], str]) -> tuple[str, bool]:
        if self.horizon is None:
            return "Relative subdistribution hazard (log scale)", True
        return super().effect_axis(shortened)

    def observed(self, rows: pd.DataFrame) -> Observed:
        observed = super().observed(rows)
        times = observed.follow_up
        assert times is not None
        competing = rows["competing"].to_numpy(float) > 0
        return observed._replace(follow_up=_in_one_class(times, competing))

    def observed_risk(self, rows: pd.DataFrame) -> tuple[float, float]:
        assert self.horizon is not None
        observed = self.observed(rows)
        size, _ = survival_measures.risk_by(_of_any_event(observed), self.horizon)
        if np.isnan(size):
            return np.nan, np.nan
        times, incidence, _ = self.survival_curve(observed)
        horizon = self.horizon + time_tolerance(rows["time"].to_numpy(float))
        return size, float(incidence[np.searchsorted(times, horizon, "right") - 1])

    def survival_curve(self, observed: Observed) -> tuple[Floats, Floats, str]:
        curve = survival_measures.aalen_johansen(_of_any_event(observed), observed.y)
        return *curve, "Share with the event (Aalen–Johansen)"


def _in_one_class(times: FollowUp, competing: Bools) -> CompetingFollowUp:
    return CompetingFollowUp(times.start, times.stop, times.stratum, competing, np.zeros_like(times.stratum))


def _of_any_event(observed: Observed) -> Observed:
    return observed._replace(y=np.where(competing_rows(observed), 1.0, observed.y))


def _outcomes(status: Expr, cells: Cells) -> list[Outcome]:
    """Return the different values of the status."""
    value = cells.finite(status)
    found: list[Outcome]
    if isinstance(value, Labels):
        found = [*value.used().levels]
    else:
        codes = cells.finite_numbers(status)
        if (fractional := ~are_whole(codes)).any():
            row = int(np.argmax(fractional))
            raise DataError(
                f"The cause {status} is a label or a whole number, and is {codes[row]:g} at "
                f"{cells.place(row)}."
            )
        found = np.unique(codes).tolist()
    if len(found) > limits.CLASSES:
        raise DataError(f"The cause {status} has {len(found):,} values, above the limit of {limits.CLASSES}.")
    return found


def _censored(
    status: Expr, named: str, found: list[Outcome], data: TrainingData
) -> tuple[Outcome, list[str]]:
    """Return the outcome that stands for a censored time, and a note if no row has it."""
    value = data.used.finite(status)
    # A subgroup may lack a code that the data has.
    known: list[Outcome]
    if isinstance(value, Labels):
        known = [*value.levels]
    else:
        with np.errstate(all="ignore"):
            known = np.unique(data.every_row.numbers(status)).tolist()
    position = labels.position(labels.level_named(value, named), [shown(outcome) for outcome in known])
    if position is not None:
        return known[position], []
    choices = listing(map(shown, found), 8)
    if named != USUAL_CENSORED:
        raise DataError(f"censored={Text(named)} is not a value of {status}, which has {choices}.")
    if isinstance(value, Labels) and not data.spec["family"].has("censored"):
        raise DataError(
            f"Which value of {status} is a censored time? It has {choices}. Name it in finegray(censored=), "
            "or write censored=0 if every row ended in an event."
        )
    note = f"{status} is never 0, so no row is censored. If another code means that, name it in censored=."
    return USUAL_CENSORED if isinstance(value, Labels) else 0.0, [note]


def _event(status: Expr, named: str | None, events: list[Outcome], cells: Cells) -> Outcome:
    """Return the event of interest."""
    names = [shown(outcome) for outcome in events]
    if named is None and len(events) == 1:
        return events[0]
    if named is None:
        choices = listing((f"event={Text(name)}" for name in names), 8, "or")
        raise DataError(f"Which value of {status} is the event of interest? In finegray(), write {choices}.")
    position = labels.position(labels.level_named(cells.finite(status), named), names)
    if position is None:
        raise DataError(
            f"The event {Text(named)} is not a cause in the rows used, where {status} has the events "
            f"{listing(names, 8)}."
        )
    return events[position]
