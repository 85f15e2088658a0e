"""Dumps behind a bare header of integers, little-endian, as ggml ports write them.

They have no magic number that we could know: the only proof is a size that fits exactly.
"""

import struct
from collections.abc import Iterator
from math import prod
from typing import Literal, NamedTuple

from tensortui.core.boxes import MAX_RANK, Shape, checked_shape, shape_text
from tensortui.core.dtypes import numpy_dtype
from tensortui.core.errors import FormatError
from tensortui.formats.contents import Contents, stored_tensor
from tensortui.storage.files import File

_GGML_TYPES = {0: "f32", 1: "f16", 24: "i8", 25: "i16", 26: "i32", 27: "i64", 28: "f64", 30: "bf16"}


class Layout(NamedTuple):
    description: str
    lead: str  # the struct codes of the fields before the extents
    fields: str  # what each of those is
    extent: str  # the struct code of an extent
    axes: Literal["row-major", "reversed", "ne"]  # `ne` is reversed, and padded to four
    tail: int = 0  # bytes between the extents and the data


PORT = Layout("int32 rank, int32 extents", "i", "rank", "i", "row-major")
LAYOUTS = (
    PORT,
    Layout("4 int64 ne", "", "", "q", "ne"),
    Layout("int32 type, 4 int64 ne", "i", "type", "q", "ne"),
    Layout("int32 rank, int64 extents", "i", "rank", "q", "row-major"),
    Layout("int64 rank, int64 extents", "q", "rank", "q", "row-major"),
    Layout("type, rank, ne, nb, byte count", "ii", "type rank", "q", "ne", tail=40),
    Layout("rank, name length, type, ne, name", "iii", "rank name type", "i", "reversed"),
    Layout("4-byte magic, 4 int64 ne", "4s", "magic", "q", "ne"),
    Layout("8-byte magic, 4 int64 ne", "8s", "magic", "q", "ne"),
    Layout("4-byte magic, int32 type, 4 int64 ne", "4si", "magic type", "q", "ne"),
    Layout("8-byte magic, int32 type, 4 int64 ne", "8si", "magic type", "q", "ne"),
)


class Claim(NamedTuple):
    """What a file's first bytes say, if they are a header of this layout."""

    layout: Layout
    start: int
    dtype: str
    shape: Shape

    @property
    def file_size(self) -> int:
        return self.start + prod(self.shape) * numpy_dtype(self.dtype).itemsize

    def __str__(self) -> str:
        return f"{shape_text(self.shape)} {self.dtype} ({self.layout.description})"

    def contents(self, file: File, name: str) -> Contents:
        guess = f"the header is taken to be: {self.layout.description}"
        notes = () if self.layout is PORT else (guess,)
        dtype, shape = numpy_dtype(self.dtype), checked_shape(self.shape)
        return stored_tensor(file, name, self.start, dtype, shape, notes=notes)


def read(file: File, name: str, head: bytes) -> Contents | None:
    port = _claim(PORT, head)
    if port and port.file_size == file.size and len(port.shape) > 1 and all(port.shape):
        contents = port.contents(file, name)  # most files: the other layouts are not tried
        contents.by_header = True
        return contents
    fitting = [claim for claim in _claims(head) if claim.file_size == file.size]
    fitting = [claim for claim in fitting if all(claim.shape)] or fitting
    if len(fitting) > 1:
        candidates = " or ".join(map(str, fitting))
        raise FormatError(f"ambiguous: it may be {candidates}. Write it as .npy instead")
    return fitting[0].contents(file, name) if fitting else None


def _claims(head: bytes) -> Iterator[Claim]:
    """The commonest layout first."""
    return (claim for layout in LAYOUTS if (claim := _claim(layout, head)))


def likely_claims(head: bytes) -> list[Claim]:
    """For a file whose size fits no header. No scalar or empty shape: any zeros read as one."""
    return [claim for claim in _claims(head) if claim.shape and all(claim.shape)]


def ends_within_header(head: bytes) -> bool:
    rank = int.from_bytes(head[:4], "little")
    return len(head) < 4 or (rank <= MAX_RANK and len(head) < 4 + 4 * rank)


def _claim(layout: Layout, head: bytes) -> Claim | None:
    lead = struct.calcsize(f"<{layout.lead}")
    if len(head) < lead:
        return None
    values = struct.unpack_from(f"<{layout.lead}", head)
    fields = dict(zip(layout.fields.split(), values, strict=True))
    if "magic" in fields and not fields["magic"][:3].isalnum():
        return None
    rank, dtype = fields.get("rank", 4), _GGML_TYPES.get(fields.get("type", 0))
    if dtype is None or not 0 <= rank <= MAX_RANK or not 0 <= fields.get("name", 0) <= 1024:
        return None
    form = f"<{4 if layout.axes == 'ne' else rank}{layout.extent}"
    end = lead + struct.calcsize(form)
    if len(head) < end:
        return None
    extents = struct.unpack_from(form, head, lead)
    if min(extents, default=0) < 0:
        return None
    # Zeros and large numbers are everywhere in data, so they prove nothing for a rarer layout.
    if layout is not PORT and not (rank and 0 < prod(extents) < 2**40):
        return None
    start = end + layout.tail + fields.get("name", 0)
    return Claim(layout, start, dtype, extents if layout.axes == "row-major" else extents[::-1])
