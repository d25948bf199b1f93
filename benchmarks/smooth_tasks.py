"""These jobs time smooths, beside mgcv's bam."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from benchmarks.samples import Recipe, Sample
from benchmarks.tasks import Answer, Task

SHAPES = (lambda x: np.sin(2 * x), lambda x: 0.4 * x**2, np.abs, lambda x: 0.4 * x, lambda x: -0.3 * x)
COLUMNS_PER_SMOOTH = 9


class _SmoothSample(Sample):
    @property
    def design_bytes(self) -> int:
        return COLUMNS_PER_SMOOTH * self.x.nbytes


@dataclass(frozen=True)
class Curves(Recipe):
    """Of the columns, three have curved effects, two have straight ones, and the rest have none."""

    def draw(self) -> Sample:
        rng = np.random.default_rng(self.seed)
        x = rng.standard_normal((self.n, self.p)).clip(-2.5, 2.5)
        eta = sum(shape(column) for shape, column in zip(SHAPES, x.T, strict=False))
        eta -= eta.mean()
        if self.family == "gaussian":
            y = eta + rng.standard_normal(self.n)
        else:
            y = rng.binomial(1, special.expit(eta)).astype(float)
        columns = pd.DataFrame(x).add_prefix("x")
        terms = np.arange(self.p)
        ones = np.ones(self.n)
        described = self.family, "y ~ s(.)", columns.assign(y=y), x, list(columns), terms
        return _SmoothSample(*described, terms[: len(SHAPES)], y, ones, ones, None)


@dataclass(frozen=True)
class Smooths(Task):
    """The answer is the mean squared residual.

    bam's `discrete` rounds each column, and regspec does not.
    """

    selects: bool = False  # regspec selects forward, and bam shrinks whole smooths with select=TRUE
    discrete: bool = True

    largest_gap = 0.03  # select=TRUE keeps a little of each useless column, and so fits some noise

    def clauses(self, sample: Sample) -> str:
        family = f"family={sample.family}"
        return f"{family} | select=forward" if self.selects else family

    def finish(self, fit: Any) -> None:
        fit.table()

    def answer(self, fit: Any, sample: Sample) -> Answer:
        return {"values": np.mean(fit.residuals.to_numpy() ** 2)}
