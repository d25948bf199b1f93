"""The plot of a rare event's cumulative incidence is scaled to show it."""

import numpy as np

import regspec


def test_the_axis_fits_the_curves():
    random = np.random.default_rng(0)
    data = {
        "time": random.exponential(size=600),
        "cause": random.choice([1, 2], 600, p=[0.08, 0.92]),
        "x": random.normal(size=600),
    }
    axes = (
        regspec.fit("Surv(time, cause) ~ x | family=finegray(event=1, censored=0)", data)
        .plot("survival")
        .axes[0]
    )
    highest = max(np.max(line.get_ydata()) for line in axes.lines)
    assert highest < axes.get_ylim()[1] < 2 * highest
    assert regspec.fit("Surv(time, cause == 1) ~ x", data).plot("survival").axes[0].get_ylim()[1] >= 1
