"""Jobs drawn at random, so that there is no list to tune to."""

from collections.abc import Iterator

import numpy as np

from benchmarks.contest import Contest
from benchmarks.samples import Recipe
from benchmarks.tasks import Components, Penalised, Steps

MOST_CELLS = 2_000_000
# Those that the peer fits too. The commonest are listed twice.
PENALISED = ("gaussian", "binomial") * 2 + ("poisson", "gamma", "tweedie", "probit", "cox", "multinomial")
STEPPED = ("gaussian", "binomial", "cox", "multinomial", "ordinal", "negbin")


def drawn(seed: int, count: int) -> Iterator[tuple[str, Contest]]:
    """The first jobs of a seed are the same whatever their count."""
    for number in range(count):
        name, contest = _contest(np.random.default_rng([seed, number]))
        yield f"{number + 1}: {name}", contest


def _contest(rng: np.random.Generator) -> tuple[str, Contest]:
    def between(low: float, high: float) -> int:
        return round(np.exp(rng.uniform(np.log(low), np.log(high))))

    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    method = one_of("lasso", "lasso", "lasso", "enet", "enet", "ridge", "steps", "components")
    family, n, weighted = one_of(*PENALISED), between(60, 20_000), rng.random() < 0.3
    p = between(10, min(20_000, MOST_CELLS / n))
    factors = tuple(between(3, max(min(n / 30, 200), 3)) for _ in range(one_of(0, 0, 1, 3)))
    if method == "steps":
        method, family, weighted = one_of("forward", "backward", "stepwise"), one_of(*STEPPED), False
        n, p, factors = between(500, 5000), between(8, 40), tuple(min(levels, 6) for levels in factors)
        task, targets = Steps(method), {"step": 10}
    elif method == "components":
        method, family, weighted = one_of("pcr", "pls"), "gaussian", False
        task, targets = Components(method, min(p, n // 3, 20)), {"pls": 2}
    else:
        alpha = {"lasso": 1, "ridge": 0}.get(method, one_of(0.05, 0.2, 0.5, 0.8))
        method += f" {alpha}" * (method == "enet")
        task, targets = Penalised(alpha), {"glmnet": 5}
    columns, rho = (
        one_of("equal", "equal", "chained", "chained", "spectra", "genotypes"),
        one_of(0, 0.3, 0.6, 0.9),
    )
    true, seed = between(2, min(p, 50)), int(rng.integers(2**31))
    recipe = Recipe(n, p, rho, family, columns, true, factors=factors, weighted=weighted, seed=seed)
    traits = [f"{family} {method}", f"{columns} {rho}", f"{true} true"]
    traits += [f"factors {'/'.join(map(str, factors))}"] * bool(factors) + ["weights"] * weighted
    return ", ".join(traits), Contest(task, recipe, targets)
