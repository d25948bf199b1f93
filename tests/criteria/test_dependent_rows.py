"""Information criteria keep out noise that drifts in time or varies by cluster, and still find real terms."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import regspec

DRAWS = 30
NOISE = ["x0", "x1", "x2", "x3"]


def rows(seed, clause):
    """The noise and the error depend on the clause's column. Only z, which does not, has an effect."""
    random = np.random.default_rng(seed)
    time = np.arange(400)
    if clause == "cluster=site":
        shared = random.normal(size=(5, 25))[:, time // 16]
    else:
        shared = signal.lfilter([0.6], [1, -0.8], random.normal(size=(5, 450)))[:, 50:]
    z = random.normal(size=400)
    frame = pd.DataFrame(shared[:4].T, columns=NOISE).assign(z=z, time=time, site=time // 16)
    return frame.assign(y=0.6 * z + shared[4] + 0.5 * random.normal(size=400))


def spec_for(method, clause):
    return f"y ~ z + {' + '.join(NOISE)} | select={method} | {clause}"


@pytest.mark.parametrize("clause", ["cluster=site", "order=time"])
@pytest.mark.parametrize(("method", "rate"), [("forward(AIC)", 0.16), ("subset(top=3)", 0.05)])
def test_noise_is_taken_no_more_often_than_among_independent_rows(method, rate, clause):
    chosen = [regspec.fit(spec_for(method, clause), rows(seed, clause)).terms for seed in range(DRAWS)]
    taken = sum(term in NOISE for terms in chosen for term in terms)
    assert taken <= stats.binom.ppf(0.999, 4 * DRAWS, rate)
    assert sum("z" in terms for terms in chosen) >= 0.85 * DRAWS


def test_wide_rows_have_the_design_effect_of_their_columns_alone():
    random = np.random.default_rng(0)
    site = np.repeat(np.arange(40), 6)
    frame = pd.DataFrame(random.normal(size=(40, 150))[site]).add_prefix("x")
    frame = frame.assign(site=site, y=random.normal(size=40)[site])
    fit = regspec.fit("y ~ . | select=forward(EBIC, max=3) | cluster=site", frame)
    # Each site's six rows are copies of one.
    assert any("whose design effect is 6." in note for note in fit.notes)


def test_a_drift_makes_tests_the_default():
    frame = rows(0, "order=time")
    spec = spec_for("forward", "order=time")
    assert regspec.fit(spec, frame).spec.criterion.name == "pvalue"
    shuffled = frame.assign(time=np.random.default_rng(0).permutation(400))
    assert regspec.fit(spec, shuffled).spec.criterion.name == "BIC"
