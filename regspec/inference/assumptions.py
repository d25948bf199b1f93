"""An assumption, such as proportional hazards, is tested for each term and for all together."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from regspec.arrays import Floats
from regspec.estimators.covariance.rule import independent_parts, rule_for
from regspec.problem.coefficients import Coefficients
from regspec.problem.rows import Rows
from regspec.responses.score_tests import ALL_TERMS
from regspec.solvers.linalg.r_factor import dense


def assumption_tests(fits: Iterable[tuple[Rows, Coefficients]], smooths: Mapping[int, int]) -> pd.DataFrame:
    """Return the tests of one fit, or those of several imputations' fits pooled."""
    from scipy.special import chdtrc

    tables = [_chi_squares(rows, model, smooths) for rows, model in fits]
    table = tables[0]
    df = table["df"].to_numpy()
    if len(tables) == 1:
        return table.assign(p=chdtrc(df, table["statistic"]))
    statistics = np.array([own["statistic"] for own in tables])
    return table.assign(statistic=statistics.mean(axis=0), p=_pooled_p_values(statistics, df))


def _chi_squares(rows: Rows, model: Coefficients, smooths: Mapping[int, int]) -> pd.DataFrame:
    """Rows that are weighted, clustered or ordered get the robust variance of the score."""
    departures = rows.response.departures(rows, model).along_curves(rows.layout, model)
    kind = rule_for(rows.sampling, rows.family, overdispersed=False).kind
    units = np.inf
    if kind != "classical" and departures.variance.any():
        parts = dense(independent_parts(rows, kind, departures.row_scores().T))
        departures = replace(departures, variance=parts.T @ parts)
        units = len(parts)
    tested = departures.by_term(rows.layout, smooths) | {ALL_TERMS: np.arange(len(departures.score))}
    results = [departures.chi_square(own) for own in tested.values()]
    table = pd.DataFrame(results, list(tested), ["statistic", "df"])
    # With no more clusters than scores, the statistic is the same whatever the data.
    table.loc[(table["df"] == 0) | (table["df"] >= units - 1), "statistic"] = np.nan
    return table


def _pooled_p_values(statistics: Floats, df: Floats) -> Floats:
    """Pool χ² statistics, which are imputations by tests, by D₂ of Li, Meng, Raghunathan and Rubin (1991)."""
    from scipy.special import fdtrc

    count = len(statistics)
    increase = np.maximum((1 + 1 / count) * np.sqrt(statistics).var(axis=0, ddof=1), 1e-5)
    f = (statistics.mean(axis=0) / df - (count + 1) / (count - 1) * increase) / (1 + increase)
    denominator_df = df ** (-3 / count) * (count - 1) * (1 + 1 / increase) ** 2
    return fdtrc(df, denominator_df, np.maximum(f, 0))
