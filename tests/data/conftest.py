import pytest

from regspec.data.columns import Labels
from regspec.data.options import FileOptions, Usage
from regspec.data.sources import read


@pytest.fixture
def saved(tmp_path):
    """Saves text or bytes as a file, and reads it for a spec that has the dot and the columns `named`."""

    def save_and_read(content, keep_empty_rows=False, named="y", **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read(path, FileOptions(**{"usage": Usage(frozenset(named))} | options), keep_empty_rows)

    return save_and_read


@pytest.fixture(scope="session")
def listed():
    """A column as a list, with None for what is missing."""

    def as_list(column):
        if isinstance(column, Labels):
            return [None if code < 0 else column.levels[code] for code in column.codes]
        return [None if value != value else value for value in column.tolist()]

    return as_list


@pytest.fixture(scope="session")
def contents(listed):
    """Every column that `.` would take, as lists."""
    return lambda table: {
        name: listed(table.column(name)) for name in table.names if not table.excluded(name)
    }
