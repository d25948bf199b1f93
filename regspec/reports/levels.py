"""This makes a table of the levels of a model's factors."""

from contextlib import suppress

import pandas as pd

from regspec.errors import RegspecError
from regspec.reports.tables import Exhibit
from regspec.results import parameters
from regspec.results.result import Result

# More columns of 0s and 1s than this are markers of some kind, and not the arms or groups of a study.
MOST_BINARY_COLUMNS = 20


def levels_table(fit: Result, most: int) -> Exhibit | None:
    """Name each factor's baseline and, where the fit has its rows, count those of each level.

    A factor that does not fit in `most` rows has only its first level.
    """
    blueprint = fit._record.blueprint
    terms = parameters.tabled_terms(fit._record)
    factors = parameters.factors_among(blueprint, terms)
    counts = {factor: pd.DataFrame(index=list(levels)) for factor, levels in factors.items()}
    with_factors = [term for term in terms if any(variable in factors for variable in blueprint.terms[term])]
    with suppress(RegspecError):
        counted = [*with_factors[:most], *_binary_terms(fit, terms)]
        counts = fit._live("Counting levels").level_counts(counted)
    if not counts:
        return None
    baselines = parameters.baselines(blueprint, terms)
    parts = []
    roles: list[str] = []
    footnote = ""
    for factor, table in list(counts.items())[:most]:
        if len(roles) + len(table) > most:
            table = table[:1]
            footnote = "A factor that is too long to list has only its first level here."
        roles += ["baseline" if level == baselines.get(factor) else "" for level in table.index]
        form = "{}[{}]" if factor in factors else "{} = {}"
        parts.append(table.set_axis([form.format(factor, level) for level in table.index]))
    whole = pd.concat(parts)
    figures = {str(heading): [f"{count:.0f}" for count in whole[heading]] for heading in whole}
    return Exhibit("Levels of the factors", list(whole.index), figures, footnote, ("", roles))


def _binary_terms(fit: Result, terms: list[int]) -> list[int]:
    """Return those that are a column of two numbers, as the arm of a trial often is."""
    binary = {(name,) for name in parameters.binary_columns(fit._record_with("profile"))}
    found = [term for term in terms if fit._record.blueprint.terms[term] in binary]
    return found if len(found) <= MOST_BINARY_COLUMNS else []
