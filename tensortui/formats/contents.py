"""What a reader makes of one file."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from math import prod

import numpy as np

from tensortui.core.arrays import COMPLEX_NOTE
from tensortui.core.boxes import BLOCK, MAX_RANK, Shape, row_major_strides, shape_text
from tensortui.core.dtypes import DType, dtype_name
from tensortui.core.errors import FormatError, ReadError
from tensortui.core.names import Namer
from tensortui.core.slotted import replace
from tensortui.core.source import NoValues, Source
from tensortui.core.strided import Strided
from tensortui.core.tensor import Tensor
from tensortui.storage.elements import FileElements, PackedFp4
from tensortui.storage.files import File

MAX_TENSORS = 200_000  # in one file
UNREAD_PRINT = "a print cannot be read"
EMPTY_CELLS = "its empty cells are unknown"
# Stored types that NumPy lacks.
COMPLEX32 = np.dtype([("real", "<f2"), ("imag", "<f2")])
FP4_PAIR = np.dtype([("fp4", "u1")])  # shapes and strides count values, not pairs
_MAX_THINNING = 256  # elements that a cut-off, transposed tensor may claim per stored one
_MAX_FAULTS = 5  # a checkpoint that is cut off has hundreds, all of one cause


class NoTensors(Exception):
    """Why a file holds no tensors. In a folder it is skipped; named by itself, it is a problem."""


class Kind(Enum):
    TENSOR = auto()  # named after its file
    CONTAINER = auto()  # named by their keys
    CHECKPOINT = auto()  # a container that is its folder's model: its keys need no prefix
    INDEX = auto()  # lists the shards of a model
    LOG = auto()  # named as printed; in a folder it also gives the order


@dataclass(slots=True)
class Contents:
    kind: Kind
    tensors: list[Tensor] = field(default_factory=list)  # with unique names
    problems: list[str] = field(default_factory=list)  # why the file was not read whole
    notes: list[str] = field(default_factory=list)
    order: str = "order within the file"  # where the order of its tensors comes from
    shards: tuple[str, ...] = ()  # the names of all files of its set
    is_text: bool = False  # one tensor as text, which may be a copy of a dump
    prints: frozenset[str] = frozenset()  # the names of a log's tensors that `print` wrote
    broke_off: str | None = None  # how a log shows that its program did not finish
    by_header: bool = False  # follows from the file's size, header and stamp; see `Likes`


def stored_tensor(
    file: File,
    name: str,
    start: int,
    dtype: DType,
    shape: Shape,
    strides: tuple[int, ...] | None = None,
    notes: tuple[str, ...] = (),
    offset: int = 0,
) -> Contents:
    """One tensor whose storage starts at byte `start`, or as much of it as the file has."""
    if dtype.kind == "c" or dtype.names == COMPLEX32.names:
        part = dtype["real"] if dtype.names else np.dtype(f"{dtype.str[0]}f{dtype.itemsize // 2}")
        dtype, notes = part, (*notes, COMPLEX_NOTE)
        shape, offset = (*shape, 2), 2 * offset
        strides = (*(2 * stride for stride in strides), 1) if strides else None
    steps = strides or row_major_strides(shape)
    count = storage_needed(shape, steps, offset) if strides or offset else prod(shape)
    if dtype == FP4_PAIR:
        elements: FileElements | PackedFp4 = PackedFp4(file, start, count)
    else:
        elements = FileElements(file, start, dtype, count)
    label = dtype_name(elements.dtype)
    problems = [] if elements.complete else [truncation(elements.available, count, shape, label)]
    source: Source = Strided(elements, steps, offset)
    if source.scattered and count > _MAX_THINNING * max(elements.available, BLOCK):
        source = NoValues(elements.dtype)  # each value would lie in a block of its own
    notes = (*notes, *problems)
    tensor = Tensor(name, label, shape, source, strides, offset, file.path, notes=notes)
    return Contents(Kind.TENSOR, [tensor], problems)


def storage_needed(shape: Shape, strides: tuple[int, ...], offset: int) -> int:
    """How many elements a view needs its storage to have."""
    if not all(shape):
        return 0
    return offset + 1 + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))


def truncation(available: int, count: int, shape: Shape, dtype: str) -> str:
    return (
        f"truncated: {available:,} of {count:,} values; "
        f"the header says {shape_text(shape)} {dtype}. Is it still being written?"
    )


def container(entries: Iterable[tuple[str, Callable[[], Contents]]]) -> Contents:
    """The tensors of one file, from their keys and readers. One bad entry spoils no other."""
    namer, tensors, faults, notes = Namer(), [], [], []
    for key, read in entries:
        try:
            entry = read()
        except FormatError as error:
            entry = Contents(Kind.TENSOR, problems=[str(error)])
        except ReadError as error:
            entry = Contents(Kind.TENSOR, problems=[error.cause])
        tensors += [replace(tensor, name=namer.unique(key)) for tensor in entry.tensors]
        faults += [f"{key[:200]}: {problem}" for problem in entry.problems]
        notes += [f"{key[:200]} {note}" for note in entry.notes]
    if len(faults) > _MAX_FAULTS:
        faults[1:] = [f"{len(faults) - 1:,} more of its tensors cannot be read whole"]
    return Contents(Kind.CONTAINER, tensors, faults, notes[:_MAX_FAULTS])


def integers(value: object, what: str) -> tuple[int, ...]:
    """A short list of sizes or positions, out of parsed data that may be anything."""
    if not isinstance(value, list | tuple):
        raise FormatError(f"damaged: {what} is not a list")
    if len(value) > MAX_RANK:
        raise FormatError(f"{what} has {len(value):,} entries, over the limit of {MAX_RANK}")
    if not all(type(number) is int and 0 <= number < 2**63 for number in value):
        raise FormatError(f"damaged: {what} has an entry that is no integer from 0 to 2^63")
    return tuple(value)
