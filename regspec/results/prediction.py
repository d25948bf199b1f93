"""A record's predictions for new rows. No solver is loaded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from regspec.arrays import Floats, Ints
from regspec.data.table import Table
from regspec.design.terms import Variable
from regspec.errors import RegspecError, did_you_mean, listing
from regspec.families.links import expit, logit
from regspec.results import intervals
from regspec.results.new_rows import NewRows, warn
from regspec.results.plain_rows import PlainModel
from regspec.results.record import Record
from regspec.results.responses import INVERSES, undone
from regspec.runtime.caching import cached_property
from regspec.runtime.jobs import default_arithmetic

TYPES = ("response", "link", "class", "mean", "survival")
INTERVALS = ("confidence", "prediction")
LIMITS = ("prediction", "lower", "upper")


@dataclass(frozen=True, eq=False)
class Predictor:
    """The arguments of `Fit.predict`, checked, as a function of a table."""

    record: Record
    type: str = "response"
    interval: str | None = None
    level: float = 0.95
    times: Sequence[float] | float | None = None
    horizon: float | None = None
    carry: Sequence[str] = ()

    def __post_init__(self) -> None:
        response, type = self.record.blueprint.response, self.type
        _one_of("type", type, TYPES)
        if type == "class" and not response.outcomes:
            raise RegspecError(f"type=class needs two values or more classes, and {response.expr} has none.")
        if type == "mean":
            self._check_mean()
        if not self._timed and (type == "survival" or self.times is not None or self.horizon is not None):
            raise RegspecError("type=survival, times= and horizon= are for a Surv(time, status) response.")
        if (type == "survival") != (self.times is not None):
            raise RegspecError("type=survival and times= each need the other, as in times=[30, 90].")
        if self.horizon is not None and (type != "response" or np.ndim(self.horizon)):
            raise RegspecError("horizon= is one time, for type=response. For several, see type=survival.")
        if (times := self._times) is not None and not (
            times.dtype.kind in "fiu" and times.ndim == 1 and len(times) and (times >= 0).all()
        ):
            raise RegspecError("times= and horizon= take numbers of 0 or more.")
        if not (isinstance(self.level, Real) and 0 < self.level < 1):
            raise RegspecError(f"level is a share between 0 and 1, such as 0.95, not {self.level!r}.")
        if self.interval is not None:
            _one_of("interval", self.interval, INTERVALS)
            if type == "class" or (self.interval == "prediction" and type == "link"):
                raise RegspecError(f"type={type} has no {self.interval} interval. Use type=response.")
            intervals.check(self.record, self.interval, self.level, needs_baseline=times is not None)

    def _check_mean(self) -> None:
        response = self.record.blueprint.response.expr
        inner, inverse = undone(response)
        if self.record.family.response != "number" or (inner.children and not inverse):
            raise RegspecError(
                f"type=mean is for a response of numbers, or {listing(INVERSES, last='or')} of one, "
                f"and this one is {response}."
            )
        if inverse and self.record.smearing is None:
            raise self.record.lacks("type=mean")

    @cached_property
    def _timed(self) -> bool:
        return self.record.family.response == "time"

    @cached_property
    def _times(self) -> Floats | None:
        """Those at which the baseline hazard is needed."""
        horizon = self.record.spec["family"]["horizon"] if self.horizon is None else self.horizon
        times = self.times if self.type == "survival" else horizon if self.type == "response" else None
        return None if times is None else np.atleast_1d(times)

    @cached_property
    def _outputs(self) -> list[Any] | None:
        """The names of a row's predictions, if it has several."""
        family = self.record.family
        if self.type == "survival":
            return np.asarray(self._times).tolist()
        several = family.predictors > 1 if self.type == "link" else family.equations > 1
        return self.record.classes if several else None

    @default_arithmetic()
    def __call__(self, table: Table) -> Any:
        record = self.record
        also: list[Variable] = [*record.blueprint.response.strata] if self._times is not None else []
        if self.interval == "prediction" and record.spec["weights"] and not record.spec.has_counts:
            also.append(record.spec["weights"])
        rows = NewRows.of(record, table, also, limits=self.interval is not None)
        values = self._blank(table.n_rows)
        if len(rows):
            with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
                values[..., rows.inputs.rows] = self._values(rows)
        warn(*rows.warnings)
        return self._labelled(values, table.index, [table.written(table.find(name)) for name in self.carry])

    def quickly(self, frame: pd.DataFrame) -> Any:
        """The same as a call on the frame's table, or None where the short cut does not apply."""
        with np.errstate(all="ignore"):
            if not self._plain or (product := self._plain.product(frame)) is None:
                return None
            predicted = self._predicted(np.asarray(self._intercept)[..., None] + product, None)
        return self._labelled(predicted[None], frame.index, [])

    @cached_property
    def _plain(self) -> PlainModel | None:
        return None if self.interval or self.carry or self._times is not None else PlainModel.of(self.record)

    def empty(self) -> Any:
        """With the names and types of a result."""
        return self._labelled(self._blank(0), pd.RangeIndex(0), [[]] * len(self.carry))

    def _blank(self, size: int) -> Floats:
        return np.full((3 if self.interval else 1, len(self._outputs or [0]), size), np.nan)

    @cached_property
    def _shared(self) -> bool:
        """Equations that share their slopes have one linear predictor between them, with no intercept."""
        return self.type == "link" and self.record.family.equations > self.record.family.predictors

    @cached_property
    def _intercept(self) -> float | Floats:
        return 0.0 if self._shared else self.record.intercept

    def _predicted(self, eta: Floats, strata: Ints | None) -> Floats:
        if self.record.family.equations > 1 and self.type != "link":
            return self.record.family.mean(eta)
        working, back = self._scale(strata)
        return back(working(eta))

    def _values(self, rows: NewRows) -> Floats:
        """The prediction and any limits, by outputs by rows."""
        record, eta = self.record, np.atleast_2d(rows.link(self._intercept, self.record.slopes))
        strata = None if self._times is None else rows.strata()
        predicted = self._predicted(eta, strata)
        if self.interval == "prediction":
            limits = intervals.prediction_limits(rows, eta[0], self.level)[:, None]
            inverse = undone(record.blueprint.response.expr)[1] if self.type == "mean" else None
            return np.array([predicted, *(inverse.value(limits) if inverse else limits)])
        if self.interval == "confidence":
            working, back = self._scale(strata)
            ends = intervals.confidence_limits(rows, working, self.level, self._times, strata, self._shared)
            return np.array([predicted, *np.sort(back(ends), axis=0)])
        return predicted[None]

    def _scale(self, strata: Ints | None) -> tuple[Callable[[Floats], Floats], Callable[[Floats], Floats]]:
        """From η to the scale on which each output's error is nearly normal, and from there to the output."""
        record, family, times = self.record, self.record.family, self._times
        if self.type == "link":
            return np.asarray, np.asarray
        if family.equations > 1:
            return lambda eta: logit(family.mean(eta).clip(1e-300, 1 - 1e-16)), expit
        if times is not None and strata is not None and record.baseline:
            log_hazards = record.baseline.log_hazard(times, strata).T
            back = (lambda v: -np.expm1(-np.exp(v)), lambda v: np.exp(-np.exp(v)))[self.type == "survival"]
            return lambda eta: eta + log_hazards, back
        if self.type == "mean" and (inverse := undone(record.blueprint.response.expr)[1]):
            return np.asarray, lambda eta: inverse.mean(family.mean(eta), record.smearing or 0.0)
        return np.asarray, family.mean

    def _labelled(self, values: Floats, index: pd.Index, carried: list[list[str]]) -> Any:
        response, outputs = self.record.blueprint.response, self._outputs
        found: pd.Series | pd.DataFrame
        if self.type == "class":
            likeliest = values[0].argmax(axis=0) if outputs else values[0, 0] > 0.5
            codes = np.where(np.isnan(values[0, 0]), -1, likeliest)
            ordered = self.record.family.response == "ordered class"
            classes = pd.Categorical.from_codes(codes, pd.Index(self.record.classes), ordered)
            found = pd.Series(classes, index, name=str(response.expr))
        elif outputs or self.interval:
            names: Any = outputs or list(LIMITS)
            names = pd.MultiIndex.from_product([LIMITS, outputs]) if outputs and self.interval else names
            found = pd.DataFrame(np.concatenate(values).T, index, names)
        else:
            predicted = undone(response.expr)[0] if self.type == "mean" else response.expr
            found = pd.Series(values[0, 0], index, name=str(predicted), copy=False)
        if not carried:
            return found
        frame = found.to_frame("prediction") if isinstance(found, pd.Series) else found
        for at, (name, cells) in enumerate(zip(self.carry, carried, strict=True)):
            text: Any = pd.Series(cells, dtype=str).array
            frame.insert(at, name, text, allow_duplicates=True)
        return frame


def _one_of(argument: str, value: object, valid: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in valid:
        hint = did_you_mean(str(value), valid)
        raise RegspecError(f"{argument} is {listing(valid, last='or')}, not {value!r}.{hint}")
