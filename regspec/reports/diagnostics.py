"""The report's table of checks has each term's variance inflation, and its test of the model's assumption."""

import pandas as pd

from regspec.reports.tables import Exhibit
from regspec.reports.wording import figure, p_value
from regspec.responses.score_tests import ALL_TERMS
from regspec.results.result import Result


def diagnostics_table(fit: Result, most: int) -> Exhibit | None:
    stored = fit._stored_diagnostics
    assumption = fit._record.response.assumption
    if "vif" not in stored or (len(stored["vif"]) == 1 and assumption not in stored):
        return None
    factors = stored["vif"]["vif"]
    title = "Checks of each term"
    if len(factors) > most:
        title += f": the {most} most inflated of {len(factors):,}"
        factors = factors.nlargest(most)
    figures = {"VIF": [figure(value, 3) for value in factors]}
    footnote = "VIF is how many times the other terms multiply a term's variance."
    if assumption in stored:
        p: pd.Series = stored[assumption]["p"]
        figures[f"p, proportional {assumption}"] = [*map(p_value, p.reindex(factors.index))]
        if overall := p_value(p[ALL_TERMS]):
            sign = "" if overall.startswith("<") else "= "
            footnote += (
                f" For all terms together, the test of proportional {assumption} gives p {sign}{overall}."
            )
    return Exhibit(title, list(factors.index), figures, footnote)
