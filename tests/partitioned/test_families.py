"""Every family's fit in parts is its fit in memory."""

import numpy as np
import pandas as pd
import pytest

import regspec
from tests.partitioned.samples import assert_same_fit, in_parts
from tests.responses import KINDS, columns_of

IN_PARTS = [kind for kind, (family, _) in KINDS.items() if family.has_intercept]
CUTS = (0, 5, 90)


def sample(kind):
    """Sorted by the response, so that no part has every class, or the θ of the whole."""
    random = np.random.default_rng(3)
    frame = pd.DataFrame(random.normal(size=(200, 3)), columns=["a", "b", "c"])
    frame = frame.assign(w=random.uniform(0.5, 2, 200), **columns_of(kind, frame.a - frame.b / 2, random))
    return frame.sort_values("y", ignore_index=True), KINDS[kind][1].format("a + b + c") + " | weights=w"


@pytest.mark.parametrize("kind", IN_PARTS)
def test_a_plain_fit_with_its_table_and_predictions(kind):
    frame, spec = sample(kind)
    got, expected = regspec.fit(spec, in_parts(frame, CUTS)), regspec.fit(spec, frame)
    assert_same_fit(got, expected)
    predicted = got.predict(in_parts(frame, CUTS)).compute()
    pd.testing.assert_frame_equal(pd.DataFrame(predicted), pd.DataFrame(expected.predict(frame)), rtol=1e-6)


@pytest.mark.parametrize("kind", ["probit", "tweedie", "negbin", "multinomial", "ordinal"])
def test_a_cross_validated_penalty(kind):
    frame, spec = sample(kind)
    spec += " | penalty=enet(lambda=grid(0.01, 0.3, 4), criterion=cv(3))"
    assert_same_fit(regspec.fit(spec, in_parts(frame, CUTS)), regspec.fit(spec, frame), rtol=1e-4)


@pytest.mark.parametrize("kind", ["probit", "negbin", "multinomial", "ordinal"])
def test_a_long_grid_which_starts_from_rough_solutions(kind):
    frame, spec = sample(kind)
    spec += " | penalty=lasso(lambda=grid(0.001, 0.5, 30), criterion=BIC)"
    got = regspec.fit(spec, in_parts(frame, CUTS))
    np.testing.assert_allclose(got.path["deviance"], regspec.fit(spec, frame).path["deviance"], rtol=1e-6)


def test_a_rate_with_its_exposure_as_weights():
    frame, spec = sample("poisson")
    frame.loc[150:, "y"] /= frame.w
    assert_same_fit(regspec.fit(spec, in_parts(frame, CUTS)), regspec.fit(spec, frame))


def test_times_to_an_event_are_refused_but_can_be_predicted():
    frame, spec = sample("cox")
    with pytest.raises(regspec.DataError, match=r"Surv.*needs the rows together"):
        regspec.fit(spec, in_parts(frame, CUTS))
    fit, asked = regspec.fit(spec, frame), {"type": "survival", "times": [2, 5]}
    pd.testing.assert_frame_equal(
        fit.predict(in_parts(frame, CUTS), **asked).compute(), fit.predict(frame, **asked)
    )
