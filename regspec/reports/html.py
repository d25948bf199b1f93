"""This makes HTML: the report, which is one page with no script or outside file, and a notebook's view."""

import base64
import io
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from regspec.assessment.comparison import Comparison
from regspec.errors import RegspecError, printable
from regspec.reports import groups, tables, wording
from regspec.reports.coefficients import coefficient_tables
from regspec.reports.contrasts import contrast_tables
from regspec.reports.diagnostics import diagnostics_table
from regspec.reports.equation import equation
from regspec.reports.levels import levels_table
from regspec.reports.narrative import methods_paragraph
from regspec.reports.side_by_side import SideBySide, side_by_side
from regspec.reports.tables import Exhibit
from regspec.results.evaluation import Evaluation
from regspec.results.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Longer tables are for the CSV files.
REPORT_ROWS = 100
NOTEBOOK_ROWS = 25
PAGE_NEIGHBOURS = 4
# These pick out a few columns, which says nothing where every point of a spectrum has a share.
PLOTS_OF_SINGLE_COLUMNS = ("effects", "path", "stability")
# A model's plots take about a quarter of a second, and nobody looks through hundreds.
MOST_PLOTTED_MODELS = 20


@dataclass(frozen=True)
class Picture:
    source: str
    description: str
    inches: float


def report_html(fits: Mapping[str, Result], comparison: Comparison) -> str:
    models = [
        _view(fit, REPORT_ROWS, _details(fit), _confusion(fit))
        | {
            "name": name,
            "pictures": _pictures(_figures(fit)) if place < MOST_PLOTTED_MODELS else None,
            "equation": equation(fit._record, REPORT_ROWS),
            "gaps": tables.gaps(fit, REPORT_ROWS),
        }
        for place, (name, fit) in enumerate(fits.items())
    ]
    beside = side_by_side(fits).shortened(REPORT_ROWS) if len(fits) > 1 else None
    return _render(
        "report.html",
        models=models,
        side_by_side=beside,
        shared_pictures=_pictures(_shared_figures(fits)),
        most_plotted=MOST_PLOTTED_MODELS,
        **_comparison(comparison),
    )


def side_by_side_html(table: SideBySide) -> str:
    return _render("side_by_side.html", side_by_side=table)


def evaluation_html(fit: Result, found: Evaluation) -> str:
    from regspec.reports import plots

    return _render(
        "evaluation.html",
        fit=fit,
        title=wording.sentence_case(wording.what_was_fitted(fit)),
        facts=wording.evaluation_facts(fit, found),
        tables=filter(None, (tables.evaluation(found), tables.confusion(fit, found.rows, "these rows"))),
        pictures=_pictures(plots.outside(fit, found.rows, found.metrics["estimate"])),
        notes=[*found.notes, *found.reading],
    )


def fit_html(fit: Result) -> str:
    models = [_view(fit, NOTEBOOK_ROWS)]
    return _render("notebook.html", models=models, side_by_side=None, **_comparison(Comparison()))


def comparison_html(comparison: Comparison, beside: SideBySide | None = None) -> str:
    return _render("notebook.html", models=[], side_by_side=beside, **_comparison(comparison))


def _comparison(comparison: Comparison) -> dict[str, Any]:
    return {"comparisons": tables.comparisons(comparison), "comparison_notes": comparison.notes}


def _view(
    fit: Result, rows: int, details: Iterable[Exhibit | None] = (), confusion: Exhibit | None = None
) -> dict[str, Any]:
    # Of more coefficients than a page could list, the strongest few will do.
    listed = rows if len(fit._record.used_columns) <= rows else min(rows, NOTEBOOK_ROWS)
    found = (
        *coefficient_tables(fit, listed, with_splines=rows == REPORT_ROWS),
        *contrast_tables(fit),
        groups.variances(fit),
        *details,
        tables.best_models(fit, rows),
        tables.term_support(fit, rows),
        tables.validation(fit),
        confusion,
        tables.stability(fit, rows),
        tables.nearby(fit, PAGE_NEIGHBOURS) if fit.spec["select"] or rows == REPORT_ROWS else None,
    )
    return {
        "fit": fit,
        "title": wording.sentence_case(wording.what_was_fitted(fit)),
        "facts": wording.facts(fit),
        "tables": [table for table in found if table],
    }


def _details(fit: Result) -> list[Exhibit | None]:
    """Return the tables that a report has and a notebook lacks."""
    return [
        levels_table(fit, REPORT_ROWS),
        tables.term_tests(fit, REPORT_ROWS),
        diagnostics_table(fit, REPORT_ROWS),
    ]


def _confusion(fit: Result) -> Exhibit | None:
    """Return the confusion table of a model of classes, unless it was saved and so has no rows to count."""
    if not fit._record.response.has_confusion_table:
        return None
    if (held := tables.held_out_rows(fit)) is not None:
        return tables.confusion(fit, held, "held-out rows")
    with suppress(RegspecError):
        return tables.confusion(fit, fit.training_rows, "the training rows, which flatters")
    return None


def _figures(fit: Result) -> Iterator["Figure"]:
    from regspec.reports.plots import KINDS, for_report
    from regspec.reports.plots.spectrum import spectrum_of

    kinds = list(KINDS)
    if not fit._record.selects_terms and spectrum_of(fit._record):
        kinds = [kind for kind in kinds if kind not in PLOTS_OF_SINGLE_COLUMNS]
    for kind in kinds:
        with suppress(RegspecError):
            yield for_report(fit, kind)


def _shared_figures(fits: Mapping[str, Result]) -> Iterator["Figure"]:
    from regspec.reports.plots import plot_of_models

    if len(fits) > 1:
        with suppress(RegspecError):
            yield plot_of_models(fits, "coef")


def _pictures(figures: Iterable["Figure"]) -> list[Picture]:
    from matplotlib import rc_context

    pictures = []
    # Labels stay text, for the browser to set in whatever script they are. The salt makes pages repeatable.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "regspec"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support", UserWarning)
        for figure in figures:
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
