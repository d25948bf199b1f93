"""The saved model: a record as plain JSON. docs/saved-models.md describes the format."""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.data.columns import ColumnType
from regspec.design.bases import TRANSFORMS, stateful_calls
from regspec.design.blueprint import Blueprint
from regspec.design.response import Response
from regspec.design.sources import Source, Sources
from regspec.design.terms import Variable
from regspec.errors import DataError, RegspecError
from regspec.language.formulas import arguments
from regspec.language.parsing import parse
from regspec.language.spec import Spec
from regspec.language.syntax import Expr
from regspec.results.intervals import SHARES
from regspec.results.json_values import fields_of, plain, rebuilt, restored
from regspec.results.parameters import columns_at
from regspec.results.record import Record

FORMAT, FORMAT_VERSION = "regspec model", 2
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError, RegspecError)
_PATH_TYPES = {"size": Ints, "components": Ints, "proven": Bools, "terms": list[Ints]}


def to_text(record: Record) -> str:
    content = _content(record)
    content["seal"] = _seal(content)
    lines = (f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in content.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def renewed(pickled: Record, checksum: str) -> Record:
    """A record that regspec 0.1.0 pickled holds that release's words, and errors as format 1 has them."""
    content = _content(replace(pickled, errors=None, data_sha256=checksum))
    errors = plain(vars(pickled.errors)) if pickled.errors else None
    return _record(content | {"errors": _errors_from_format_1(errors, pickled.blueprint.intercept)})


def _content(record: Record) -> dict[str, Any]:
    content = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        **fields_of(record, "blueprint", "slopes"),
        "design": _design(record.blueprint),
        "coef": dict(zip(record.blueprint.column_names, record.slopes.T.tolist(), strict=True)),
    }
    return plain(content)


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
        "response": fields_of(blueprint.response, "family"),
        "variables": [described(variable) for variable in variables],
        "terms": [[number[variable] for variable in term] for term in blueprint.terms],
        "columns": [
            {"name": name, "as_written": written, **fields_of(source)}
            for (name, written), source in blueprint.sources.named.items()
        ],
        "other_columns": blueprint.sources.plain,
        **fields_of(blueprint, "response", "terms", "shapes", "sources", "unseen_as_baseline"),
    }


def from_text(text: str | bytes, where: object) -> Record:
    """`where` names the model in an error."""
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
        record = _record(_from_format_1(content) if version == 1 else content)
        if not all(_agreements(record)):
            raise ValueError("its parts do not fit together")
        _rehearse_transforms(record.blueprint)
        return record


@contextmanager
def damage_in(where: object) -> Iterator[None]:
    """Takes any failure for damage, so that a forged model fails on opening and not in use."""
    try:
        yield
    except _DAMAGE as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        raise DataError(f"The model {where} is damaged: {cause}.") from None


def _from_format_1(content: dict[str, Any]) -> dict[str, Any]:
    """The fields that format 2 added keep their defaults, which say that the model lacks them."""
    design = content["design"]
    response = {"expr": design["response"], "outcomes": design["outcomes"]}
    errors = _errors_from_format_1(content["errors"], design["intercept"])
    return content | {"design": design | {"response": response}, "errors": errors}


def _errors_from_format_1(errors: dict[str, Any] | None, intercept: bool) -> dict[str, Any] | None:
    """Their rows were the intercept, if any, and then `columns`."""
    return errors and errors | {"positions": [0] * intercept + [intercept + at for at in errors["columns"]]}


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
    response = parse(f"{design['response']['expr']} ~ 1").response
    return rebuilt(
        Blueprint,
        design,
        response=rebuilt(Response, design["response"], expr=response, family=spec["family"]),
        terms=[tuple(variables[number] for number in term) for term in design["terms"]],
        sources=Sources(sources, restored(ColumnType, design["other_columns"])),
        shapes=shapes,
        unseen_as_baseline=spec["unseen"].name == "baseline",
    )


def _agreements(record: Record) -> Iterator[bool]:
    """Of the sizes of the parts that prediction joins. The summary tries the others."""

    def shaped(array: float | Floats, *shape: int) -> bool:
        # JSON has no shape for an empty table.
        return np.shape(array) == shape or np.size(array) == math.prod(shape) == 0

    def below(numbers: Ints, end: int) -> bool:
        return numbers.ndim == 1 and bool(((numbers >= 0) & (numbers < end)).all())

    width, family, errors = len(record.blueprint.column_names), record.family, record.errors
    several = family.equations > 1
    yield shaped(record.intercept, *[family.equations] * several) and shaped(record.spreads, width)
    yield shaped(record.slopes, *[family.predictors] * several, width)
    yield not errors or below(errors.positions, len(record.parameters))
    yield not record.residuals or shaped(record.residuals.quantiles, len(SHARES))
    if ranges := record.ranges:
        yield shaped(ranges.least, len(ranges.names)) and shaped(ranges.most, len(ranges.names))
    if span := record.span:
        count = len(span.levels)
        yield below(span.columns, width) and shaped(span.centre, len(span.columns))
        yield span.relations.shape == (count, len(span.columns)) and span.tolerances.shape == (count,)
    baseline, covariance = record.baseline, record.covariance
    yield bool(baseline) == (family.response == "time")
    if baseline:
        yield shaped(baseline.ends, len(baseline.times))
        yield from (
            shaped(h, len(t)) and t.ndim == 1
            for t, h in zip(baseline.times, baseline.log_hazards, strict=True)
        )
    if covariance and errors:
        columns, size = np.unique(columns_at(record, errors.positions)), len(errors.positions)
        yield np.array_equal(covariance.columns, columns := columns[columns >= 0])
        yield all(shaped(part, len(columns)) for part in (covariance.centre, covariance.unit))
        yield shaped(covariance.matrix, size, size)
        if baseline and covariance.risk_means:
            for times, variances, means in zip(
                baseline.times, covariance.hazard_variances, covariance.risk_means, strict=True
            ):
                yield shaped(variances, len(times)) and shaped(means, len(means), len(columns))
    yield bool(errors or not covariance)


def _rehearse_transforms(blueprint: Blueprint) -> None:
    """Raises if a transform's state is missing or unusable."""
    used = [
        blueprint.response.expr,
        *blueprint.offsets,
        *(variable for term in blueprint.terms for variable in term),
    ]
    for expr in {variable for variable in used if isinstance(variable, Expr)}:
        for call in stateful_calls(expr):
            with np.errstate(all="ignore"):
                TRANSFORMS[call.function].apply(np.zeros(1), blueprint.states[str(call)], arguments(call))
