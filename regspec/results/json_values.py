"""Results go to the values of strict JSON, and on the way back each is checked against its annotation."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np
import pandas as pd

from regspec.arrays import Bools, Floats, Ints
from regspec.data.columns import ColumnType
from regspec.language.parsing import parse_recorded
from regspec.language.spec import Spec
from regspec.language.syntax import Expr
from regspec.responses.reading import shown

_DTYPES: dict[Any, type] = {Floats: float, Ints: int, Bools: bool}
_NOT_FINITE = {None: math.nan, "Inf": math.inf, "-Inf": -math.inf}
_WRONG_TYPE = "a field is of the wrong type"
_annotations = cache(get_type_hints)


def plain(value: Any) -> Any:
    """NaN becomes null, an infinity "Inf" or "-Inf", and a Series or frame an object by index."""
    if isinstance(value, float):
        return _plain_number(value)
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, np.ndarray | np.generic):
        all_finite = value.dtype.kind in "fiub" and np.isfinite(value).all()
        return value.tolist() if all_finite else plain(value.tolist())
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("index")
    if isinstance(value, Mapping | pd.Series):
        return {label(key): plain(item) for key, item in value.items()}
    if isinstance(value, ColumnType):
        return value.to_json()
    if isinstance(value, Expr | Spec):
        return str(value)
    return plain(fields_of(value))


def _plain_number(number: float) -> float | str | None:
    if math.isnan(number):
        return None
    if math.isinf(number):
        return "Inf" if number > 0 else "-Inf"
    return float(number)


def label(key: Any) -> str:
    """This gives a row's name as text. One of a class and a coefficient is "setosa: width"."""
    if isinstance(key, tuple):
        return ": ".join(shown(part) for part in key if part != "")
    return shown(key)


def fields_of(instance: Any, *left_out: str) -> dict[str, Any]:
    """This gives a dataclass's fields by name. One with repr=False describes the rows, and is not given."""
    return {name: getattr(instance, name) for name in _saved_names(instance) if name not in left_out}


def rebuilt(kind: Any, content: Any, **ready: Any) -> Any:
    """This makes a dataclass of the `ready` fields, and takes the others from `content` or by default."""
    content = restored(dict, content)
    annotations = _annotations(kind)
    names = [name for name in _saved_names(kind) if name in content and name not in ready]
    return kind(**{name: restored(annotations[name], content[name]) for name in names}, **ready)


def _saved_names(dataclass: Any) -> list[str]:
    return [field.name for field in fields(dataclass) if field.repr]


def restored(kind: Any, value: Any) -> Any:
    """This undoes `plain` for a value of this type, and raises TypeError or ValueError for any other.

    Expressions go back through the parser, so a file can hold nothing that a spec could not.
    """
    if kind in _DTYPES:
        return _array(restored(list, value), _DTYPES[kind])
    if get_origin(kind):
        return _restored_generic(get_origin(kind), get_args(kind), value)
    if kind is Any or type(value) is kind:
        return value
    if kind is float and type(value) is int:
        return float(value)
    if kind is float and value in _NOT_FINITE:
        return _NOT_FINITE[value]
    if kind is pd.DataFrame:
        return pd.DataFrame.from_dict(restored(dict[str, dict[str, float]], value), orient="index")
    if kind is ColumnType:
        return ColumnType.from_json(value)
    if kind is Spec:
        return parse_recorded(restored(str, value))
    if kind is Expr:
        return parse_recorded(f"y ~ {restored(str, value)}").predictors
    if is_dataclass(kind):
        return rebuilt(kind, value)
    raise TypeError(_WRONG_TYPE)


def _restored_generic(origin: Any, arguments: tuple[Any, ...], value: Any) -> Any:
    """The origin of list[int] is list, and its one argument is int."""
    if origin in (Union, UnionType):
        if value is None and NoneType in arguments:
            return None  # and not the NaN that null also stands for
        for alternative in arguments:
            with suppress(TypeError):
                return restored(alternative, value)
    elif origin is tuple and arguments[-1] is not ...:
        return tuple(restored(*pair) for pair in zip(arguments, restored(list, value), strict=True))
    elif origin in (tuple, list, Sequence):
        items = [restored(arguments[0], item) for item in restored(list, value)]
        return tuple(items) if origin is tuple else items
    elif origin in (dict, Mapping):
        return {key: restored(arguments[1], item) for key, item in restored(dict, value).items()}
    raise TypeError(_WRONG_TYPE)


def _array(values: list[Any], dtype: type) -> Any:
    numbers = np.array(values, float)
    if dtype is not float and not (np.abs(numbers) < 2**53).all():
        raise TypeError(_WRONG_TYPE)
    return numbers.astype(dtype)
