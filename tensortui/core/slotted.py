"""Dataclasses that are quick to make, since a run has several for each tensor."""

import dataclasses
from operator import attrgetter
from typing import TYPE_CHECKING, TypeVar, dataclass_transform

__all__ = ["replace", "slotted"]

Class = TypeVar("Class", bound=type)

_FIELDS: "dict[type, attrgetter[object]]" = {}


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(dataclasses.field,))
def slotted(cls: Class) -> Class:
    """Equal only to itself. Frozen for mypy alone, since a frozen one is slow to make."""
    cls.__doc__ = cls.__doc__ or cls.__name__  # or `dataclass` spends long on writing one
    made: Class = dataclasses.dataclass(slots=True, eq=False)(cls)  # type: ignore[assignment]
    _FIELDS[made] = attrgetter(*made.__annotations__)
    return made


if TYPE_CHECKING:  # mypy checks the names of the fields only for this one
    from dataclasses import replace
else:

    def replace(old, /, **changes):
        """Like `dataclasses.replace`, but five times as quick on a `slotted` class."""
        if (fields := _FIELDS.get(type(old))) is None:
            return dataclasses.replace(old, **changes)
        new = type(old)(*fields(old))
        for name, value in changes.items():
            setattr(new, name, value)
        return new
