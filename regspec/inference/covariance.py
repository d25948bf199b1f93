"""The covariance of one unpenalised model's coefficients."""

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.errors import DataError
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.families import GAUSSIAN
from regspec.solvers.likelihood.newton import information_columns
from regspec.solvers.linalg.blocks import Block, parameters_of, summed
from regspec.solvers.linalg.r_factor import factor, gram, inverse

# A row whose leverage is this close to 1 is fitted exactly, whatever its outcome.
FULL_LEVERAGE = 1e-8


def covariance(
    design: Design, coefficients: Coefficients, robust: bool = False, clusters: Ints | None = None
) -> Floats:
    """Over the intercept, if any, and `coefficients.columns`. NaN where no degrees of freedom are left.

    `robust` gives HC3 (MacKinnon and White, 1985). `clusters` numbers the rows of a design in memory from
    0, and gives the sandwich of Liang and Zeger (1986) times G/(G − 1) for G clusters and, for gaussian
    models, times (n − 1)/(n − rank): the defaults of vcovCL in R's sandwich.
    """
    beta, columns, family = parameters_of(design, coefficients), coefficients.columns, design.family
    if not len(beta):
        return np.zeros((0, 0))
    spare = design.n - len(beta)
    if family is GAUSSIAN and spare <= 0:
        return np.full((len(beta), len(beta)), np.nan)
    root = inverse(factor(design, columns, information_columns(family, beta)))
    if clusters is not None:
        correction = (design.n - 1) / spare if family is GAUSSIAN else 1.0
        return correction * root @ _cluster_meat(design, columns, beta, root, clusters) @ root.T
    dispersion = float(design.deviances(coefficients)[0]) / spare if family is GAUSSIAN else 1.0
    if not robust:
        return dispersion * gram(root)

    def meat(block: Block) -> Floats:
        mean, whitened = family.mean(block.link(beta)), root.T @ block.x
        each = block.weights / block.counts
        curvature = each * family.variance(mean)
        slack = 1 - curvature * np.einsum("ij,ij->j", whitened, whitened)
        squares = (each * (block.y - mean) / np.maximum(slack, FULL_LEVERAGE)) ** 2
        # HC3 is 0/0 for a row that is fitted exactly, so the model's own variance stands in for it.
        squares = np.where(slack > FULL_LEVERAGE, squares, dispersion * curvature)
        return gram(whitened * np.sqrt(block.counts * squares))

    return root @ summed(design, columns, meat) @ root.T


def _cluster_meat(design: Design, columns: Ints, beta: Floats, root: Floats, clusters: Ints) -> Floats:
    from scipy.sparse import csr_array

    count = np.count_nonzero(np.bincount(clusters))
    if count < 2:
        raise DataError("Standard errors by cluster need at least two clusters, and cluster= gives one.")

    def scores(block: Block) -> list[tuple[Ints, Floats]]:
        residuals = block.weights * (block.y - design.family.mean(block.link(beta)))
        present, member = np.unique(clusters[block.span], return_inverse=True)
        return [(present, csr_array((residuals, (member, np.arange(len(member))))) @ block.x.T)]

    totals = np.zeros((clusters.max() + 1, len(beta)))
    for present, part in summed(design, columns, scores):
        totals[present] += part
    return gram(root.T @ totals.T) * (count / (count - 1))
