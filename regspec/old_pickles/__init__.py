"""This migrates pickles that hold internal objects: those of regspec 0.1.0, and the fits of 0.2.0.

Today's pickles hold the text of a saved model, and need none of this. An old pickle asks for
`regspec.fits.Fit`, which leads here. Its objects are read into the saved format of their release, and
`regspec.results.migrations` takes them on from there.
"""

from types import SimpleNamespace
from typing import Any, cast

from regspec import api, models
from regspec.assessment.comparison import Comparison
from regspec.old_pickles.contents import saved_content, training_frame
from regspec.old_pickles.imputed import pickled_draws
from regspec.old_pickles.names import provide_released_names
from regspec.old_pickles.refitting import RefitOnDemand
from regspec.results import saved
from regspec.results.result import Training

__all__ = ["Fit", "Fits", "provide_released_names"]


class Fit(models.Fit):
    """An old fit is one of these only while it is unpickled. It then becomes a fit of today."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        migrate = _fit_of_first_release if "_checksum" in state else _fit_of_second_release
        vars(self).update(vars(migrate(state)))
        self.__class__ = models.Fit  # type: ignore[assignment]


class Fits(models.Fits):
    """Old fits by name are one of these only while they are unpickled."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        fits = state["_fits"]
        if "comparison" in state:
            super().__setstate__({"fits": fits, **vars(state["comparison"])})
        else:
            super().__init__(fits, lambda: _compared_again(fits))
        self.__class__ = models.Fits  # type: ignore[assignment]


def _fit_of_first_release(state: dict[str, Any]) -> models.Fit:
    content = saved_content(state["record"], 1) | {"data_sha256": state["_checksum"]}
    return models.Fit(saved.from_content(content))


def _fit_of_second_release(state: dict[str, Any]) -> models.Fit:
    worked_out = state["_worked_out"]
    whole = SimpleNamespace(**vars(state["record"]) | worked_out)
    record = saved.from_content(saved_content(whole, 2))
    if state["_training"] is None or (rows := training_frame(state["_training"])) is None:
        return models.Fit(record)
    refit = RefitOnDemand(record, rows, set(worked_out), pickled_draws(state["_training"]))
    return models.Fit(record, cast(Training, refit))


def _compared_again(fits: dict[str, Any]) -> Comparison:
    """A comparison was worked out only when it was asked for, so some pickles hold none."""
    if not all(fit._training for fit in fits.values()):
        return Comparison(notes=("The models were pickled without their rows, before they were compared.",))
    return api.compared({name: fit._training for name, fit in fits.items()}, jobs=None)
