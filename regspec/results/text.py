"""The printed summary of a fit. It is plain ASCII but for the user's own names, and fits a screen."""

import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from regspec.errors import counted, listing, printable
from regspec.results import wording
from regspec.results.fit import Fit
from regspec.results.wording import figure, p_value

WIDTH = 100
MOST_COEFFICIENTS = 25
MOST_STABLE_TERMS = 12
NEIGHBOURS = 2  # candidates shown on each side of the chosen one
LONGEST_NAME = 48


def summary(fit: Fit) -> str:
    sections = (_heading(fit), _coefficients(fit), _nearby(fit), _validation(fit), notes(fit.notes))
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def wrapped(text: str, first: str = "") -> list[str]:
    return textwrap.TextWrapper(WIDTH, first, " " * len(first), break_on_hyphens=False).wrap(printable(text))


def notes(sentences: Sequence[str]) -> list[str]:
    return ["Notes", *(line for note in sentences for line in wrapped(note, "  - "))] if sentences else []


def columns(cells: Mapping[str, Sequence[str]], left: Sequence[str] = ("",)) -> list[str]:
    """A table under its headings. Columns are aligned right, but for those named in `left`."""
    padded = []
    for heading, values in cells.items():
        texts = [printable(text) for text in (heading, *values)]
        width = max(map(len, texts))
        padded.append([text.ljust(width) if heading in left else text.rjust(width) for text in texts])
    return [f"  {'  '.join(row)}".rstrip() for row in zip(*padded, strict=True)]


def figures(table: pd.DataFrame) -> dict[str, list[str]]:
    names = [name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 3]}..." for name in table.index]
    return {"": names} | {str(k): [(p_value if k == "p" else figure)(v) for v in table[k]] for k in table}


def _heading(fit: Fit) -> list[str]:
    spec, chosen, record = fit.spec, fit.chosen, fit.record
    title = wording.what_was_fitted(fit)
    facts = {
        "Formula": textwrap.shorten(spec.formula, 3 * WIDTH),
        "Data": wording.sample_size(fit) + (f" of {record.source}" if record.source else ""),
        "Event": wording.event(fit),
    }
    if spec.method:
        by = f", by {wording.how_chosen(spec.criterion)}" if spec.criterion else ""
        facts["Chosen" if by else "Model"] = wording.what_was_chosen(fit) + by
    if spec["penalty"]:
        facts["Minimised"] = wording.objective(spec, chosen["alpha"])
    shown = ("R2", "adjR2", "AIC", "BIC") if fit.family == "gaussian" else ("deviance", "AIC", "BIC")
    facts["Fit"] = ", ".join(f"{name} {figure(chosen[name], 5)}" for name in shown if name in chosen)
    lines = (line for label, text in facts.items() for line in wrapped(text, f"  {label:<11}"))
    return [*wrapped(title[0].upper() + title[1:]), *lines]


def _coefficients(fit: Fit) -> list[str]:
    table, title = fit.table().drop(columns="statistic", errors="ignore"), "Coefficients"
    if ratios := [name for name in table if name.endswith(("_lower", "_upper"))]:  # type: ignore[attr-defined]
        table = table.drop(columns=["lower", "upper"]).rename(
            columns=dict(zip(ratios, ("lower", "upper"), strict=True))
        )
    table = table.rename(columns={"lower": "2.5%", "upper": "97.5%"})
    if len(table) > MOST_COEFFICIENTS:
        title += f" (the first {MOST_COEFFICIENTS} of {len(table):,}; fit.table(), --json and --out have all)"
    if table.empty:
        return ["The model has no coefficients."]
    return [
        title,
        *columns(figures(table.head(MOST_COEFFICIENTS))),
        *wrapped(wording.inference_caveat(fit), "  "),
    ]


def _nearby(fit: Fit) -> list[str]:
    path, chosen, criterion = fit.record.path, fit.record.chosen, fit.spec.criterion
    count = len(path["size"])
    if count == 1:
        return []
    # Neighbours on a fine grid are all but the same model.
    stride = 1 + count // 25 if "lambda" in path else 1
    steps = chosen + stride * np.arange(-NEIGHBOURS, NEIGHBOURS + 1)
    rows = steps[(steps >= 0) & (steps < count)]
    if "alpha" in path:
        rows = rows[path["alpha"][rows] == path["alpha"][chosen]]
    headings = {name: name for name in ("lambda", "components", "size", "deviance") if name in path}
    if fit.family == "gaussian":
        headings["deviance"] = "RSS"
    headings |= {"score": wording.criterion_name(criterion) if criterion else "", "score_se": "se"}
    cells = {"": [">" if row == chosen else "" for row in rows]}
    for name, heading in headings.items():
        if not np.isnan(path[name][rows]).all():
            cells[heading] = [figure(value, 6 if name == "score" else 4) for value in path[name][rows]]
    if "terms" in path:
        cells["against the chosen"] = [_changes(fit, row) for row in rows]
    return [f"Nearby candidates ({count:,} in all)", *columns(cells, left=("", "against the chosen"))]


def _changes(fit: Fit, row: int) -> str:
    path, names = fit.record.path, fit.record.blueprint.term_names
    here, chosen = path["terms"][row], path["terms"][fit.record.chosen]
    changes = [f"-{names[term]}" for term in np.setdiff1d(chosen, here)]
    changes += [f"+{names[term]}" for term in np.setdiff1d(here, chosen)]
    unproven = " (best seen)" if "proven" in path and not path["proven"][row] else ""
    return textwrap.shorten(" ".join(changes), 55, placeholder=" ...") + unproven


def _validation(fit: Fit) -> list[str]:
    if not (validation := fit.validation):
        return []
    lines = [*wrapped(f"Validation of the whole recipe, by {wording.validation_method(fit)}")]
    lines += columns(figures(validation.metrics))
    frequency = validation.stability.get("frequency", pd.Series()).sort_values(ascending=False, kind="stable")
    if fit.spec.method and validation.resamples > 1 and frequency.min() < 1:
        shares = (f"{term} {share:.0%}" for term, share in frequency[frequency > 0].items())
        terms = listing(shares, MOST_STABLE_TERMS) or "no term"
        lines += wrapped(f"Chosen in {counted(validation.resamples, 'resample')}: {terms}.", "  ")
    return lines
