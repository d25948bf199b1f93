"""An identifier is a column that names its rows, and `.` leaves it out."""

import re

import numpy as np

from regspec.data.columns import Column, Labels
from regspec.data.numbers import MOST_GROUPS

# What pandas, Dask, readr and Parquet writers call row labels that come back as a column.
ROW_LABELS = re.compile(r"|Unnamed: 0(\.\d+)?|\.\.\.1|__index_level_\d+__|__null_dask_index__")
# "id" must be a word of the name: lipid and valid are no identifiers.
_IDENTIFIER = re.compile(
    r"No\.?|(.*[a-z])?I[Dd]|(id|I[Dd])[A-Z][a-z].*"
    r"|(?i:(.*[-_. ])?id([-_. ].*)?|[ps]id|seqn|index|row[-_. ]?names?"
    r"|(patient|subject|participant|respondent|case|record|row)([-_. ]?(id|no\.?|number))?"
    r"|(pat|subj|person|user|sample|serial|obs)[-_. ]?(id|no\.?|number))"
)
# One or two numbers differ by chance.
FEWEST_NUMBERED_ROWS = 3


def is_identifier_name(name: str) -> bool:
    return _IDENTIFIER.fullmatch(name.strip()) is not None


def is_identifier(name: str, column: Column) -> bool:
    """An identifier has nearly a label for each row or, under a name like Id, distinct whole numbers."""
    if isinstance(column, Labels):
        distinct = len({label.casefold() for label in column.levels})
        if distinct > MOST_GROUPS and 2 * distinct > len(column.codes):
            return True
    if not is_identifier_name(name):
        return False
    found = column.codes[column.codes >= 0] if isinstance(column, Labels) else column[np.isfinite(column)]
    # Distinct whole numbers span at least their count, which a panel's repeated ones seldom do.
    if len(found) < FEWEST_NUMBERED_ROWS or found.max() < found.min() + (len(found) - 1):
        return False
    return not (found % 1).any() and len(np.unique(found)) == len(found)
