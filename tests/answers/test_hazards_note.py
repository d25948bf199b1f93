"""The note on proportional hazards rests on the test that allows for how the rows were sampled."""

import numpy as np
import pandas as pd
import pytest

import regspec


def follow_up(seed, shape):
    """Hazards are proportional if `shape` is 1. Otherwise those of the two arms cross."""
    random = np.random.default_rng(seed)
    n = 400
    arm = np.arange(n) % 2
    return pd.DataFrame(
        {
            "time": random.weibull(np.where(arm, shape, 1.0)),
            "cause": random.choice(3, n, p=[0.15, 0.7, 0.15]),
            "arm": arm,
            "x": np.where(random.random(n) < 0.2, np.nan, random.normal(size=n)),
            "site": random.integers(40, size=n),
            "w": random.lognormal(size=n),
        }
    )


def notes_on_hazards(fit):
    return [note for note in fit.notes if "proportional hazards" in note]


@pytest.mark.parametrize(
    "model",
    [
        "Surv(time, cause == 1) ~ arm + x | weights=relative(w)",
        "Surv(time, cause == 1) ~ arm + x | cluster=site",
        "Surv(time, cause == 1) ~ arm + x | missing=multiple(3)",
        "Surv(time, cause) ~ arm + x | family=finegray(event=1)",
    ],
)
def test_the_note_quotes_the_table(model, tmp_path):
    fit = regspec.fit(model, follow_up(0, shape=4.0))
    (note,) = notes_on_hazards(fit)
    assert f"(p = {fit.tests('hazards').attrs['p']:.2g}), most for arm" in note
    fit.save(tmp_path / "model.json")
    assert note in regspec.load(tmp_path / "model.json").notes


def test_unequal_weights_raise_few_false_alarms():
    spec = "Surv(time, cause == 1) ~ arm + x | weights=relative(w)"
    alarms = sum(len(notes_on_hazards(regspec.fit(spec, follow_up(seed, 1.0)))) for seed in range(60))
    assert alarms <= 9  # At 5%, more has a chance below 1 in 1,000.
