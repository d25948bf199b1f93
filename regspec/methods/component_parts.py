"""This gives a model's components the scale and sign of R's pls package, with loadings and importance."""

from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.errors import DataError
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.loadings import Loadings
from regspec.problem.rows import Rows


class ComponentParts(NamedTuple):
    loadings: Loadings
    components: Coefficients  # each as a model, whose prediction is its score
    design: Design  # the one that they are models of

    def scores(self) -> Floats:
        """Return components by rows. A row that was imputed several times has the mean of its scores."""
        rows = self.design
        if not isinstance(rows, Rows):
            raise DataError("Scores need the rows together in memory, and this data is in parts.")
        scores = self.components.slopes @ rows.x.T + self.components.intercepts[:, None]
        if (origin := rows.sampling.copy_of) is None:
            return scores
        sums = np.array([np.bincount(origin, own * rows.counts) for own in scores])
        return sums / np.bincount(origin, rows.counts)


def component_parts(
    design: Design,
    components: Coefficients,
    free: Ints,
    scale: Floats,
    variance_shares: Floats,
    gains: Floats | None,
) -> ComponentParts:
    """Describe uncorrelated components of variance 1, which are made of the `free` columns over `scale`.

    `gains` has what each component takes off the deviance. It is None for principal components, which have
    no sign of their own, so that the largest loading of each is made positive.
    """
    slopes = components.dense(design.p)
    # Each component's weights, of length 1, are the part of its direction that the earlier ones lack.
    weights, triangle = np.linalg.qr((slopes[:, free] * scale).T)
    deviations = 1 / np.abs(triangle.diagonal())
    centres = design.marginals()[0][:-1] if design.layout.intercept else np.zeros(design.p)
    intercepts = -slopes @ centres

    def products(rows: Rows) -> Floats:
        return ((slopes @ rows.x.T + intercepts[:, None]) * rows.weights) @ rows.x

    values = (design.total(products)[:, free] / design.weight / scale).T / deviations
    if gains is None:
        signs = np.sign(values[np.abs(values).argmax(axis=0), np.arange(len(deviations))])
        vip = None
    else:
        signs = np.ones(len(deviations))
        vip = np.sqrt(len(free) * weights**2 @ gains / gains.sum())
    multipliers = signs * deviations
    scaled = Coefficients(intercepts * multipliers, np.arange(design.p), slopes * multipliers[:, None])
    return ComponentParts(Loadings(free, values * signs, variance_shares, vip), scaled, design)
