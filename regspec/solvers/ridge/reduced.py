"""A design as ridge, pcr and pls work on it: with its penalty's weights, and compressed if it is wide."""

from collections.abc import Callable
from weakref import WeakKeyDictionary, ref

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
from regspec.solvers.ridge.lbfgs import LBFGS
from regspec.solvers.ridge.partialled import Partialled

# A training set takes up to this many square matrices, of the lesser of n and p.
SQUARES = 6


def in_memory(design: Design) -> Rows:
    if not isinstance(design, Rows):
        raise DataError(f"This method needs the rows in memory for a {design.family.name} response.")
    return design


class Reduced:
    """What a path, its resamples and its chosen model share. It does not keep its design alive."""

    def __init__(self, design: Design, weights: PenaltyWeights, compression: Compression | None = None):
        self._design, self.compression = ref(design), compression
        self.weights = compression.weights if compression else weights

    @property
    def original(self) -> Design:
        design = self._design()
        assert design is not None
        return design

    @property
    def design(self) -> Design:
        return self.compression.rows if self.compression else self.original

    @property
    def has_moments(self) -> bool:
        """False for a sparse design too large for either a p × p or an n × n matrix."""
        return self.design.tall or not in_memory(self.design).sparse

    @cached_property
    def system(self) -> Partialled:
        return Partialled.of(self.design, self.weights)

    @cached_property
    def lbfgs(self) -> LBFGS:
        return LBFGS(in_memory(self.design), self.weights)

    def expanded(self, models: Coefficients) -> Coefficients:
        return self.compression.expanded(in_memory(self.original), models) if self.compression else models


_known: WeakKeyDictionary[Design, dict[object, Reduced]] = WeakKeyDictionary()


def reduced(design: Design, penalty: Penalty, precise: bool = False) -> Reduced:
    # Penalties compare by identity, for their pilots' sake. Without one, two options decide ridge's weights.
    options = penalty if penalty.pilot is not None else (penalty.form, penalty.standardize)
    known, key = _known.setdefault(design, {}), (options, precise)
    if key not in known:
        weights = penalty.weights(design)
        compression = (
            Compression.of(in_memory(design), weights, precise=precise) if compressible(design) else None
        )
        known[key] = Reduced(design, weights, compression)
    return known[key]


def reduced_counterparts(
    design: Design,
    penalty: Penalty,
    fit: Callable[[Reduced, Split], Coefficients],
    split_count: int,
    threaded: bool,
) -> Counterparts:
    """Reduces each training set before it is fitted.

    Where a wide design shares its matrix with the training sets, the split is scored in compressed form.
    """

    def reduce_and_fit(split: Split) -> tuple[Split, Coefficients]:
        training = split.training()
        if split.held_rows is None:
            problem = reduced(training, penalty)
            return split, problem.expanded(fit(problem, split))
        weights = penalty.weights(training)
        if compressible(design):
            compression = Compression.of(in_memory(design), weights, split.held_rows)
            split, weights = compression.split(split.held_rows)
            training = split.training()
        return split, fit(Reduced(training, weights), split)

    # Threads multiply the memory, which matters where n is near p.
    needed = 0.0
    if reduced(design, penalty).has_moments:
        size = min(design.n, design.p) * design.family.predictors
        needed = 8 * SQUARES * size**2 * min(threads(), split_count)
    threaded = threaded and (needed <= TRIFLING_BYTES or needed <= available_bytes())
    return Counterparts(reduce_and_fit, threaded)
