"""Generated problems. Hypothesis draws a `Case`, which makes its own data, so its printed form repeats it."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from hypothesis import assume
from hypothesis import strategies as st

import regspec
from tests.properties.oracles import Regression, columns_of, margins_of

FAMILIES = ("gaussian", "binomial", "poisson")
# The oracles hold the dispersion of counts at 1.
WRITTEN = {"poisson": "poisson(dispersion=1)"}
WEIGHTINGS = {"none": "", "relative": "weights=w", "counts": "weights=counts(w)"}
LEVELS = {"g": "abc", "h": "uv"}
# Rows and numeric columns. The large shapes reach the solvers' screening and their looser tolerance.
SHAPES = {
    "tall": ((48, 120), (2, 4)),
    "wide": ((18, 30), (31, 50)),
    "large": ((520, 560), (40, 45)),
    "large and wide": ((90, 100), (560, 600)),
}
SMALL, LARGE = ("tall", "wide"), ("large", "large and wide")
seeds = st.integers(0, 2**32 - 1)


def response(rng, family, eta):
    if family == "gaussian":
        return rng.normal(1 + eta)
    return 1.0 * (rng.logistic(eta) > 0 if family == "binomial" else rng.poisson(np.exp(0.7 + eta / 2)))


def as_in_textbooks(text):
    """The oracles take relative weights for precisions, as se=classical does in the specs that it changes."""
    if re.search(r"\bse=", text):
        return text
    try:
        regspec.parse(f"{text} | se=classical")
    except regspec.SpecError:
        return text
    return f"{text} | se=classical"


@dataclass(frozen=True)
class Case:
    """Besides its predictors, `frame` has y, weights w, an offset o, fold labels and hold-out marks."""

    seed: int
    family: str = "gaussian"
    rows: int = 60
    numbers: int = 3
    correlation: float = 0.0
    factors: tuple = ()
    interactions: tuple = ()
    aliases: tuple = ()  # twin is a copy of x1, total is x1 + x2, and flat is constant
    keep: tuple = ()
    weighting: str = "none"
    offset: bool = False
    intercept: bool = True
    wild: bool = False  # columns lie far from 0, in units from 1e-8 to 1e8

    @property
    def terms(self):
        return [*(f"x{j + 1}" for j in range(self.numbers)), *self.factors, *self.aliases, *self.interactions]

    @cached_property
    def frame(self):
        rng, n = np.random.default_rng(self.seed), self.rows
        x = rng.normal(size=(n, self.numbers)) * np.sqrt(1 - self.correlation)
        x += rng.normal(size=(n, 1)) * np.sqrt(self.correlation)
        # Every pair of levels occurs in every fold, if there are rows enough.
        turn = rng.permutation(n)
        g, h, fold = turn % 3, turn // 3 % 2, np.minimum(turn // 6 % 5, 3)
        signals = np.column_stack([x[:, :6], g == 1, h, x[:, 0] * (g == 2), x[:, 0] * x[:, 1] / 2])
        effects = rng.normal(size=signals.shape[1]) * rng.choice([0, 0.3, 1], signals.shape[1])
        offset, eta = rng.normal(size=n) / 3, signals @ effects
        eta = eta / max(eta.std(), 1) + offset * self.offset
        y = response(rng, self.family, eta)
        w = rng.integers(1, 4, n) if self.weighting == "counts" else rng.lognormal(3, 0.5, n)
        total = x[:, 0] + x[:, 1]
        if self.wild:
            x += rng.choice([0, 30], self.numbers) * self.intercept
            x *= 10.0 ** rng.integers(-8, 9, self.numbers)
        if self.wild and self.family == "gaussian":
            y, offset = np.array([y, offset]) * 10.0 ** rng.integers(-6, 7)
        columns = {f"x{j + 1}": column for j, column in enumerate(x.T)}
        columns |= {"g": np.array([*LEVELS["g"]])[g], "h": np.array([*LEVELS["h"]])[h]}
        columns |= {"twin": x[:, 0], "total": total, "flat": np.full(n, 0.1)}
        return pd.DataFrame(columns | {"y": y, "w": w, "o": offset, "fold": fold, "held": 1 * (fold == 3)})

    @cached_property
    def model(self):
        """The same problem for the oracles, built without regspec."""
        frame, ones = self.frame, np.ones(self.rows)
        terms, names, values = zip(*columns_of(frame, self.terms, self.intercept), strict=True)
        w, y = frame["w"].to_numpy(float), frame["y"].to_numpy()
        return Regression(
            family=self.family,
            x=np.column_stack(values),
            names=list(names),
            term_of=np.array(terms),
            keep=self.keep,
            y=y,
            offset=frame["o"].to_numpy() * self.offset,
            counts=w if self.weighting == "counts" else ones,
            relative=w if self.weighting == "relative" else ones,
        )

    @property
    def folds(self):
        """The rows of each, as a mask."""
        labels = self.frame["fold"].to_numpy()
        return [labels == label for label in np.unique(labels)]

    @property
    def is_wide(self):
        return self.numbers >= self.rows

    def spec(self, method="", terms=None):
        if terms is None:
            terms = ['cols("x*")', *self.terms[self.numbers :]] if self.is_wide else self.terms
        parts = ["1" if self.intercept else "0", *terms]
        formula = "y ~ " + " + ".join(parts + ["offset(o)"] * self.offset)
        keep = "keep=" + " + ".join(self.keep) if self.keep and method else ""
        parts = [
            formula,
            f"family={WRITTEN.get(self.family, self.family)}",
            method,
            keep,
            WEIGHTINGS[self.weighting],
        ]
        text = " | ".join(filter(None, parts))
        return as_in_textbooks(text) if self.weighting == "relative" else text

    def fit(self, method="", frame=None, terms=None):
        return regspec.fit(self.spec(method, terms), self.frame if frame is None else frame)

    def has_estimates(self, rows=slice(None)):
        """Whether the full model, or on wide data the kept one, is free of separation in these rows."""
        model = self.model.take(rows)
        return np.ptp(model.y) > 0 and model.fit(self.keep if self.is_wide else self.terms).exists


@st.composite
def cases(draw, families=FAMILIES, shapes=("tall",), folds=False, **fixed):
    """A keyword fixes that field of the case. With `folds`, every training set has its estimates too."""

    def field(name, *choices):
        return fixed[name] if name in fixed else draw(st.sampled_from(choices))

    rows, numbers = SHAPES[draw(st.sampled_from(shapes))]
    factors = field("factors", (), ("g",), ("h",), ("g", "h"))
    products = [(term,) for term in ("x1:x2", "x1:g", "g:h") if {*margins_of(term)} <= {"x1", "x2", *factors}]
    case = Case(
        seed=draw(seeds),
        family=draw(st.sampled_from(families)),
        rows=draw(st.integers(*rows)),
        numbers=fixed.get("numbers") or draw(st.integers(*numbers)),
        correlation=field("correlation", 0.0, 0.5, 0.95),
        factors=factors,
        interactions=field("interactions", (), *products),
        aliases=field("aliases", (), (), (), ("twin",), ("total",), ("flat",)),
        keep=field("keep", (), (), ("x2",), factors[:1]),
        weighting=field("weighting", *WEIGHTINGS),
        offset=field("offset", False, True),
        intercept=field("intercept", True, True, True, False),
        wild=field("wild", False, True),
    )
    assume(case.has_estimates())
    assume(not folds or all(case.has_estimates(~held) for held in case.folds))
    return case


@st.composite
def orthonormal_frames(draw):
    """Centred columns x0, x1, ... with X′X = I, and a response y."""
    rng, p = np.random.default_rng(draw(seeds)), draw(st.integers(1, 8))
    n = p + draw(st.integers(3, 40))
    x = np.linalg.qr(np.column_stack([np.ones(n), rng.normal(size=(n, p))]))[0][:, 1:]
    y = x @ rng.normal(size=p) * 3 + rng.normal(size=n) + 2
    return pd.DataFrame(x).add_prefix("x").assign(y=y)
