"""Under Cox's model, times to an event have a baseline hazard with a step at each event."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from regspec.arrays import Floats, Ints
from regspec.errors import RegspecError, counted, listing, not_saved
from regspec.estimators.fitted import Fitted
from regspec.families.baseline import Baseline
from regspec.families.loss import Loss
from regspec.families.risk_sets import PartialLikelihood
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.rows import Rows
from regspec.responses import influence, proportionality
from regspec.responses.censored import Censored, Survival
from regspec.responses.covariance import Covariance
from regspec.responses.learnt import Auxiliary
from regspec.responses.lifetimes import MedianTime, RestrictedMean
from regspec.responses.quantities import Quantity
from regspec.responses.response import Counts
from regspec.responses.score_tests import Departures

# The level at which the test of proportional hazards earns a note.
PROPORTIONALITY_LEVEL = 0.05


@dataclass(frozen=True)
class ProportionalHazards(Censored):
    assumption = "hazards"
    scale_of_link = "hazard"
    plots = {**Censored.plots, "schoenfeld": "schoenfeld"}  # noqa: RUF012

    def learnt(self, loss: Loss, eta: Floats) -> Auxiliary:
        return Auxiliary(estimates={}, baseline=_baseline(_partial(loss), eta))

    def log_cumulative_hazard(
        self, eta: Floats, times: Floats, strata: Ints, learnt: Auxiliary, beyond: bool = False
    ) -> Floats:
        assert learnt.baseline is not None
        return eta + learnt.baseline.log_hazard(times, strata, beyond).T

    def lifetime(self, horizon: float | None, learnt: Auxiliary, **shared: Any) -> Quantity:
        shared |= {"baseline": learnt.baseline, "stratum_labels": self.stratum_labels}
        curve = Survival(name=shared["name"], times=np.zeros(1), response=self, learnt=learnt)
        if horizon is None:
            return MedianTime(curve=curve, **shared)
        return RestrictedMean(curve=curve, horizon=horizon, **shared)

    def with_own_errors(self, covariance: Covariance, design: Design, model: Coefficients) -> Covariance:
        """Add the two parts of the variance of a cumulative hazard (Tsiatis, 1981), as in R's survfit."""
        assert isinstance(design, Rows)
        loss = _partial(design.loss)
        line = loss.timeline
        at = loss.derivatives(design.link(model)[0])
        x = design.dense(covariance.columns).T
        x -= (x @ design.weights / design.weight)[:, None]
        time, weights, _ = loss.terms
        hazards = loss.risks_and_hazards(at)[1]
        by_term = np.vstack([hazards, hazards**2 / weights, loss.risk_set_means(at, x) * hazards])
        by_time = np.array([np.bincount(time, values, len(line.time)) for values in by_term]).T
        cuts = np.searchsorted(line.stratum, np.arange(1, line.stratum.max() + 1))
        sums = [np.cumsum(own[1:], axis=0) for own in np.split(by_time, cuts)]
        return replace(
            covariance,
            hazard_variances=tuple(own[:, 1] / own[:, 0] ** 2 for own in sums),
            risk_means=tuple(own[:, 2:] / own[:, :1] for own in sums),
        )

    def check_hazard_limits(self, covariance: Covariance | None, refitted: bool) -> None:
        if refitted:
            raise RegspecError("Under infer= only the relative hazard has limits. Use type=link.")
        if covariance and not covariance.risk_means:
            raise RegspecError(not_saved("interval=confidence"))

    def hazard_error(
        self, time: float, strata: Ints, learnt: Auxiliary, covariance: Covariance
    ) -> tuple[Floats, Floats]:
        baseline = learnt.baseline
        assert baseline is not None
        variances = np.zeros(len(baseline.times))
        means = np.zeros((len(baseline.times), len(covariance.columns)))
        events = baseline.events_by(np.array([time]))[:, 0]
        for stratum in np.flatnonzero(np.bincount(strata)).tolist():
            if passed := events[stratum]:
                variances[stratum] = covariance.hazard_variances[stratum][passed - 1]
                means[stratum] = covariance.risk_mean(stratum, baseline.log_hazards[stratum], passed - 1)
        return variances[strata], means if len(means) == 1 else means[strata]

    def is_whole(self, learnt: Auxiliary) -> bool:
        baseline = learnt.baseline
        covariance = learnt.covariance
        if baseline is None or baseline.ends.shape != (len(baseline.times),):
            return False
        if len(baseline.times) != max(len(self.stratum_labels), 1):
            return False
        shapes = [(len(times),) for times in baseline.times]
        by_event = [baseline.times, baseline.log_hazards]
        if covariance and covariance.risk_means:
            by_event.append(list(covariance.hazard_variances))
            width = len(covariance.columns)
            if len(covariance.risk_means) != len(shapes):
                return False
            if any(means.size != len(means) * width for means in covariance.risk_means):
                return False
        return all([values.shape for values in part] == shapes for part in by_event)

    def departures(self, rows: Rows, model: Coefficients) -> Departures:
        x = rows.dense(model.columns).T
        return proportionality.drifts(_partial(rows.loss), rows.link(model)[0], x, model.columns)

    def influence(self, fitted: Fitted, rows: Rows, model: Coefficients) -> Floats:
        return influence.of_risk_sets(fitted)

    def assumption_notes(self, tests: Callable[[], pd.DataFrame]) -> list[str]:
        p = tests()["p"]
        overall = p.iloc[-1]
        if not overall < PROPORTIONALITY_LEVEL:
            return []
        each = p.iloc[:-1].sort_values(kind="stable")
        named = listing(each.index[each <= max(PROPORTIONALITY_LEVEL, each.min())])
        return [
            f"The test of proportional hazards rejects (p = {overall:.2g}), most for {named}, so a hazard "
            'ratio is an average over time. See tests("hazards"), the plot schoenfeld, and strata().'
        ]

    def schoenfeld(self, rows: Rows, model: Coefficients) -> pd.DataFrame:
        """Return each event's scaled residuals plus the coefficients, in original units, by time."""
        assert rows.follow_up is not None
        x = rows.dense(model.columns).T
        scaled = proportionality.scaled_schoenfeld(_partial(rows.loss), rows.link(model)[0], x)
        values = (model.slopes + scaled) / rows.model.unit[model.columns]
        times = pd.Index(rows.follow_up.stop[rows.y > 0], name="time")
        names = [rows.layout.columns[column] for column in model.columns]
        return pd.DataFrame(values, times, names).sort_index()

    def sentences(self, counts: Counts) -> list[str]:
        sentences = [self.sentence_on_events(counts)]
        if self.strata:
            sentences.append(f"Each stratum of {listing(self.strata)} had its own baseline hazard.")
        return sentences

    def sentence_on_events(self, counts: Counts) -> str:
        rule = self.word["ties"].name.title()
        return f"There were {counted(counts[1], 'event')}, and ties were handled by {rule}'s method."


def _partial(loss: Loss) -> PartialLikelihood:
    assert isinstance(loss, PartialLikelihood)
    return loss


def _baseline(loss: PartialLikelihood, eta: Floats) -> Baseline:
    """Estimate the baseline hazard by the same rule for ties as the fit, as R's survfit does."""
    line = loss.timeline
    follow_up = loss.observed.follow_up
    assert follow_up is not None
    steps = np.bincount(loss.terms[0], loss.risks_and_hazards(loss.derivatives(eta))[1], len(line.time))
    ends = np.full(line.stratum.max() + 1, -np.inf)
    np.maximum.at(ends, follow_up.stratum, follow_up.stop)
    cuts = np.searchsorted(line.stratum, np.arange(1, len(ends)))
    # The loss gives the hazard of the row with the largest η.
    largest = eta[loss.observed.weights > 0].max()
    hazards = [np.log(np.cumsum(own[1:])) - largest for own in np.split(steps, cuts)]
    return Baseline([own[1:] for own in np.split(line.time, cuts)], hazards, ends)
