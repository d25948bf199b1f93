"""This simulates seeded data, as a frame for regspec and as a ready matrix for the peers."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import signal, sparse, special

from benchmarks.responses import RESPONSES, Response

FOLDS = 10
# Past this many indicator columns a user of glmnet would build a sparse matrix.
MOST_DENSE_LEVELS = 1000


@dataclass(frozen=True, eq=False)
class Sample:
    family: str
    formula: str
    frame: pd.DataFrame
    x: np.ndarray | sparse.csc_array
    names: list[str]  # of x's columns, as regspec spells them
    terms: np.ndarray  # the term that each column belongs to
    truth: np.ndarray  # the columns with a coefficient
    y: np.ndarray
    weights: np.ndarray  # their mean is 1
    folds: np.ndarray
    time: np.ndarray | None  # at which y, an event, was seen or not

    @property
    def response(self) -> Response:
        return RESPONSES[self.family]

    @property
    def competing(self) -> np.ndarray | None:
        """It is 1 for a row whose time ended in another event than y."""
        return self.frame["competing"].to_numpy() if "competing" in self.frame else None

    @property
    def sets(self) -> np.ndarray | None:
        return self.frame[self.response.strata].to_numpy() if self.response.strata else None

    @property
    def design_bytes(self) -> int:
        return self.x.data.nbytes + self.x.indices.nbytes if sparse.issparse(self.x) else self.x.nbytes


def _equal(rng: np.random.Generator, n: int, p: int, rho: float) -> np.ndarray:
    return np.sqrt(1 - rho) * rng.standard_normal((n, p)) + np.sqrt(rho) * rng.standard_normal((n, 1))


def _chained(rng: np.random.Generator, n: int, p: int, rho: float) -> np.ndarray:
    """Columns j and k have correlation rho^|j - k|."""
    steps = rng.standard_normal((n, p))
    steps[:, 1:] *= np.sqrt(1 - rho**2)
    return signal.lfilter([1], [1, -rho], steps)


def _spectra(rng: np.random.Generator, n: int, p: int, rho: float) -> np.ndarray:
    """Draw mixtures of 25 smooth absorption bands, with a little instrument noise."""
    centres = rng.uniform(0, 1, (25, 1))
    widths = rng.uniform(0.01, 0.1, (25, 1))
    bands = np.exp(-(((np.linspace(0, 1, p) - centres) / widths) ** 2) / 2)
    return np.exp(0.3 * _equal(rng, n, 25, rho)) @ bands + 0.005 * rng.standard_normal((n, p))


def _genotypes(rng: np.random.Generator, n: int, p: int, rho: float) -> np.ndarray:
    """Draw counts of the rarer allele, with linkage between neighbours."""
    thresholds = special.ndtri(rng.uniform(0.05, 0.5, p))
    return sum((_chained(rng, n, p, rho) < thresholds).astype(float) for _ in range(2))


COLUMNS = {"equal": _equal, "chained": _chained, "spectra": _spectra, "genotypes": _genotypes}


@dataclass(frozen=True)
class Recipe:
    n: int
    p: int  # numeric columns
    rho: float = 0.5
    family: str = "gaussian"
    columns: str = "equal"
    true: int = 20
    equal_effects: bool = False  # otherwise they alternate and decay
    snr: float = 3  # variance of the signal over that of the noise
    factors: tuple[int, ...] = ()  # the number of levels of each
    interactions: bool = False
    weighted: bool = False
    event_rate: float = 0.5
    missing: float = 0  # the share of the numeric cells
    seed: int = 0

    def shrunk(self) -> "Recipe":
        """Return the recipe at a size that shows at once whether a job runs."""
        p = 160 if self.p > self.n else min(self.p, 8)
        factors = tuple(min(k, 5) for k in self.factors[:3])
        return replace(self, n=150, p=p, true=min(self.true, 4), factors=factors, event_rate=0.4)

    def draw(self) -> Sample:
        rng = np.random.default_rng(self.seed)
        frame = pd.DataFrame(COLUMNS[self.columns](rng, self.n, self.p, self.rho)).add_prefix("x")
        x, names = self._numeric(frame)
        truth = rng.permutation(len(names))[: self.true]
        rank = np.arange(len(truth))
        beta = np.ones(len(truth)) if self.equal_effects else (-1.0) ** rank * np.exp(-rank / 10)
        effect = x[:, truth] @ beta
        terms = list(range(len(names)))
        indicators = []
        for k, levels in enumerate(self.factors):
            codes = rng.permutation(self.n) % levels
            labels = [f"l{level:04}" for level in range(levels)]
            frame[f"g{k}"] = pd.Categorical.from_codes(codes, labels)
            indicators.append(sparse.eye_array(levels, format="csr")[codes][:, 1:])
            names += [f"g{k}[{label}]" for label in labels[1:]]
            terms += [terms[-1] + 1] * (levels - 1)
            if k % 4 == 0:
                effect = effect + 0.5 * rng.standard_normal(levels)[codes]
        if indicators:
            x = sparse.hstack([sparse.csc_array(x), *indicators], format="csc")
            x = x if sum(self.factors) > MOST_DENSE_LEVELS else x.toarray()
        weights = rng.lognormal(size=self.n) if self.weighted else np.ones(self.n)
        weights /= weights.mean()
        response = RESPONSES[self.family]
        effect = effect - effect.mean()
        noisy = effect + effect.std() / np.sqrt(self.snr) * rng.standard_normal(self.n)
        if self.family == "gaussian":  # with unit variance, every tool's elastic net has the same λ
            noisy /= np.sqrt(np.cov(noisy, aweights=weights, bias=True))
        drawn = response.draw(rng, noisy, self.event_rate)
        clauses = [f"{response.written} ~ {'.^2' if self.interactions else '.'}"]
        if response.family:
            clauses.append(f"family={response.family}")
        if self.weighted:
            clauses.append("weights=w")
        folds = rng.permutation(self.n) % FOLDS + 1
        if response.strata:
            clauses[0] += f" + strata({response.strata})"
            folds = drawn[response.strata] % FOLDS + 1
        if self.missing:
            gaps = rng.random(x.shape) < self.missing
            x = np.where(gaps, np.nan, x)
            frame = frame.mask(gaps)
        frame = frame.assign(**drawn, **({"w": weights} if self.weighted else {}))
        described = self.family, " | ".join(clauses), frame, x, names, np.array(terms), truth
        return Sample(*described, drawn["y"], weights, folds, drawn.get("time"))

    def _numeric(self, frame: pd.DataFrame) -> tuple[np.ndarray, list[str]]:
        pairs = list(combinations(frame, 2)) if self.interactions else []
        x = np.column_stack([frame, *(frame[a] * frame[b] for a, b in pairs)])
        return x, [*frame, *map(":".join, pairs)]
