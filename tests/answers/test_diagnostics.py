"""Influence, inflation, the tests of proportionality, and the two notes."""

import pickle

import numpy as np
import pandas as pd
import pytest

import regspec
from regspec.errors import RegspecError
from tests.answers.rows import trial

DATA = trial()
FAMILIES = [
    "y ~ arm + x + z",
    "sick ~ arm + x + z",
    "grade ~ arm + x + z | family=ordinal",
    "grade ~ arm + x + z | family=multinomial",
    "Surv(t, e) ~ arm + x + z + strata(sex)",
    "Surv(t, cause) ~ arm + x + z | family=finegray(event=1)",
]


def notes(spec, rows):
    return " ".join(regspec.fit(spec, rows).notes)


@pytest.mark.parametrize("spec", [*FAMILIES, "y ~ arm + x + z | family=huber"])
def test_cooks_distance_is_how_far_the_fit_moves_as_a_row_loses_weight(spec):
    fit = regspec.fit(f"{spec} | se=classical", DATA)
    influence = fit.influence()
    size = len(fit.table())
    assert influence.leverage.sum() == pytest.approx(size, rel=0.05)
    row = influence.cooks_distance.idxmax()
    lighter = regspec.fit(
        f"{spec} | weights=relative(w)", DATA.assign(w=np.where(DATA.index == row, 0.99, 1))
    )
    change = (fit.table().estimate - lighter.table().estimate) / 0.01
    distance = change @ np.linalg.solve(fit.cov, change) / size
    assert influence.cooks_distance[row] == pytest.approx(distance, rel=0.15)


@pytest.mark.parametrize("spec", FAMILIES[:5])
def test_counts_are_repeated_rows(spec):
    spec = spec.replace("strata(sex)", "strata(sex) | family=cox(ties=breslow)")
    counted = regspec.fit(f"{spec} | weights=counts(copies)", DATA)
    repeated = regspec.fit(spec, DATA.loc[DATA.index.repeat(DATA.copies)])
    pd.testing.assert_frame_equal(counted.influence(), repeated.influence().groupby(level=0).first())
    pd.testing.assert_frame_equal(counted.vif(), repeated.vif())


def test_the_checks_are_of_the_chosen_model_and_its_rows():
    rows = DATA.assign(x=DATA.x.where(DATA.u < 1))
    chosen = regspec.fit("y ~ arm + x + z | select=subset", rows)
    plain = regspec.fit("y ~ arm + x", rows)
    pd.testing.assert_frame_equal(chosen.influence(), plain.influence())
    pd.testing.assert_frame_equal(chosen.vif(), plain.vif())
    assert chosen.influence().leverage.isna().equals(rows.x.isna())


@pytest.mark.parametrize(
    "spec",
    [
        "y ~ x + near + (1 | site)",
        "y ~ x + near | absorb=site",
        "y ~ x + near | family=quantile(0.5)",
        "y ~ x + near + gappy | missing=multiple(3)",
        "y ~ x + near + s(u)",
        "grade ~ x + near | family=multinomial",
        "sick ~ x + near + strata(site)",
    ],
)
def test_inflation_follows_the_correlation_in_every_model(spec):
    rows = DATA.assign(near=DATA.x + DATA.z / 2, gappy=DATA.w.where(DATA.u < 1))
    factors = regspec.fit(spec, rows).vif().vif
    assert factors["near"] == pytest.approx(1 / (1 - rows.x.corr(rows.near) ** 2), rel=0.25)
    assert (factors.drop(["x", "near"]) < 1.5).all()


def test_a_term_that_the_others_determine_is_infinitely_inflated():
    assert regspec.fit("y ~ x + z + I(x + z)", DATA).vif().vif.iloc[-1] == np.inf


@pytest.mark.parametrize("clauses", ["", "| weights=relative(w)", "| cluster=site"])
@pytest.mark.parametrize("assumption", ["hazards", "odds"])
def test_a_test_of_proportionality_keeps_its_level_and_finds_the_term(assumption, clauses):
    spec = {"hazards": "Surv(t, e) ~ arm + x", "odds": "grade ~ arm + x | family=ordinal"}[assumption]
    random = np.random.default_rng(3)

    def tested(spread):
        noise = random.gumbel(size=len(DATA)) if assumption == "hazards" else random.logistic(size=len(DATA))
        latent = DATA.x / 2 + noise * np.where(DATA.arm == "b", spread, 1)
        rows = DATA.assign(t=np.exp(-latent), grade=np.digitize(latent, [-1, 0, 1]))
        return regspec.fit(f"{spec} {clauses}", rows).tests(assumption)

    p_values = np.array([tested(1).attrs["p"] for _ in range(50)])
    assert np.mean(p_values < 0.05) <= 0.14 and 0.37 < p_values.mean() < 0.63
    p = tested(3).p
    assert p["arm"] < min(0.01, p["x"])


def test_there_is_no_test_if_the_survival_curve_falls_to_nothing_at_once():
    rows = DATA.assign(entry=0.01, t=DATA.t + 0.01)
    rows.loc[0, ["entry", "t", "e"]] = 0, 0.005, 1
    assert regspec.fit("Surv(entry, t, e) ~ arm + x", rows).tests("hazards").p.isna().all()


def test_imputations_that_agree_pool_to_their_own_test():
    rows = DATA.assign(z=DATA.z.where(DATA.index > 0))
    pooled = regspec.fit("Surv(t, e) ~ arm + x + z | missing=multiple(5)", rows).tests("hazards")
    np.testing.assert_allclose(
        pooled.p, regspec.fit("Surv(t, e) ~ arm + x + z", DATA).tests("hazards").p, atol=0.1
    )


def test_the_checks_are_saved_and_reported(tmp_path):
    fit = regspec.fit("Surv(t, e) ~ arm + x", DATA)
    loaded = pickle.loads(pickle.dumps(fit))
    pd.testing.assert_frame_equal(loaded.vif(), fit.vif())
    pd.testing.assert_frame_equal(loaded.tests("hazards"), fit.tests("hazards"))
    assert loaded.tests("hazards").attrs == fit.tests("hazards").attrs
    loaded.report(tmp_path / "report.html")
    assert "p, proportional hazards" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("spec", "ask", "words"),
    [
        ("y ~ x + z | penalty=lasso", lambda fit: fit.vif(), "shrunken"),
        ("y ~ x + z | reduce=pcr(1)", lambda fit: fit.influence(), "shrunken"),
        ("y ~ x + (1 | site)", lambda fit: fit.influence(), "random effects"),
        ("sick ~ x + strata(site)", lambda fit: fit.influence(), "no leverage"),
        ("y ~ 1", lambda fit: fit.vif(), "no terms"),
        ("y ~ x", lambda fit: fit.tests("hazards"), "Cox model"),
        ("Surv(t, e) ~ x", lambda fit: fit.tests("odds"), "ordinal model"),
        ("y ~ x", lambda fit: fit.tests("normality"), "terms, hazards or odds"),
    ],
)
def test_a_check_with_no_meaning_is_a_clear_error(spec, ask, words):
    with pytest.raises(RegspecError, match=words):
        ask(regspec.fit(spec, DATA))


@pytest.mark.parametrize(
    "clauses",
    ["", "| select=subset", "| penalty=lasso", "| reduce=pls", "| weights=relative(w)", "| cluster=site"],
)
def test_a_row_that_decides_the_fit_is_named(clauses):
    spec = f"y ~ x + z + u {clauses}"
    rows = DATA.assign(x=DATA.x.where(DATA.index != 3))
    assert "decide" not in notes(spec, rows)
    rows.loc[216, "y"] *= 1000
    fit = regspec.fit(spec, rows)
    assert any("row 217" in note and "family=huber" in note for note in fit.notes)
    assert pickle.loads(pickle.dumps(fit)).notes == fit.notes


@pytest.mark.parametrize("column", ["y", "x"])
def test_a_deciding_row_is_found_among_many(column):
    rows = trial(30_000)
    assert not notes("y ~ x + z", rows)
    rows.loc[12_344, column] = 9999
    assert "row 12345" in notes("y ~ x + z", rows)


def test_rows_that_hide_each_other_or_have_wild_predictors_are_named():
    rows = DATA.copy()
    rows.loc[[10, 20, 30], "y"] *= 1000
    rows.loc[40, "visits"] = 5000
    assert all(f"row {row}" in notes("y ~ x", rows) for row in (11, 21, 31))
    assert "row 41" in notes("visits ~ x | family=poisson", rows)
    assert "decide" not in notes("y ~ x | family=huber", rows)
    assert "row 51" in notes("y ~ x + z", DATA.assign(x=DATA.x.where(DATA.index != 50, 999)))


@pytest.mark.parametrize("spread", ["exp(0.6 * z)", "exp(1.2 * x)", "0.3 + abs(x)", "1 + 2 * (arm == 'b')"])
def test_a_clearly_unequal_spread_is_noted_unless_the_errors_were_chosen(spread):
    rows = DATA.assign(y=DATA.x + DATA.u * DATA.eval(spread, engine="python"))
    assert "se=robust" in notes("y ~ arm + x + z", rows)
    for clause in ("se=robust", "se=classical", "cluster=site", "penalty=ridge"):
        assert "se=robust" not in notes(f"y ~ arm + x + z | {clause}", rows)


@pytest.mark.parametrize("size", [15, 60, 500, 6000])
def test_clean_data_has_neither_note(size):
    random = np.random.default_rng(size)
    for _ in range(15):
        rows = {
            "x": random.normal(size=size),
            "z": random.exponential(size=size),
            "w": random.lognormal(size=size),
        }
        rows["y"] = rows["x"] + random.normal(size=size)
        rows["cost"] = random.gamma(2, np.exp(rows["x"]))
        for spec in ("y ~ x + z", "y ~ x + z | weights=relative(w)", "cost ~ x + z | family=gamma"):
            assert not notes(spec, rows)
    assert not notes("y ~ x", {"x": np.arange(size), "y": 0.1 * np.arange(size)})
