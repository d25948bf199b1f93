"""Results as the values that strict JSON has, and the way back, which checks each against its annotation."""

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
_hints = cache(get_type_hints)


def plain(value: Any) -> Any:
    """NaN becomes null, an infinity "Inf" or "-Inf", and a Series or frame an object by index."""
    if isinstance(value, float):
        if math.isfinite(value):
            return float(value)
        return None if math.isnan(value) else "Inf" if value > 0 else "-Inf"
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, np.ndarray | np.generic):
        ready = value.dtype.kind in "fiub" and np.isfinite(value).all()
        return value.tolist() if ready else plain(value.tolist())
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


def label(key: Any) -> str:
    """A row's name as text. One that has parts, such as a class and a coefficient, is "setosa: width"."""
    return ": ".join(shown(part) for part in key if part != "") if isinstance(key, tuple) else shown(key)


def fields_of(instance: Any, *but: str) -> dict[str, Any]:
    """A dataclass's fields. One that its repr leaves out describes the rows, and is left out here too."""
    return {f.name: getattr(instance, f.name) for f in fields(instance) if f.repr and f.name not in but}


def rebuilt(kind: Any, content: Any, **ready: Any) -> Any:
    """A dataclass with the `ready` fields, and the others from `content` or by default."""
    hints, content = _hints(kind), restored(dict, content)
    saved = (f.name for f in fields(kind) if f.repr and f.name in content and f.name not in ready)
    return kind(**{name: restored(hints[name], content[name]) for name in saved}, **ready)


def restored(kind: Any, value: Any) -> Any:
    """The inverse of `plain` for a value of this type. Raises TypeError or ValueError for any other.

    Expressions go back through the parser, so a file can hold nothing that a spec could not.
    """
    origin, parts = get_origin(kind), get_args(kind)
    if kind in _DTYPES:
        return _array(restored(list, value), _DTYPES[kind])
    if origin in (Union, UnionType):
        for part in sorted(parts, key=lambda part: part is not NoneType):
            with suppress(TypeError):
                return restored(part, value)
    elif origin is tuple and parts[-1] is not ...:
        return tuple(restored(*pair) for pair in zip(parts, restored(list, value), strict=True))
    elif origin in (tuple, list, Sequence):
        items = [restored(parts[0], item) for item in restored(list, value)]
        return tuple(items) if origin is tuple else items
    elif origin in (dict, Mapping):
        return {key: restored(parts[1], item) for key, item in restored(dict, value).items()}
    elif kind is Any or type(value) is kind:
        return value
    elif kind is float and (type(value) is int or value in _NOT_FINITE):
        return _NOT_FINITE[value] if value in _NOT_FINITE else float(value)
    elif kind is pd.DataFrame:
        return pd.DataFrame.from_dict(restored(dict[str, dict[str, float]], value), orient="index")
    elif kind is ColumnType:
        return ColumnType.from_json(value)
    elif kind is Spec:
        return parse_recorded(restored(str, value))
    elif kind is Expr:
        return parse_recorded(f"y ~ {restored(str, value)}").predictors
    elif is_dataclass(kind):
        return rebuilt(kind, value)
    raise TypeError("a field is of the wrong type")


def _array(values: list[Any], dtype: type) -> Any:
    numbers = np.array(values, float)
    if dtype is not float and not (np.abs(numbers) < 2**53).all():
        raise TypeError("a field is of the wrong type")
    return numbers.astype(dtype)
