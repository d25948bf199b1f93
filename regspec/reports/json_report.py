"""This makes what `regspec run --json` prints."""

import json
from collections.abc import Mapping
from typing import Any

from regspec.assessment.comparison import Comparison
from regspec.reports.contrasts import contrast_frame
from regspec.results.json_values import plain
from regspec.results.result import Result


def json_report(fits: Mapping[str, Result], comparison: Comparison) -> str:
    report: dict[str, Any] = {"models": [_model(fit) for fit in fits.values()]}
    if len(fits) > 1:
        report["comparison"] = {"table": comparison.table, "notes": comparison.notes}
    return json.dumps(plain(report), allow_nan=False, indent=1)


def _model(fit: Result) -> dict[str, Any]:
    validation = fit.validation
    model = {
        "name": fit.name,
        "spec": str(fit.spec),
        "family": fit.family,
        "n": fit.n,
        "terms": fit.terms,
        "coef": fit.coef,
        "table": fit.table(),
        "chosen": fit.chosen,
        "path": fit.path.to_dict("records"),
        "validation": validation and {"metrics": validation.metrics, "stability": validation.stability},
        "notes": fit.notes,
    }
    if (contrasts := contrast_frame(fit)) is not None:
        model["contrasts"] = contrasts.reset_index().to_dict("records")
    if fit._record.shortlist:
        model |= {"models": fit.models.to_dict("records"), "term_weights": fit.term_weights}
    if fit._record.groups:
        model |= {"random": fit.random.to_dict("records"), "icc": fit.icc}
    if fit._record.shares:
        model["shares"] = fit.shares
    if fit._record.refitted:
        model["inference"] = model["table"].attrs
    return model
