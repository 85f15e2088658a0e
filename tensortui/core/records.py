"""Dataclasses of which a run makes one or more for each tensor."""

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

Class = TypeVar("Class", bound=type)


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def record(cls: Class) -> Class:
    """Equal only to itself. Frozen for mypy alone, since a frozen one is slow to make."""
    return dataclass(slots=True, eq=False)(cls)  # type: ignore[return-value]
