"""What a reader makes of one file."""

from dataclasses import dataclass, field
from enum import Enum, auto
from math import prod

from tensortui.core.boxes import Shape, row_major_strides, shape_text
from tensortui.core.dtypes import DType, dtype_name
from tensortui.core.strided import Strided
from tensortui.core.tensor import Tensor
from tensortui.storage.elements import FileElements
from tensortui.storage.files import File


class Kind(Enum):
    TENSOR = auto()  # named after its file
    CONTAINER = auto()  # named by their keys
    LOG = auto()  # named as printed; in a folder it also gives the order


@dataclass(slots=True)
class Contents:
    kind: Kind
    tensors: list[Tensor] = field(default_factory=list)  # with unique names
    problems: list[str] = field(default_factory=list)  # why the file was not read whole
    notes: list[str] = field(default_factory=list)


def stored_tensor(
    file: File,
    name: str,
    start: int,
    dtype: DType,
    shape: Shape,
    strides: tuple[int, ...] | None = None,
    notes: tuple[str, ...] = (),
) -> Contents:
    """One tensor whose elements fill the file from byte `start`, or as much of it as is there."""
    count = prod(shape)
    elements = FileElements(file, start, dtype, count)
    label = dtype_name(elements.dtype)
    problems = []
    if not elements.complete:
        problems.append(
            f"truncated: {elements.available:,} of {count:,} values; "
            f"the header says {shape_text(shape)} {label}. Is it still being written?"
        )
    source = Strided(elements, strides or row_major_strides(shape))
    tensor = Tensor(name, label, shape, source, strides, path=file.path, notes=(*notes, *problems))
    return Contents(Kind.TENSOR, [tensor], problems)
