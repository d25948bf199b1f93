"""A saved model is a record as plain JSON. docs/saved-models.md describes the format.

Each field of `Record`, and of the dataclasses in it, is saved under its own name and read back by its
annotation. So a new field needs no code here. See `migrations` for what older models then need.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from regspec.arrays import Bools, Floats, Ints
from regspec.data.columns import ColumnType
from regspec.design.blueprint import Blueprint
from regspec.design.coding import Shape
from regspec.design.sources import Source, Sources
from regspec.design.terms import Variable
from regspec.errors import DataError, RegspecError
from regspec.language.parsing import parse_recorded
from regspec.language.spec import Spec
from regspec.language.syntax import Expr
from regspec.responses.catalogue import kind_of
from regspec.results.json_values import fields_of, plain, rebuilt, restored
from regspec.results.migrations import migrated
from regspec.results.record import Record
from regspec.results.saved_checks import check_parts

FORMAT = "regspec model"
FORMAT_VERSION = 3
# These are the errors that a field of the wrong type, size or value can cause.
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError, RegspecError)
# The other columns of a path hold floats.
_PATH_TYPES = {"size": Ints, "components": Ints, "proven": Bools, "terms": list[Ints]}


def to_text(record: Record) -> str:
    """The text has one line for each field."""
    content = _content(record)
    content["seal"] = _seal(content)
    lines = (f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in content.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def from_text(text: str | bytes, where: object) -> Record:
    """This reads a model of any released format. `where` names the model in an error."""
    try:
        content = json.loads(text)
        if content["format"] != FORMAT:
            raise ValueError
    except _DAMAGE:
        raise DataError(f"{where} is not a regspec model, or is damaged: it is not the right JSON.") from None
    version = content.get("format_version")
    if isinstance(version, int | float) and version > FORMAT_VERSION:
        raise DataError(
            f"{where} has format version {version}, from a newer regspec. This one reads up to version "
            f"{FORMAT_VERSION}: upgrade it."
        )
    with damage_in(where):
        if content.get("seal") != _seal(content):
            raise ValueError("its contents have changed since it was saved")
        return from_content(content)


def from_content(content: dict[str, Any]) -> Record:
    """This builds and checks the record that the JSON of any released format describes."""
    record = _record(migrated(content))
    check_parts(record)
    return record


@contextmanager
def damage_in(where: object) -> Iterator[None]:
    """Any failure in this block is reported as damage to the model."""
    try:
        yield
    except _DAMAGE as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        raise DataError(f"The model {where} is damaged: {cause}.") from None


def _seal(content: Mapping[str, Any]) -> str:
    """This digest shows damage. It survives a change of layout, of the keys' order, or of 1.0 to 1."""
    unsealed = {key: value for key, value in content.items() if key != "seal"}
    with_floats = json.loads(json.dumps(unsealed), parse_int=float)
    return hashlib.sha256(json.dumps(with_floats, sort_keys=True).encode()).hexdigest()


def _content(record: Record) -> dict[str, Any]:
    content = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        **fields_of(record, "blueprint", "slopes"),
        "design": _design(record.blueprint),
        "coef": dict(zip(record.blueprint.column_names, record.slopes.T.tolist(), strict=True)),
    }
    return plain(content)


def _design(blueprint: Blueprint) -> dict[str, Any]:
    variables = list(dict.fromkeys(variable for term in blueprint.terms for variable in term))
    position = {variable: at for at, variable in enumerate(variables)}
    return {
        "response": fields_of(blueprint.response, "word"),
        "variables": [_variable(variable, blueprint.shapes.get(variable)) for variable in variables],
        "terms": [[position[variable] for variable in term] for term in blueprint.terms],
        "columns": [
            {"name": name, "as_written": written, **fields_of(source)}
            for (name, written), source in blueprint.sources.named.items()
        ],
        "other_columns": blueprint.sources.plain,
        "na": blueprint.sources.na,
        **fields_of(blueprint, "response", "terms", "shapes", "sources", "unseen_as_baseline"),
    }


def _variable(variable: Variable, shape: Shape | None) -> dict[str, Any]:
    entry: dict[str, Any] = {"column" if isinstance(variable, str) else "expression": str(variable)}
    if isinstance(shape, tuple):
        entry["levels"] = shape
    elif shape is not None:
        entry["width"] = shape
    return entry


def _record(content: dict[str, Any]) -> Record:
    spec = restored(Spec, content["spec"])
    blueprint = _blueprint(content["design"], spec)
    blueprint.coding.refuse_vast(len(blueprint.terms))
    if content["coef"].keys() != set(blueprint.column_names):
        raise ValueError("its coefficients do not match its terms")
    slopes = restored(Floats, [content["coef"][name] for name in blueprint.column_names]).T
    path = {name: restored(_PATH_TYPES.get(name, Floats), values) for name, values in content["path"].items()}
    return rebuilt(Record, content, spec=spec, blueprint=blueprint, slopes=slopes, path=path)


def _blueprint(design: dict[str, Any], spec: Spec) -> Blueprint:
    variables = [
        restored(str, entry["column"]) if "column" in entry else restored(Expr, entry["expression"])
        for entry in design["variables"]
    ]
    shapes = {
        variable: restored(tuple[str, ...] | int, entry.get("levels", entry.get("width")))
        for variable, entry in zip(variables, design["variables"], strict=True)
        if entry.keys() & {"levels", "width"}
    }
    sources = {
        restored(tuple[str, bool], [entry["name"], entry["as_written"]]): rebuilt(Source, entry)
        for entry in design["columns"]
    }
    response = parse_recorded(f"{design['response']['expr']} ~ 1").response
    return rebuilt(
        Blueprint,
        design,
        response=rebuilt(
            kind_of(spec["family"].name), design["response"], expr=response, word=spec["family"]
        ),
        terms=[tuple(variables[number] for number in term) for term in design["terms"]],
        sources=Sources(
            sources,
            restored(ColumnType, design["other_columns"]),
            restored(tuple[str | None, ...], design["na"]),
        ),
        shapes=shapes,
        unseen_as_baseline=spec["unseen"].name == "baseline",
    )
