"""A pickled fit of regspec 0.2.0 has its training rows, which answer what its record cannot."""

from typing import Any

import numpy as np
import pandas as pd

from regspec import api
from regspec.data.sources import read
from regspec.errors import RegspecError
from regspec.language.spec import Spec
from regspec.language.words.criteria import INFORMATION
from regspec.language.words.weights import with_relative_weights
from regspec.old_pickles.imputed import Draws, fit_with_draws
from regspec.responses.held_out import Residuals
from regspec.results.record import Record
from regspec.runtime.caching import cached_property

# Two fits of one model agree this well. The solvers' tolerances are tighter.
REFIT_AGREEMENT = 1e-5
# These fields of a record are true only of a fit that has the same standard errors.
_OF_THE_ERRORS = ("covariance", "tests")
_OF_THE_COEFFICIENTS = ("ranges", "profile", "smearing", "residuals")
# That release had none of these, or in the case of notes fewer, and an old model says what it said.
_AS_PICKLED = ("notes", "answers", "diagnostics", "loadings", "average")


class RefitOnDemand:
    """This is a `Training` that fits the spec to the pickled rows again when it is first needed.

    The new fit answers only if it reproduces the old one, so that an old model never changes what it says.
    """

    def __init__(self, record: Record, rows: pd.DataFrame, worked_out: set[str], draws: Draws | None) -> None:
        self._record = record
        self._rows = rows
        self._worked_out = worked_out
        self._draws = draws

    def data_sha256(self) -> str:
        if self._record.data_sha256:
            return self._record.data_sha256
        return read(self._rows).checksum()

    def __getattr__(self, name: str) -> Any:
        if name in _AS_PICKLED:
            return lambda: getattr(self._record, name)
        if name in (*_OF_THE_ERRORS, *_OF_THE_COEFFICIENTS):
            return lambda: self._field(name)
        if self._refit is None:
            raise RegspecError(
                "This fit was pickled by regspec 0.2.0, and its spec now gives another model. It still "
                "predicts as it did. For anything that needs its training rows, fit its spec again."
            )
        return getattr(self._refit._training, name)

    def _field(self, name: str) -> Any:
        if name in self._worked_out or self._refit is None:
            return getattr(self._record, name)
        if name in _OF_THE_ERRORS and not self._has_the_same_errors():
            return None
        if name == "residuals":
            return self._pooled_residuals()
        if name == "covariance":
            return self._covariance()
        return getattr(self._refit._training, name)()

    def _covariance(self) -> Any:
        """That release gave a baseline hazard its classical error, whatever the slopes' errors were."""
        training = self._refit._training
        covariance = training.covariance()
        if covariance is None or not covariance.hazard_variances:
            return covariance
        model = training.estimate.selected.solution.coefficients
        return self._refit._record.response.with_own_errors(covariance, training.data.design, model)

    def _pooled_residuals(self) -> Residuals | None:
        """That release took prediction intervals from one distribution of Pearson's residuals."""
        held = self._refit._training.rows_for_intervals()
        if held is None:
            return None
        response = self._refit._record.response
        return Residuals.pooled(*response.pearson_residuals(held, self._record.spec.has_counts))

    @cached_property
    def _refit(self) -> Any:
        try:
            spec = _as_released(self._record)
            if self._draws is None:
                fit = api.fit(spec, self._rows)
            else:
                fit = fit_with_draws(self._record.name, spec, self._rows, self._draws)
        except RegspecError:
            return None
        return fit if _agree(fit._record.parameters, self._record.parameters) else None

    def _has_the_same_errors(self) -> bool:
        old = self._record.errors
        new = self._refit._record.errors
        if old is None or new is None:
            return False
        return all(_agree(new.table[column], old.table[column]) for column in ("se", "lower", "upper"))


def _as_released(record: Record) -> Spec:
    """Return the spec that asks today for the weights, errors and criteria of that release."""
    spec = with_relative_weights(record.spec)
    kind = record.errors.kind if record.errors else None
    if kind == "cluster":
        return spec.updated(se=spec.clauses.choice("se", "HC1"))
    unscaled = spec.criterion and spec.criterion.name in (*INFORMATION, "pvalue") and not spec["infer"]
    if kind == "profile" or unscaled:
        return spec.updated(se=spec.clauses.choice("se", "classical"))
    return spec


def _agree(new: Any, old: Any) -> bool:
    return new.shape == old.shape and np.allclose(new, old, rtol=REFIT_AGREEMENT, atol=0, equal_nan=True)
