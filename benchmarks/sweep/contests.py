"""These jobs are drawn from those that glmnet, step or pls also fits, so each has a ratio to a peer."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks.contest import Contest
from benchmarks.samples import Recipe
from benchmarks.sweep.chance import Chance
from benchmarks.tasks import Components, Penalised, Steps

MOST_CELLS = 2_000_000
MOST_LEVELS_IN_STEPS = 6
# The commonest choices are listed twice.
PENALISED = (
    *("gaussian", "gaussian", "binomial", "binomial"),
    *("poisson", "gamma", "tweedie", "probit", "cox", "multinomial"),
)
STEPPED = ("gaussian", "binomial", "cox", "multinomial", "ordinal", "negbin")
ALPHAS = (1, 1, 1, 1, 1, 1, 0.8, 0.5, 0.2, 0.05, 0, 0)
COLUMNS = ("equal", "equal", "chained", "chained", "spectra", "genotypes")


def contests(seed: int, count: int) -> Iterator[tuple[str, Contest]]:
    """The first jobs of a seed are the same whatever their count."""
    for number in range(count):
        chance = Chance(seed, number)
        if chance.happens(0.75):
            method, contest = _penalised(chance)
        else:
            method, contest = chance.one_of((_steps, _components))(chance)
        yield f"{number + 1}: {_described(method, contest.recipe)}", contest


def _penalised(chance: Chance) -> tuple[str, Contest]:
    alpha = chance.one_of(ALPHAS)
    method = {1: "lasso", 0: "ridge"}.get(alpha, f"enet {alpha}")
    recipe = replace(_of_any_shape(chance), family=chance.one_of(PENALISED), weighted=chance.happens(0.3))
    return method, Contest(Penalised(alpha), recipe, {"glmnet": 5})


def _steps(chance: Chance) -> tuple[str, Contest]:
    method = chance.one_of(("forward", "backward", "stepwise"))
    recipe = _recipe(chance, n=chance.between(500, 5000), p=chance.between(8, 40))
    factors = tuple(min(levels, MOST_LEVELS_IN_STEPS) for levels in recipe.factors)
    recipe = replace(recipe, family=chance.one_of(STEPPED), factors=factors)
    return method, Contest(Steps(method), recipe, {"step": 10})


def _components(chance: Chance) -> tuple[str, Contest]:
    method = chance.one_of(("pcr", "pls"))
    recipe = _of_any_shape(chance)
    return method, Contest(Components(method, min(recipe.p, recipe.n // 3, 20)), recipe, {"pls": 2})


def _of_any_shape(chance: Chance) -> Recipe:
    n = chance.between(60, 20_000)
    return _recipe(chance, n, p=chance.between(10, min(20_000, MOST_CELLS / n)))


def _recipe(chance: Chance, n: int, p: int) -> Recipe:
    most_levels = max(min(n / 30, 200), 3)
    return Recipe(
        n,
        p,
        rho=chance.one_of((0, 0.3, 0.6, 0.9)),
        columns=chance.one_of(COLUMNS),
        true=chance.between(2, min(p, 50)),
        factors=tuple(chance.between(3, most_levels) for _ in range(chance.one_of((0, 0, 1, 3)))),
        seed=chance.seed(),
    )


def _described(method: str, recipe: Recipe) -> str:
    traits = [f"{recipe.family} {method}", f"{recipe.columns} {recipe.rho}", f"{recipe.true} true"]
    if recipe.factors:
        traits.append(f"factors {'/'.join(map(str, recipe.factors))}")
    if recipe.weighted:
        traits.append("weights")
    return ", ".join(traits)
