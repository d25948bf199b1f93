"""The files of Stata, SPSS and SAS are read by pyreadstat. Their declared missing values are missing."""

import io
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyreadstat

from regspec.data import labelled, stata, transport
from regspec.data.declared import DeclaredColumn, table_of
from regspec.data.display_formats import sas_time, spss_time, stata_time
from regspec.data.formats import Format
from regspec.data.numbers import stated_missing
from regspec.data.options import FileOptions
from regspec.data.store import array_of
from regspec.data.table import File, Table

_TIME_READERS = {
    "dta": stata_time,
    "sav": spss_time,
    "por": spss_time,
    "sas7bdat": sas_time,
    "xport": sas_time,
}
_BAD_TEXT = (
    "has text in another encoding than the file declares. Name it with data = table(..., encoding=...)"
)


def read(content: bytes, format: Format, file: File, options: FileOptions) -> Table:
    """Return the file as a table. Raises EOFError if it was cut short."""
    if format == "dta":
        stata.require_whole_file(content)
    if format == "xport":
        content = options.chosen(transport.members(content), "member")
    encoding = options.encoding
    notes = []
    try:
        frame, metadata = _parse(content, format, encoding)
    except (UnicodeDecodeError, pyreadstat.ReadstatError) as error:
        if not _is_bad_text(error):
            raise
        if format == "xport" and encoding is None:
            # A transport file does not say how its text is encoded.
            encoding = "WINDOWS-1252"
            notes.append(f"Read {file.name} as Windows-1252 text.")
        frame, metadata = _readable_columns(partial(_parse, content, format, encoding))
    if format == "xport":
        transport.require_whole_rows(content, len(frame), sum(metadata.variable_storage_width.values()))
    columns = [_column(name, frame, metadata, format, options) for name in metadata.column_names]
    return table_of(columns, len(frame), file, options, notes)


def _parse(content: bytes, format: Format, encoding: str | None, **options: Any) -> tuple[pd.DataFrame, Any]:
    if encoding:
        options["encoding"] = encoding
    reader = getattr(pyreadstat, f"read_{format}")
    # pyreadstat knows dates only by a list of spellings, and wraps a duration at 24 hours.
    frame, metadata = reader(io.BytesIO(content), disable_datetime_conversion=True, **options)
    return frame, metadata


def _is_bad_text(error: Exception) -> bool:
    return isinstance(error, UnicodeDecodeError) or "encoding" in str(error)


def _readable_columns(parse: Callable[..., tuple[pd.DataFrame, Any]]) -> tuple[pd.DataFrame, Any]:
    """Return the columns whose text can be decoded, which are found by halving, and the whole metadata."""

    def readable(names: list[str]) -> list[pd.DataFrame]:
        try:
            return [parse(usecols=names)[0]]
        except (UnicodeDecodeError, pyreadstat.ReadstatError) as error:
            if not _is_bad_text(error):
                raise
        half = len(names) // 2
        return readable(names[:half]) + readable(names[half:]) if half else []

    try:
        metadata = parse(metadataonly=True)[1]
    except (UnicodeDecodeError, pyreadstat.ReadstatError):
        raise ValueError(f"it {_BAD_TEXT}") from None
    frames = readable(metadata.column_names)
    if not frames:
        raise ValueError(f"it {_BAD_TEXT}")
    return pd.concat(frames, axis=1), metadata


def _column(
    name: str, frame: pd.DataFrame, metadata: Any, format: Format, options: FileOptions
) -> DeclaredColumn:
    if name not in frame:
        return DeclaredColumn(name, fault=_BAD_TEXT)
    value_labels = metadata.variable_value_labels.get(name, {})
    if metadata.readstat_variable_types[name] == "string":
        return DeclaredColumn(name, array_of(frame[name]), value_labels)
    # Whole numbers with gaps come as objects.
    values = frame[name].to_numpy(float, na_value=np.nan)
    # The label of a missing value such as .a has a letter for its code.
    numbered = {code: label for code, label in value_labels.items() if not isinstance(code, str)}
    as_times = partial(_TIME_READERS[format], name, format=metadata.original_variable_types[name] or "")
    # Among dates, -9 is a real day unless it has a label, such as "Refused".
    numbers = stated_missing(filter(None, options.na), ".")
    marked = [code for code, label in numbered.items() if code in numbers or label in options.na]
    unmarked = np.where(np.isin(values, marked), np.nan, values) if marked else values
    with np.errstate(over="ignore"):
        times = as_times(unmarked)
    if times is None:
        return DeclaredColumn(name, values, numbered)
    codebook = labelled.codebook_of(numbered)
    if codebook and options.usage.uses(name):
        return replace(times, notes=labelled.notes_on_numbers(name, unmarked, codebook))
    return times
