"""This finds a family by its name and options. Only the module that is asked for is imported."""

from dataclasses import fields
from functools import lru_cache
from importlib import import_module
from typing import Any

from regspec.families.family import Family


@lru_cache(maxsize=256)
def family_named(name: str, **facts: Any) -> Family:
    """Each family takes those of the options and facts about the response that it has a field for."""
    kind = import_module(f"regspec.families.{name}").FAMILY
    return kind(**{field.name: facts[field.name] for field in fields(kind) if field.name in facts})
