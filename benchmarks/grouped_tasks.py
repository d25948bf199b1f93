"""These jobs time random effects. A peer's matrix has the numeric columns, and then each factor's codes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from benchmarks.samples import Sample
from benchmarks.tasks import Answer, Task, relative_gap


@dataclass(frozen=True)
class GroupedRecipe:
    """This draws rows in the groups of crossed factors, which are named g0, g1 and so on."""

    n: int
    p: int
    levels: tuple[int, ...]
    family: str = "gaussian"
    slope: bool = False  # whether the slope of x0 varies with the first factor
    seed: int = 0

    def shrunk(self) -> "GroupedRecipe":
        return replace(self, n=300, p=min(self.p, 3), levels=tuple(min(count, 15) for count in self.levels))

    def draw(self) -> Sample:
        rng = np.random.default_rng(self.seed)
        x = rng.standard_normal((self.n, self.p))
        frame = pd.DataFrame(x).add_prefix("x")
        fixed = list(frame)
        truth = np.arange(min(self.p, 5))
        eta = x[:, truth] @ (0.5 * (-0.8) ** truth)
        codes = [rng.permutation(self.n) % count for count in self.levels]
        random = []
        for number, own in enumerate(codes):
            labels = [f"l{level:05}" for level in range(own.max() + 1)]
            frame[f"g{number}"] = pd.Categorical.from_codes(own, labels)
            eta += rng.normal(0, 1 / (1 + number), len(labels))[own]
            random.append(f"(1 | g{number})")
        if self.slope:
            eta += rng.normal(0, 0.5, self.levels[0])[codes[0]] * x[:, 0]
            random[0] = "(1 + x0 | g0)"
        if self.family == "gaussian":
            y = eta + rng.standard_normal(self.n)
        else:
            y = rng.binomial(1, special.expit(eta)).astype(float)
        names = list(frame)
        return Sample(
            self.family,
            f"y ~ {' + '.join([*fixed, *random])}",
            frame.assign(y=y),
            np.column_stack([x, *codes]),
            names,
            np.arange(len(names)),
            truth,
            y,
            np.ones(self.n),
            np.ones(self.n),
            None,
        )


class _Grouped(Task):
    def request(self, sample: Sample) -> dict[str, Any]:
        return super().request(sample) | {"formula": sample.formula, "names": sample.names}


@dataclass(frozen=True)
class MixedFit(_Grouped):
    """The answer is the standard errors. glmm is given so many nodes, and lme4 uses Laplace's method."""

    nodes: int = 1

    largest_gap = 0.02  # Laplace's method is that far from the integral

    def clauses(self, sample: Sample) -> str:
        return f"family={sample.family}"

    def finish(self, fit: Any) -> None:
        fit.table()

    def answer(self, fit: Any, sample: Sample) -> Answer:
        return {"values": fit.table()["se"].to_numpy()}


@dataclass(frozen=True)
class MixedBackward(_Grouped):
    """A logistic peer fits the full model alone. lmerTest drops terms by p-value, so nothing is compared."""

    def clauses(self, sample: Sample) -> str:
        return f"family={sample.family} | select=backward"


@dataclass(frozen=True)
class MixedSubsets(_Grouped):
    """The answer is the AICc of each model within 6 of the best."""

    def clauses(self, sample: Sample) -> str:
        return "select=subset(criterion=AICc, within=6)"

    def answer(self, fit: Any, sample: Sample) -> Answer:
        return {"values": fit.models["score"].to_numpy()}

    def gap(self, ours: Answer, theirs: Answer) -> float:
        return relative_gap(ours["values"], theirs["values"][: len(ours["values"])])
