"""Loadings say what a model's components are made of."""

from dataclasses import dataclass

from regspec.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Loadings:
    """The kept columns, and any that are constant, take no part in the components."""

    columns: Ints  # rising
    values: Floats  # `columns` by components: each scaled column's regression on each component
    variance_shares: Floats  # by component: its share of those columns' variance
    vip: Floats | None = None  # by column, for pls: the variable importance in projection
