"""Any bytes give a table or a DataError, and a table saved in any dialect comes back the same."""

import csv
import io
from contextlib import suppress

import pandas as pd
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from regspec.data.columns import ColumnType
from regspec.errors import DataError

# Each example overwrites the one file, so sharing the fixture is safe.
repeatable = settings(
    max_examples=150,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)

PIECES = [
    *'\n\n\n\r,,,;;\t|  ""\0\x02\x0c\x1a\x85\u00a0\ufeff#-.()%$١²',
    *["x", "y", "é", "0", "1", "01", "1.5", "1,5", "1.234", "1e999", "9" * 25, "inf", "NA", "TRUE", "kg"],
    *["Total", "Mean", "Source: ", "sep=", "31/01/2024", "2024-02-30", "1 Jan 24 25:00"],
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=60).map(lambda pieces: "".join(pieces).encode())
STARTS = st.sampled_from(
    [b"", b"y,x\n", b"y x\n1 2\n", b"\xff\xfe", b"\x1f\x8b", b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0"]
)


@repeatable
@given(STARTS, TEXTS | st.binary(), st.booleans())
def test_any_bytes_give_a_table_or_a_data_error(saved, start, rest, keep_empty_rows):
    try:
        table = saved(start + rest, keep_empty_rows)
    except DataError as error:
        assert str(error).isprintable()
        return
    assert table.place(table.n_rows - 1).startswith("line")
    for name in table.names:
        readers = [table.column, table.labels]
        readers += [
            lambda name, kind=kind: table.column_like(name, ColumnType(kind)) for kind in ("number", "date")
        ]
        for reader in readers:
            with suppress(DataError):
                column = reader(name)
                assert len(getattr(column, "codes", column)) == table.n_rows
                table.excluded(name)


NUMBERS = st.integers(-(10**7), 10**7).map(lambda hundredths: hundredths / 100)
LABELS = st.sampled_from(["north", "São Paulo", "a, b", "c;d", "e|f", 'say "g"', "h\ni"])


@st.composite
def tables(draw):
    n_rows = draw(st.integers(1, 8))
    kinds = draw(
        st.permutations(
            [NUMBERS, *draw(st.lists(st.sampled_from([NUMBERS, LABELS]), min_size=1, max_size=4))]
        )
    )
    names = draw(st.permutations(["y", "x", "g", "body mass", "source", "dose (mg)", "m", "total"]))
    return {
        name: draw(st.lists(kind, min_size=n_rows, max_size=n_rows))
        for name, kind in zip(names, kinds, strict=False)
    }


@repeatable
@given(
    tables(),
    st.sampled_from(",;\t| "),
    st.sampled_from(".,"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["", "Trial\n", "Field trial, 2024\n\n"]),
    st.booleans(),
)
def test_a_table_survives_any_dialect(
    saved, contents, columns, sep, decimal, encoding, quoting, title, index
):
    # Spaces between cells, commas within numbers and commas within labels are too much at once.
    assume(sep != " " or decimal == ".")
    text = io.StringIO()
    frame = pd.DataFrame(columns).map(
        lambda cell: cell if isinstance(cell, str) else str(cell).replace(".", decimal)
    )
    frame.to_csv(text, sep=sep, quoting=quoting, index=index and sep != " ")
    assert contents(saved((title + text.getvalue()).encode(encoding), named=[*columns][:1])) == columns
