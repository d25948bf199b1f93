"""The data of a search as its compiled refits see it, and how they number coefficients.

A model is a list of `members`: the numbers of the coefficients that it estimates. With E equations, member
E·j + k is the coefficient of column j in equation k. The intercepts belong to the column INTERCEPT, so theirs
are the negative numbers. With one equation, as in a GLM, a member is simply the number of a column.

The linear predictor η is flat: all the rows of the first equation, then all those of the second, and so on.
"""

from typing import NamedTuple

from regspec.arrays import Floats, Ints
from regspec.families.curvature import CurvatureDecay
from regspec.families.loss import CompiledLoss
from regspec.runtime.compiling import inlined, subroutine

INTERCEPT = -1

# A fit's `state` is a matrix with these rows, each as long as the loss's `width`.
ETA = 0  # the linear predictor, with its offset
RESIDUAL = 1  # the loss's negative gradient at η
CHANGE = 2  # what a Newton step would add to η
RISING_RATE = 3  # how fast each row's curvature can decay as its η rises
FALLING_RATE = 4  # the same as its η falls
CURVATURE = 5  # the loss's own state, which opens with the curvature at η
STATE_ROWS = 6


class RefitData(NamedTuple):
    """Everything that stays the same from one refit to the next. Kernels never write to it."""

    loss: CompiledLoss
    x: Floats  # columns by rows
    offset: Floats
    equations: int
    shared_slopes: bool  # each slope enters every equation, as in proportional odds
    decay: CurvatureDecay
    total_weight: float
    margins: Ints  # `Loss.margins`, as two rows; empty if no model can separate all the rows


@inlined
def enters(data: RefitData, member: int, equation: int) -> bool:
    """Return whether this coefficient is part of this equation."""
    if data.shared_slopes and member >= 0:
        return True
    return member % data.equations == equation


@subroutine
def linear_predictor(data: RefitData, members: Ints, beta: Floats, out: Floats) -> None:
    """Write Xβ, with no offset, to `out`. `beta` has a value for each member."""
    rows = len(data.offset)
    for i in range(rows * data.equations):
        out[i] = 0.0
    for position in range(len(members)):
        coefficient = beta[position]
        column = members[position] // data.equations
        for equation in range(data.equations):
            if not enters(data, members[position], equation):
                continue
            target = out[equation * rows :]
            if column == INTERCEPT:
                for i in range(rows):
                    target[i] += coefficient
            else:
                source = data.x[column]
                for i in range(rows):
                    target[i] += coefficient * source[i]
