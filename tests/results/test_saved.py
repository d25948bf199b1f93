import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import regspec
from regspec.results.saved import FORMAT_VERSION, _seal
from tests.frames import EXAMPLES, example

PENGUINS = example("penguins")
SIZES = "bill_length_mm + bill_depth_mm + flipper_length_mm"
MALE = "family=binomial(event='male')"
KINDS = {
    "plain": "log(body_mass_g) ~ species * sex + ns(bill_length_mm, df=3) + factor(year) | cluster=island",
    "transforms": "body_mass_g ~ poly(bill_depth_mm, 2) + bs(bill_length_mm, df=4)"
    " + cut(flipper_length_mm, 3) + scale(year)",
    "subset": f"body_mass_g ~ {SIZES} + species | select=subset | validate=bootstrap(5)",
    "stepwise": f"sex ~ {SIZES} + island | {MALE} | select=stepwise | infer=split | unseen=baseline",
    "firth": "I(species == 'Gentoo') ~ bill_depth_mm + body_mass_g | family=binomial(firth=true)",
    "ridge": f"body_mass_g ~ {SIZES} | penalty=ridge([0, 0.1, Inf]) | weights=relative(year)",
    "enet": f"sex ~ {SIZES} + species | {MALE} | penalty=enet(lambda=grid(0.001, 0.1, 4)) | validate=cv(3)",
    "grouped": f"body_mass_g ~ {SIZES} + species | penalty=lasso(20, grouped=true)",
    "pls": f"body_mass_g ~ {SIZES} | reduce=pls",
    "poisson": "flipper_length_mm ~ species + offset(log(bill_length_mm)) | family=poisson",
    "trials": "cbind(flipper_length_mm, body_mass_g) ~ species",
    "cox": "Surv(bill_length_mm, year > 2007) ~ body_mass_g + strata(sex) | family=cox(horizon=45)",
    "classes": "species ~ bill_depth_mm + sex | validate=cv(2)",
    "ordinal": "year ~ flipper_length_mm + sex | family=ordinal",
    "negbin": "body_mass_g ~ flipper_length_mm + sex | family=negbin | validate=cv(3)",
    "imputed": f"body_mass_g ~ {SIZES} + sex | missing=impute",
    "pooled": f"body_mass_g ~ {SIZES} + sex | missing=multiple(3)",
    "averaged": f"body_mass_g ~ {SIZES} + island | select=subset(top=3, average=true)",
    "stable": f"body_mass_g ~ {SIZES} + island + year | select=forward(criterion=stability(pairs=3))",
    "aliased": "body_mass_g ~ species * island",
}
# One folder for each format version. They stay as they are: every later release must open them.
STORED = sorted((Path(__file__).parent / "saved").glob("format-*/*.json"))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model.json"
    regspec.fit(KINDS["plain"], PENGUINS).save(path)
    return path


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.filterwarnings("ignore:Scored")
def test_a_saved_model_opens_whole(kind, tmp_path):
    fit = regspec.fit(KINDS[kind], PENGUINS)
    fit.save(tmp_path / "model.json")
    for copy in (regspec.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert (copy.spec, copy.summary(), copy.checksum) == (fit.spec, fit.summary(), fit.checksum)
        # A baseline hazard is stored to four decimals of its logarithm. All else that predicts is exact.
        rounding = 5e-5 if kind == "cox" else 0
        np.testing.assert_allclose(copy.predict(PENGUINS), fit.predict(PENGUINS), rtol=rounding)
        np.testing.assert_allclose(
            copy.evaluate(PENGUINS), fit.evaluate(PENGUINS), rtol=0, atol=10 * rounding
        )
        pd.testing.assert_frame_equal(copy.table(), fit.table(), check_exact=True)
        pd.testing.assert_frame_equal(copy.path, fit.path, check_exact=True)
        if fit.validation:
            pd.testing.assert_frame_equal(copy.validation.stability, fit.validation.stability)


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_model_saved_by_an_earlier_release_still_opens(path):
    model, content = regspec.load(path), json.loads(path.read_text())
    expected = pd.read_csv(path.parent / "predictions.csv", index_col="row")[path.stem]
    # Of several classes, the last one's probability was stored.
    found = pd.DataFrame(model.predict(PENGUINS.loc[expected.index])).iloc[:, -1]
    np.testing.assert_allclose(found, expected, rtol=1e-9)
    assert (np.ravel(model.coef.loc[list(content["coef"])]) == np.ravel([*content["coef"].values()])).all()
    assert list(model.path) == list(content["path"])
    assert str(model.spec.response) in model.summary()
    if errors := content["errors"]:
        assert sorted(model.table().se) == sorted(errors["table"]["se"])
    again = pickle.loads(pickle.dumps(model))
    assert again.summary() == model.summary()
    assert set(content["notes"]) <= set(again.notes)
    for field in ("name", "version", "source", "data_sha256", "n", "path", "chosen", "coef"):
        assert json.loads(again.to_json())[field] == content[field]


def test_what_the_first_format_lacks_is_said():
    model = regspec.load(Path(__file__).parent / "saved" / "format-1" / "plain.json")
    assert list(model.table().index) == list(model.coef.index)
    for ask in (model.tests, lambda: model.predict(PENGUINS, interval="confidence")):
        with pytest.raises(regspec.RegspecError, match=r"saved by an earlier release"):
            ask()


def test_a_saved_model_holds_no_rows(tmp_path):
    frame = PENGUINS.assign(who=[f"secret-{row // 2}" for row in range(344)])
    sizes = []
    for rows in (frame, pd.concat([frame] * 10)):
        regspec.fit("body_mass_g ~ bill_depth_mm + sex | cluster=who | validate=cv", rows).save(
            tmp_path / "m.json"
        )
        text = (tmp_path / "m.json").read_text()
        sizes.append(len(text))
        assert "secret" not in text
    assert sizes[1] < 1.05 * sizes[0]


def test_what_needs_the_rows_says_so(saved):
    with pytest.raises(regspec.RegspecError, match="fitted needs the training rows"):
        _ = regspec.load(saved).fitted


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text[:200], "not a regspec model, or is damaged"),
        (lambda text: "[" * 100_000, "not a regspec model"),
        (lambda text: '{"a": 1}', "not a regspec model"),
        (lambda text: text.replace('"intercept": 8', '"intercept": 7'), "changed since it was saved"),
        (
            lambda text: text.replace(f'"format_version": {FORMAT_VERSION}', '"format_version": 99'),
            "newer regspec",
        ),
    ],
)
def test_a_damaged_or_newer_file(change, words, saved, tmp_path):
    (tmp_path / "bad.json").write_text(change(saved.read_text()))
    with pytest.raises(regspec.DataError, match=words):
        regspec.load(tmp_path / "bad.json")


def test_another_layout_of_the_same_json_is_no_damage(saved, tmp_path):
    content = json.loads(saved.read_text())
    (tmp_path / "same.json").write_text(
        json.dumps(content, indent=4, sort_keys=True), "utf-16", newline="\r\n"
    )
    pd.testing.assert_series_equal(regspec.load(tmp_path / "same.json").coef, regspec.load(saved).coef)


def places(value, trail=()):
    yield trail
    keys = value if isinstance(value, dict) else range(min(len(value), 3)) if isinstance(value, list) else ()
    for key in keys:
        yield from places(value[key], (*trail, key))


VALUES = st.sampled_from(
    [
        None,
        True,
        -1,
        0,
        7,
        10**30,
        0.5,
        "",
        "x",
        "Inf",
        "__import__('os')",
        [],
        [[]],
        [1, 2],
        ["a"],
        {},
        {"a": 1},
    ]
)


@settings(max_examples=400, derandomize=True, deadline=None, database=None, phases=[Phase.generate])
@given(st.sampled_from(STORED), st.data())
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_forged_file_gives_a_model_or_a_regspec_error(tmp_path_factory, path, data):
    content = json.loads(path.read_text())
    *trail, last = data.draw(st.sampled_from(list(places(content))[1:]))
    holder = content
    for key in trail:
        holder = holder[key]
    holder[last] = data.draw(VALUES)
    forged = tmp_path_factory.getbasetemp() / "forged.json"
    forged.write_text(json.dumps(content | {"seal": _seal(content)}))
    try:
        model = regspec.load(forged)
        assert len(model.predict(PENGUINS[:5])) == 5
        assert model.summary()
        model.predict(PENGUINS[:5], interval=data.draw(st.sampled_from(["confidence", "prediction"])))
    except regspec.RegspecError as error:
        assert str(error)


def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(saved, tmp_path, monkeypatch):
    (tmp_path / "model.json").write_text("earlier")

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(regspec.RegspecError, match="No space left"):
        regspec.load(saved).save(tmp_path / "model.json")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("model.json", "earlier")]


def test_prediction_loads_no_solver(saved):
    program = (
        "import sys, regspec; regspec.load(sys.argv[1]).predict(sys.argv[2]);"
        "assert not [name for name in sys.modules if name.startswith(('numba', 'regspec.methods'))]"
    )
    subprocess.run([sys.executable, "-c", program, saved, EXAMPLES / "data" / "penguins.csv"], check=True)


ODD_TEXTS = ["two\nlines", "a\r\nb", "a\rb", 'say "e\\n"\n', "tab\there", "# | `", "nul\0\n", "é\u2028“x”"]


@pytest.mark.parametrize("text", ODD_TEXTS)
@pytest.mark.parametrize(
    "spec", ["grade ~ .", "grade ~ . | family=multinomial", "pair ~ .^2 | penalty=ridge(1) | missing=impute"]
)
def test_a_model_loads_whatever_its_labels_and_names_hold(spec, text, tmp_path):
    random = np.random.default_rng(0)
    labels = ["no", "maybe", text]
    response = spec.split()[0]
    levels = labels if response == "grade" else labels[1:]
    rows = pd.DataFrame(
        {
            response: pd.Categorical.from_codes(np.arange(90) % len(levels), levels, ordered=True),
            f"x{text}": random.normal(size=90),
            f"g{text}": pd.Categorical.from_codes(random.integers(3, size=90), labels),
        }
    )
    fit = regspec.fit(spec, rows)
    fit.save(tmp_path / "model.json")
    model = regspec.load(tmp_path / "model.json")
    assert model.predict(rows).equals(fit.predict(rows))
    assert regspec.parse(str(model.spec)) == fit.spec


def test_a_line_break_in_a_label_of_format_2_opens(tmp_path):
    text = (Path(__file__).parent / "saved" / "release-0.2.0" / "ordered_text.json").read_text()
    content = json.loads(text.replace("medium", "medium\\nsized"))
    (tmp_path / "model.json").write_text(json.dumps(content | {"seal": _seal(content)}))
    assert "medium\nsized" in regspec.load(tmp_path / "model.json").predict(PENGUINS).columns


def test_a_split_model_of_the_first_format_says_that_it_is_the_refit():
    model = regspec.load(Path(__file__).parent / "saved" / "format-1" / "stepwise.json")
    assert "both tables are of that refit" in model.notes[-1]
    assert model.table().attrs["terms"] == model.terms
    np.testing.assert_allclose(model.table().estimate, model.coef[model.table().index])
