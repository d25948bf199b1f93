"""What `regspec run --json` prints."""

import json
from typing import Any

from regspec.results.fit import Fit
from regspec.results.fits import Fits
from regspec.results.plain_values import plain


def json_report(fits: Fits) -> str:
    report: dict[str, Any] = {"models": [_model(fit) for fit in fits.values()]}
    if len(fits) > 1:
        report["comparison"] = {"table": fits.comparison.table, "notes": fits.comparison.notes}
    return json.dumps(plain(report), allow_nan=False, indent=1)


def _model(fit: Fit) -> dict[str, Any]:
    validation = fit.validation
    return {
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
