"""Ridge regression."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import regspec
from tests.properties.cases import SMALL, cases, orthonormal_frames
from tests.properties.optimality import penalty_scale, penalty_weights
from tests.properties.oracles import assert_close
from tests.responses import KINDS, columns_of, deviance, observed_of

strengths = st.floats(-3, 2).map(lambda power: 10**power)
# The two forms under which orthonormal columns shrink by exactly 1 + λ.
textbook_forms = st.sampled_from(["", ", objective=sum, standardize=false"])


def ridge_system(model, strength, objective, scale):
    """Weighted, scaled columns, with rows below them whose squares are the penalty."""
    ridge = strength * penalty_weights(model, 0, objective)[1]
    return np.vstack(
        [np.sqrt(model.weights / model.n)[:, None] * model.x / scale, np.diag(np.sqrt(ridge * model.free))]
    )


@given(orthonormal_frames(), strengths, textbook_forms)
def test_orthonormal_ridge_is_least_squares_over_one_plus_lambda(frame, strength, form):
    x = frame.drop(columns="y")
    fit = regspec.fit(f"y ~ . | penalty=ridge({strength}{form})", frame)
    assert_close(fit.coef[x.columns], x.T @ frame["y"] / (1 + strength), 1e-10)


@given(orthonormal_frames(), strengths, textbook_forms)
def test_orthonormal_ridge_shrinks_the_variance_by_one_plus_lambda_squared(frame, strength, form):
    x, y = frame.drop(columns="y"), frame["y"] - frame["y"].mean()
    error_variance = (y @ y - ((x.T @ y) ** 2).sum()) / (len(y) - x.shape[1] - 1)
    found = regspec.fit(f"y ~ . | penalty=ridge({strength}{form})", frame).cov.loc[x.columns, x.columns]
    assert_close(found, error_variance * np.eye(x.shape[1]) / (1 + strength) ** 2)


@given(
    cases(["gaussian"], (*SMALL, "large"), wild=False),
    strengths,
    st.sampled_from(["mean", "sum", "glmnet"]),
    st.booleans(),
)
def test_ridge_has_its_closed_form(case, strength, objective, standardize):
    model = case.model
    scale, target = (
        penalty_scale(model, standardize),
        np.sqrt(model.weights / model.n) * (model.y - model.offset),
    )
    system = ridge_system(model, strength, objective, scale)
    expected = np.linalg.lstsq(system, np.append(target, 0 * scale), rcond=None)[0]
    fit = case.fit(f"penalty=ridge({strength}, objective={objective}, standardize={standardize})")
    assert_close(fit.coef[model.names] * scale, expected)


@given(cases(shapes=SMALL))
def test_the_norm_falls_and_the_deviance_rises_as_lambda_grows(case):
    fit, model = case.fit("penalty=ridge(grid(1e-3, 100, 12), criterion=L0(0.02))"), case.model
    norms = np.linalg.norm((fit.path_coef[model.names] * penalty_scale(model)).loc[:, model.free], axis=1)
    assert (np.diff(fit.path["lambda"]) < 0).all()
    assert (np.diff(norms) > 0).all()
    assert (np.diff(fit.path["deviance"]) < 0).all()


@given(cases(shapes=SMALL), strengths, st.sampled_from([0, 0.3, 1]), st.booleans())
def test_degrees_of_freedom_are_the_trace_of_the_hat_matrix_on_the_active_columns(case, least, alpha, many):
    model, lambdas = case.model, f"grid({least / 10}, {least}, 8)" if many else least / 10
    fit = case.fit(f"penalty=enet({alpha}, lambda={lambdas}, objective=mean, criterion=L0(0.02))")
    strength = fit.chosen["lambda"]
    active = (fit.coef[model.names] != 0).to_numpy() | model.columns([])
    curvature = model.weights * model.variance(model.link(fit.coef)) / model.n
    x = (np.sqrt(curvature)[:, None] * model.x / penalty_scale(model))[:, active]
    penalty = np.diag(np.sqrt(strength * (1 - alpha) * model.free[active]))
    trace = (np.linalg.qr(np.vstack([x, penalty]))[0][: len(x)] ** 2).sum()
    expected = active.sum() if alpha == 1 else trace
    np.testing.assert_allclose(fit.chosen["df"], expected - model.ones, atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("columns", [3, 60])
def test_no_direction_lowers_the_objective_as_each_family_defines_it(kind, columns):
    random = np.random.default_rng(columns)
    x = random.normal(size=(40, columns))
    x, family = (x - x.mean(axis=0)) / x.std(axis=0), KINDS[kind][0]
    frame = pd.DataFrame(x).add_prefix("x").assign(**columns_of(kind, x[:, 0], np.random.default_rng(0)))
    observed = observed_of(kind, x[:, 0], np.random.default_rng(0))
    record = regspec.fit(KINDS[kind][1].format('cols("x*")') + " | penalty=ridge(0.3)", frame)._record

    def objective(step):
        intercepts, slopes = record.intercept + step * direction[0], record.slopes + step * direction[1]
        eta = slopes @ x.T + np.expand_dims(intercepts, -1)
        return deviance(kind, observed, eta) / 80 + 0.15 * np.square(slopes).sum()

    for _ in range(3):
        direction = [random.normal(size=np.shape(part)) for part in (record.intercept, record.slopes)]
        assert abs(objective(1e-5) - objective(-1e-5)) / 2e-5 < 1e-5
    if family.predictors > 1:
        assert_close(
            np.append(record.slopes.sum(axis=0), record.intercept.sum()), np.zeros(columns + 1), unit=True
        )
