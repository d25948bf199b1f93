"""A simulated study has every column that a drawn spec may name."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import signal, special

SET_SIZE = 4
# This many of the columns x0, x1, ... have an effect.
TRUE_COLUMNS = 5
CORRELATION = 0.5
SHARE_MISSING = 0.1
# A study that grows keeps at least this many rows for each site, and for each level of region.
ROWS_PER_GROUP = 4
ROWS_PER_LEVEL = 40
GROWTH = 10


@dataclass(frozen=True)
class Study:
    rows: int
    columns: int  # those named x0, x1, ...
    groups: int  # the levels of site
    levels: int  # those of region
    has_gaps: bool
    seed: int

    def __str__(self) -> str:
        return f"{self.rows:,} × {self.columns:,}, {self.groups:,} groups, {self.levels} levels"

    def grown(self, dimension: str) -> "Study":
        """This is the study with ten times as many rows, columns, groups or levels."""
        larger = replace(self, **{dimension: GROWTH * getattr(self, dimension)})
        fewest_rows = max(ROWS_PER_GROUP * larger.groups, ROWS_PER_LEVEL * larger.levels)
        return replace(larger, rows=max(larger.rows, fewest_rows))

    def frame(self) -> pd.DataFrame:
        rng = np.random.default_rng(self.seed)
        frame = self._predictors(rng)
        frame = frame.assign(**_outcomes(rng, self._effect(rng, frame), frame["set"]))
        if self.has_gaps:
            for name in ("x1", "x2", "dose", "region"):
                frame[name] = frame[name].mask(rng.random(self.rows) < SHARE_MISSING)
        return frame

    def _predictors(self, rng: np.random.Generator) -> pd.DataFrame:
        """A matched set lies in one site and one week, and its rows have the same weight."""
        n = self.rows
        chained = signal.lfilter([1], [1, -CORRELATION], rng.standard_normal((n, self.columns)))
        matched_set = np.arange(n) // SET_SIZE
        return (
            pd.DataFrame(chained)
            .add_prefix("x")
            .assign(
                age=rng.normal(55, 10, n),
                dose=rng.gamma(4, 0.5, n),
                arm=rng.choice(["control", "treated"], n),
                region=np.char.add("r", (rng.permutation(n) % self.levels).astype(str)),
                site=matched_set % self.groups,
                rater=rng.integers(max(self.groups // 3, 5), size=n),
                set=matched_set,
                week=matched_set // 2,
                w=rng.lognormal(0, 0.4, n)[matched_set],
                copies=rng.integers(1, 4, n)[matched_set],
                exposure=rng.uniform(0.8, 1.25, n),
            )
        )

    def _effect(self, rng: np.random.Generator, frame: pd.DataFrame) -> np.ndarray:
        slopes = 0.4 * (-0.8) ** np.arange(min(TRUE_COLUMNS, self.columns))
        regions, _ = pd.factorize(frame["region"])
        effect = (
            frame.iloc[:, : len(slopes)] @ slopes
            + 0.5 * np.sin(frame["age"] / 8)
            + 0.2 * frame["dose"]
            + np.where(frame["arm"] == "treated", 0.3, 0)
            + rng.normal(0, 0.2, self.levels)[regions]
            + rng.normal(0, 0.4, self.groups)[frame["site"]]
            + rng.normal(0, 0.2, self.groups)[frame["site"]] * frame["x0"]
            + rng.normal(0, 0.2, frame["rater"].max() + 1)[frame["rater"]]
        )
        return (effect - effect.mean()).to_numpy()


def _outcomes(rng: np.random.Generator, effect: np.ndarray, sets: pd.Series) -> dict[str, np.ndarray]:
    n = len(effect)
    mean = np.exp(0.5 + effect / 2)
    event = rng.exponential(np.exp(-effect))
    censoring = rng.exponential(2, n)
    time = np.minimum(event, censoring)
    is_event = event < censoring
    successes = rng.binomial(8, special.expit(effect))
    utility = pd.Series(effect + rng.gumbel(size=n))
    return {
        "y": effect + rng.standard_t(5, n),
        "amount": rng.gamma(2, mean / 2),
        "claims": rng.gamma(rng.poisson(mean), 0.5),
        "visits": rng.poisson(mean),
        "spread": rng.poisson(rng.gamma(2, mean / 2)),
        "ill": rng.binomial(1, special.expit(effect - 0.7)),
        "hits": successes,
        "misses": 8 - successes,
        "grade": np.digitize(effect + rng.logistic(size=n), [-1, 0, 1]),
        "time": time,
        "days": np.ceil(100 * time),
        "entry": time * rng.uniform(0, 0.5, n),
        "dead": is_event.astype(int),
        "cause": np.where(is_event, rng.choice([1, 1, 2], n), 0),
        "case": (utility == utility.groupby(sets).transform("max")).to_numpy(int),
    }
