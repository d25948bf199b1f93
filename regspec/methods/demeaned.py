"""With absorbed factors, any least-squares method is given the demeaned rows, and so is each fold."""

from dataclasses import dataclass

from regspec.arrays import Bools
from regspec.methods.component_parts import ComponentParts
from regspec.methods.method import Method, Need
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Split
from regspec.solvers.absorbed.rows import AbsorbedNumbers
from regspec.solvers.path import Counterparts, Path, Solution


@dataclass(frozen=True)
class Demeaned(Method):
    method: Method

    @property
    def needs(self) -> tuple[Need, ...]:
        return self.method.needs

    def path(self, design: Design) -> Path:
        return self.method.path(_within(design))

    def solution(self, design: Design, path: Path, index: int) -> Solution:
        return self.method.solution(_within(design), path, index)

    def counterparts(self, design: Design, path: Path, split_count: int) -> Counterparts:
        counterparts = self.method.counterparts(_within(design), path, split_count)

        def fit(split: Split) -> tuple[Split, Coefficients]:
            training = _within(split.training())
            return counterparts.fit(Split(lambda: training, lambda: _within(split.held()), None))

        return Counterparts(fit, counterparts.threaded)

    def extended(self, design: Design, path: Path, best: int) -> Path | None:
        return self.method.extended(_within(design), path, best)

    def parts(self, design: Design, path: Path, index: int) -> ComponentParts:
        return self.method.parts(_within(design), path, index)

    def first_terms(self, design: Design, count: int) -> Bools:
        return self.method.first_terms(_within(design), count)


def _within(design: Design) -> Design:
    assert isinstance(design, AbsorbedNumbers)
    return design.within
