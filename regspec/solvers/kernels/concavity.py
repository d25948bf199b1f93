"""Keeps a concave penalty's curvature in the factor, so that a step solves the piece that it is on.

Without it a step is that of the reweighted lasso, which converges slowly where the penalty nearly cancels
the loss's curvature. Where it more than cancels, the factor is left nearly singular, and the step is a long
one down the slope, to the end of the piece. Blocks of several coefficients are left to the secants.
"""

from regspec.solvers.kernels.cholesky import shift_diagonal
from regspec.solvers.kernels.lean import bookkeeping
from regspec.solvers.kernels.working_set import MEMBERS, OWNER, SPARE, WorkingSet


@bookkeeping
def shift_factor(work: WorkingSet, lowering: bool) -> None:
    """Raise the diagonal where a coefficient has left the concave piece, and perhaps lower it elsewhere."""
    tally = work.tally[0]
    for at in range(tally.size - 1, -1, -1):
        block = work.blocks[work.indices[OWNER, work.indices[MEMBERS, at]]]
        wanted = -block.concavity * block.curved
        change = wanted - block.shift
        if block.stop == block.start + 1 and (change > 0 or (change < 0 and lowering)):
            made = shift_diagonal(work.upper, tally.size, at, change, work.vectors[SPARE])
            # Secants from another piece would mislead.
            tally.secants *= change < 0 and block.shift < 0
            block.shift = wanted if made == change else block.shift + made
            lowering &= made == change
