"""The saved model: a record as plain JSON. docs/saved-models.md describes the format."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from regspec import limits
from regspec.assessment.validation import Validation
from regspec.data.columns import ColumnType
from regspec.design.blueprint import Blueprint
from regspec.design.response import Response
from regspec.design.sources import Source, Sources
from regspec.design.terms import Variable
from regspec.errors import DataError, RegspecError
from regspec.language.parsing import parse
from regspec.language.spec import Spec
from regspec.results.plain_values import plain
from regspec.results.record import Errors, Record
from regspec.results.saved_form import FORM, conforms, rehearse_transforms
from regspec.runtime.files import read_bytes

Opened = TypeVar("Opened")

FORMAT, FORMAT_VERSION = "regspec model", 1
_FACTS = ("name", "version", "source", "rows_read", "rows_used", "n", "chosen")
_TABLES = ("metrics", "stability", "coefficients")
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError, RegspecError)
_PATH_TYPES = {"size": int, "components": int, "proven": bool}


def to_text(record: Record, checksum: str) -> str:
    errors, validation = record.errors, record.validation
    content = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        **{fact: getattr(record, fact) for fact in _FACTS},
        "spec": str(record.spec),
        "data_sha256": checksum,
        "outcome_counts": record.outcome_counts,
        "design": _design(record.blueprint),
        "intercept": record.intercept,
        "coef": dict(zip(record.blueprint.column_names, record.slopes.tolist(), strict=True)),
        "spreads": record.spreads,
        "terms": record.terms,
        "path": record.path,
        "errors": errors and vars(errors),
        "validation": validation
        and {key: getattr(validation, key) for key in ("kind", "resamples", "notes", *_TABLES)},
        "notes": record.notes,
    }
    content = plain(content)
    content["seal"] = _seal(content)
    lines = (f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in content.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _seal(content: Mapping[str, Any]) -> str:
    """A digest that shows damage. It survives a change of layout, of the keys' order, or of 1.0 to 1."""
    values = json.loads(json.dumps({k: v for k, v in content.items() if k != "seal"}), parse_int=float)
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def _design(blueprint: Blueprint) -> dict[str, Any]:
    variables = list(dict.fromkeys(variable for term in blueprint.terms for variable in term))
    number = {variable: at for at, variable in enumerate(variables)}

    def described(variable: Variable) -> dict[str, Any]:
        shape = blueprint.shapes.get(variable)
        entry = {"column" if isinstance(variable, str) else "expression": str(variable)}
        return entry if shape is None else {**entry, "levels" if isinstance(shape, tuple) else "width": shape}

    return {
        "response": str(blueprint.response.expr),
        "outcomes": blueprint.response.outcomes,
        "intercept": blueprint.intercept,
        "offsets": [str(offset) for offset in blueprint.offsets],
        "variables": [described(variable) for variable in variables],
        "terms": [[number[variable] for variable in term] for term in blueprint.terms],
        "columns": [
            {"name": name, "as_written": written, **vars(source), "type": source.type.to_json()}
            for (name, written), source in blueprint.sources.named.items()
        ],
        "other_columns": blueprint.sources.plain.to_json(),
        "states": blueprint.states,
    }


def read_model(path: str | os.PathLike[str], opened: Callable[[Record, str], Opened]) -> Opened:
    """`opened` of the record and its data's checksum. What that raises is also taken for damage."""
    raw = read_bytes(Path(path), "model", limits.MODEL_BYTES)
    try:
        content = json.loads(raw)
        if content["format"] != FORMAT:
            raise ValueError
    except _DAMAGE:
        raise DataError(f"{path} is not a regspec model, or is damaged: it is not the right JSON.") from None
    version = content.get("format_version")
    if isinstance(version, int | float) and version > FORMAT_VERSION:
        raise DataError(
            f"{path} has format version {version}, from a newer regspec. This one reads up to version "
            f"{FORMAT_VERSION}: upgrade it."
        )
    try:
        if content.get("seal") != _seal(content):
            raise ValueError("its contents have changed since it was saved")
        if not conforms(content, FORM):
            raise ValueError("a field is missing or of the wrong type")
        record = _record(content)
        rehearse_transforms(record)
        return opened(record, content["data_sha256"])
    except _DAMAGE as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        raise DataError(f"The model {path} is damaged: {cause}.") from None


def _record(content: dict[str, Any]) -> Record:
    spec = parse(content["spec"])
    blueprint = _blueprint(content["design"], spec)
    blueprint.coding.refuse_vast(len(blueprint.terms))
    if content["coef"].keys() != set(blueprint.column_names):
        raise ValueError("its coefficients do not match its terms")
    path = {
        name: [np.array(terms, int) for terms in values] if name == "terms" else _array(values, name)
        for name, values in content["path"].items()
    }
    errors, validation = content["errors"], content["validation"]
    if errors:
        table = {name: _array(values) for name, values in errors["table"].items()}
        errors = Errors(errors["kind"], np.array(errors["columns"], int), table)
    if validation:
        tables = {name: _frame(validation[name]) for name in _TABLES}
        validation = Validation(**validation | tables | {"notes": tuple(validation["notes"])})
    return Record(
        **{fact: content[fact] for fact in _FACTS},
        spec=spec,
        outcome_counts=content["outcome_counts"] and tuple(content["outcome_counts"]),
        blueprint=blueprint,
        intercept=float(content["intercept"]),
        slopes=_array([content["coef"][name] for name in blueprint.column_names]),
        spreads=_array(content["spreads"]),
        terms=np.array(content["terms"], int),
        path=path,
        errors=errors,
        validation=validation,
        notes=tuple(content["notes"]),
    )


def _array(values: list[Any], name: str = "") -> Any:
    return np.array([np.nan if value is None else float(value) for value in values]).astype(
        _PATH_TYPES.get(name, float)
    )


def _frame(rows: dict[str, dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame.from_dict(rows, orient="index").astype(float)


def _blueprint(design: dict[str, Any], spec: Spec) -> Blueprint:
    """Expressions go back through the parser, so a file can hold nothing that a spec could not."""
    variables = [
        str(entry["column"]) if "column" in entry else parse(f"y ~ {entry['expression']}").predictors
        for entry in design["variables"]
    ]
    shapes = {
        variable: tuple(entry["levels"]) if "levels" in entry else int(entry["width"])
        for variable, entry in zip(variables, design["variables"], strict=True)
        if entry.keys() & {"levels", "width"}
    }
    sources = {
        (entry["name"], entry["as_written"]): Source(
            ColumnType.from_json(entry["type"]), tuple(entry["levels"]), entry["ordered"]
        )
        for entry in design["columns"]
    }
    outcomes = None
    if design["outcomes"] is not None:
        other, event = design["outcomes"]
        outcomes = other, event
    return Blueprint(
        Response(parse(f"{design['response']} ~ 1").response, spec["family"], outcomes),
        [tuple(variables[number] for number in term) for term in design["terms"]],
        bool(design["intercept"]),
        [parse(f"y ~ {offset}").predictors for offset in design["offsets"]],
        Sources(sources, ColumnType.from_json(design["other_columns"])),
        shapes,
        design["states"],
        unseen_as_baseline=spec["unseen"].name == "baseline",
    )
