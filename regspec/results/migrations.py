"""Each migration takes a saved model's JSON from one released format to the next.

All knowledge of earlier formats is here, and in `regspec.old_pickles`. A field that a later format added
needs no migration if its dataclass gives it a default that is true of older models. Any other change
needs a step here, which must leave an old model saying what it said.
"""

import re
from typing import Any

from regspec.data.columns import AS_STORED
from regspec.language.parsing import parse_recorded
from regspec.language.syntax import quoted

Content = dict[str, Any]

_SPLIT_IN_FORMAT_1 = (
    "regspec 0.1.0 selected only once, on part of the rows, and took its refit on the others for the model. "
    "So both tables are of that refit, and the path and the figures of fit are of the rows that selected."
)


def migrated(content: Content) -> Content:
    """This returns the content of a model of any released format in the current one."""
    if content["format_version"] == 1:
        content = _format_1_to_2(content)
    if content["format_version"] == 2:
        content = _format_2_to_3(content)
    return content


def migrated_estimator(state: Content) -> Content:
    """This returns the attributes of a pickled scikit-learn estimator as today's release pickles them."""
    state = dict(state)
    # regspec 0.1.0 pickled a parsed spec as an object, which holds the words of that release.
    if not isinstance(state.get("spec", ""), str):
        state["parsed_spec"] = str(state.pop("spec"))
    # Until format 3, coef_ had an entry for each column of the design. It is now read from the fit.
    state.pop("coef_", None)
    return state


def _format_1_to_2(content: Content) -> Content:
    """Format 1 is that of regspec 0.1.0."""
    design = content["design"]
    response = {"expr": design["response"], "outcomes": design["outcomes"]}
    errors = _errors_by_position(content["errors"], design["intercept"])
    notes = content["notes"]
    if errors is not None:
        errors["terms"] = content["terms"]  # the table was always of the model's own terms
        if parse_recorded(_with_escaped_line_breaks(content["spec"])).splits_rows:
            notes = [*notes, _SPLIT_IN_FORMAT_1]
    return content | {
        "format_version": 2,
        "design": design | {"response": response},
        "errors": errors,
        "notes": notes,
    }


def _errors_by_position(errors: Content | None, has_intercept: bool) -> Content | None:
    """In format 1 the table's rows were the intercept, if any, and then `columns`."""
    if errors is None:
        return None
    positions = errors["columns"]
    if has_intercept:
        positions = [0, *(column + 1 for column in positions)]
    return errors | {"positions": positions}


def _format_2_to_3(content: Content) -> Content:
    """Format 2 is that of regspec 0.2.0."""
    content = content | {"design": _with_durations_as_stored(content["design"]) | {"na": []}}
    return content | {"format_version": 3, "spec": _with_escaped_line_breaks(content["spec"])}


def _with_durations_as_stored(design: Content) -> Content:
    """Format 2 took a duration for the plain number that its file stored, and recorded no unit."""

    def marked(column_type: Content) -> Content:
        if column_type["kind"] != "number":
            return column_type
        return column_type | {"time_unit": AS_STORED}

    columns = [column | {"type": marked(column["type"])} for column in design["columns"]]
    return design | {"columns": columns, "other_columns": marked(design["other_columns"])}


def _with_escaped_line_breaks(spec: str) -> str:
    """Format 2 wrote a label's line break as it was, between quotes that cannot hold one."""

    def requoted(match: re.Match[str]) -> str:
        if match["label"] is None:
            return match[0]
        return quoted(match["label"].replace('""', '"'))

    return re.sub(r'`[^`]*`|"(?P<label>(?:[^"]|"")*)"', requoted, spec)
