"""The validation metrics of a set of predictions, each with its rows' influence on it."""

from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats
from regspec.families.family import Family
from regspec.families.loss import Observed


class Measures(NamedTuple):
    values: Floats  # in the order of the family's `metrics`
    influences: Floats  # metrics by rows


def measure(family: Family, observed: Observed, eta: Floats) -> Measures:
    """`eta` is absolute: see `Family.absolute`."""
    with np.errstate(all="ignore"):
        values, influences = zip(
            *(family.measure(name, observed, eta) for name in family.metrics), strict=True
        )
    return Measures(np.array(values), np.array(influences))
