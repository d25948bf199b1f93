"""Users hold a `Fit`, which is a result that can also show itself, or `Fits`, which are several by name."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from regspec import limits
from regspec.assessment.comparison import Comparison
from regspec.data.table import Table
from regspec.errors import DataError
from regspec.language.parsing import parse_recorded
from regspec.partitioned.sources import comes_in_parts
from regspec.reports import text
from regspec.reports.side_by_side import SideBySide, side_by_side
from regspec.results import saved
from regspec.results.evaluation import Evaluation, at_horizon
from regspec.results.new_rows import file_options
from regspec.results.prediction import Predictor
from regspec.results.result import Result
from regspec.runtime.files import read_bytes, write_files

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_SHOWN_ROWS = 25


@dataclass(frozen=True, eq=False, repr=False)
class ExternalValidation(Evaluation):
    """This is an evaluation that can show itself, as `regspec evaluate` does."""

    fit: Result

    def summary(self) -> str:
        return text.evaluation_summary(self.fit, self)

    def plot(self, kind: str) -> "Figure":
        """Draw the survival, calibration, roc or decision plot of the outside rows."""
        from regspec.reports.plots import plot_outside

        return plot_outside(self.fit, self.rows, self.metrics["estimate"], kind)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the metrics and plots as one page of HTML."""
        from regspec.reports.html import evaluation_html

        write_files({Path(path): evaluation_html(self.fit, self)})

    def __repr__(self) -> str:
        return self.summary()


class Fit(Result):
    """A fit is a chosen model, and the path of candidates that it was chosen from."""

    __module__ = "regspec"  # so that a pickle refers to the documented name

    def summary(self, all: bool = False) -> str:
        """Describe the model in text. With `all`, the text has every coefficient."""
        return text.summary(self, whole=all)

    def plot(self, kind: str, by: str | None = None, *, scale: str | None = None) -> "Figure":
        """Draw one of the kinds of plot in docs/reports.md, such as path, coef, effects or calibration.

        For "survival", `by` names a column whose groups get a curve each. For "contrast", `scale` is as in
        `contrast`.
        """
        from regspec.reports.plots import plot

        return plot(self, kind, by, scale)

    def evaluation(self, new: Any, *, horizon: float | None = None) -> ExternalValidation:
        """Score outside data. The result prints, plots and reports itself, and has `metrics` and `rows`."""
        found = super().evaluation(new, horizon=horizon)
        parts = {field.name: getattr(found, field.name) for field in fields(found)}
        return ExternalValidation(**parts, fit=Result(at_horizon(self._record, horizon), self._training))

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the report: one page of HTML."""
        Fits({self.name: self}, Comparison).report(path)

    def _whole(self, new: Any) -> Table:
        if comes_in_parts(new):
            raise DataError("evaluate needs the rows together in memory, and this data comes in parts.")
        return super()._whole(new)

    def _predicted(self, predictor: Predictor, new: Any) -> Any:
        if not comes_in_parts(new):
            return super()._predicted(predictor, new)
        from regspec.partitioned.prediction import predict_in_parts

        return predict_in_parts(predictor, new, predictor.empty(), file_options(self._record))

    def _repr_html_(self) -> str:
        from regspec.reports.html import fit_html

        return fit_html(self)

    def __repr__(self) -> str:
        return self.summary()

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the saved model. So it has no training rows, and opens in later releases."""
        return {"saved_model": self.to_json()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Result.__init__(self, saved.from_text(state["saved_model"], "in this pickle"))

    def __copy__(self) -> Self:
        """A fit never changes, so it is its own copy. A copy made as a pickle is would lack the rows."""
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


def load(path: str | os.PathLike[str]) -> Fit:
    """Open a model that `Fit.save` or `regspec run --out` wrote."""
    fit = Fit(saved.from_text(read_bytes(Path(path), "model", limits.MODEL_BYTES), path))
    with saved.damage_in(path):
        # The summary uses every part of a record, so it shows whether they agree with each other.
        fit.summary()
    return fit


class Fits(Mapping[str, Fit]):
    """This maps names to fits. Their comparison is worked out when it is first asked for."""

    __module__ = "regspec"  # so that a pickle refers to the documented name

    _inputs: Sequence[str | os.PathLike[str]] = ()  # the files that `save` must not replace

    def __init__(
        self,
        fits: Mapping[str, Fit],
        compare: Callable[[], Comparison],
        inputs: Sequence[str | os.PathLike[str]] = (),
    ) -> None:
        self._fits = fits
        self._compare = compare
        self._inputs = inputs

    def __getstate__(self) -> dict[str, Any]:
        """The comparison is worked out now, since the pickled fits will not have their rows."""
        comparison = self._comparison
        return {
            "fits": dict(self._fits),
            "table": comparison.table,
            "groups": [(names, str(scheme)) for names, scheme in comparison.groups],
            "notes": comparison.notes,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        groups = tuple(
            (names, parse_recorded(f"y ~ x | validate={scheme}")["validate"])
            for names, scheme in state["groups"]
        )
        self._fits = state["fits"]
        self._compare = partial(Comparison, state["table"], groups, state["notes"])

    def __getitem__(self, name: str) -> Fit:
        return self._fits[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fits)

    def __len__(self) -> int:
        return len(self._fits)

    @cached_property
    def _comparison(self) -> Comparison:
        return self._compare() if len(self) > 1 else Comparison()

    def table(self) -> pd.DataFrame:
        """Give each model's validated metrics, and its paired difference from the best in the leading one."""
        return self._comparison.table.copy()

    def side_by_side(self, level: float = 0.95) -> pd.DataFrame:
        """Give a table of text for a paper: each model's estimates with their limits, its n and its fit."""
        return side_by_side(self, level).frame()

    def summary(self) -> str:
        """Describe the comparison in text. Models that cannot be ranked are shown side by side."""
        if len(self) == 1:
            return next(iter(self.values())).summary()
        if beside := self._unranked():
            return text.side_by_side_summary(beside, self._comparison.notes)
        return text.comparison_summary(self._comparison)

    def _unranked(self) -> SideBySide | None:
        return None if self._comparison.groups else side_by_side(self).shortened(MOST_SHOWN_ROWS)

    def plot(self, kind: str = "coef") -> "Figure":
        """Draw each coefficient with its limits, across the models or the quantiles that they are of."""
        from regspec.reports.plots import plot_of_models

        return plot_of_models(self, kind)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write what `regspec run --out` does: the models, their tables for a paper, and the report."""
        from regspec.reports.folder import check_folder, write_folder

        check_folder(folder, self, self._inputs)
        write_folder(self, self._comparison, folder)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the report on every model and their comparison: one page of HTML."""
        from regspec.reports.html import report_html

        write_files({Path(path): report_html(self, self._comparison)})

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        from regspec.reports.html import comparison_html, fit_html

        if len(self) == 1:
            return fit_html(*self.values())
        return comparison_html(self._comparison, self._unranked())
