"""The levels of a model's factors, as a table for a reader."""

from contextlib import suppress

import pandas as pd

from regspec.design.terms import Variable
from regspec.errors import RegspecError
from regspec.reports.tables import Exhibit
from regspec.results import parameters
from regspec.results.result import Result


def levels_table(fit: Result, most: int) -> Exhibit | None:
    """Name each factor's baseline and, where the fit has its rows, count those of each level.

    A factor that does not fit in `most` rows has only its first level.
    """
    blueprint = fit.record.blueprint
    terms = parameters.tabled_terms(fit.record)
    factors = parameters.factors_among(blueprint, terms)
    if not factors:
        return None
    counts: dict[Variable, pd.DataFrame] = {}
    with suppress(RegspecError):
        counts = fit._live("Counting levels").level_counts(terms)
    baselines = parameters.baselines(blueprint, terms)
    parts = []
    roles: list[str] = []
    footnote = ""
    for factor, levels in list(factors.items())[:most]:
        table = counts.get(factor, pd.DataFrame(index=list(levels)))
        if len(roles) + len(table) > most:
            table = table[:1]
            footnote = "A factor that is too long to list has only its first level here."
        roles += ["baseline" if level == baselines.get(factor) else "" for level in table.index]
        parts.append(table.set_axis([f"{factor}[{level}]" for level in table.index]))
    whole = pd.concat(parts)
    figures = {str(heading): [f"{count:.0f}" for count in whole[heading]] for heading in whole}
    return Exhibit("Levels of the factors", list(whole.index), figures, footnote, ("", roles))
