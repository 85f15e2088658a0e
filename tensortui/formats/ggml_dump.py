"""The dump of ggml ports: `[int32 rank][int32 extents][f32 data]`, little-endian.

It has no magic number: the only proof is a size that fits the header exactly.
"""

import struct
from math import prod

import numpy as np

from tensortui.core.boxes import MAX_RANK, Shape, checked_shape
from tensortui.core.errors import FormatError
from tensortui.formats.contents import Contents, stored_tensor
from tensortui.storage.files import File

_F32 = np.dtype("<f4")


def read(file: File, name: str, head: bytes) -> Contents | None:
    shape = _claimed_shape(head)
    if shape is None or file.size != _size(shape):
        return None
    return stored_tensor(file, name, 4 + 4 * len(shape), _F32, checked_shape(shape))


def read_truncated(file: File, name: str, head: bytes) -> Contents | None:
    """A `.bin` that no layout fits exactly, but that starts like a dump."""
    if not file.path.endswith(".bin"):
        return None
    shape = _claimed_shape(head)
    if shape is not None and file.size < _size(shape):
        return stored_tensor(file, name, 4 + 4 * len(shape), _F32, checked_shape(shape))
    if len(head) < 4 + 4 * (_rank(head) or 0):
        raise FormatError(f"truncated: the file ends within its header, after {file.size} bytes")
    return None


def _rank(head: bytes) -> int | None:
    rank = int.from_bytes(head[:4], "little")
    return rank if len(head) >= 4 and rank <= MAX_RANK else None


def _claimed_shape(head: bytes) -> Shape | None:
    rank = _rank(head)
    if rank is None or len(head) < 4 + 4 * rank:
        return None
    shape = struct.unpack_from(f"<{rank}i", head, 4)
    return shape if min(shape, default=0) >= 0 else None


def _size(shape: Shape) -> int:
    return 4 + 4 * len(shape) + 4 * prod(shape)
