"""Cox's model with random effects, against likelihoods that are written out in full."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import regspec
from regspec.reports.narrative import methods_paragraph


def lifetimes(seed, groups, size, sd=1.0):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(groups), size)
    h = rng.integers(6, size=len(g))
    x = rng.standard_normal(len(g))
    time = rng.exponential(np.exp(-0.5 * x - rng.normal(0, sd, groups)[g]))
    end = rng.exponential(3, len(g))
    return pd.DataFrame({"g": g, "h": h, "x": x, "t": np.minimum(time, end), "e": (time < end) * 1})


def test_a_lone_frailty_maximises_the_full_likelihood():
    data = lifetimes(3, 15, 4)
    data["entry"] = np.where(data.h < 2, data.t / 2, 0.0)
    data["ward"] = data.h % 2
    fit = regspec.fit("Surv(entry, t, e) ~ x + strata(ward) + (1 | g)", data)
    x, t, e, entry, ward = (data[name].to_numpy() for name in ("x", "t", "e", "entry", "ward"))
    at_risk = (entry[:, None] < t[e == 1]) & (t[e == 1] <= t[:, None]) & (ward[:, None] == ward[e == 1])
    members = np.eye(15)[data.g]
    u = np.linspace(-7, 7, 141)[:, None]

    def profile(slope, sd):
        """Return −2 log L at the best steps of the baseline, which the EM algorithm finds."""
        frailties = np.ones(15)
        for _ in range(400):
            steps = 1 / ((np.exp(slope * x) * (members @ frailties)) @ at_risk)
            exposure = (np.exp(slope * x) * (at_risk @ steps)) @ members
            logs = sd * u * (e @ members) - np.exp(sd * u) * exposure - u**2 / 2
            frailties = (special.softmax(logs, axis=0) * np.exp(sd * u)).sum(axis=0)
        integrals = special.logsumexp(logs, b=0.1 / np.sqrt(2 * np.pi), axis=0)
        return -2 * (np.log(steps).sum() + slope * x @ e + integrals.sum() + e.sum())

    slope, sd = fit.coef["x"], fit.random["sd"].iloc[0]
    grid = np.array([[profile(slope + 0.01 * j, sd + 0.01 * k) for k in (-1, 0, 1)] for j in (-1, 0, 1)])
    cross = (grid[0, 0] + grid[2, 2] - grid[0, 2] - grid[2, 0]) / 4
    hessian = np.array([[np.diff(grid[:, 1], 2)[0], cross], [cross, np.diff(grid[1], 2)[0]]]) / 0.01**2
    assert fit.chosen["AIC"] == pytest.approx(grid[1, 1] + 4, abs=1e-4)
    assert abs(grid[2, 1] - grid[0, 1]) < 1e-4 and abs(grid[1, 2] - grid[1, 0]) < 1e-4
    assert fit.table()["se"]["x"] == pytest.approx(np.sqrt(2 * np.linalg.inv(hessian)[0, 0]), rel=1e-3)


def test_several_frailties_follow_laplaces_formula():
    """The determinant has the rows' expected events as weights, with their weighted mean taken out."""
    data = lifetimes(4, 12, 10)
    data["t"] *= np.exp(0.7 * (data.h - 3) / 2)
    fit = regspec.fit("Surv(t, e) ~ x + (1 | g) + (1 | h)", data)
    x, t, e = (data[name].to_numpy() for name in "xte")
    at_risk = t[:, None] >= t[e == 1]
    columns = np.hstack([np.eye(12)[data.g], np.eye(6)[data.h]])

    def deviance(parameters):
        z = columns * np.repeat(parameters[1:], [12, 6])
        u = np.zeros(18)
        for _ in range(12):
            eta = parameters[0] * x + z @ u
            risks = np.exp(eta)[:, None] * at_risk
            shares = risks / risks.sum(axis=0)
            expected = shares.sum(axis=1)
            hessian = z.T @ (np.diag(expected) - shares @ shares.T) @ z + np.eye(18)
            u += np.linalg.solve(hessian, z.T @ (e - expected) - u)
        centred = z - expected @ z / expected.sum()
        determinant = np.linalg.slogdet(np.eye(18) + (centred.T * expected) @ centred)[1]
        return -2 * (eta @ e - np.log(risks.sum(axis=0)).sum()) + u @ u + determinant

    found = np.append(fit.coef, fit.random["sd"])
    assert fit.chosen["AIC"] == pytest.approx(deviance(found) + 6, abs=1e-4)
    assert np.abs(optimize.approx_fprime(found, deviance, 1e-6)).max() < 0.02


def test_groups_that_do_not_differ_give_coxs_own_fit():
    once = lifetimes(5, 30, 1)
    data = pd.concat([once.assign(g=group) for group in range(3)], ignore_index=True)
    fit = regspec.fit("Surv(t, e) ~ x + (1 | g)", data)
    plain = regspec.fit("Surv(t, e) ~ x", data)
    assert fit.random["sd"].iloc[0] == 0
    np.testing.assert_allclose(fit.table()[["estimate", "se"]], plain.table()[["estimate", "se"]], rtol=1e-5)
    assert fit.chosen["AIC"] == pytest.approx(plain.chosen["AIC"] + 2)


def true_survival(times, x, sd):
    return [
        stats.norm.expect(lambda z, t=t: np.exp(-t * np.exp(0.5 * x + sd * z)), lb=-8, ub=8) for t in times
    ]


def test_a_new_group_gets_the_mean_survival_over_groups():
    data = lifetimes(6, 4000, 2, sd=1.5)
    fit = regspec.fit("Surv(t, e) ~ x + (1 | g) | family=cox(horizon=1)", data)
    times = [0.2, 1.0, 3.0]
    new = {"x": [1.0], "g": [-1]}
    assert fit.random["sd"].iloc[0] == pytest.approx(1.5, abs=0.08)
    survival = fit.predict(new, type="survival", times=times).iloc[0]
    np.testing.assert_allclose(survival, true_survival(times, 1.0, 1.5), atol=0.02)
    assert fit.predict(new).iloc[0] == pytest.approx(1 - survival.iloc[1])
    limits = fit.predict(new, interval="confidence").iloc[0]
    assert limits["lower"] < 1 - survival.iloc[1] < limits["upper"] < limits["lower"] + 0.06


def test_the_same_holds_under_laplaces_method():
    fit = regspec.fit("Surv(t, e) ~ x + (1 | g) + (1 | h)", lifetimes(6, 3000, 2, sd=1.2))
    survival = fit.predict({"x": [0.0], "g": [-1], "h": [-1]}, type="survival", times=[0.2, 1.0, 3.0]).iloc[0]
    np.testing.assert_allclose(survival, true_survival([0.2, 1.0, 3.0], 0.0, 1.2), atol=0.02)


def test_a_new_groups_median_and_mean_are_those_of_its_survival_curve():
    data = lifetimes(8, 200, 4, sd=1.5)
    fit = regspec.fit("Surv(t, e) ~ x + (1 | g)", data)
    new = {"x": [1.0, 1.0], "g": [-1, 3]}
    times = np.append(0, np.sort(data.t[(data.e == 1) & (data.t < 2)]))
    curves = fit.predict(new, type="survival", times=times).to_numpy()
    np.testing.assert_allclose(fit.predict(new, type="median"), times[np.argmax(curves <= 0.5, axis=1)])
    areas = curves @ np.diff(times, append=2)
    np.testing.assert_allclose(fit.predict(new, type="mean", horizon=2), areas, rtol=1e-6)


def test_held_out_and_outside_groups_are_scored_by_their_mean_risk():
    data = lifetimes(7, 1000, 3, sd=1.5)
    fit = regspec.fit("Surv(t, e) ~ x + (1 | g) | family=cox(horizon=1) | validate=cv(3)", data)
    outside = data.assign(g=data.g + 1000)
    np.testing.assert_allclose(fit.evaluation(outside).rows["predicted"], fit.predict(outside))
    assert fit.validation.metrics.loc["brier", "estimate"] == pytest.approx(
        fit.evaluate(outside)["brier"], abs=0.004
    )


def test_limits_for_a_new_group_allow_for_having_seen_few():
    truth = true_survival([0.7], 0.0, 0.7)[0]
    covered = []
    for seed in range(80):
        fit = regspec.fit("Surv(t, e) ~ x + (1 | g)", lifetimes(seed, 20, 40, sd=0.7))
        limits = fit.predict({"x": [0.0], "g": [-1]}, horizon=0.7, interval="confidence").iloc[0]
        covered.append(limits["lower"] < 1 - truth < limits["upper"])
    assert np.mean(covered) > 0.86


@pytest.mark.parametrize(
    ("effects", "method"),
    [("(1 | g)", "Gauss-Hermite quadrature"), ("(1 | g) + (1 | h)", "Laplace's method")],
)
def test_the_methods_paragraph_names_the_integration_that_was_used(effects, method):
    fit = regspec.fit(f"Surv(t, e) ~ x + {effects}", lifetimes(3, 15, 4))
    assert method in methods_paragraph(fit)
