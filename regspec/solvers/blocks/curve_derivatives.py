"""This differentiates a marginal likelihood in the variances of its curves, with or without random effects.

−2 log L has two parts that depend on those variances: a log determinant, and the least penalised deviance,
rss. Both sets of derivatives come from the curves' columns C, and from the matrix P that weights the rows
once everything random has been integrated out (Searle, Casella and McCulloch, 1992, chapter 6).
"""

from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints


class CurveDerivatives(NamedTuple):
    """Each vector has an entry for each curve's variance, and each matrix a row and a column."""

    of_determinant: Floats
    of_rss: Floats
    second_traces: Floats  # minus the Hessian of the log determinant
    average_information: Floats  # half the Hessian of rss


def members_of(variance_of: Ints) -> Floats:
    """Return a row for each variance, with 1 for each of its columns, given the columns' rising numbers."""
    count = variance_of[-1] + 1 if len(variance_of) else 0
    return (variance_of == np.arange(count)[:, None]).astype(float)


def curve_derivatives(
    members: Floats, information: Floats, with_fixed: Floats, scores: Floats
) -> CurveDerivatives:
    """Return the derivatives, given C′PC as `information` and C′P times the residuals as `scores`.

    `with_fixed` is C′P times a P-orthonormal basis of any fixed columns that are fitted and not integrated
    out. Scaling a curve's columns by c gives the derivatives in its variance divided by c².
    """
    by_curve = members * scores
    through_fixed = by_curve @ with_fixed
    return CurveDerivatives(
        of_determinant=members @ information.diagonal(),
        of_rss=-(by_curve @ scores),
        second_traces=members @ (information * information) @ members.T,
        average_information=by_curve @ information @ by_curve.T - through_fixed @ through_fixed.T,
    )
