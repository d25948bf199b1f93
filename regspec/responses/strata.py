"""Strata are groups of rows that are compared only among themselves."""

import numpy as np

from regspec.arrays import Ints
from regspec.data.columns import Labels
from regspec.errors import DataError, listing
from regspec.language.syntax import Expr, Text
from regspec.responses.reading import Cells

# For each stratum, its label in each of the variables.
StratumLabels = tuple[tuple[str, ...], ...]


def strata_in(variables: tuple[Expr, ...], cells: Cells) -> tuple[Ints, StratumLabels]:
    """Return each row's combination of these variables, and each combination's labels."""
    codes = np.zeros(cells.size, int)
    labels: StratumLabels = ((),)
    for variable in variables:
        value = cells.finite(variable)
        found = value if isinstance(value, Labels) else Labels.of(cells.finite_numbers(variable))
        present, codes = np.unique(codes * len(found.levels) + found.codes, return_inverse=True)
        pairs = (divmod(code, len(found.levels)) for code in present.tolist())
        labels = tuple((*labels[earlier], found.levels[level]) for earlier, level in pairs)
    return codes, labels


def stratum_numbers(variables: tuple[Expr, ...], known: StratumLabels, cells: Cells, strict: bool) -> Ints:
    """Return each row's place among the known strata. Others are an error if `strict`, or come after them."""
    codes, labels = strata_in(variables, cells)
    numbers = {label: at for at, label in enumerate(dict.fromkeys([*known, *labels]))}
    stratum = np.array([numbers[label] for label in labels], int)[codes]
    if strict and variables and (unseen := stratum >= len(known)).any():
        row = int(np.argmax(unseen))
        raise DataError(
            f"The stratum {listing(map(Text, labels[codes[row]]))} at {cells.place(row)} was not in "
            "the training rows, so it has no baseline hazard."
        )
    return stratum
