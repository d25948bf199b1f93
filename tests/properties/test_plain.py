"""Unpenalised fits and their standard errors."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

import regspec
from tests.properties.cases import WEIGHTINGS, Case, cases, seeds
from tests.properties.oracles import assert_close, basis_of
from tests.responses import KINDS, deviance, observed_of


def information_root(model, eta):
    """R, with R R′ the inverse of X′WX. QR keeps the digits of columns on wild scales."""
    return np.linalg.inv(np.linalg.qr(model.x * np.sqrt(model.weights * model.variance(eta))[:, None], "r"))


@given(cases(shapes=("tall", "large")))
def test_the_plain_fit_maximises_the_likelihood(case):
    fit, best = case.fit(), case.model.fit(case.terms)
    assert_close(case.model.link(fit.coef), best.eta)
    assert_close(fit.predict(case.frame), case.model.mean(best.eta))
    assert_close(fit.residuals, case.model.y - case.model.mean(best.eta))
    assert_close(fit.chosen["deviance"], best.deviance)
    assert (fit.n, fit.chosen["size"]) == (case.model.n, best.size)


@settings(max_examples=2 * settings.default.max_examples)
@given(cases(["gaussian"], intercept=True, offset=False), st.sampled_from(list(KINDS)))
def test_every_familys_fit_is_stationary_and_as_curved_as_its_errors_say(case, kind):
    """Along any direction, for the likelihood as its definition gives it."""
    model, rng, (family, start) = case.model, np.random.default_rng(case.seed), KINDS[kind]
    signal = stats.zscore(case.frame["x1"].to_numpy()) / 2
    observed = observed_of(kind, signal, rng, model.weights)._replace(counts=model.counts)
    frame = case.frame.assign(y=observed.y)
    if observed.follow_up is not None:
        frame = frame.assign(**vars(observed.follow_up))
    if kind == "clogit":
        # Only a whole matched set has a weight, so each takes that of its first row.
        _, firsts, sets = np.unique(frame["stratum"], return_index=True, return_inverse=True)
        first = firsts[sets]
        frame = frame.assign(w=frame["w"].to_numpy()[first])
        weights = model.weights[first] * model.counts[first].sum() / model.weights[first].sum()
        observed = observed._replace(weights=weights, counts=model.counts[first])
    try:
        fit = regspec.fit(
            " | ".join(filter(None, [start.format(" + ".join(case.terms)), WEIGHTINGS[case.weighting]]))
            + " | se=classical",
            frame,
        )
    except regspec.DataError as error:
        assume("separation" not in str(error))
        raise
    table, columns = fit.table(), dict(zip(model.names, model.x.T, strict=True))

    def at(change):
        eta = np.zeros((family.equations, case.rows))
        for name, value in (table["estimate"] + change).items():
            if isinstance(name, tuple):
                eta[int(name[0])] += value * columns[name[1]]
            elif name in columns:
                eta += value * columns[name]
            else:
                eta[int(name.split("|")[0])] -= value
        return (
            deviance(kind, observed, eta if family.equations > 1 else eta[0]) / fit._record.errors.dispersion
        )

    correlation = fit.cov.to_numpy() / np.outer(table["se"], table["se"])
    step = table["se"] * (
        np.linalg.cholesky(correlation) @ stats.uniform_direction.rvs(len(table), random_state=rng)
    )
    ahead, here, behind = (at(1e-3 * side * step) for side in (1, 0, -1))
    assert abs(ahead - behind) < 1e-7
    # The observed curvature is the expected one only under a canonical link.
    if getattr(family, "canonical", True):
        assert (ahead + behind - 2 * here) / 2e-6 == pytest.approx(1, rel=1e-3)


@given(cases(), st.sampled_from(["twin", "total", "flat"]))
def test_a_later_aliased_column_gives_way(case, alias):
    case = replace(case, aliases=(alias,), intercept=True)
    assume(case.has_estimates())
    fit, without = case.fit(), case.fit(terms=[term for term in case.terms if term != alias])
    assert fit.coef[alias] == 0
    assert any(alias in note for note in fit.notes)
    np.testing.assert_allclose(fit.coef.drop(alias), without.coef, rtol=1e-6)


@given(cases(aliases=()))
def test_the_classical_table_comes_from_the_inverse_information(case):
    model, table = case.model, case.fit().table().loc[case.model.names]
    gaussian, eta = case.family == "gaussian", model.fit(case.terms).eta
    dispersion = model.error_variance if gaussian else 1
    se = np.sqrt(dispersion) * np.linalg.norm(information_root(model, eta), axis=1)
    law = stats.t(model.n - len(se)) if gaussian else stats.norm
    np.testing.assert_allclose(table["se"], se, rtol=1e-6)
    np.testing.assert_allclose(table["p"], 2 * law.sf(np.abs(table["estimate"] / se)), rtol=1e-5)
    np.testing.assert_allclose(table["upper"] - table["estimate"], law.ppf(0.975) * se, rtol=1e-6)


@given(cases(aliases=(), keep=(), weighting="relative"))
def test_robust_errors_are_the_hc3_sandwich(case):
    model, eta = case.model, case.model.fit(case.terms).eta
    root = information_root(model, eta)
    leverage = model.weights * model.variance(eta) * ((model.x @ root) ** 2).sum(axis=1)
    influence = root @ (model.x @ root).T * model.weights * (model.y - model.mean(eta)) / (1 - leverage)
    found = case.fit("se=robust").table().loc[model.names, "se"]
    np.testing.assert_allclose(found, np.linalg.norm(influence, axis=1), rtol=1e-6)


@settings(max_examples=2 * settings.default.max_examples)
@given(cases(["binomial"], aliases=(), factors=("g",), wild=False), st.integers(10, 30))
def test_a_logistic_fit_is_refused_exactly_when_a_linear_programme_finds_separation(case, rows):
    """Albert and Anderson (1984): some direction puts no row on the wrong side, and one on the right."""
    case = replace(case, rows=rows)
    assume(np.ptp(case.model.y))
    signed = basis_of(case.model.x) * (2 * case.model.y - 1)[:, None]
    if optimize.linprog(-signed.sum(axis=0), -signed, np.zeros(rows), bounds=(-1, 1)).fun < -1e-6:
        with pytest.raises(regspec.DataError, match="firth=true"):
            case.fit()
    else:
        residuals = case.model.weights * case.fit().residuals
        assert np.abs(basis_of(case.model.x).T @ residuals).max() < 1e-7


@settings(max_examples=settings.default.max_examples // 2)
@given(cases(["binomial"], aliases=(), weighting="counts"), st.booleans())
def test_firths_fit_solves_the_modified_score_equations(case, separated):
    above = 1.0 * (case.frame["x1"] > case.frame["x1"].median())
    frame = case.frame.assign(y=above) if separated else case.frame
    model = replace(case.model, y=frame["y"].to_numpy())
    eta = model.link(regspec.fit(case.spec().replace("binomial", "binomial(firth=true)"), frame).coef)
    leverage = (basis_of(model.x * np.sqrt(model.weights * model.variance(eta))[:, None]) ** 2).sum(axis=1)
    modified = model.weights * (model.y - model.mean(eta)) + leverage * (0.5 - model.mean(eta))
    assert np.abs(basis_of(model.x).T @ modified).max() < 1e-7


@given(
    seeds,
    st.sampled_from(
        [
            "",
            "penalty=lasso(0.01)",
            "penalty=ridge(0.1)",
            "penalty=enet(lambda=0.02, grouped=true)",
            "reduce=pcr(2)",
            "reduce=pls(2)",
            "select=subset(AIC)",
            "select=forward(size(2))",
            "select=backward(pvalue)",
        ]
    ),
)
def test_cbind_equals_a_row_for_each_trial(seed, method):
    rng, frame = np.random.default_rng(seed), Case(seed).frame[["x1", "x2", "x3", "g"]]
    trials = rng.integers(0, 7, len(frame))
    events = rng.binomial(trials, stats.logistic.cdf(frame["x1"]))
    expanded = pd.concat(
        [frame.loc[frame.index.repeat(count)].assign(y=y) for y, count in ((1, events), (0, trials - events))]
    )
    clauses = f" | {method}" if method else ""
    grouped = regspec.fit("cbind(s, f) ~ ." + clauses, frame.assign(s=events, f=trials - events))
    single = regspec.fit("y ~ ." + clauses, expanded)
    assert_close(grouped.table(), single.table(), 1e-6)
