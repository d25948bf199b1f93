"""A task says what a kind of job asks of regspec and of a peer, and how their answers are checked."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.optimality import Standardised
from benchmarks.samples import Sample

Answer = dict[str, np.ndarray]

# What regspec promises at every point of a path.
LARGEST_VIOLATION = 1e-4
PATH_LENGTH = 100
# Each penalty's derivative at its default γ, as a share of the lasso's, given |coefficient| / λ.
CONCAVE = {"mcp": lambda t: np.clip(1 - t / 3, 0, 1), "scad": lambda t: np.clip((3.7 - t) / 2.7, 0, 1)}


def relative_gap(ours: np.ndarray, theirs: np.ndarray) -> float:
    return float(np.max(np.abs(ours / theirs - 1)))


def shortfall(ours: float, theirs: float) -> float:
    """Return the share by which our minimum exceeds the peer's. Doing better is no disagreement."""
    return max(float(ours / theirs - 1), 0.0)


class Task:
    """A peer's worker has a function for each subclass, under the subclass's name."""

    largest_gap = 1e-6  # between regspec's answer and a peer's
    peer_share = 1.0  # of the work, which the peer's time is scaled up from

    def clauses(self, sample: Sample) -> str:
        raise NotImplementedError

    def inputs(self, sample: Sample) -> tuple[str, pd.DataFrame]:
        """Return the spec and the data frame."""
        spec = f"{sample.formula} | {self.clauses(sample)}"
        return spec, sample.frame.assign(fold=sample.folds) if "folds=fold" in spec else sample.frame

    def finish(self, fit: Any) -> None:
        """Do the timed work that a fit may put off until it is asked for."""

    def request(self, sample: Sample) -> dict[str, Any]:
        return {"task": type(self).__name__, "family": sample.family, **asdict(self)}

    def answer(self, fit: Any, sample: Sample) -> Answer:
        return {"values": fit.path["deviance"].to_numpy()}

    def violation(self, answer: Answer, sample: Sample) -> float | None:
        """Return how far one answer is from optimal, where that can be told without another."""
        return None

    def gap(self, ours: Answer, theirs: Answer) -> float | None:
        return relative_gap(ours["values"], theirs["values"]) if "values" in theirs else None


@dataclass(frozen=True)
class Penalised(Task):
    alpha: float = 1
    cv: bool = True
    grouped: bool = False
    relax: bool = False
    own_grid: bool = False  # each side picks its λ, as in a call with no options
    concave: str = ""  # mcp or scad

    # The peers' paths are not converged, which moves their best cross-validated score a little.
    largest_gap = 0.02

    def lambdas(self, sample: Sample) -> np.ndarray:
        """Return glmnet's grid, which starts ridge where it would start α = 0.001."""
        top = Standardised(sample, self.grouped).largest_lambda() / max(self.alpha, 1e-3)
        return np.geomspace(top, top * (1e-2 if len(sample.y) < len(sample.names) else 1e-4), PATH_LENGTH)

    def clauses(self, sample: Sample) -> str:
        method = self.concave or {0: "ridge", 1: "lasso"}.get(self.alpha, "enet")
        options = [f"alpha={self.alpha}"] if method == "enet" else []
        if not self.own_grid:
            lambdas = self.lambdas(sample)
            options.append(f"lambda=grid({lambdas[-1]}, {lambdas[0]}, {PATH_LENGTH})")
        options.append("criterion=cv(folds=fold)" if self.cv else "criterion=size(20)")
        options += [f"{flag}=true" for flag in ("grouped", "relax") if getattr(self, flag)]
        return f"penalty={method}({', '.join(options)})"

    def request(self, sample: Sample) -> dict[str, Any]:
        return super().request(sample) | {"lambdas": None if self.own_grid else self.lambdas(sample).tolist()}

    def answer(self, fit: Any, sample: Sample) -> Answer:
        if not self.own_grid:
            np.testing.assert_allclose(fit.path["lambda"], self.lambdas(sample), rtol=1e-9)
        return {
            "coef": _path_coefficients(fit, sample),
            "lambdas": fit.path["lambda"].to_numpy(),
            "values": fit.path["score"].to_numpy(),
            "partial": np.array(sample.response.written.startswith("Surv")),
        }

    def violation(self, answer: Answer, sample: Sample) -> float:
        scale = Standardised(sample, self.grouped)
        return scale.violation(
            answer["coef"], answer["lambdas"], self.alpha, self.relax, CONCAVE.get(self.concave)
        )

    def gap(self, ours: Answer, theirs: Answer) -> float | None:
        if not (self.cv and "values" in theirs):
            return None
        # glmnet measures a partial likelihood from the saturated one, which weights move by a constant.
        shift = ours["values"][0] - theirs["values"][0] if ours["partial"] else 0
        return relative_gap(np.nanmin(ours["values"]), np.nanmin(theirs["values"]) + shift)


def _path_coefficients(fit: Any, sample: Sample) -> np.ndarray:
    table = fit.path_coef
    equations = sample.response.equations
    if sample.response.shared_slopes:  # thresholds are minus the intercepts
        slopes = table[sample.names].to_numpy()[:, None].repeat(equations, axis=1)
        return np.dstack([-table.to_numpy()[:, :equations], slopes])
    each = [table[label] for label in table.columns.unique("class")] if equations > 1 else [table]
    names = ["(Intercept)", *sample.names]
    return np.stack([frame.reindex(columns=names, fill_value=0) for frame in each], axis=1)


@dataclass(frozen=True)
class Adaptive(Task):
    """On both sides, every fold cross-validates a pilot of its own."""

    def clauses(self, sample: Sample) -> str:
        return "penalty=lasso(adaptive=true, criterion=cv(folds=fold))"


@dataclass(frozen=True)
class Stability(Task):
    def clauses(self, sample: Sample) -> str:
        return "penalty=lasso(criterion=stability(cutoff=0.75, false=1, pairs=50))"


@dataclass(frozen=True)
class Plain(Task):
    def clauses(self, sample: Sample) -> str:
        return "se=classical"

    def finish(self, fit: Any) -> None:
        fit.table()


@dataclass(frozen=True)
class Errors(Plain):
    """This is a plain fit with its default errors, which are the answer."""

    largest_gap = 1e-4  # crr stops at a gradient of 1e-6 of its likelihood

    def clauses(self, sample: Sample) -> str:
        return "se=auto"

    def answer(self, fit: Any, sample: Sample) -> Answer:
        return {"values": fit.table()["se"].to_numpy()}


@dataclass(frozen=True)
class Contrasts(Plain):
    """This is a plain fit, and the adjusted differences between the levels of its first factor."""

    largest_gap = 1e-3  # glm's errors are those of its last iteration but one

    def finish(self, fit: Any) -> None:
        fit.contrast("g0")

    def answer(self, fit: Any, sample: Sample) -> Answer:
        return {"values": fit.contrast("g0")["se"].to_numpy()}


@dataclass(frozen=True)
class Diagnostics(Plain):
    """This is a plain fit with its notes, each row's influence and each term's inflation."""

    largest_gap = 1e-3

    def finish(self, fit: Any) -> None:
        _ = fit.notes, fit.influence(), fit.vif()

    def answer(self, fit: Any, sample: Sample) -> Answer:
        return {"values": fit.vif()["vif"].to_numpy()}


@dataclass(frozen=True)
class EverySize(Task):
    """The answer is the residual sum of squares at each size."""

    method: str

    def clauses(self, sample: Sample) -> str:
        # An information criterion would let the search skip sizes.
        criterion = f"size({len(sample.names)})" if self.method == "subset" else "BIC"
        return f"select={self.method}(criterion={criterion})"


@dataclass(frozen=True)
class BestSubset(Task):
    """This exact search by BIC must do as well as the true model, and as an inexact peer."""

    def clauses(self, sample: Sample) -> str:
        return "select=subset(criterion=BIC)"

    def answer(self, fit: Any, sample: Sample) -> Answer:
        return {"values": fit.chosen["BIC"], "columns": np.flatnonzero(fit.coef[sample.names])}

    def violation(self, answer: Answer, sample: Sample) -> float | None:
        if sample.family != "gaussian":
            return None

        def bic(columns: np.ndarray) -> float:
            n = len(sample.y)
            rss = np.linalg.lstsq(np.column_stack([np.ones(n), sample.x[:, columns]]), sample.y)[1][0]
            return n * np.log(rss) + len(columns) * np.log(n)

        return max(bic(answer["columns"]) - bic(sample.truth), 0.0)

    def gap(self, ours: Answer, theirs: Answer) -> float:
        return shortfall(ours["values"], theirs["values"][0])


@dataclass(frozen=True)
class TopSubsets(Task):
    """The answer is each listed model's AICc."""

    top: int = 100

    def clauses(self, sample: Sample) -> str:
        return f"select=subset(criterion=AICc, top={self.top})"

    def answer(self, fit: Any, sample: Sample) -> Answer:
        return {"values": fit.models["score"].to_numpy()}


@dataclass(frozen=True)
class RidgeSubset(Task):
    """The answer is the least RSS / n + ridge × Σβ² + price × size, on standardised columns."""

    ridge: float = 0.1
    price: float = 0.01

    def clauses(self, sample: Sample) -> str:
        return f"select=subset(ridge={self.ridge}, criterion=L0({self.price}))"

    def request(self, sample: Sample) -> dict[str, Any]:
        """L0BnB needs a bound on the coefficients. Its paper takes one from the true model, as here."""
        truth = Standardised(sample, False).matrix()[:, sample.truth]
        return super().request(sample) | {"bound": 1.5 * np.abs(np.linalg.lstsq(truth, sample.y)[0]).max()}

    def answer(self, fit: Any, sample: Sample) -> Answer:
        slopes = fit.coef[sample.names].to_numpy()
        penalty = self.ridge * sample.x.var(axis=0) @ slopes**2 + self.price * np.count_nonzero(slopes)
        return {"values": np.var(sample.y - sample.x @ slopes) + penalty}

    def gap(self, ours: Answer, theirs: Answer) -> float:
        return shortfall(ours["values"], theirs["values"][0])


@dataclass(frozen=True)
class Imputed(Task):
    """The answer is the best cross-validated error of a lasso, with gaps filled in each training set."""

    largest_gap = 0.05  # the two sides fill the gaps by different regressions

    def clauses(self, sample: Sample) -> str:
        return f"missing=impute | penalty=lasso(grid(1e-4, 1, {PATH_LENGTH}), criterion=cv(folds=fold))"

    def request(self, sample: Sample) -> dict[str, Any]:
        return super().request(sample) | {"lambdas": np.geomspace(1, 1e-4, PATH_LENGTH).tolist()}

    def answer(self, fit: Any, sample: Sample) -> Answer:
        return {"values": fit.path["score"].min()}


@dataclass(frozen=True)
class MultiplyImputed(Task):
    """The answers are the pooled estimates, and they differ by so many standard errors."""

    times: int = 20

    largest_gap = 1  # the two sides draw different values

    def clauses(self, sample: Sample) -> str:
        return f"missing=multiple({self.times})"

    def answer(self, fit: Any, sample: Sample) -> Answer:
        return {"values": fit.table()["estimate"].to_numpy(), "errors": fit.table()["se"].to_numpy()}

    def gap(self, ours: Answer, theirs: Answer) -> float:
        return float(np.max(np.abs(ours["values"] - theirs["values"]) / ours["errors"]))


@dataclass(frozen=True)
class Steps(Task):
    """Steps go by AIC. R's `step` stops at its first rise, and regspec's path must pass that model."""

    method: str

    largest_gap = 1e-5  # multinom and polr stop short of the maximum

    def clauses(self, sample: Sample) -> str:
        return f"select={self.method}(criterion=AIC)"

    def answer(self, fit: Any, sample: Sample) -> Answer:
        return {"values": fit.path["AIC"].to_numpy()}

    def gap(self, ours: Answer, theirs: Answer) -> float:
        return min(relative_gap(score, theirs["values"]) for score in ours["values"])


@dataclass(frozen=True)
class PValueSteps(Task):
    def clauses(self, sample: Sample) -> str:
        return "select=backward(criterion=pvalue(remove=0.1))"

    def answer(self, fit: Any, sample: Sample) -> Answer:
        return {"values": fit.chosen["deviance"]}


@dataclass(frozen=True)
class Components(Task):
    """The answer is the cross-validated error for each number of components."""

    method: str
    count: int = 30

    def clauses(self, sample: Sample) -> str:
        count = min(self.count, len(sample.names))
        return f"reduce={self.method}(components=1:{count}, criterion=cv(folds=fold), standardize=false)"

    def answer(self, fit: Any, sample: Sample) -> Answer:
        return {"values": fit.path["score"].to_numpy()}


@dataclass(frozen=True)
class Firth(Task):
    """The answer is the odds ratios and their profile-likelihood limits."""

    largest_gap = 1e-4  # logistf iterates to 1e-5

    def clauses(self, sample: Sample) -> str:
        return "family=binomial(firth=true)"

    def finish(self, fit: Any) -> None:
        fit.table()

    def answer(self, fit: Any, sample: Sample) -> Answer:
        return {"values": np.exp(fit.table()[["estimate", "lower", "upper"]].to_numpy().ravel("F"))}


@dataclass(frozen=True)
class Bootstrap(Task):
    """The answer is the optimism-corrected root mean squared error (for a binary response, root Brier)."""

    method: str  # backward or lasso
    times: int = 200
    peer_times: int = 10

    largest_gap = 0.05  # the two sides draw different resamples

    @property
    def peer_share(self) -> float:
        return (self.peer_times + 1) / (self.times + 1)

    def clauses(self, sample: Sample) -> str:
        recipe = "penalty=lasso" if self.method == "lasso" else "select=backward(criterion=AIC)"
        return f"{recipe} | validate=bootstrap({self.times})"

    def answer(self, fit: Any, sample: Sample) -> Answer:
        estimate = fit.validation.metrics["estimate"]
        return {"values": estimate["rmse"] if sample.family == "gaussian" else np.sqrt(estimate["brier"])}
