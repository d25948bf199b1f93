"""These jobs time absorb=, on panels whose levels are too many to be columns."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.samples import Recipe, Sample
from benchmarks.tasks import Answer, Task


@dataclass(frozen=True)
class Panel(Recipe):
    """Each row has a random level of each factor. A peer finds their codes after the p columns of x."""

    def draw(self) -> Sample:
        rng = np.random.default_rng(self.seed)
        codes = {f"g{k}": rng.integers(levels, size=self.n) for k, levels in enumerate(self.factors)}
        effects = sum(rng.standard_normal(own.max() + 1)[own] for own in codes.values())
        x = rng.standard_normal((self.n, self.p)) + 0.5 * effects[:, None]
        eta = 0.2 * x.sum(axis=1) + 0.3 * effects
        y = rng.poisson(np.exp(eta)) if self.family == "poisson" else eta + rng.standard_normal(self.n)
        columns = pd.DataFrame(x).add_prefix("x").assign(**codes)
        formula = f"y ~ . | family={self.family} | absorb={' + '.join(codes)}"
        terms = np.arange(columns.shape[1])
        ones = np.ones(self.n)
        described = self.family, formula, columns.assign(y=y), columns.to_numpy(), list(columns), terms
        return Sample(*described, terms[: self.p], y, ones, ones, None)

    def shrunk(self) -> Recipe:
        return replace(self, n=600, factors=(30, 5)[: len(self.factors)])


@dataclass(frozen=True)
class Absorbed(Task):
    """The answer is the slopes. Errors are by the first factor: regspec's the jackknife, and fixest's HC1."""

    largest_gap = 1e-5  # fixest demeans to 1e-6

    def clauses(self, sample: Sample) -> str:
        return "cluster=g0"

    def finish(self, fit: Any) -> None:
        fit.table()

    def request(self, sample: Sample) -> dict[str, Any]:
        return super().request(sample) | {"slopes": len(sample.truth), "names": sample.names}

    def answer(self, fit: Any, sample: Sample) -> Answer:
        return {"values": fit.coef.to_numpy()}
