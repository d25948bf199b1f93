"""Sums over the risk sets of rows that enter late agree with sums over every row and time."""

import numpy as np
import pytest
from scipy.special import logsumexp

from regspec.families.follow_up import FollowUp
from regspec.families.loss import Observed
from regspec.families.risk_sets import PartialLikelihood


@pytest.mark.parametrize("strata", [1, 3, 40])
@pytest.mark.parametrize("mean_span", [0.3, 3, 100])
def test_late_entrants_cancel_no_digits(strata, mean_span):
    rng = np.random.default_rng(strata)
    n = 300
    start = rng.integers(0, 70, n).astype(float)
    stop = start + np.ceil(rng.exponential(mean_span, n))
    stratum = rng.integers(strata, size=n)
    died = rng.random(n) < 0.6
    # The latest entrants have e¹⁴⁰ times the risk of the first.
    eta = 2 * start + rng.normal(size=n)
    observed = Observed(died.astype(float), np.ones(n), np.ones(n), FollowUp(start, stop, stratum))
    at = PartialLikelihood(observed, efron=False).derivatives(eta)

    times = stop[died, None]
    at_risk = (start < times) & (times <= stop) & (stratum == stratum[died, None])
    log_risks = np.where(at_risk, eta, -np.inf)
    log_sums = logsumexp(log_risks, axis=1)
    assert at.deviance == pytest.approx(2 * (log_sums - eta[died]).sum(), rel=1e-10)
    expected_events = np.exp(log_risks - log_sums[:, None]).sum(axis=0)
    np.testing.assert_allclose(at.curvature, expected_events, rtol=1e-10)
