"""Every job, by name. A target is how many times faster than that peer regspec should be."""

from dataclasses import replace
from functools import partial

from benchmarks import front_end, scale
from benchmarks.contest import Contest
from benchmarks.samples import Recipe
from benchmarks.tasks import (
    BestSubset,
    Bootstrap,
    Components,
    EverySize,
    Firth,
    Penalised,
    PValueSteps,
    Steps,
)

Logistic = partial(Recipe, family="binomial")
Poisson = partial(Recipe, family="poisson")

LASSO, ENET, RIDGE = Penalised(), Penalised(alpha=0.5), Penalised(alpha=0)
PATH, GROUPED = Penalised(cv=False), Penalised(cv=False, grouped=True)
SUBSETS, FORWARD = EverySize("subset"), EverySize("forward")

SMALL, TALL, SQUARE, WIDE = Recipe(300, 20), Recipe(20_000, 200), Recipe(2000, 1000), Recipe(200, 20_000, 0.3)
LOGIT_TALL, LOGIT_SQUARE, LOGIT_WIDE = Logistic(10_000, 100), Logistic(2000, 400), Logistic(200, 10_000, 0.3)


def weak(p: int) -> Recipe:
    """Many small effects: the hard case for an exact search."""
    return Recipe(1000, p, 0.35, true=p // 4, equal_effects=True, snr=1)


def strong(p: int) -> Recipe:
    return Recipe(1000, p, 0.35, true=10, equal_effects=True, snr=10)


ADELIE = {"adelie": 2, "adelie, converged": 2}
LEAPS_35 = Contest(SUBSETS, weak(35), {})
LEAPS_40 = Contest(SUBSETS, weak(40), {"leaps": 100})
LEAPS_45 = Contest(SUBSETS, weak(45), {"leaps": 400})

# ruff: noqa: E501
# fmt: off
JOBS = {
    "lasso/small":            Contest(LASSO, SMALL, {"glmnet": 4, "scikit-learn": 2}),
    "lasso/tall":             Contest(LASSO, TALL, {"glmnet": 25, "scikit-learn": 2}),
    "lasso/square":           Contest(LASSO, SQUARE, {"glmnet": 4}),
    "lasso/wide":             Contest(LASSO, WIDE, {"glmnet": 4}),
    "lasso/logistic-tall":    Contest(LASSO, LOGIT_TALL, {"glmnet": 4}),
    "lasso/logistic-square":  Contest(LASSO, LOGIT_SQUARE, {"glmnet": 4}),
    "lasso/logistic-wide":    Contest(LASSO, LOGIT_WIDE, {"glmnet": 6}),

    "enet/small":             Contest(ENET, SMALL, {"glmnet": 3, "scikit-learn": 2}),
    "enet/tall":              Contest(ENET, TALL, {"glmnet": 3}),
    "enet/square":            Contest(ENET, SQUARE, {"glmnet": 3}),
    "enet/wide":              Contest(ENET, WIDE, {"glmnet": 3}),
    "enet/logistic-tall":     Contest(ENET, LOGIT_TALL, {"glmnet": 3}),
    "enet/logistic-square":   Contest(ENET, LOGIT_SQUARE, {"glmnet": 3}),
    "enet/logistic-wide":     Contest(ENET, LOGIT_WIDE, {"glmnet": 4}),

    "ridge/tall":             Contest(RIDGE, TALL, {"glmnet": 7}),
    "ridge/square":           Contest(RIDGE, SQUARE, {"glmnet": 7}),
    "ridge/wide":             Contest(RIDGE, WIDE, {"glmnet": 20}),
    "ridge/logistic-tall":    Contest(RIDGE, LOGIT_TALL, {"glmnet": 7}),
    "ridge/logistic-square":  Contest(RIDGE, LOGIT_SQUARE, {"glmnet": 7}),
    "ridge/logistic-wide":    Contest(RIDGE, LOGIT_WIDE, {"glmnet": 20}),

    "path/tall":              Contest(PATH, TALL, {"glmnet": 2, "adelie": 2}),
    "path/square":            Contest(PATH, SQUARE, {"glmnet": 2, "adelie": 2}),
    "path/wide":              Contest(PATH, WIDE, {"glmnet": 2, "adelie": 2}),
    "path/logistic-tall":     Contest(PATH, LOGIT_TALL, {"glmnet": 2, "adelie": 2}),
    "path/logistic-square":   Contest(PATH, LOGIT_SQUARE, {"glmnet": 2, "adelie": 2}),
    "path/logistic-wide":     Contest(PATH, LOGIT_WIDE, {"glmnet": 2, "adelie": 2}),

    "subset/every-size-40":   LEAPS_40,
    "subset/every-size-45":   LEAPS_45,
    "subset/bic-50":          Contest(BestSubset(), weak(50), {"leaps": 1000}, yardstick=LEAPS_45),
    "subset/bic-100":         Contest(BestSubset(), strong(100), {"leaps": 20}, yardstick=LEAPS_35),
    "subset/bic-250":         Contest(BestSubset(), strong(250), {"leaps": 1}, yardstick=LEAPS_40),
    **{f"subset/logistic-{seed}": Contest(BestSubset(), replace(weak(30), family="binomial", seed=seed), {"step": 10})
       for seed in (1, 2, 3)},

    "steps/forward-500":      Contest(FORWARD, Recipe(5000, 500), {"leaps": 5}),
    "steps/forward":          Contest(Steps("forward"), Recipe(5000, 60), {"step": 50}),
    "steps/stepwise":         Contest(Steps("stepwise"), Recipe(5000, 60), {"step": 50}),
    "steps/logistic-backward": Contest(Steps("backward"), Logistic(2000, 30), {"step": 30}),

    "components/pcr":         Contest(Components("pcr"), Recipe(5000, 300), {"pls": 20}),
    "components/pls":         Contest(Components("pls"), Recipe(5000, 300), {"pls": 20}),
    "components/pls-small":   Contest(Components("pls", 10), SMALL, {"pls": 2}),

    "breadth/own-grid":       Contest(Penalised(own_grid=True), Recipe(1000, 200), {"glmnet": 2}),
    "breadth/own-grid-logistic": Contest(Penalised(own_grid=True), Logistic(500, 40), {"glmnet": 2}),
    "breadth/chained":        Contest(LASSO, Recipe(2000, 300, 0.9, columns="chained"), {"glmnet": 2}),
    "breadth/chained-wide":   Contest(LASSO, Recipe(200, 5000, 0.9, columns="chained"), {"glmnet": 2}),
    "breadth/chained-logistic": Contest(LASSO, Logistic(2000, 100, 0.9, columns="chained"), {"glmnet": 2}),
    "breadth/chained-subset": Contest(SUBSETS, Recipe(500, 32, 0.9, columns="chained", true=8), {"leaps": 2}),
    "breadth/spectra":        Contest(LASSO, Recipe(150, 700, columns="spectra"), {"glmnet": 2}),
    "breadth/spectra-pls":    Contest(Components("pls", 15), Recipe(150, 700, columns="spectra"), {"pls": 2}),
    "breadth/genotypes":      Contest(LASSO, Recipe(500, 5000, 0.8, columns="genotypes"), {"glmnet": 2}),
    "breadth/genotypes-logistic": Contest(ENET, Logistic(500, 5000, 0.8, columns="genotypes"), {"glmnet": 2}),
    "breadth/rare-events":    Contest(LASSO, Logistic(10_000, 50, event_rate=0.01), {"glmnet": 2}),
    "breadth/n-near-p":       Contest(LASSO, Recipe(420, 400), {"glmnet": 2}),
    "breadth/n-near-p-logistic": Contest(LASSO, Logistic(320, 300), {"glmnet": 2}),
    "breadth/small-alpha":    Contest(Penalised(alpha=0.05), Recipe(200, 5000, 0.3), {"glmnet": 2}),
    "breadth/small-alpha-logistic": Contest(Penalised(alpha=0.05), Logistic(200, 5000, 0.3), {"glmnet": 2}),
    "breadth/factors":        Contest(LASSO, Recipe(5000, 10, factors=(200, 50, 20, 10)), {"glmnet": 2}),
    "breadth/factors-logistic": Contest(LASSO, Logistic(5000, 10, factors=(100, 30, 10)), {"glmnet": 2}),
    "breadth/factors-stepwise": Contest(Steps("stepwise"), Recipe(3000, 10, factors=(30, 10, 5) * 3), {"step": 2}),
    "breadth/interactions":   Contest(LASSO, Recipe(2000, 25, interactions=True), {"glmnet": 2}),
    "breadth/weights":        Contest(LASSO, Recipe(5000, 200, weighted=True), {"glmnet": 2}),
    "breadth/weights-logistic": Contest(LASSO, Logistic(3000, 100, weighted=True), {"glmnet": 2}),

    "bootstrap/backward":     Contest(Bootstrap("backward"), Logistic(1000, 20, true=5), {"step": 30}),
    "bootstrap/lasso":        Contest(Bootstrap("lasso"), Recipe(1000, 20, true=5), {"glmnet": 10}),

    "grouped/tall":           Contest(GROUPED, Recipe(5000, 20, factors=(6,) * 60), ADELIE | {"skglm": 2}),
    "grouped/wide":           Contest(GROUPED, Recipe(300, 20, factors=(4,) * 250), ADELIE),
    "grouped/square":         Contest(GROUPED, Recipe(1000, 20, factors=(8,) * 200), ADELIE),
    "grouped/logistic":       Contest(GROUPED, Logistic(3000, 20, factors=(6,) * 30), ADELIE),
    "poisson/tall":           Contest(LASSO, Poisson(10_000, 100), {"glmnet": 3}),
    "poisson/wide":           Contest(LASSO, Poisson(200, 5000, 0.3), {"glmnet": 3}),
    "sparse/lasso":           Contest(LASSO, Recipe(200_000, 10, factors=(5000,)), {"glmnet": 2}),
    "sparse/two-factors":     Contest(LASSO, Recipe(100_000, 3, true=2, factors=(8000, 2000)), {"glmnet": 2}),
    "sparse/logistic":        Contest(LASSO, Logistic(50_000, 5, true=3, factors=(2000,)), {"glmnet": 2}),
    "relax/lasso":            Contest(Penalised(relax=True), Recipe(2000, 100), {"glmnet": 2}),
    "relax/logistic":         Contest(Penalised(relax=True), Logistic(1000, 30), {"glmnet": 2}),
    "firth/limits":           Contest(Firth(), Logistic(1000, 20, event_rate=0.1), {"logistf": 2}),
    "pvalue/backward":        Contest(PValueSteps(), Recipe(5000, 40), {"step": 30}),
    "pvalue/logistic":        Contest(PValueSteps(), Logistic(2000, 30), {"step": 30}),

    "process/small":          partial(front_end.whole_process, recipe=front_end.SMALL_FILE, target=1.5),
    "process/large":          partial(front_end.whole_process, recipe=front_end.LARGE_FILE, target=8),
    "process/read-csv":       front_end.reading,
}

# These have no peer.
SOLO_JOBS = {
    "front/help":             partial(front_end.start_up, arguments=("--help",), status=0),
    "front/spec-error":       partial(front_end.start_up, arguments=("run", "y ~ . | penalty=laso"), status=2),
    "front/parse":            partial(front_end.parsing, terms=10),
    "front/parse-long":       partial(front_end.parsing, terms=5000),
    "front/many-columns":     front_end.many_columns,
    "front/predict-one":      partial(front_end.predicting, rows=1),
    "front/predict-million":  partial(front_end.predicting, rows=1_000_000),
    "compile/lasso":          partial(front_end.compiling, spec="y ~ . | penalty=lasso", family="gaussian"),
    "compile/logistic-lasso": partial(front_end.compiling, spec="y ~ . | penalty=lasso", family="binomial"),
    "compile/subset":         partial(front_end.compiling, spec="y ~ . | select=subset", family="gaussian"),
    "growth/lasso":           partial(front_end.growth, contest=Contest(LASSO, Recipe(50_000, 50), {})),
    "growth/logistic-lasso":  partial(front_end.growth, contest=Contest(LASSO, Logistic(5000, 50), {})),
    "growth/logistic-steps":  partial(front_end.growth, contest=Contest(Steps("backward"), Logistic(5000, 30), {})),
    "scale/2-million":        partial(scale.in_parts, files=10),
    "scale/20-million":       partial(scale.in_parts, files=100),
}
# fmt: on
