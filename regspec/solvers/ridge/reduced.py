"""A design as ridge, pcr and pls work on it: with its penalty weights, and compressed if it is wide."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

from regspec.errors import DataError
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Split
from regspec.problem.penalty import Objective, PenaltyWeights
from regspec.problem.rows import Rows
from regspec.solvers.ridge.compression import Compression, compressible
from regspec.solvers.ridge.partialled import Partialled


def in_memory(design: Design) -> Rows:
    if not isinstance(design, Rows):
        raise DataError(f"This method needs the rows in memory for a {design.family.name} response.")
    return design


@dataclass(eq=False)
class Reduced:
    """What a path and its chosen model share. It is handed its design, so as not to keep that alive."""

    weights: PenaltyWeights
    compression: Compression | None
    _system: Partialled | None = None

    def design(self, original: Design) -> Design:
        return self.compression.rows if self.compression else original

    def system(self, original: Design) -> Partialled:
        self._system = self._system or Partialled.of(self.design(original), self.weights)
        return self._system

    def expanded(self, original: Design, coefficients: Coefficients) -> Coefficients:
        return (
            self.compression.expanded(in_memory(original), coefficients) if self.compression else coefficients
        )


_known: WeakKeyDictionary[Design, dict[tuple[Objective, bool], Reduced]] = WeakKeyDictionary()


def reduced(design: Design, objective: Objective, precise: bool = False) -> Reduced:
    known, key = _known.setdefault(design, {}), (objective, precise)
    if key not in known:
        weights = objective.weights(design)
        compression = (
            Compression.of(in_memory(design), weights, precise=precise) if compressible(design) else None
        )
        known[key] = Reduced(compression.weights if compression else weights, compression)
    return known[key]


def reduced_split(design: Design, objective: Objective, split: Split) -> tuple[Split, Design, PenaltyWeights]:
    """The split, its training set and that set's own weights, all compressed if the design is wide."""
    training = split.training()
    weights = objective.weights(training)
    if not compressible(design):
        return split, training, weights
    compression = Compression.of(in_memory(design), weights, split.held_rows)
    assert split.held_rows is not None
    split = compression.split(split.held_rows)
    return split, split.training(), compression.weights
