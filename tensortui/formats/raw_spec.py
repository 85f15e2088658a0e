"""`--raw DTYPE[:SHAPE]`: how the user says that a file without a header is to be read."""

import re
from math import prod
from typing import NamedTuple

from tensortui.core.boxes import Shape, checked_shape
from tensortui.core.dtypes import NAMES, DType, named_dtype
from tensortui.core.errors import FormatError, UsageError
from tensortui.core.names import suggestion

_EXTENTS = re.compile(r"(-1|[0-9]{1,18})(\s*[x,×]\s*(-1|[0-9]{1,18}))*,?")


class RawSpec(NamedTuple):
    dtype: DType
    extents: Shape = (-1,)  # -1 is as many as fit

    def shape_for(self, size: int) -> Shape:
        """For a file of so many bytes. A row that is cut off counts."""
        row = self.dtype.itemsize * prod(extent for extent in self.extents if extent != -1)
        return tuple(-(-size // row) if extent == -1 else extent for extent in self.extents)

    def fits_exactly(self, size: int) -> bool:
        return -1 not in self.extents and prod(self.extents) * self.dtype.itemsize == size


def parse_raw(text: str | None) -> RawSpec | None:
    if text is None:
        return None
    name, colon, shape = (part.strip() for part in text.lower().partition(":"))
    dtype = named_dtype(name.replace("fp", "f"))
    if dtype is None:
        hint = suggestion(name, NAMES) or f"; it is one of {', '.join(NAMES)}"
        raise UsageError(f"--raw: {name!r} is no element type{hint}")
    if not colon:
        return RawSpec(dtype)
    shape = shape.strip("[]() ")
    extents = tuple(map(int, re.findall(r"-?[0-9]+", shape))) if _EXTENTS.fullmatch(shape) else ()
    if not extents or 0 in extents or extents.count(-1) > 1:
        raise UsageError(f"--raw: {shape!r} is no shape; write it like f32:7x576 or f32:-1x576")
    try:
        checked_shape([abs(extent) for extent in extents])
    except FormatError as error:
        raise UsageError(f"--raw: {error}") from None
    return RawSpec(dtype, extents)
