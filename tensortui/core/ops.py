"""The operation that made a tensor, as a ggml log describes it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from tensortui.core.boxes import Shape
from tensortui.core.names import base_name


@dataclass(frozen=True, slots=True)
class Operand:
    """Row-major, like every shape here. What the log does not say is None."""

    name: str
    type: str | None
    shape: Shape
    byte_strides: tuple[int, ...] | None = None
    contiguous: bool | None = None
    buffer: str | None = None


@dataclass(frozen=True, slots=True)
class Op:
    op: str
    src: tuple[Operand, ...]
    dst: Operand
    device: str | None = None


class _Result(Protocol):
    @property
    def op(self) -> Op | None: ...


def input_names(dump: Mapping[str, _Result], name: str) -> tuple[str | None, ...]:
    """For each of `op.src`, its latest occurrence before `name`, or None if it was not dumped."""
    op = dump[name].op
    if op is None:
        return ()
    own = base_name(name)
    folder = own.removesuffix(op.dst.name) if own.endswith(f"/{op.dst.name}") else ""
    wanted = [folder + operand.name for operand in op.src]
    pending = tuple({source for source in wanted if source in dump})  # weights rarely are
    found: dict[str, str] = {}
    names = list(dump)
    for earlier in reversed(names[: names.index(name)]):
        if len(found) == len(pending):
            break
        if earlier.startswith(pending):
            source = earlier if earlier in pending else base_name(earlier)
            if source in pending:
                found.setdefault(source, earlier)
    return tuple(map(found.get, wanted))
