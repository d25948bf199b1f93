"""A stepwise search in parts takes the steps that it takes in memory."""

import numpy as np
import pandas as pd
import pytest

import regspec
from regspec.partitioned.parts import Parts
from regspec.solvers.search import summed_moves
from tests.partitioned.samples import assert_same_fit, awkward_frame, in_parts
from tests.partitioned.test_families import CUTS, IN_PARTS, sample


@pytest.mark.parametrize("kind", IN_PARTS)
def test_every_family(kind):
    frame, spec = sample(kind)
    spec += " | select=stepwise(start=full)"
    assert_same_fit(regspec.fit(spec, in_parts(frame, CUTS)), regspec.fit(spec, frame), rtol=1e-5)


@pytest.mark.parametrize(
    "spec",
    [
        "sick ~ a * g + b + I(2 * a) | select=forward | keep=b",
        "sick ~ a + b + g | select=backward(criterion=pvalue) | weights=counts(copies)",
        "sick ~ a + b + c | select=forward(criterion=pvalue) | weights=w",
        "sick ~ a + b + c | select=hybrid(criterion=AIC, max=2)",
        "visits ~ a + g + offset(log(w)) | family=poisson | select=forward(criterion=cv(3))",
    ],
)
def test_awkward_rows(spec):
    frame = awkward_frame()
    assert_same_fit(regspec.fit(spec, in_parts(frame, (0, 570))), regspec.fit(spec, frame), rtol=1e-5)


def separable():
    frame = pd.DataFrame(np.random.default_rng(1).normal(size=(60, 3)), columns=["a", "b", "c"])
    return frame.assign(y=(frame.a + frame.b > 0).astype(int))


def test_a_model_that_separates_all_the_rows_is_left_out():
    frame = separable()
    spec = "y ~ a + b + c | family=binomial | select=forward"
    got = regspec.fit(spec, in_parts(frame, (0, 30)))
    assert any("separate the outcomes perfectly" in note for note in got.notes)
    assert_same_fit(got, regspec.fit(spec, frame), rtol=1e-5)


def test_a_term_that_separates_them_alone_is_named():
    with pytest.raises(regspec.DataError, match=r"I\(a \+ b\) separates the outcomes"):
        regspec.fit("y ~ c + I(a + b) | family=binomial | select=forward", in_parts(separable(), (0, 30)))


def test_the_candidates_of_a_step_share_their_passes(monkeypatch):
    random = np.random.default_rng(2)
    frame = pd.DataFrame(random.normal(size=(200, 16))).add_prefix("x").assign(y=random.integers(0, 2, 200))
    passes = []
    total = Parts.total
    monkeypatch.setattr(Parts, "total", lambda *given: passes.append(1) or total(*given))
    regspec.fit("y ~ . | family=binomial | select=forward(max=1)", in_parts(frame, (0, 100)))
    # Fitted one after another, each candidate would take at least three.
    assert len(passes) < 2 * 16


@pytest.mark.parametrize(
    ("family", "method"),
    [("poisson", "forward(max=4)"), ("multinomial", "forward(max=3)"), ("poisson", "backward")],
)
def test_floors_spare_most_fits_and_change_no_step(family, method, monkeypatch):
    random = np.random.default_rng(3)
    x = random.normal(size=(500, 12))
    x[:, 1] = x[:, 0] + 0.3 * x[:, 1]  # these two matter only together
    y = random.poisson(np.exp(2 * (x[:, 0] - x[:, 1]) + 0.4 * x[:, 2] + 0.2 * x[:, 3]))
    # Least squares sees little in classes that are numbered out of order.
    frame = pd.DataFrame(x).add_prefix("x").assign(y=y if family == "poisson" else (y.clip(max=2) + 1) % 3)
    spec = f"y ~ . | family={family} | select={method}"
    fits = []
    fit_columns = summed_moves.fit_columns
    monkeypatch.setattr(summed_moves, "fit_columns", lambda *given: fits.append(1) or fit_columns(*given))
    path = regspec.fit(spec, in_parts(frame, (0, 500))).path
    expected = regspec.fit(spec, frame).path
    assert list(path["terms"]) == list(expected["terms"])
    np.testing.assert_allclose(path["score"], expected["score"], rtol=1e-8)
    every_move = sum(12 - step for step in range(len(path) - 1))
    assert len(fits) < every_move
