"""Ridge, pcr and pls work on a design with its penalty's weights, which is compressed if it is wide."""

from collections.abc import Callable
from weakref import ref

from regspec.errors import DataError
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Split
from regspec.problem.penalty import Penalty, PenaltyWeights
from regspec.problem.rows import Rows
from regspec.runtime.caching import cached_property
from regspec.runtime.jobs import threads
from regspec.runtime.memory import TRIFLING_BYTES, available_bytes
from regspec.solvers.path import Counterparts
from regspec.solvers.ridge.compression import Compression, compressible
from regspec.solvers.ridge.partialled import Partialled

# Fitting a training set takes up to this many square matrices, whose side is the lesser of n and p.
SQUARE_MATRICES = 6


def in_memory(design: Design) -> Rows:
    """Return the design as rows in memory, or raise a DataError if it is in parts."""
    if not isinstance(design, Rows):
        raise DataError(f"This method needs the rows in memory for a {design.family.name} response.")
    return design


class Reduced:
    """This is the costly preparation that a grid, a path and the chosen model all share."""

    def __init__(self, design: Design, weights: PenaltyWeights, compression: Compression | None = None):
        self._original = ref(design)  # weak, since the design keeps this, and a cycle would hold its memory
        self.compression = compression
        self.weights = compression.weights if compression else weights

    @property
    def design(self) -> Design:
        """This is the design to fit, to whose columns `weights` belong: the compressed one, if
        there is one."""
        return self.compression.rows if self.compression else self._original_design

    @property
    def has_moments(self) -> bool:
        """This is false for a sparse design that is too large for either a p × p or an n × n matrix."""
        return self.design.tall or not in_memory(self.design).sparse

    @property
    def is_least_squares(self) -> bool:
        """This says whether ridge can be solved from `system` alone."""
        return self.design.family.quadratic and self.has_moments

    @cached_property
    def system(self) -> Partialled:
        """These are the cross-products of the free columns."""
        return Partialled.of(self.design, self.weights)

    def expanded(self, models: Coefficients) -> Coefficients:
        """Return models of `design` as models of the original columns."""
        if self.compression is None:
            return models
        return self.compression.expanded(in_memory(self._original_design), models)

    @property
    def _original_design(self) -> Design:
        design = self._original()
        assert design is not None
        return design


def reduced(design: Design, penalty: Penalty, precise: bool = False) -> Reduced:
    """Return the design prepared for a ridge penalty. `precise` asks for the slower, surer compression.

    The design keeps the result, for the next call with the same penalty.
    """
    if penalty.pilot is not None:
        return design.once(_prepare, penalty, precise)
    # Penalties compare by identity, for their pilots' sake. Without one, two options decide ridge's weights.
    return design.once(_prepare_by_options, penalty.form, penalty.standardize, precise)


def _prepare_by_options(design: Design, form: str, standardize: bool, precise: bool) -> Reduced:
    return _prepare(design, Penalty(form, 0.0, standardize), precise)


def _prepare(design: Design, penalty: Penalty, precise: bool) -> Reduced:
    weights = penalty.weights(design)
    if not compressible(design):
        return Reduced(design, weights)
    return Reduced(design, weights, Compression.of(in_memory(design), weights, precise=precise))


def reduced_counterparts(
    design: Design, penalty: Penalty, fit: Callable[[Reduced], Coefficients], split_count: int, threaded: bool
) -> Counterparts:
    """Say how each training set is to be prepared, and then given to `fit`.

    Where a wide design shares its matrix with the training sets, the held-out rows are compressed too, and
    the split is scored in that form.
    """

    def prepare_and_fit(split: Split) -> tuple[Split, Coefficients]:
        training = split.training()
        if split.held_rows is None:
            problem = reduced(training, penalty)
            return split, problem.expanded(fit(problem))
        weights = penalty.weights(training)
        if compressible(design):
            compression = Compression.of(in_memory(design), weights, split.held_rows)
            split = compression.split(split.held_rows)
            weights = compression.weights
            del compression  # its expansion holds an n × n matrix that the fit does not need
            training = split.training()
        return split, fit(Reduced(training, weights))

    # Threads multiply the memory, which matters where n is near p.
    if threaded and reduced(design, penalty).has_moments:
        side = min(design.n, design.p) * design.family.predictors
        needed = 8 * SQUARE_MATRICES * side**2 * min(threads(), split_count)
        threaded = needed <= TRIFLING_BYTES or needed <= available_bytes()
    return Counterparts(prepare_and_fit, threaded)
