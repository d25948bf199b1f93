"""The same rows give the same fit, whatever holds them."""

import csv
import io
import itertools

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import regspec
from regspec.partitioned import sources
from regspec.partitioned.files import ends_in_quotes
from tests.partitioned.samples import in_parts

ROWS = 48
# Each column's cells, in runs, so that a part sees only some of them.
COLUMNS = {
    "code": ["10", "11", "01", "02"],
    "grade": ["1", "2", "A", "B", "C", "D"],
    "town": ["Porto", "porto", "Porto", "Faro", None, "Braga"],
    "remark": ['say "no"', "two\nlines", "a, b", '5" pipe'],
    "day": ["01/02/2024", "03/04/2024", "25/12/2023", "05/05/2024"],
    "born": ["25/01/55", "25/01/62", "25/01/79", "25/01/04"],
    "price": ["$1.50", None, "$2,000", "$3"],
    "smokes": [True, False, None, True],
    "late": [np.nan, np.nan, 1.5, 2.5, 4.0, 3.0],
    "patient_id": list(range(ROWS)),
    "site_id": list(range(ROWS // 2)) * 2,
}
SPEC = "y ~ . | select=forward(criterion=cv(3)) | keep=x"


def frame_of(*names, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(ROWS, 2)).round(4), columns=["y", "x"])
    for name in names:
        frame[name] = [cell for cell in COLUMNS[name] for _ in range(ROWS // len(COLUMNS[name]))]
    return frame.set_axis(pd.Index(random.permutation(ROWS) + 100, name="key"))


def as_text_has_it(frame):
    """A text file cannot say that 01 is a label."""
    return frame.astype({"code": int}) if "code" in frame else frame


def write(frame, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix in (".dta", ".sav"):
        write_labelled(frame, path)
    elif path.suffix == ".parquet":
        frame.to_parquet(path)
    else:
        frame.to_csv(path, index=False)
    return path


def write_labelled(frame, path):
    """Stores categories as codes, of which a file labels only those that it has, and dates as numbers."""
    labels, formats = {}, {}
    for name in frame.select_dtypes("category"):
        levels, codes = frame[name].cat.categories, frame[name].cat.codes
        labels[name] = {10 * int(code): levels[code] for code in codes.unique() if code >= 0}
        frame = frame.assign(**{name: 10.0 * codes.where(codes >= 0)})
    for name in frame.select_dtypes("datetime"):
        if path.suffix == ".dta":
            formats[name], stored = "%tdDD/NN/CCYY", (frame[name] - pd.Timestamp("1960-01-01")).dt.days
        else:
            seconds = (frame[name] - pd.Timestamp("1970-01-01")).dt.total_seconds()
            formats[name], stored = "MOYR8", seconds + 12_219_379_200
        frame = frame.assign(**{name: stored.astype(float)})
    writer = pyreadstat.write_dta if path.suffix == ".dta" else pyreadstat.write_sav
    labels = {name: entries for name, entries in labels.items() if entries}
    writer(frame, path, variable_value_labels=labels, variable_format=formats)


def folder_of(frame, cuts, folder, suffix):
    for number, (start, stop) in enumerate(itertools.pairwise([*cuts, len(frame)]), 8):
        write(frame.iloc[start:stop], folder / f"part{number}.{suffix}")
    return folder


def assert_same(source, frame, spec=SPEC):
    """The path's scores show that the folds are the same too."""
    got, expected = regspec.fit(spec, source), regspec.fit(spec, frame)
    assert got.n == expected.n
    pd.testing.assert_series_equal(got.coef, expected.coef, rtol=1e-7, atol=1e-12)
    pd.testing.assert_series_equal(got.path["score"], expected.path["score"], rtol=1e-7)
    predicted = got.predict(source)
    predicted = predicted.compute() if hasattr(predicted, "compute") else predicted
    np.testing.assert_allclose(predicted, expected.predict(frame), rtol=1e-7)


@settings(max_examples=6, phases=[Phase.generate])
@given(
    names=st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=2, unique=True),
    cuts=st.lists(st.integers(0, ROWS), max_size=3).map(lambda cuts: [0, *sorted(cuts)]),
    seed=st.integers(0, 99),
)
def test_any_holder_gives_the_fit_of_the_frame(names, cuts, seed, tmp_path_factory):
    frame, place = frame_of(*names, seed=seed), tmp_path_factory.mktemp("holders")
    assert_same(in_parts(frame, cuts), frame)
    for suffix, rows in (("csv", as_text_has_it(frame)), ("parquet", frame)):
        assert_same(write(frame, place / f"whole.{suffix}"), rows)
        assert_same(folder_of(frame, cuts, place / suffix, suffix), rows)


@settings(max_examples=8, phases=[Phase.generate])
@given(
    name=st.sampled_from([name for name in COLUMNS if name != "smokes"]),  # neither program has booleans
    answers=st.permutations(["never", "seldom", "often", "always"]),
    cuts=st.lists(st.integers(1, ROWS - 1), max_size=3, unique=True).map(lambda cuts: [0, *sorted(cuts)]),
    suffix=st.sampled_from(["dta", "sav"]),
    seed=st.integers(0, 99),
)
def test_labelled_and_dated_files_give_the_fit_of_the_frame(
    name, answers, cuts, suffix, seed, tmp_path_factory
):
    random, place = np.random.default_rng(seed), tmp_path_factory.mktemp("labelled")
    frame = frame_of(name, seed=seed).assign(
        answer=pd.Categorical.from_codes(np.sort(random.integers(-1, 4, ROWS)), answers),
        seen=random.choice(pd.date_range("2020-01-01", periods=36, freq="MS"), ROWS),
    )
    for spec in (SPEC, f'{SPEC} | rows=(seen >= "2020-03" | answer != "seldom") | missing=drop'):
        assert_same(write(frame, place / f"whole.{suffix}"), frame, spec)
        assert_same(folder_of(frame, cuts, place / suffix, suffix), frame, spec)


@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_is_judged_over_all_the_parts(name, tmp_path):
    frame, cuts = frame_of(name), [0, 12, 24, 40]
    assert_same(in_parts(frame, cuts), frame, "y ~ .")
    assert_same(folder_of(frame, cuts, tmp_path, "csv"), as_text_has_it(frame), "y ~ .")


@pytest.mark.parametrize("index", ["key", None])
def test_the_index_that_dask_writes_is_no_predictor(index, tmp_path):
    frame = frame_of("code").rename_axis(index).sort_index()
    dd.from_pandas(frame, npartitions=3).to_parquet(tmp_path)
    assert_same(tmp_path, frame)


@pytest.mark.parametrize("source", ["", "code=*", "*/*/*.parquet"])
def test_the_folders_of_partitioned_parquet_are_columns(source, tmp_path):
    frame = frame_of().assign(code=np.repeat(["01", "02", "10"], 16), dose=np.tile(np.repeat([5, 10], 8), 3))
    frame.to_parquet(tmp_path, partition_cols=["code", "dose"], index=False)
    assert_same(tmp_path / source, frame)


@pytest.mark.parametrize("source", ["run[1]", "run[1]/part*"])
def test_a_folder_as_people_keep_it(source, tmp_path):
    frame, folder = frame_of("grade"), tmp_path / "run[1]"
    pieces = {
        "0.csv": (0, 0),
        "1.csv.zip": (0, 9),
        "2.csv.gz": (9, 30),
        "10.parquet": (30, 40),
        "11": (40, 48),
    }
    for name, (start, stop) in pieces.items():
        write(frame.iloc[start:stop], folder / f"part{name}")
    for name in ("_SUCCESS", "part3.csv", ".DS_Store", "README.md"):
        (folder / name).touch()
    assert_same(tmp_path / source, frame)


def test_a_file_that_cannot_be_read_is_an_error_and_a_document_gets_a_note(tmp_path):
    folder_of(frame_of(), [0, 20], tmp_path, "csv")
    (tmp_path / "about.json").write_text("{}")
    assert "Did not read about.json as data." in regspec.fit("y ~ x", tmp_path).notes
    (tmp_path / "part99.csv.zst").write_bytes(b"\x28\xb5\x2f\xfd" + bytes(20))
    with pytest.raises(regspec.DataError, match=r"part99\.csv\.zst"):
        regspec.fit("y ~ x", tmp_path)


def test_files_share_a_note_and_a_part_of_nothing_but_na_may_be_a_region(tmp_path):
    for name, regions in {"a": ["EU", "AS", "EU"], "b": ["NA"] * 3}.items():
        (tmp_path / f"{name}.csv").write_text(
            "y;region\n" + "".join(f"{y};{r}\n" for y, r in enumerate(regions))
        )
    assert "Read a.csv and b.csv as separated by semicolons." in regspec.fit("y ~ 1", tmp_path).notes
    with pytest.raises(regspec.DataError, match="na=none"):
        regspec.fit("y ~ region", tmp_path)


@pytest.fixture
def cut_small(monkeypatch):
    monkeypatch.setattr(sources, "PART_BYTES", 150)
    monkeypatch.setattr(sources, "available_bytes", lambda: 0)


def test_a_large_file_is_cut_between_its_rows(tmp_path, cut_small):
    frame = frame_of("grade").assign(note=np.tile(["a\nb, c", 'x "y"\n\n', '",\n'], ROWS // 3))
    assert_same(write(frame, tmp_path / "large.csv"), frame, SPEC.replace(".", "x + grade"))
    frame.to_parquet(tmp_path / "large.parquet", row_group_size=7)
    assert_same(tmp_path / "large.parquet", frame, SPEC.replace(".", "x + grade"))


@settings(max_examples=300)
@given(st.lists(st.text('", a\n', max_size=8).map("{}\n".format), min_size=1, max_size=3))
def test_a_line_end_is_inside_quotes_just_when_the_csv_module_says_so(blocks):
    rows = list(csv.reader(io.StringIO("".join(blocks) + "end\n"), skipinitialspace=True))
    quoted = False
    for block in blocks:
        quoted = ends_in_quotes(block.encode(), ",", quoted)
    assert quoted == (rows[-1] != ["end"])


def test_a_shuffled_dask_frame_has_the_same_folds_every_time():
    frame = frame_of("town").reset_index(drop=True)
    shuffled = dd.from_pandas(frame, npartitions=6).shuffle("town")
    scores = [regspec.fit(SPEC, shuffled, jobs=jobs).path["score"].tolist() for jobs in (1, 2, 2)]
    assert scores[0] == scores[1] == scores[2]


def test_rows_that_change_between_passes_are_an_error():
    frame, turns = frame_of(), itertools.count()
    restless = dd.from_pandas(frame, 1).map_partitions(
        lambda part: part.sample(frac=1, random_state=next(turns)), meta=frame[:0]
    )
    with pytest.raises(regspec.DataError, match="changed from one pass to the next"):
        regspec.fit(SPEC, restless)
