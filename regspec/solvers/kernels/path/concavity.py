"""The path kernel keeps a concave penalty's negative curvature in its Cholesky factor.

MCP and SCAD are quadratic in pieces. With the right piece's curvature in the factor, a step solves that
piece outright. Without it, a step is that of the reweighted lasso, which converges slowly where the penalty
nearly cancels the loss's curvature. Where it more than cancels, the factor is left nearly singular, so the
step is a long one down the slope, to the end of the piece.

Blocks of several coefficients are left to the secants of L-BFGS.

A *block* is one coefficient, or a group that is penalised together, and a *slot* is a coefficient's place in
the kernel's arrays. `working_set.py` defines those arrays, and `follow.py` has the loop that calls this file.
"""

from regspec.runtime.compiling import bookkeeping
from regspec.solvers.kernels.cholesky import shift_diagonal
from regspec.solvers.kernels.path.working_set import ACTIVE_LIST, BLOCK_OF, SCRATCH, WorkingSet


@bookkeeping
def match_concave_pieces(work: WorkingSet, may_lower: bool) -> None:
    """Shift the factored Hessian's diagonal to suit the piece of the penalty that each coefficient is on.

    It is raised where a coefficient has left the concave piece. If `may_lower`, it is also lowered where one
    is on that piece, as far as leaves the matrix positive definite.
    """
    state = work.state[0]
    for at in range(state.n_active - 1, -1, -1):
        block = work.blocks[work.indices[BLOCK_OF, work.indices[ACTIVE_LIST, at]]]
        wanted = -block.concavity if block.on_concave_piece else 0.0
        change = wanted - block.shift
        if block.stop == block.start + 1 and (change > 0 or (change < 0 and may_lower)):
            made = shift_diagonal(work.factor, state.n_active, at, change, work.vectors[SCRATCH])
            still_on_concave_piece = change < 0 and block.shift < 0
            if not still_on_concave_piece:
                state.n_secants = 0  # secants from another piece would mislead
            if made == change:
                block.shift = wanted
            else:
                block.shift += made
                may_lower = False  # the matrix is now nearly singular
