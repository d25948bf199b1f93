"""A user would notice waiting for these jobs. Each is set against one yardstick, a peer's lasso."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

import regspec
from benchmarks.contest import Bench, Contest, size
from benchmarks.measuring import seconds
from benchmarks.results import Result, Rival
from benchmarks.samples import Recipe, Sample

WORDS_IN_A_DOCUMENT = 100
# One row's prediction may take this many times as long as scikit-learn's.
MOST_TIMES_SCIKIT_LEARN = 5


@dataclass(frozen=True)
class Classes(Recipe):
    """The response is one of some unordered classes, each with effects of its own."""

    classes: int = 4

    def draw(self) -> Sample:
        sample = super().draw()
        rng = np.random.default_rng(self.seed + 1)
        effects = 0.5 * rng.standard_normal((len(sample.truth), self.classes))
        y = (sample.x[:, sample.truth] @ effects + rng.gumbel(size=(self.n, self.classes))).argmax(axis=1)
        frame = sample.frame.assign(y=[f"class {k}" for k in y])
        return replace(sample, family="multinomial", formula="y ~ . | family=multinomial", frame=frame, y=y)


@dataclass(frozen=True)
class Text(Recipe):
    """The columns count words, whose frequencies follow Zipf's law. A few tell two labels apart."""

    def draw(self) -> Sample:
        rng = np.random.default_rng(self.seed)
        frequencies = 1 / np.arange(5, self.p + 5)
        rows = np.repeat(np.arange(self.n), WORDS_IN_A_DOCUMENT)
        words = rng.choice(self.p, len(rows), p=frequencies / frequencies.sum())
        x = sparse.csc_array((np.ones(len(rows)), (rows, words)), (self.n, self.p))
        truth = rng.permutation(min(self.p, 500))[: self.true]
        effect = x[:, truth] @ (1.5 * rng.standard_normal(len(truth)))
        y = (effect - effect.mean() > rng.logistic(size=self.n)).astype(int)
        names = [f"x{at}" for at in range(self.p)]
        # The counts go in as whole numbers, for which pandas takes an empty cell to be 0.
        frame = pd.DataFrame.sparse.from_spmatrix(x.astype(int), columns=names).assign(y=y)
        ones = np.ones(self.n)
        described = "binomial", "y ~ . | family=binomial", frame, x, names, np.arange(self.p), truth
        return Sample(*described, y, ones, ones, None)


@dataclass(frozen=True)
class Wait:
    clauses: str
    recipe: Recipe
    yardstick: Contest
    yardsticks: float = 1  # how many the job may take

    def __call__(self, bench: Bench) -> Result:
        sample = bench.draw(self.recipe)

        def fit() -> None:
            regspec.fit(f"{sample.formula} | {self.clauses}", sample.frame, jobs=bench.threads)

        fit()
        return Result(size(sample), seconds(fit), rivals=self.rivals(bench))

    def rivals(self, bench: Bench) -> list[Rival]:
        """Return the yardstick, if its peer is installed."""
        rivals = []
        for peer in filter(bench.has, self.yardstick.targets):
            theirs = bench.draw(self.yardstick.recipe)
            outcome = self.yardstick.outcome(peer, bench, theirs, bench.cap)
            name = f"{peer}, logistic lasso of {size(theirs)}"
            rivals.append(Rival(name, outcome.seconds, 1 / self.yardsticks, outcome.answer is not None))
        return rivals


def predicting_a_row(bench: Bench, recipe: Recipe, terms: int) -> Result:
    """Both sides are given one row of a sparse matrix."""
    from sklearn.linear_model import LogisticRegression

    from regspec.sklearn import SpecClassifier

    sample = bench.draw(recipe)
    x = sparse.csr_array(sample.x)
    row = x[[0]]
    ours = SpecClassifier(f"y ~ . | penalty=lasso(criterion=size({terms}), max={terms})").fit(x, sample.y)
    theirs = LogisticRegression().fit(x, sample.y)
    rival = Rival("scikit-learn", seconds(lambda: theirs.predict_proba(row)), 1 / MOST_TIMES_SCIKIT_LEARN)
    return Result(size(sample), seconds(lambda: ours.predict_proba(row)), rivals=[rival])
