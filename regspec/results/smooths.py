"""In a fit's tables, one row for each smooth takes the place of its line's and its curve's."""

import numpy as np
import pandas as pd

from regspec.arrays import Bools, Floats, Ints
from regspec.inference.smooths import SmoothTable
from regspec.results.record import Record

# Where each class has its own slopes, a smooth's row is for the curves of them all.
EVERY_CLASS = "(all)"


def of_table(record: Record) -> SmoothTable | None:
    """Return the smooths of the fit that `table()` shows."""
    return record.errors.smooths if record.errors else record.smooths


def replaced_terms(record: Record, smooths: SmoothTable | None) -> list[int]:
    """Return the curves and the straight lines that these smooths stand for."""
    if smooths is None:
        return []
    return [term for pair in record.blueprint.smooths_among(smooths.terms.tolist()).items() for term in pair]


def has_own_row(record: Record, smooths: SmoothTable | None, columns: Ints) -> Bools:
    """Say whether each column is listed by itself. An intercept's column is −1."""
    return ~np.isin(record.blueprint.term_of(columns), replaced_terms(record, smooths))


def frame(record: Record, smooths: SmoothTable) -> pd.DataFrame:
    """Return a row for each smooth, with those of `edf`, `statistic`, `df` and `p` that it has."""
    figures = {"edf": smooths.edf, "statistic": smooths.statistic, "df": smooths.df, "p": smooths.p}
    names = [record.blueprint.term_names[term] for term in smooths.terms]
    return pd.DataFrame({name: values for name, values in figures.items() if values is not None}, names)


def after_coefficients(
    record: Record, coefficients: dict[str, Floats], index: pd.Index, smooths: SmoothTable
) -> pd.DataFrame:
    """Return a table of the other coefficients' figures, followed by the smooths."""
    headings = [*coefficients, "edf"]
    figures = np.full((len(index) + len(smooths.terms), len(headings)), np.nan)
    figures[: len(index), :-1] = np.column_stack(list(coefficients.values()))
    # A smooth's df is left out, since in this table that heading is for Student's.
    for heading, values in (("edf", smooths.edf), ("statistic", smooths.statistic), ("p", smooths.p)):
        if values is not None:
            figures[len(index) :, headings.index(heading)] = values
    names = [record.blueprint.term_names[term] for term in smooths.terms]
    if index.nlevels == 1:
        return pd.DataFrame(figures, [*index, *names], headings)
    rows = [*index, *((EVERY_CLASS, name) for name in names)]
    return pd.DataFrame(figures, pd.MultiIndex.from_tuples(rows, names=index.names), headings)


def among_tests(record: Record, tests: pd.DataFrame, smooths: SmoothTable) -> pd.DataFrame:
    """Return the tests of the other terms with those of the smooths, in the order of the formula."""
    names = record.blueprint.term_names
    others = tests.drop([names[term] for term in replaced_terms(record, smooths)], errors="ignore")
    both = pd.concat([others, frame(record, smooths)])
    return both.loc[[name for name in names if name in both.index]]
