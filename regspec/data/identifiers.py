"""Columns that name their rows, which `.` leaves out."""

import re

import numpy as np

from regspec.data.columns import Column, Labels
from regspec.data.numbers import MOST_GROUPS

# What pandas, Dask, readr and Parquet writers call row labels that come back as a column.
ROW_LABELS = re.compile(r"|Unnamed: 0(\.\d+)?|\.\.\.1|__index_level_\d+__|__null_dask_index__")
# "id" must be a word of the name: lipid and valid are no identifiers.
_IDENTIFIER = re.compile(
    r"(.*[a-z])?I[Dd]|(id|I[Dd])[A-Z][a-z].*|(?i:(.*[-_. ])?id([-_. ].*)?|[ps]id|seqn|row[-_. ]?names?"
    r"|(patient|subject|participant|respondent)([-_. ]?(id|no\.?|number))?"
    r"|(pat|subj|person|user|case|record|sample|serial|row|obs)[-_. ]?(id|no\.?|number))"
)
# One or two numbers differ by chance.
FEWEST_NUMBERED_ROWS = 3


def is_identifier_name(name: str) -> bool:
    return _IDENTIFIER.fullmatch(name.strip()) is not None


def is_identifier(name: str, column: Column) -> bool:
    """Distinct whole numbers under an identifier's name, or text with nearly a label for each row."""
    if isinstance(column, Labels):
        distinct = len({label.casefold() for label in column.levels})
        return distinct > MOST_GROUPS and 2 * distinct > len(column.codes)
    if not is_identifier_name(name):
        return False
    numbers = column[np.isfinite(column)]
    return bool((numbers % 1 == 0).all()) and FEWEST_NUMBERED_ROWS <= len(numbers) == len(np.unique(numbers))
