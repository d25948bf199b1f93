"""Statements are checked against the vocabulary here, and become specs and spec files."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from regspec import limits
from regspec.errors import SpecError
from regspec.language.combinations import check_combinations
from regspec.language.formulas import CONSTANTS, Terms, check_response, column_names
from regspec.language.spec import METHOD_CLAUSES, Spec
from regspec.language.statements import Setting, Statement, read_statements
from regspec.language.syntax import Name, number_text
from regspec.language.values import Choice, Option, fault, find_option
from regspec.language.vocabulary import CLAUSES
from regspec.language.words.data import DATA, TABLE
from regspec.runtime.files import decode, read_bytes

# A loop that fits one spec many times parses it once, unless its tree would be large to keep.
REMEMBERED_CHARACTERS = 10_000
# A model's name becomes the name of a file.
MODEL_NAME = re.compile(r"\w[\w .+-]{0,99}")
MODEL_NAME_RULE = (
    "A model's name has at most 100 letters, digits, spaces and _ . + -, a letter or digit first."
)


@dataclass(frozen=True)
class SpecFile:
    models: dict[str, Spec]
    data: Choice | None = None  # table(...)
    path: Path | None = None

    @property
    def data_path(self) -> Path | None:
        if not self.data:
            return None
        folder = self.path.parent if self.path else Path()
        return folder / str(self.data["file"])


def parse(text: str) -> Spec:
    """Return the spec that a text of one model describes."""
    return next(iter(one_model(text).models.values()))


def parse_recorded(text: str) -> Spec:
    """This reads the spec of a model that has been fitted, even if its clauses may no longer be combined."""
    (statement,) = read_statements(text, "")
    return _read_model(statement, {})


def one_model(spec: str | Spec) -> SpecFile:
    if isinstance(spec, Spec):
        return SpecFile({"model1": spec})
    if isinstance(spec, str) and len(spec) <= REMEMBERED_CHARACTERS:
        name, parsed = _only_model(spec)
    else:
        name, parsed = _only_model.__wrapped__(spec)
    return SpecFile({name: parsed})


@lru_cache(maxsize=64)
def _only_model(text: str) -> tuple[str, Spec]:
    parsed = parse_models(text)
    if len(parsed.models) > 1 and len(read_statements(text)) == 1:
        raise SpecError("Each quantile is a model of its own, so use regspec.run(spec, data) to fit several.")
    if len(parsed.models) > 1 or parsed.data:
        raise SpecError("Expected one model, with no data= line. For a spec file, use regspec.run.")
    return next(iter(parsed.models.items()))


def models_of(source: str | os.PathLike[str]) -> SpecFile:
    """Return the models of a spec file, given its name or its text."""
    if isinstance(source, os.PathLike) or (isinstance(source, str) and _names_a_file(source)):
        return parse_file(Path(source))
    return parse_models(source)


def _names_a_file(text: str) -> bool:
    """Only a spec has ~, =, | or a line break after its start. A path may start with ~."""
    if os.path.exists(text):  # noqa: PTH110 (the method of Path raises for a name that is too long)
        return True
    return set(text[1:]).isdisjoint("~=|\n") and not text.startswith("~ ")


def named_specs(specs: Iterable[str | Spec] | Mapping[str, str | Spec]) -> SpecFile:
    """A spec is named by its key in a dict, or else by its own label or its position."""
    keyed: list[tuple[str | None, str | Spec]] = []
    if isinstance(specs, Mapping):
        keyed = list(specs.items())
    elif isinstance(specs, Iterable) and not isinstance(specs, str):
        keyed = [(None, spec) for spec in specs]
    if not keyed:
        raise SpecError("Expected a list of specs, or a dict of them by name.")
    models: dict[str, Spec] = {}
    for key, given in keyed:
        ((label, spec),) = one_model(given).models.items()
        name = None
        if key is not None:
            name = Name(str(key))
        elif label != "model1":
            name = Name(label)
        models[_model_name(name, models)] = spec
    return SpecFile(models)


def parse_file(path: Path) -> SpecFile:
    text = decode(read_bytes(path, "spec file", 4 * limits.SPEC_CHARACTERS))
    if text is None:
        raise SpecError(f"The spec file {path} is not plain text. Save it as UTF-8.")
    return parse_models(text, path)


def parse_models(text: str, path: Path | None = None) -> SpecFile:
    statements = read_statements(text, path.name if path else "")
    first = next((at for at, statement in enumerate(statements) if statement.formula), None)
    if first is None:
        raise SpecError(f"{path or 'The spec'} has no model. A model starts with a formula, such as y ~ x.")
    shared = _read_settings(
        (s for head in statements[:first] for s in head.settings), (*CLAUSES.options, DATA)
    )
    data = shared.pop("data", None)
    models: dict[str, Spec] = {}
    for statement in statements[first:]:
        for label, spec in _at_each_quantile(statement.label, _read_model(statement, shared)):
            check_combinations(spec)
            models[_model_name(label, models)] = spec
        if len(models) > limits.MODELS:
            raise SpecError(f"The spec has more than the limit of {limits.MODELS:,} models.")
    return SpecFile(models, TABLE(file=data) if isinstance(data, str) else data, path)


def _at_each_quantile(label: Name | None, spec: Spec) -> list[tuple[Name | None, Spec]]:
    """A list of quantiles makes a model of each, with names such as q0.1 or, after a label, wages_q0.1."""
    family = spec["family"]
    if not (family and isinstance(family["tau"], tuple)):
        return [(label, spec)]
    prefix = f"{label.name}_" if label else ""
    place = label.place if label else spec.response.place
    return [
        (Name(f"{prefix}q{number_text(tau)}", place=place), spec.updated(family=family.updated(tau=tau)))
        for tau in family["tau"]
    ]


def _read_settings(settings: Iterable[Setting], options: tuple[Option, ...]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for setting in settings:
        if setting.name.name.casefold() == "data" and DATA not in options:
            raise fault(setting.name, "data= goes on a line of its own, above the first model.")
        option = find_option(setting.name, options, "a clause")
        if option.name in values:
            raise fault(setting.name, f"{option.name}= is given twice.")
        other = next((clause for clause in METHOD_CLAUSES if clause in values), None)
        if other and option.name in METHOD_CLAUSES:
            raise fault(
                setting.name, f"A spec has one method, and this has both {other}= and {option.name}=."
            )
        values[option.name] = option.read(setting.value)
    return values


def _read_model(statement: Statement, shared: dict[str, Any]) -> Spec:
    if not statement.formula:
        advice = "Start its line with | to add it to that model, or move it above the first model."
        raise fault(statement.settings[0].name, f"This clause stands alone after a model. {advice}")
    response, predictors = statement.formula
    check_response(response)
    Terms().read(predictors)
    if "$" in response.place.source:
        _check_frame([*column_names(response), *column_names(predictors)])
    own = _read_settings(statement.settings, CLAUSES.options)
    if own.keys() & METHOD_CLAUSES:
        shared = {name: value for name, value in shared.items() if name not in METHOD_CLAUSES}
    return Spec(response, predictors, CLAUSES(**shared | own))


def _check_frame(names: list[Name]) -> None:
    """In R, y ~ d$x takes y from somewhere other than d."""
    framed = [name for name in names if name.place.source.endswith("$", 0, name.place.offset)]
    if framed and len(framed) < sum(name.name not in CONSTANTS for name in names):
        advice = "Name it for every column or for none, and put a name that holds $ in back-ticks."
        place = replace(framed[0].place, offset=framed[0].place.offset - 1)
        raise SpecError(place.explain(f"Only some columns are named through a frame. {advice}"))


def _model_name(label: Name | None, earlier: dict[str, Spec]) -> str:
    # Names that differ only in case are one file on Windows and macOS.
    taken = {name.casefold() for name in earlier}
    if not label:
        numbered = (f"model{number}" for number in range(len(earlier) + 1, 2 * len(earlier) + 2))
        return next(name for name in numbered if name not in taken)
    if not MODEL_NAME.fullmatch(label.name):
        raise fault(label, MODEL_NAME_RULE)
    if label.name.casefold() in taken:
        raise fault(label, f"There is already a model called {label.name}.")
    return label.name
