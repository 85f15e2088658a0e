"""The operation that made a tensor, as a ggml log describes it."""

from dataclasses import dataclass

from tensortui.core.boxes import Shape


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
