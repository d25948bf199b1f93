"""Tests of whole terms, each given the terms that do not contain it (type II; Nelder, 1977)."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy.linalg import cho_factor, cho_solve, lapack, solve_triangular

from regspec.arrays import Floats, Ints
from regspec.design.blueprint import Blueprint
from regspec.estimators.fitted import Fitted
from regspec.inference.hypotheses import Hypothesis, hypotheses
from regspec.inference.wald import Inference
from regspec.problem.rows import BLOCK_CELLS, Rows
from regspec.solvers.likelihood.newton import Newton
from regspec.solvers.likelihood.regression import Piece
from regspec.solvers.linalg.r_factor import solved

# A restricted fit is done when a step promises less than this fall in deviance, which is then taken off.
RESTRICTED = 1e-9
# Steps with the full model's information go on while each promises less than this share of the last.
QUICK = 0.2
# A covariance is singular where a variable keeps less than this share of its variance, given the others.
SINGULAR = 1e-12


def term_tests(inference: Inference, blueprint: Blueprint, terms: Ints, tested: Ints) -> pd.DataFrame:
    """`terms` are all that were fitted, and `tested` those of them that get a row."""
    from scipy.special import chdtrc, fdtrc

    regression = inference.fitted.regression
    design, columns = regression.design, regression.parameters.columns
    every = hypotheses(design, blueprint, columns, terms)
    rows = [every[at] for at in np.searchsorted(terms, tested)]
    asked = [each for row in rows for each in row if each and each.df]
    rises = dict(zip(asked, _rises(inference, asked), strict=True))

    def compared(pairs: list[tuple[Hypothesis, Hypothesis]]) -> tuple[Floats, Ints, Floats]:
        df = np.array([more.df - base.df for base, more in pairs], int)
        rise = np.maximum([rises.get(more, 0.0) - rises.get(base, 0.0) for base, more in pairs], 0)
        mean = rise / np.where(df > 0, df, np.nan)
        p = fdtrc(df, inference.df, mean) if inference.df < np.inf else chdtrc(df, mean * df)
        return (mean if inference.test == "F" else mean * df), df, p

    statistic, df, p = compared([(row.base, row.absent) for row in rows])
    table = {"statistic": statistic, "df": df, "p": p}
    if any(row.linear for row in rows):
        table["p_nonlinear"] = compared([(row.base, row.linear or row.base) for row in rows])[2]
    return pd.DataFrame(table, [design.layout.terms[term] for term in tested])


def _rises(inference: Inference, asked: list[Hypothesis]) -> Sequence[float]:
    """For each hypothesis, its statistic on the scale of χ²."""
    fitted = inference.fitted
    if inference.kind == "profile":
        return _profile_statistics(inference, asked)
    whitened = _whitened(fitted, asked)
    if inference.test != "Wald" and not fitted.regression.design.family.quadratic:
        return (_deviance_rises(fitted, whitened) / inference.dispersion).tolist()
    lacking = np.zeros(len(fitted.theta), bool)
    lacking[inference.shown] = np.isnan(inference.table["se"])
    return [
        np.nan if lacking[natural.places].any() else wald_statistic(each, fitted.theta, inference.spread)
        for natural, each in zip(asked, whitened, strict=True)
    ]


def _whitened(fitted: Fitted, asked: list[Hypothesis]) -> list[Hypothesis]:
    if fitted.regression.parameters.whitening is None:
        return asked
    natural = fitted.regression.parameters.natural(np.eye(len(fitted.theta)))
    return [Hypothesis(np.arange(len(natural)), np.linalg.qr(each.of(natural))[0].T) for each in asked]


def wald_statistic(hypothesis: Hypothesis, estimate: Floats, covariance: Floats) -> float:
    """NaN where the covariance cannot tell so many contrasts apart, as with too few clusters."""
    variance = hypothesis.of(hypothesis.of(covariance).T)
    r, failed = lapack.dpotrf(variance)
    if failed or not (r.diagonal() ** 2 > SINGULAR * variance.diagonal()).all():
        return np.nan
    return float(hypothesis.of(estimate) @ solved(r, hypothesis.of(estimate)))


def _profile_statistics(inference: Inference, asked: list[Hypothesis]) -> list[float]:
    profile = inference.fitted.profile
    assert profile is not None
    identity = np.eye(len(inference.fitted.theta))
    return [
        inference.table["statistic"][each.places[0]]
        if len(each.places) == 1
        else profile.statistic(each.of(identity).T)
        for each in asked
    ]


def _deviance_rises(fitted: Fitted, asked: list[Hypothesis]) -> Floats:
    """Most restricted fits are close to the full one, so its information serves for their steps, and they
    share each pass. Newton's method takes the rest."""
    regression, inverse = fitted.regression, fitted.inverse
    full = regression.total(partial(_deviances_and_scores, fitted.theta[None]), fitted.theta)[0][0]
    gains = [cho_solve(cho_factor(each.of(each.of(inverse).T)), each.of(inverse).T) for each in asked]

    def allowed(vectors: Floats, which: Ints) -> Floats:
        pairs = zip(vectors, which, strict=True)
        return np.array([vector - asked[at].of(vector) @ gains[at] for vector, at in pairs]).reshape(
            vectors.shape
        )

    live = np.arange(len(asked))
    thetas = allowed(np.tile(fitted.theta, (len(asked), 1)), live)
    deviances, before = np.full(len(asked), np.nan), np.full(len(asked), np.inf)
    # Parts of the data share the loss's own parameters only through a pass for each model.
    while len(live) and (regression.design.family.over_rows or isinstance(regression.design, Rows)):
        reached, scores = regression.total(partial(_deviances_and_scores, thetas[live]))
        with np.errstate(over="ignore", invalid="ignore"):
            steps = allowed(scores @ inverse, live)
            promised = np.vecdot(scores, steps)
        done = np.abs(promised) < RESTRICTED
        deviances[live[done]] = (reached - promised)[done]
        going = ~done & (promised > 0) & (promised < QUICK * before[live])
        live = live[going]
        thetas[live] += steps[going]
        before[live] = promised[going]
    newton = Newton(regression)
    for at in np.flatnonzero(np.isnan(deviances)):
        maximum = newton.maximum(thetas[at], partial(_restricted_step, asked[at]))
        deviances[at] = maximum.deviance if maximum.converged else np.nan
    return deviances - full


def _deviances_and_scores(thetas: Floats, piece: Piece) -> tuple[Floats, Floats]:
    step = max(1, BLOCK_CELLS // (len(piece.rows.y) * piece.parameters.equations))
    etas = (eta for at in range(0, len(thetas), step) for eta in piece.link(thetas[at : at + step]))
    with np.errstate(over="ignore", invalid="ignore"):
        found = [(at.deviance, piece.score(at)) for at in map(piece.loss.derivatives, etas)]
    return np.array([deviance for deviance, _ in found]), np.array([score for _, score in found])


def _restricted_step(hypothesis: Hypothesis, r: Floats, score: Floats, theta: Floats) -> Floats:
    """In coordinates where the information is I, the score less its part across the restriction."""
    across = np.linalg.qr(solve_triangular(r, hypothesis.of(np.eye(len(r))), trans="T"))[0]
    whitened = solve_triangular(r, score, trans="T")
    return solve_triangular(r, whitened - across @ (whitened @ across))
