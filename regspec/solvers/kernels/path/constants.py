"""The tuning constants of the path kernel, each with its reason, in the order of the steps in `follow.py`.

None of them defines the answer: a solution is accepted only when it meets the KKT conditions.
"""

# --- Giving up ---

# Iterations at one λ. Only a diagonal Hessian on a badly conditioned problem needs more than a few dozen.
MOST_ITERATIONS = 50_000
# The count of backtracks at which a step has been halved to nothing.
MOST_BACKTRACKS = 60
# Convergence at one λ counts as slow after this many iterations, and a looser tolerance then applies.
SLOW_ITERATIONS = 40
# The kernel returns to Python after this many multiplications, a few tenths of a second, for Ctrl-C.
WORK_PER_CALL = 2e9

# --- Step 1: the gradient ---

# A parabola through this many solutions predicts the next. More would magnify their errors.
REMEMBERED_SOLUTIONS = 3
# The relative error of one product in single precision.
SINGLE_EPSILON = 6e-8
# Single precision may use up this share of the tolerance or, on the way there, of the last violation.
SINGLE_SHARE_OF_TOLERANCE = 0.05
# Its error also stays below this share of the residuals' norm, which keeps seven digits of the loss.
SINGLE_SHARE_OF_RESIDUALS = 2e-7
# A Gram matrix narrower than this stays in the processor's cache, so reading only half of it gains nothing.
LEAST_SYMMETRIC_WIDTH = 200

# --- Step 2: the KKT conditions, and accepting a step ---

# The rounding error of a gradient in double precision, relative to the sizes of the terms that it sums.
GRADIENT_EPSILON = 2e-15
# Two values that differ by less than this share have too few digits left to be subtracted.
CANCELLATION = 1e-7
# A prediction that seems to use less than this share of the tolerance is checked without taking a step.
GOOD_PREDICTION = 0.01
# The objective may rise by this share of its recent fall, since the next secant usually repairs the rise.
NONMONOTONE_SHARE = 0.5
# Unpenalised columns can separate a training set, which leaves the loss flat along them. Steps stay short
# by taking the curvature to be at least this share of such a column's square. The optimum is unchanged.
LEAST_CURVATURE = 1e-7
# Nearly dependent columns have little curvature beyond the ridge's, so damping is at most this share of λ.
MOST_DAMPING = 1e-4
# Damping fades with every so many iterations at one λ, or such columns would crawl towards separation.
DAMPED_ITERATIONS = 50

# --- Step 3: screening ---

# With fewer blocks, or fewer numbers in the matrix, screening costs more than it saves.
LEAST_SCREENED_BLOCKS = 150
LEAST_SCREENED_CELLS = 20_000
# The strong rule's cutoff is λ times this power of the grid's next ratio, so it looks a little ahead.
STRONG_RULE_POWER = 1.5
# On a coarse grid that would take in nearly every block, so the cutoff is at least this share of λ.
LOWEST_CUTOFF = 0.8
# A gradient in single precision is wrong by less than this share of the largest that it could be.
SCREENING_ERROR = 1e-5
# Screening remembers up to this many residuals, while reading them takes less than this share of a pass.
MOST_RESIDUALS = 24
RESIDUALS_SHARE = 0.02
# A working set has room for this multiple of its coefficients and so many more, so it is seldom copied.
GROWTH = 1.25
SPARE_SLOTS = 300

# --- Step 4: the active set and its Hessian ---

# This share of the diagonal is added to it, in double and in single precision. A dependent column then
# enters by a long step along the null space, which ends where another coefficient reaches 0.
JITTER = 1e-12
SINGLE_JITTER = 2e-6
# A column is dependent if the active ones leave less than this share of its square: well above the jitter.
DEPENDENCE = 1e-10
SINGLE_DEPENDENCE = 2e-5
# A dependent column waits until the active ones are this much closer to optimal, so a copy never enters.
DEPENDENT_DELAY = 10.0
# So many blocks may enter a factor at once, beyond a third of its size. Of too many, most leave again.
MOST_ENTRANTS = 12
# The curvature of a short block's norm changes quickly. The block enters the factor afresh once the change
# is this multiple of its whole curvature.
MOST_CURVATURE_DRIFT = 1.0
# Beside a norm's curvature of more than this multiple, the loss's own would be lost to rounding.
MOST_NORM_CURVATURE = 1e6
# Entrants that a concave penalty would make indefinite get up to about this multiple of their diagonal.
MOST_ENTRY_SHIFT = 20.0

# The widest Cholesky factor, which takes 128 MB. A larger active set uses the Hessian's diagonal.
WIDEST_FACTOR = 4000
# Each column of a sparse Hessian takes a whole pass. So in a design of more than SPARSE_WIDTH columns, the
# diagonal is preferred for an active set of more than SPARSE_FACTOR.
SPARSE_WIDTH = 500
SPARSE_FACTOR = 100
# A factor of whole terms ages quickly as their norms change, so the diagonal is preferred beyond this size.
GROUPED_FACTOR = 300
# A factor is given up beyond this many coefficients for each row. The lasso never has so many.
COEFFICIENTS_PER_ROW = 1.6
# With one equation, a new factor saves only about this share of further iterations: entrants cause the rest.
SAVED_BY_RENEWAL = 0.6
# A new factor converges in about this many iterations after the last entrant.
FRESH_ITERATIONS = 2
# A diagonal is cheap, so it is simply renewed after this many values of λ.
DIAGONAL_LIFETIME = 8
# A design with fewer numbers gains nothing from a Hessian in single precision.
LEAST_SINGLE_CELLS = 30_000
# Such a Hessian is given up after this many iterations with no entrant: the problem is too ill-conditioned.
SINGLE_ITERATIONS = 20
# One in double precision costs about this many times as much.
DOUBLE_PRICE = 4.0

# --- Step 5: the step ---

# L-BFGS remembers this many steps to correct a factor. A diagonal is a poorer start, and needs more.
FACTOR_SECANTS = 5
DIAGONAL_SECANTS = 16
# An old factor is scaled by the fall in the rows' curvature since it was made, up to this many times.
MOST_FLATTENING = 10.0
# A secant is ignored if more than this share of its step's square is in blocks that are no longer active.
MOST_INACTIVE_SHARE = 1e-3
# Up to this count of backtracks, a failed step is tried again with the secant that its failure gave.
# Beyond it the Hessian is renewed, and each further backtrack halves the step.
FULL_STEP_BACKTRACKS = 3
# A diagonal keeps its secants up to this count. Without them it would crawl, and so fail again.
SECANT_BACKTRACKS = 20

# --- The dual step, which can replace steps 4 and 5 ---

# Beyond its linear systems, a dual step costs about as much as this many iterations on the diagonal.
DUAL_OVERHEAD = 12
# The largest system, which takes 32 MB.
MOST_DUAL_UNKNOWNS = 2000
# Newton's method on the dual usually needs under ten iterations, so these limits only guard against rounding.
MOST_DUAL_ITERATIONS = 50
MOST_BISECTIONS = 40
# Its line search ends where the slope is within this share of the first: the strong Wolfe condition.
WOLFE_SLOPE = 0.1
# The dual needs a ridge on every coefficient, so an unpenalised one is tied to its present value by this
# share of the least ridge. That is a proximal term, which leaves the optimum unchanged.
PROXIMAL_SHARE = 1e-6
