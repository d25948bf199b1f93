"""This lists every job by name. A target is how many times faster than that peer regspec should be."""

from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks import front_end, scale, waits
from benchmarks.absorbed_tasks import Absorbed, Panel
from benchmarks.compiling import Compiling
from benchmarks.contest import Contest
from benchmarks.grouped_tasks import GroupedRecipe, MixedBackward, MixedFit, MixedSubsets
from benchmarks.robust_tasks import HuberFit, QuantileFit, QuantileLasso
from benchmarks.samples import Recipe
from benchmarks.smooth_tasks import Curves, Smooths
from benchmarks.tasks import (
    Adaptive,
    BestSubset,
    Bootstrap,
    Components,
    Contrasts,
    Diagnostics,
    Errors,
    EverySize,
    Firth,
    Imputed,
    MultiplyImputed,
    Penalised,
    Plain,
    PValueSteps,
    RidgeSubset,
    Stability,
    Steps,
    TopSubsets,
)

Logistic = partial(Recipe, family="binomial")
Poisson = partial(Recipe, family="poisson")

LASSO = Penalised()
ENET = Penalised(alpha=0.5)
RIDGE = Penalised(alpha=0)
PATH = Penalised(cv=False)
GROUPED = Penalised(cv=False, grouped=True)
SUBSETS = EverySize("subset")
FORWARD = EverySize("forward")

SMALL = Recipe(300, 20)
TALL = Recipe(20_000, 200)
SQUARE = Recipe(2000, 1000)
WIDE = Recipe(200, 20_000, 0.3)
LOGIT_TALL = Logistic(10_000, 100)
LOGIT_SQUARE = Logistic(2000, 400)
LOGIT_WIDE = Logistic(200, 10_000, 0.3)


def weak(p: int) -> Recipe:
    """Return a recipe of many small effects, which is the hard case for an exact search."""
    return Recipe(1000, p, 0.35, true=p // 4, equal_effects=True, snr=1)


def strong(p: int) -> Recipe:
    return Recipe(1000, p, 0.35, true=10, equal_effects=True, snr=10)


def shapes(name: str, task: Penalised | Adaptive, family: str, targets: dict, **more) -> dict[str, Contest]:
    """Return a tall, a square and a wide contest. Each peer has a target for each, or one for all."""
    sizes = {"tall": (10_000, 100), "square": (2000, 400), "wide": (300, 10_000)}
    return {
        f"{name}-{shape}": Contest(
            task,
            Recipe(*size, family=family),
            {peer: np.broadcast_to(each, 3)[at] for peer, each in targets.items()},
            **more,
        )
        for at, (shape, size) in enumerate(sizes.items())
    }


def sparse_truth(p: int) -> Recipe:
    return Recipe(1000, p, 0.1, true=10, equal_effects=True, snr=5)


GAPS = Recipe(2000, 20, missing=0.2)
SURVIVAL = "missing=impute | penalty=lasso", Recipe(2000, 20, family="cox", missing=0.1)
ADELIE = {"adelie": 2, "adelie, converged": 2}
LEAPS_35 = Contest(SUBSETS, weak(35), {})
LEAPS_40 = Contest(SUBSETS, weak(40), {"leaps": 100})
LEAPS_45 = Contest(SUBSETS, weak(45), {"leaps": 400})

# ruff: noqa: E501
# fmt: off
PENALTIES = {
    "lasso/small":            Contest(LASSO, SMALL, {"glmnet": 10, "scikit-learn": 2}),
    "lasso/tall":             Contest(LASSO, TALL, {"glmnet": 50, "scikit-learn": 2}),
    "lasso/square":           Contest(LASSO, SQUARE, {"glmnet": 10}),
    "lasso/wide":             Contest(LASSO, WIDE, {"glmnet": 10}),
    "lasso/logistic-tall":    Contest(LASSO, LOGIT_TALL, {"glmnet": 10}),
    "lasso/logistic-square":  Contest(LASSO, LOGIT_SQUARE, {"glmnet": 10}),
    "lasso/logistic-wide":    Contest(LASSO, LOGIT_WIDE, {"glmnet": 10}),

    "enet/small":             Contest(ENET, SMALL, {"glmnet": 10, "scikit-learn": 2}),
    "enet/tall":              Contest(ENET, TALL, {"glmnet": 10}),
    "enet/square":            Contest(ENET, SQUARE, {"glmnet": 10}),
    "enet/wide":              Contest(ENET, WIDE, {"glmnet": 10}),
    "enet/logistic-tall":     Contest(ENET, LOGIT_TALL, {"glmnet": 10}),
    "enet/logistic-square":   Contest(ENET, LOGIT_SQUARE, {"glmnet": 10}),
    "enet/logistic-wide":     Contest(ENET, LOGIT_WIDE, {"glmnet": 10}),

    "ridge/tall":             Contest(RIDGE, TALL, {"glmnet": 7}),
    "ridge/square":           Contest(RIDGE, SQUARE, {"glmnet": 7}),
    "ridge/wide":             Contest(RIDGE, WIDE, {"glmnet": 30}),
    "ridge/logistic-tall":    Contest(RIDGE, LOGIT_TALL, {"glmnet": 7}),
    "ridge/logistic-square":  Contest(RIDGE, LOGIT_SQUARE, {"glmnet": 15}),
    "ridge/logistic-wide":    Contest(RIDGE, LOGIT_WIDE, {"glmnet": 20}),

    "path/tall":              Contest(PATH, TALL, {"glmnet": 3, "adelie": 3}),
    "path/square":            Contest(PATH, SQUARE, {"glmnet": 3, "adelie": 3}),
    "path/wide":              Contest(PATH, WIDE, {"glmnet": 3, "adelie": 3}),
    "path/logistic-tall":     Contest(PATH, LOGIT_TALL, {"glmnet": 3, "adelie": 3}),
    "path/logistic-square":   Contest(PATH, LOGIT_SQUARE, {"glmnet": 3, "adelie": 3}),
    "path/logistic-wide":     Contest(PATH, LOGIT_WIDE, {"glmnet": 3, "adelie": 3}),

    "grouped/tall":           Contest(GROUPED, Recipe(5000, 20, factors=(6,) * 60), ADELIE | {"skglm": 2}),
    "grouped/wide":           Contest(GROUPED, Recipe(300, 20, factors=(4,) * 250), ADELIE | {"adelie": 1}),
    "grouped/square":         Contest(GROUPED, Recipe(1000, 20, factors=(8,) * 200), ADELIE | {"adelie": 1}),
    "grouped/logistic":       Contest(GROUPED, Logistic(3000, 20, factors=(6,) * 30), ADELIE),

    "sparse/lasso":           Contest(LASSO, Recipe(200_000, 10, factors=(5000,)), {"glmnet": 2}),
    "sparse/two-factors":     Contest(LASSO, Recipe(100_000, 3, true=2, factors=(5000, 5000)), {"glmnet": 2}),
    "sparse/logistic":        Contest(LASSO, Logistic(50_000, 5, true=3, factors=(2000,)), {"glmnet": 2}),

    "relax/lasso":            Contest(Penalised(relax=True), Recipe(2000, 100), {"glmnet": 2}),
    "relax/logistic":         Contest(Penalised(relax=True), Logistic(1000, 30), {"glmnet": 2}),
}

SHAPES = {
    "breadth/own-grid":       Contest(Penalised(own_grid=True), Recipe(1000, 200), {"glmnet": 5}),
    "breadth/own-grid-logistic": Contest(Penalised(own_grid=True), Logistic(500, 40), {"glmnet": 5}),
    "breadth/chained":        Contest(LASSO, Recipe(2000, 300, 0.9, columns="chained"), {"glmnet": 5}),
    "breadth/chained-wide":   Contest(LASSO, Recipe(200, 5000, 0.9, columns="chained"), {"glmnet": 5}),
    "breadth/chained-logistic": Contest(LASSO, Logistic(2000, 100, 0.9, columns="chained"), {"glmnet": 5}),
    "breadth/chained-subset": Contest(SUBSETS, Recipe(500, 32, 0.9, columns="chained", true=8), {"leaps": 2}),
    "breadth/spectra":        Contest(LASSO, Recipe(150, 700, columns="spectra"), {"glmnet": 5}),
    "breadth/spectra-pls":    Contest(Components("pls", 15), Recipe(150, 700, columns="spectra"), {"pls": 2}),
    "breadth/genotypes":      Contest(LASSO, Recipe(500, 5000, 0.8, columns="genotypes"), {"glmnet": 5}),
    "breadth/genotypes-logistic": Contest(ENET, Logistic(500, 5000, 0.8, columns="genotypes"), {"glmnet": 5}),
    "breadth/rare-events":    Contest(LASSO, Logistic(10_000, 50, event_rate=0.01), {"glmnet": 5}),
    "breadth/n-near-p":       Contest(LASSO, Recipe(420, 400), {"glmnet": 5}),
    "breadth/n-near-p-logistic": Contest(LASSO, Logistic(320, 300), {"glmnet": 5}),
    "breadth/small-alpha":    Contest(Penalised(alpha=0.05), Recipe(200, 5000, 0.3), {"glmnet": 5}),
    "breadth/small-alpha-logistic": Contest(Penalised(alpha=0.05), Logistic(200, 5000, 0.3), {"glmnet": 5}),
    "breadth/factors":        Contest(LASSO, Recipe(5000, 10, factors=(200, 50, 20, 10)), {"glmnet": 5}),
    "breadth/factors-logistic": Contest(LASSO, Logistic(5000, 10, factors=(100, 30, 10)), {"glmnet": 5}),
    "breadth/factors-stepwise": Contest(Steps("stepwise"), Recipe(3000, 10, factors=(30, 10, 5) * 3), {"step": 2}),
    "breadth/interactions":   Contest(LASSO, Recipe(2000, 25, interactions=True), {"glmnet": 5}),
    "breadth/weights":        Contest(LASSO, Recipe(5000, 200, weighted=True), {"glmnet": 5}),
    "breadth/weights-logistic": Contest(LASSO, Logistic(3000, 100, weighted=True), {"glmnet": 5}),
    "breadth/chained-small-alpha": Contest(Penalised(alpha=0.05), Recipe(200, 5000, 0.9, columns="chained"), {"glmnet": 5}),
    "breadth/few-rows-logistic": Contest(LASSO, Logistic(60, 2000, 0.3), {"glmnet": 5}),
}

FAMILIES = {
    **shapes("cox/lasso", LASSO, "cox", {"glmnet": (10, 6, 100)}),
    **shapes("cox/path", PATH, "cox", {"scikit-survival": 2, "adelie": 2}),
    **shapes("multinomial/lasso", LASSO, "multinomial", {"glmnet": (6, 5, 8)}),
    **shapes("gamma/lasso", LASSO, "gamma", {"glmnet": 20}),
    **shapes("tweedie/lasso", LASSO, "tweedie", {"glmnet": 20}),
    **shapes("probit/lasso", LASSO, "probit", {"glmnet": 20}),
    **{f"{family}/path": Contest(PATH, Recipe(10_000, 100, family=family), {"glum": 2}) for family in ("gamma", "tweedie")},
    **{f"{family}/lasso": Contest(LASSO, Recipe(2000, 100, family=family), {"glmnet": 5})
       for family in ("cloglog", "negbin", "quasipoisson", "quasibinomial")},
    "ordinal/lasso":          Contest(LASSO, Recipe(2000, 100, family="ordinal"), {}),
    "poisson/tall":           Contest(LASSO, Poisson(10_000, 100), {"glmnet": 5}),
    "poisson/wide":           Contest(LASSO, Poisson(200, 5000, 0.3), {"glmnet": 5}),
    **{f"{family}/stepwise": Contest(Steps("stepwise"), Recipe(2000, 30, family=family), {"step": 30})
       for family in ("cox", "multinomial", "ordinal", "negbin")},
    "finegray/plain":         Contest(Errors(), Recipe(5000, 20, family="finegray"), {"cmprsk": 500}),
    **shapes("finegray/lasso", LASSO, "finegray", {}, most_times_cox=2),
    "clogit/plain":           Contest(Errors(), Recipe(20_000, 20, family="clogit"), {"survival": 2}),
    **shapes("clogit/lasso", LASSO, "clogit", {}, most_times_cox=2),
    "clogit/lasso-several-cases": Contest(LASSO, Recipe(5000, 100, family="clogit, several cases"), {}, most_times_cox=2),
    "cox/subset":             Contest(BestSubset(), replace(weak(30), family="cox"), {"step": 5}),
}

SELECTION = {
    "subset/every-size-40":   LEAPS_40,
    "subset/every-size-45":   LEAPS_45,
    "subset/bic-50":          Contest(BestSubset(), weak(50), {"leaps": 1000}, yardstick=LEAPS_45),
    "subset/bic-100":         Contest(BestSubset(), strong(100), {"leaps": 20}, yardstick=LEAPS_35),
    "subset/bic-250":         Contest(BestSubset(), strong(250), {"leaps": 1}, yardstick=LEAPS_40),
    **{f"subset/logistic-{seed}": Contest(BestSubset(), replace(weak(30), family="binomial", seed=seed), {"step": 10})
       for seed in (1, 2, 3)},
    "subset/top-100":         Contest(TopSubsets(), Recipe(500, 14, true=6), {"MuMIn": 1000}),
    "subset/ridge-2000":      Contest(RidgeSubset(), sparse_truth(2000), {"l0bnb": 5, "el0ps": 2}),
    "subset/ridge-10000":     Contest(RidgeSubset(), sparse_truth(10_000), {}, most_seconds=10),

    "steps/forward-500":      Contest(FORWARD, Recipe(5000, 500), {"leaps": 8}),
    "steps/forward":          Contest(Steps("forward"), Recipe(5000, 60), {"step": 50}),
    "steps/stepwise":         Contest(Steps("stepwise"), Recipe(5000, 60), {"step": 50}),
    "steps/logistic-backward": Contest(Steps("backward"), Logistic(2000, 30), {"step": 30}),

    "pvalue/backward":        Contest(PValueSteps(), Recipe(5000, 40), {"step": 30}),
    "pvalue/logistic":        Contest(PValueSteps(), Logistic(2000, 30), {"step": 30}),

    **shapes("mcp/cv", Penalised(concave="mcp"), "gaussian", {}, most_times=(3, LASSO)),
    "mcp/path":               Contest(Penalised(cv=False, concave="mcp"), Recipe(2000, 400), {"skglm": 2}),
    "scad/cv":                Contest(Penalised(concave="scad"), Recipe(2000, 400), {}, most_times=(3, LASSO)),
    **shapes("adaptive/cv", Adaptive(), "gaussian", {"glmnet": 2}),
    "stability/lasso":        Contest(Stability(), Recipe(200, 5000, 0.3), {"stabs": 5}),
}

OTHER_FITS = {
    "components/pcr":         Contest(Components("pcr"), Recipe(5000, 300), {"pls": 20}),
    "components/pls":         Contest(Components("pls"), Recipe(5000, 300), {"pls": 20}),
    "components/pls-small":   Contest(Components("pls", 10), SMALL, {"pls": 3}),

    "bootstrap/backward":     Contest(Bootstrap("backward"), Logistic(1000, 20, true=5), {"step": 30}),
    "bootstrap/lasso":        Contest(Bootstrap("lasso"), Recipe(1000, 20, true=5), {"glmnet": 20}),

    "smooths/gaussian":       Contest(Smooths(), Curves(10_000, 8), {"mgcv": 3, "mgcv-rust": 2}),
    "smooths/logistic":       Contest(Smooths(), Curves(10_000, 8, family="binomial"), {"mgcv": 2, "mgcv-rust": 2}),
    "smooths/forward":        Contest(Smooths(selects=True, discrete=False), Curves(2000, 20), {"mgcv": 5}),
    "smooths/forward-discrete": Contest(Smooths(selects=True), Curves(2000, 20), {"mgcv": 2}),
    "smooths/small":          Contest(Smooths(), Curves(300, 3), {"mgcv": 2, "mgcv-rust": 2}),
    "smooths/tall":           Contest(Smooths(), Curves(200_000, 5), {"mgcv": 2, "mgcv-rust": 2}),
    "smooths/tall-logistic":  Contest(Smooths(), Curves(200_000, 5, family="binomial"), {"mgcv": 2, "mgcv-rust": 2}),

    "absorb/two-factors":     Contest(Absorbed(), Panel(1_000_000, 3, factors=(100_000, 1000)), {"fixest": 2, "pyfixest": 2}),
    "absorb/one-factor":      Contest(Absorbed(), Panel(200_000, 10, factors=(20_000,)), {"fixest": 2, "pyfixest": 2}),
    "absorb/short-panel":     Contest(Absorbed(), Panel(200_000, 5, factors=(20_000, 10)), {"fixest": 2, "pyfixest": 2}),
    "absorb/poisson":         Contest(Absorbed(), Panel(200_000, 3, family="poisson", factors=(20_000, 200)), {"fixest": 2, "pyfixest": 2}),

    "robust/huber":           Contest(HuberFit(), Recipe(20_000, 50), {"MASS": 4}),
    "robust/median":          Contest(QuantileFit(0.5), Recipe(20_000, 50), {"quantreg": 2}),
    "robust/upper-quantile":  Contest(QuantileFit(0.9), Recipe(20_000, 50), {"quantreg": 2}),
    "robust/median-lasso":    Contest(QuantileLasso(0.5), Recipe(1000, 300), {"conquer": 5}),
    "robust/upper-lasso":     Contest(QuantileLasso(0.9), Recipe(1000, 300), {"conquer": 5}),

    "firth/limits":           Contest(Firth(), Logistic(1000, 20, event_rate=0.1), {"logistf": 2}),
    "contrast/small":         Contest(Contrasts(), Logistic(300, 5, true=3, factors=(3,)), {"emmeans": 2}),
    "contrast/large":         Contest(Contrasts(), Logistic(5000, 10, true=3, factors=(3,)), {"emmeans": 2}),
    "diagnostics/small":      Contest(Diagnostics(), SMALL, {"car": 2}),
    "diagnostics/logistic":   Contest(Diagnostics(), Logistic(50_000, 30), {"car": 2}),
    "plain/large-factor":     Contest(Plain(), Recipe(20_000, 5, true=3, factors=(2000,)), {}, most_seconds=1),
    "missing/multiple":       Contest(MultiplyImputed(), GAPS, {"mice": 10}),
    "missing/multiple-30":    Contest(MultiplyImputed(), Logistic(3000, 30, missing=0.05), {}),
    "missing/multiple-300":   Contest(MultiplyImputed(), Logistic(3000, 300, missing=0.05), {"glmnet": 1 / 4},
                                      yardstick=Contest(LASSO, LOGIT_SQUARE, {})),
    "missing/impute":         Contest(Imputed(), GAPS, {"scikit-learn": 10}),
}

RANDOM_EFFECTS = {
    "mixed/small-slopes":      Contest(MixedFit(), GroupedRecipe(180, 1, (18,), slope=True), {"lmerTest": 5}),
    "mixed/slopes":            Contest(MixedFit(), GroupedRecipe(100_000, 10, (5000,), slope=True), {"lme4": 40, "glmm": 2}),
    "mixed/crossed":           Contest(MixedFit(), GroupedRecipe(73_421, 1, (2972, 1128, 14)), {"lme4": 10, "glmm": 2}),
    "mixed/logistic-crossed":  Contest(MixedFit(), GroupedRecipe(7584, 5, (316, 24), "binomial"), {"lme4": 50, "glmm": 2}),
    "mixed/logistic":          Contest(MixedFit(nodes=15), GroupedRecipe(20_000, 10, (1000,), "binomial"), {"lme4": 100, "glmm": 2}),
    "mixed/logistic-slopes":   Contest(MixedFit(), GroupedRecipe(5000, 5, (200,), "binomial", slope=True), {"lme4": 10, "glmm": 2}),
    "mixed/backward":          Contest(MixedBackward(), GroupedRecipe(2000, 20, (100,)), {"lmerTest": 30}),
    "mixed/logistic-backward": Contest(MixedBackward(), GroupedRecipe(2000, 20, (100,), "binomial"), {"lme4": 1}),
    "mixed/subsets":           Contest(MixedSubsets(), GroupedRecipe(2000, 8, (100,)), {"MuMIn": 300}),
}

YARDSTICK = Contest(LASSO, LOGIT_SQUARE, {"glmnet": 1})
WAITING = partial(waits.Wait, yardstick=YARDSTICK)
WAITS = {
    "waits/multiple":         WAITING("missing=multiple", Logistic(3000, 300, missing=0.05), yardsticks=4),
    "waits/pcr-classes":      WAITING("reduce=pcr", waits.Classes(1000, 200, classes=10)),
    "waits/forward-classes":  WAITING("select=forward", waits.Classes(2000, 200)),
    "waits/forward-ordinal":  WAITING("select=forward", Recipe(2000, 300, family="ordinal")),
    "waits/text-ridge":       WAITING("penalty=ridge", waits.Text(4000, 35_000)),
    "waits/lasso-classes":    WAITING("penalty=lasso", waits.Classes(1400, 1100)),
    "waits/forward-cv":       WAITING("select=forward(cv)", Recipe(380, 137, family="ordinal")),
    "waits/text-row":         partial(waits.predicting_a_row, recipe=waits.Text(4000, 35_000), terms=50),
}

# Small data compiles the same code as large. These are the commonest specs, and those that compile most.
FIRST_FIT = partial(Compiling, yardstick=YARDSTICK, yardsticks=2)
FIRST_PLAIN_FIT = partial(Compiling, "", yardstick=YARDSTICK, yardsticks=1)
SMALL = partial(Recipe, 300, 12)
COMPILING = {
    "compile/cox":               FIRST_PLAIN_FIT(SMALL(family="cox")),
    "compile/clogit":            FIRST_PLAIN_FIT(SMALL(family="clogit")),
    "compile/negbin":            FIRST_PLAIN_FIT(SMALL(family="negbin")),
    "compile/lasso":             FIRST_FIT("penalty=lasso", SMALL()),
    "compile/logistic-lasso":    FIRST_FIT("penalty=lasso", SMALL(family="binomial")),
    "compile/cox-lasso":         FIRST_FIT("penalty=lasso | validate=cv(3)", SMALL(family="cox")),
    "compile/wide-cox-enet":     FIRST_FIT("penalty=enet(alpha=0.05)", Recipe(60, 3000, 0.99, family="cox")),
    "compile/subset":            FIRST_FIT("select=subset", SMALL()),
    "compile/logistic-steps":    FIRST_FIT("select=stepwise", SMALL(family="binomial")),
    "compile/cox-subset":        FIRST_FIT("select=subset", SMALL(family="cox")),
    "compile/cox-lasso-double":  FIRST_FIT("keep=x0 | penalty=lasso | infer=double", SMALL(family="cox")),
    "compile/cox-subset-double": FIRST_FIT("keep=x0 | select=subset | infer=double", SMALL(family="cox")),
}

AROUND_A_FIT = {
    "process/small":          partial(front_end.whole_process, recipe=front_end.SMALL_FILE, target=2),
    "process/large":          partial(front_end.whole_process, recipe=front_end.LARGE_FILE, target=15),
    "process/read-csv":       front_end.reading,

    "front/help":             partial(front_end.start_up, arguments=("--help",), status=0),
    "front/spec-error":       partial(front_end.start_up, arguments=("run", "y ~ . | penalty=laso"), status=2),
    "front/parse":            partial(front_end.parsing, terms=10),
    "front/parse-long":       partial(front_end.parsing, terms=5000),
    "front/many-columns":     front_end.many_columns,
    "front/predict-one":      partial(front_end.predicting, rows=1),
    "front/predict-million":  partial(front_end.predicting, rows=1_000_000),

    "growth/lasso":           partial(front_end.growth, task=LASSO, recipe=Recipe(50_000, 50)),
    "growth/logistic-lasso":  partial(front_end.growth, task=LASSO, recipe=Logistic(5000, 50)),
    "growth/logistic-steps":  partial(front_end.growth, task=Steps("backward"), recipe=Logistic(5000, 30)),
    **{f"growth/{command}": partial(front_end.command_growth, command=command, clauses=SURVIVAL[0], recipe=SURVIVAL[1])
       for command in ("run", "predict", "evaluate")},
    "growth/classifier":      partial(front_end.estimator_growth, spec="y ~ . | missing=impute | penalty=mcp", recipe=Recipe(1000, 20, family="multinomial", missing=0.1)),
    "scale/2-million":        partial(scale.in_parts, files=10),
    "scale/20-million":       partial(scale.in_parts, files=100),
    "scale/validated":        partial(scale.in_parts, files=10, clauses="select=stepwise | validate=cv(5)"),
    "scale/logistic-steps":   partial(scale.in_parts, files=10, clauses="select=forward(max=3) | validate=holdout", recipe=Logistic(20_000, 50)),
}
# fmt: on

TABLES = {
    "Penalties": PENALTIES,
    "Other shapes and kinds of column": SHAPES,
    "Other families": FAMILIES,
    "Selection": SELECTION,
    "Components, validation, plain fits and imputation": OTHER_FITS,
    "Random effects": RANDOM_EFFECTS,
    "Waits": WAITS,
    "Compiling": COMPILING,
    "Around a fit": AROUND_A_FIT,
}
