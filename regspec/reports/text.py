"""The printed summary of a fit is plain ASCII but for the user's own names, and fits a screen."""

import math
import textwrap
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from regspec.assessment.comparison import Comparison
from regspec.errors import counted, listing, printable
from regspec.reports import groups, tables, wording
from regspec.reports.coefficients import coefficient_tables
from regspec.reports.contrasts import contrast_tables
from regspec.reports.side_by_side import SideBySide
from regspec.reports.tables import Exhibit
from regspec.results.evaluation import Evaluation
from regspec.results.result import Result

LINE_WIDTH = 100
MOST_COEFFICIENTS = 15
MOST_STABLE_TERMS = 10
MOST_MODELS = 8
NEIGHBOURS = 2  # candidates shown on each side of the chosen one
SHORTEST_CUT = 24  # a name is never cut to less, however wide its table


def summaries(fits: Mapping[str, Result]) -> str:
    """Return each model's summary under its name. A note that all of them have is given once."""
    first, *others = fits.values()
    shared = [note for note in first.notes if all(note in fit.notes for fit in others)]
    named = [[f"== {name} ==", summary(fit, shared)] for name, fit in fits.items()]
    return _joined([*named, _notes(shared, "Notes on every model")])


def summary(fit: Result, given_elsewhere: Sequence[str] = (), whole: bool = False) -> str:
    heading = _wrapped(wording.sentence_case(wording.what_was_fitted(fit)))
    for label, text in wording.facts(fit).items():
        heading += _wrapped(text, f"  {label:<11}")
    sections = (
        heading,
        *map(_laid_out, coefficient_tables(fit, math.inf if whole else MOST_COEFFICIENTS, whole)),
        *map(_laid_out, contrast_tables(fit)),
        _laid_out(groups.variances(fit)),
        _laid_out(tables.best_models(fit, MOST_MODELS)),
        _laid_out(tables.term_support(fit, len(fit._record.blueprint.terms) if whole else MOST_COEFFICIENTS)),
        _laid_out(tables.nearby(fit, NEIGHBOURS) if fit.spec["select"] else None),
        _laid_out(tables.validation(fit)) + _stability(fit),
        _notes([note for note in fit.notes if note not in given_elsewhere]),
    )
    return _joined(sections)


def evaluation_summary(fit: Result, found: Evaluation) -> str:
    heading = _wrapped(f"External validation of {fit.name}: {wording.what_was_fitted(fit)}")
    for label, text in wording.evaluation_facts(fit, found).items():
        heading += _wrapped(text, f"  {label:<11}")
    exhibits = tables.evaluation(found), tables.confusion(fit, found.rows, "these rows")
    return _joined([heading, *map(_laid_out, exhibits), _notes([*found.notes, *found.reading])])


def comparison_summary(comparison: Comparison) -> str:
    return _joined([*map(_laid_out, tables.comparisons(comparison)), _notes(comparison.notes)])


def side_by_side_summary(table: SideBySide, notes: Sequence[str]) -> str:
    """Limits go under their estimates, and models that do not fit across the screen go on below."""
    names = [""]
    columns = [[printable(model)] for model in table.models]
    for line in (*table.headings, *table.estimates, *table.fit):
        names.append(printable(wording.shortened(line.name, LINE_WIDTH // 3)))
        has_limits = any(cell.limits for cell in line.cells)
        if has_limits:
            names.append("")
        for column, cell in zip(columns, line.cells, strict=True):
            column.append(printable(wording.shortened(cell.text, LINE_WIDTH // 3)))
            if has_limits:
                column.append(cell.limits)
    widest = max(map(_width, names))
    margin = [f"  {name}{' ' * (widest - _width(name))}" for name in names]
    blocks = [margin]
    for column in columns:
        width = 2 + max(map(_width, column))
        if blocks[-1] is not margin and _width(blocks[-1][0]) + width > LINE_WIDTH:
            blocks.append(margin)
        blocks[-1] = [
            row + " " * (width - _width(cell)) + cell for row, cell in zip(blocks[-1], column, strict=True)
        ]
    return _joined([*([row.rstrip() for row in block] for block in blocks), _notes([*table.notes, *notes])])


def _joined(sections: Iterable[list[str]]) -> str:
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _wrapped(text: str, first: str = "") -> list[str]:
    wrapper = textwrap.TextWrapper(LINE_WIDTH, first, " " * len(first), break_on_hyphens=False)
    return wrapper.wrap(printable(text))


def _notes(sentences: Sequence[str], title: str = "Notes") -> list[str]:
    return [title, *(line for note in sentences for line in _wrapped(note, "  - "))] if sentences else []


def _laid_out(table: Exhibit | None) -> list[str]:
    if table is None:
        return []
    columns = []
    for heading, cells in table.figures.items():
        texts = [
            printable(heading),
            *(cell + " " * pad for cell, pad in zip(cells, tables.padding(cells), strict=True)),
        ]
        longest = max(map(len, texts))
        columns.append([text.rjust(longest) for text in texts])
    room = max(LINE_WIDTH - 2 - sum(2 + len(column[0]) for column in columns), SHORTEST_CUT)
    names = ["", *(wording.shortened(name, room) for name in table.names)]
    widest = max(map(_width, names))
    columns.insert(0, [name + " " * (widest - _width(name)) for name in names])
    if table.remarks:
        columns.append([table.remarks[0], *table.remarks[1]])
    rows = (f"  {'  '.join(row)}".rstrip() for row in zip(*columns, strict=True))
    return [*_wrapped(table.title), *rows, *_wrapped(table.footnote, "  ")]


def _width(text: str) -> int:
    """Count a terminal's cells, of which an East Asian character takes two and a combining accent none."""
    spacing = (character for character in text if not unicodedata.combining(character))
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in spacing)


def _stability(fit: Result) -> list[str]:
    if not fit.validation or not wording.measures_selection(fit):
        return []
    frequency = tables.free_terms(fit, fit.validation.stability["frequency"])
    frequency = frequency.sort_values(ascending=False, kind="stable")
    shares = (f"{term} {share:.0%}" for term, share in frequency[frequency > 0].items())
    terms = listing(shares, MOST_STABLE_TERMS) or "no term"
    return _wrapped(f"Chosen in {counted(fit.validation.resamples, 'resample')}: {terms}.", "  ")
