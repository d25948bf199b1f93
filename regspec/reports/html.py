"""Results as HTML: the report, which is one page with no script or outside file, and a notebook's view."""

import base64
import io
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from regspec.assessment.comparison import Comparison
from regspec.errors import RegspecError, printable
from regspec.reports import tables, wording
from regspec.reports.narrative import methods_paragraph
from regspec.results.result import Result

# Longer tables are for the CSV files.
REPORT_ROWS, NOTEBOOK_ROWS = 100, 25
NEIGHBOURS = 4
# A model's plots take about a quarter of a second, and nobody looks through hundreds.
MOST_PLOTTED_MODELS = 20


@dataclass(frozen=True)
class Picture:
    source: str
    description: str
    inches: float


def report_html(fits: Mapping[str, Result], comparison: Comparison) -> str:
    models = [
        _view(fit, REPORT_ROWS)
        | {"name": name, "pictures": _pictures(fit) if place < MOST_PLOTTED_MODELS else None}
        for place, (name, fit) in enumerate(fits.items())
    ]
    return _render("report.html", models=models, most_plotted=MOST_PLOTTED_MODELS, **_comparison(comparison))


def fit_html(fit: Result) -> str:
    return _render("notebook.html", models=[_view(fit, NOTEBOOK_ROWS)], comparisons=[], comparison_notes=[])


def comparison_html(comparison: Comparison) -> str:
    return _render("notebook.html", models=[], **_comparison(comparison))


def _comparison(comparison: Comparison) -> dict[str, Any]:
    return {"comparisons": tables.comparisons(comparison), "comparison_notes": comparison.notes}


def _view(fit: Result, rows: int) -> dict[str, Any]:
    found = (
        tables.coefficients(fit, rows),
        tables.validation(fit),
        tables.stability(fit, rows),
        tables.nearby(fit, NEIGHBOURS),
    )
    return {
        "fit": fit,
        "title": wording.sentence_case(wording.what_was_fitted(fit)),
        "facts": wording.facts(fit),
        "tables": [table for table in found if table],
    }


def _pictures(fit: Result) -> list[Picture]:
    from matplotlib import rc_context

    from regspec.reports.plots import KINDS, plot

    pictures = []
    # Labels stay text, for the browser to set in whatever script they are. The salt makes pages repeatable.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "regspec"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support", UserWarning)
        for kind in KINDS:
            try:
                figure = plot(fit, kind)
            except RegspecError:
                continue
            image = io.BytesIO()
            figure.savefig(image, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
            source = f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
            pictures.append(Picture(source, str(figure.get_label()), figure.get_figwidth()))
    return pictures


def _render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(values)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("regspec.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else printable(str(value)),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(padding=tables.padding, methods_paragraph=methods_paragraph)
    return templates
