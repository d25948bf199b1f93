"""The objects of an old pickle are read into the contents of a saved model.

These objects have the attributes of the release that pickled them, whatever their classes are today.
So they are read by `vars`, and none of their methods is called.
"""

from typing import Any

import pandas as pd

from regspec.results.json_values import plain

# These fields of a record are objects. Their own attributes went into a saved model as they are.
_PARTS = {
    "errors": "kind table columns positions df dispersion test n terms controls",
    "validation": "kind resamples metrics stability coefficients notes",
    "span": "columns centre relations levels tolerances",
    "baseline": "times log_hazards ends",
    "shortlist": "terms size delta averaged",
    "shares": "shares cutoff q halves false",
    "ranges": "names least most",
    "profile": "names quantiles few labels commonest dates",
    "covariance": "matrix columns centre unit hazard_variances risk_means",
    "residuals": "quantiles count",
}
_PLAIN_FIELDS = (
    "name spec version source rows_read rows_used n outcome_counts intercept spreads terms path chosen "
    "notes kept weight_unit estimates in_parts missing data_sha256 tests smearing"
)


def saved_content(record: Any, format_version: int) -> dict[str, Any]:
    """This is the record as its own release would have saved it, without the seal."""
    fields = vars(record)
    blueprint = vars(fields["blueprint"])
    content = _attributes(record, _PLAIN_FIELDS)
    for name, attributes in _PARTS.items():
        if name in fields:
            content[name] = _attributes(fields[name], attributes)
    content["design"] = _design(blueprint, format_version)
    content["coef"] = dict(zip(blueprint["column_names"], fields["slopes"].T, strict=True))
    return plain({"format": "regspec model", "format_version": format_version, **content})


def training_frame(analysis: Any) -> pd.DataFrame | None:
    """This is the table that a fit of regspec 0.2.0 kept. Data in parts left none."""
    table = vars(vars(analysis)["data"]).get("table")
    if table is None:
        return None
    names, index, store = (vars(table)[name] for name in ("names", "index", "_store"))
    if "_frame" in vars(store):
        frame = vars(store)["_frame"]
    else:
        frame = pd.DataFrame(dict(enumerate(vars(store)["_columns"])))
    return frame.set_axis(list(names), axis="columns").set_axis(index, axis="index")


def _attributes(instance: Any, names: str) -> Any:
    if instance is None:
        return None
    return {name: vars(instance)[name] for name in names.split() if name in vars(instance)}


def _design(blueprint: dict[str, Any], format_version: int) -> dict[str, Any]:
    variables = list(dict.fromkeys(variable for term in blueprint["terms"] for variable in term))
    position = {variable: at for at, variable in enumerate(variables)}
    sources = vars(blueprint["sources"])
    response = _attributes(blueprint["response"], "expr outcomes exposed censored strata stratum_labels")
    design = {
        "response": response,
        "variables": [_variable(variable, blueprint["shapes"].get(variable)) for variable in variables],
        "terms": [[position[variable] for variable in term] for term in blueprint["terms"]],
        "columns": [_column(name, written, source) for (name, written), source in sources["named"].items()],
        "other_columns": vars(sources["plain"]),
        "intercept": blueprint["intercept"],
        "offsets": blueprint["offsets"],
        "states": blueprint["states"],
    }
    if format_version == 1:
        return design | {"response": response["expr"], "outcomes": response["outcomes"]}
    return design | {"imputer": _imputer(blueprint["imputer"])}


def _variable(variable: Any, shape: tuple[str, ...] | int | None) -> dict[str, Any]:
    entry: dict[str, Any] = {"column" if isinstance(variable, str) else "expression": variable}
    if isinstance(shape, tuple):
        entry["levels"] = shape
    elif shape is not None:
        entry["width"] = shape
    return entry


def _column(name: str, as_written: bool, source: Any) -> dict[str, Any]:
    column_type = vars(vars(source)["type"])
    labels = _attributes(source, "levels ordered")
    return {"name": name, "as_written": as_written, "type": column_type, **labels}


def _imputer(imputer: Any) -> dict[str, Any] | None:
    if imputer is None:
        return None
    labels = [_attributes(fill, "name as_written label helping") for fill in vars(imputer)["labels"]]
    joint = _attributes(vars(imputer)["joint"], "mean scale loadings")
    return _attributes(imputer, "names low high codes") | {"labels": labels, "joint": joint}
