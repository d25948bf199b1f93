"""Each of R's classes means what it means in R, and what a spec does not use never blocks a file."""

import contextlib
import gzip
import lzma
from pathlib import Path

import numpy as np
import pytest

from regspec.errors import DataError

R = Path(__file__).parent / "r"
IN_SECONDS = [6 * 3_600, 36 * 3_600, None]


@pytest.fixture(params=["columns.rds", "columns.txt"])
def table(request, saved):
    return saved((R / request.param).read_bytes())


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("x", [1, 3, None]),
        ("scaled", [-1, 0, 1]),
        ("sequence", [4, 5, 6]),
        ("sorted", [1, 2, 3]),
        ("latin", ["é", 'a b\n"c"?', None]),
        ("local", [0.5, 181, None]),
        ("distant", [2_932_896, 1, None]),
        ("idate", [2, -1, None]),
        ("month", [31, -365, None]),
        ("hours", [6, 36, None]),
        ("clock", IN_SECONDS),
        ("period", IN_SECONDS),
        ("duration", IN_SECONDS),
        ("died", ["alive", "dead", None]),
        ("sex", ["Male", "Female", None]),
    ],
)
def test_a_column_means_what_its_class_says(name, expected, table, listed):
    assert listed(table.column(name)) == expected


def test_numbers_that_r_made_into_text_keep_their_gaps(table, listed):
    assert listed(table.labels("code")) == ["1.5", "1e+05", None]
    assert listed(table.labels("site")) == ["7", "8", None]


def test_a_long_integer_keeps_every_digit(saved, listed):
    assert listed(saved((R / "columns.rds").read_bytes()).labels("long")) == ["9007199254740993", "-2", None]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("never", "infinite or out of range at row 2"),
        ("nested", "one number or label in each row"),
        ("inner", "one number or label in each row"),
        ("bytes", "one number or label in each row"),
        ("twice", "repeated"),
    ],
)
def test_a_column_that_cannot_be_read_is_an_error_only_when_it_is_used(name, message, table):
    assert table.n_rows == 3
    with pytest.raises(DataError, match=f"{name}.*{message}"):
        table.column(name)


def test_other_objects_in_a_workspace_are_passed_over(saved, contents):
    assert contents(saved((R / "workspace.rda").read_bytes())) == {"z": [1, 2, 3]}


@pytest.mark.parametrize("sheet", ["other", "Other", 2])
def test_a_data_frame_is_chosen_by_name_or_number(sheet, saved):
    assert saved((R / "two.rda").read_bytes(), sheet=sheet).names == ("z",)


def test_na_applies_to_every_class(saved, listed):
    table = saved((R / "columns.rds").read_bytes(), na=("3", "dead", "9999-12-31", "é", "-2"))
    present = {
        name: [cell for cell in listed(table.column(name)) if cell] for name in ("x", "died", "distant")
    }
    assert present == {"x": [1], "died": ["alive"], "distant": [1]}
    assert listed(table.column("latin"))[0] is None
    assert listed(table.labels("long")) == ["9007199254740993", None, None]
    assert listed(saved((R / "trial.rds").read_bytes(), na=("high",)).column("dose")) == ["low", None, None]


def test_a_file_that_stops_anywhere_is_an_error(saved):
    packed = (R / "columns.rds").read_bytes()
    workspace = lzma.decompress((R / "workspace.rda").read_bytes())
    for content in (packed, gzip.decompress(packed), workspace, (R / "columns.txt").read_bytes()):
        for length in [*range(40, len(content), len(content) // 20), len(content) - 1]:
            with pytest.raises(DataError, match=r"cut short|ended before"):
                saved(content[:length])


def test_a_long_formula_and_a_huge_sequence_are_passed_over(saved, contents):
    assert contents(saved((R / "deep.rda").read_bytes())) == {"z": [1, 2, 3]}


def serialised(*integers):
    return b"X\n" + np.array([2, 0x40500, 0x20300, *integers], ">i4").tobytes()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ((R / "endless.rds").read_bytes(), "limit for its size"),
        (serialised(*[19, 1] * 60_000, 254), "nested deeper than the limit"),
        (serialised(19, 2**31 - 1, 254), "limit of 10,000,000 objects"),
        (serialised(14, 2**31 - 1), "cut short"),
        (serialised(16, -1, 2**20, 0), "cut short"),
        (serialised(14, -1, 2**30, 0), "damaged"),
        (serialised(19, -5), "damaged"),
        (serialised(99), "damaged"),
        (serialised(255, 7), "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_absurd_file_is_refused(content, message, saved):
    with pytest.raises(DataError, match=message):
        saved(content)


def test_a_damaged_byte_never_gives_another_error_than_ours(saved):
    content = gzip.decompress((R / "columns.rds").read_bytes())
    rng = np.random.default_rng(0)
    refusals = 0
    for position in rng.integers(14, len(content), 150):
        damaged = bytearray(content)
        damaged[position] = rng.integers(256)
        try:
            table = saved(bytes(damaged))
        except DataError:
            refusals += 1
            continue
        for name in table.names:
            with contextlib.suppress(DataError):
                table.column(name)
    assert refusals > 30
