"""A pickled fit under missing=multiple holds its own draws, which today's would not repeat."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import pandas as pd

from regspec.arrays import Floats
from regspec.data.sources import read
from regspec.design.multiple.drawing import DrawnImputations
from regspec.design.sources import Reading
from regspec.errors import RegspecError
from regspec.fitting.analysis import Analysis
from regspec.fitting.datasets import InMemory
from regspec.fitting.estimation import select
from regspec.language.spec import Spec
from regspec.models import Fit
from regspec.runtime.jobs import job
from regspec.runtime.workers import Shared

Draws: TypeAlias = Sequence[Mapping[Reading, Floats]]


def pickled_draws(training: Any) -> Draws | None:
    """Return the cells that each imputation of an old analysis drew, or None if it made none."""
    prepared = vars(vars(training)["data"]).get("prepared")
    imputations = None if prepared is None else vars(prepared.value).get("imputations")
    return None if imputations is None else vars(imputations)["draws"]


def fit_with_draws(name: str, spec: Spec, frame: pd.DataFrame, draws: Draws) -> Fit:
    """Fit a spec to the rows as these draws complete them."""
    with job():
        data = InMemory.of(spec, Shared(read(frame)))
        prepared = data.prepared.value
        rows = prepared.sample.design
        imputations = rows.imputations
        # That release drew once for a counted row, so its draws do not fit rows that are written out.
        if not isinstance(imputations, DrawnImputations) or len(imputations.origin) != len(rows.y):
            raise RegspecError("The pickled draws do not fit these rows.")
        imputations = replace(imputations, draws=draws)
        rows = replace(rows, source=imputations[0].x, imputations=imputations)
        prepared = replace(prepared, sample=prepared.sample.with_design(rows))
        analysis = Analysis.of(name, spec, replace(data, design=rows, prepared=Shared(prepared)), select)
        return Fit(analysis.record(), analysis)
