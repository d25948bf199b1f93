"""The files of Stata, SPSS and SAS (by pyreadstat) and of R (by rdata) as tables."""

import io
import re
import warnings
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from regspec.data.cells import quoted, spelt
from regspec.data.frames import from_pandas
from regspec.data.options import FileOptions
from regspec.data.table import File, Table
from regspec.errors import listing, printable

# How each kind of file starts. A group has the name of pyreadstat's reader.
KINDS = re.compile(
    rb"(?P<read_dta><stata_dta>|[h-s][\x01\x02]\x01)|(?P<read_sav>\$FL[23]@)"
    rb"|(?P<read_por>.{40}ASCII SPSS PORT FILE)|(?P<read_sas7bdat>\0{12}\xc2\xea\x81\x60)"
    rb"|(?P<read_xport>HEADER RECORD\*{7}LIB)|RD[XA][23]\r?\n|X\n\0\0\0",
    re.DOTALL,
)


def read(content: bytes, reader: str | None, file: File, options: FileOptions) -> Table:
    """Declared missing values, such as Stata's .a, are missing, and value labels are categories."""
    frame, labels = _from_readstat(reader, content, options) if reader else _from_r(content, options)
    notes = []
    for column, label in labels.items():
        present = set(frame[column].dropna().unique().tolist()) - ({""} - label.keys())
        values = sorted(present.intersection(label))
        if values and len(values) == len(present):
            # Two values with one label stay two levels.
            uses = Counter(label[value] for value in values)
            levels = [label[v] if uses[label[v]] == 1 else f"{label[v]} ({spelt(v)})" for v in values]
            codes = pd.Index(values).get_indexer(frame[column])
            frame[column] = pd.Categorical.from_codes(codes, pd.Index(levels))
        elif values and options.usage.uses(column):
            some = listing((f"{spelt(value)} ({quoted(label[value])})" for value in values), most=3)
            notes.append(f"Column {printable(column)} has labels only for {some}, so its values were used.")
    return from_pandas(frame, file, notes)


def _from_readstat(reader: str, content: bytes, options: FileOptions) -> tuple[Any, Any]:
    import pyreadstat

    encoding = {"encoding": options.encoding} if options.encoding else {}
    frame, meta = getattr(pyreadstat, reader)(io.BytesIO(content), dates_as_pandas_datetime=True, **encoding)
    return frame, meta.variable_value_labels


def _from_r(content: bytes, options: FileOptions) -> tuple[Any, Any]:
    """The file's one data frame, or the one that `sheet=` names. Nothing in the file is run."""
    import rdata

    is_workspace = content.startswith(b"RD")
    with warnings.catch_warnings(action="ignore"):  # of each class that has no constructor, such as a tibble
        parsed = rdata.parser.parse_data(content, extension=".rda" if is_workspace else ".rds")
        found = rdata.conversion.convert(parsed, _R_CLASSES, default_encoding=options.encoding)
    objects = found.items() if is_workspace else [("", found)]
    frames = {str(title): value for title, value in objects if isinstance(value, pd.DataFrame)}
    wanted = [frame for title, frame in frames.items() if options.sheet in (None, title)]
    if len(wanted) != 1:
        choice = f"the data frames {listing(frames)}. Name one with data = table(..., sheet=...)"
        raise ValueError(f"it holds {choice if frames else 'no data frame'}")
    return wanted[0], wanted[0].attrs.pop("labels")


def _floats(values: Any) -> Any:
    """rdata masks a missing integer, and gives a vector with names as an xarray."""
    return np.ma.filled(np.ma.asarray(getattr(values, "values", values)).astype(float), np.nan)


def _r_frame(columns: Any, _: Any) -> pd.DataFrame:
    """A matrix within a frame gives the columns x.1, x.2 and so on."""
    found, labels = dict[str, Any](), {}
    for name, values in columns.items():
        if isinstance(values, tuple):
            values, labels[str(name)] = values
        if getattr(values, "ndim", 1) == 2:
            found |= {f"{name}.{k}": column for k, column in enumerate(_floats(values).T, 1)}
        else:
            # As a list, a masked array has None where it is missing.
            found[str(name)] = pd.Series(values.tolist() if np.ma.isMaskedArray(values) else values)
    frame = pd.DataFrame(found)
    frame.attrs["labels"] = labels
    return frame


def _r_factor(codes: Any, attrs: Any) -> Any:
    levels = pd.Index(["<NA>" if level is None else spelt(level) for level in attrs["levels"]])
    codes = np.nan_to_num(_floats(codes)).astype(int) - 1
    return pd.Categorical.from_codes(codes, levels, "ordered" in attrs["class"])


def _r_labelled(values: Any, attrs: Any) -> tuple[Any, dict[Any, str]]:
    """A vector that haven read from another package's file."""
    series, labels = pd.Series(values), attrs.get("labels")
    in_range = "na_range" in attrs and series.between(*attrs["na_range"])
    by_value = {value: text for text, value in labels.to_series().items()} if hasattr(labels, "dims") else {}
    return series.mask(series.isin(attrs.get("na_values", ())) | in_range), by_value


_R_CLASSES = {
    "data.frame": _r_frame,
    "factor": _r_factor,
    "haven_labelled": _r_labelled,
    "Date": lambda days, _: pd.to_datetime(_floats(days), unit="D"),
    "POSIXct": lambda seconds, _: pd.to_datetime(_floats(seconds), unit="s"),
    "integer64": lambda bits, _: pd.Series(bits.view(np.int64), dtype="Int64").replace(-(2**63), pd.NA),
}
