"""safetensors: `[uint64 length][JSON header][data]`."""

import json
from functools import partial
from math import prod
from typing import Any

import numpy as np

from tensortui.core.boxes import checked_shape, shape_text
from tensortui.core.dtypes import named_dtype
from tensortui.core.dump import BY_NAME
from tensortui.core.errors import FormatError
from tensortui.core.names import natural_key
from tensortui.formats.checkpoints import marked_if_weights
from tensortui.formats.contents import (
    FP4_PAIR,
    MAX_TENSORS,
    Contents,
    container,
    integers,
    stored_tensor,
)
from tensortui.storage.files import File

_MAX_HEADER = 32 << 20  # parsed, JSON can take 30 times its size
_STORED = {"C64": np.dtype("<c8"), "F4": FP4_PAIR}
_KEYS = (b'"data_offsets"', b'"__metadata__"')
_RENAMED = {"F8_E4M3": "f8e4m3fn", "F8_E8M0": "f8e8m0fnu"}


def read(file: File, name: str, head: bytes) -> Contents | None:
    length = int.from_bytes(head[:8], "little")
    named = file.path.endswith((".safetensors", ".sft")) and head[8:9] == b"{"
    # Long metadata comes first, and hides the entries of the tensors.
    if not named and not (head[8:10] == b'{"' and any(key in head for key in _KEYS)):
        return None
    if 8 + length > file.size:
        raise FormatError(f"truncated: its header claims {length:,} of {file.size:,} bytes")
    if length > _MAX_HEADER:
        raise FormatError(f"its header is over the limit of {_MAX_HEADER >> 20} MiB")
    try:
        header = json.loads(file.read(8, length).decode())
    except (ValueError, RecursionError) as error:
        raise FormatError(f"damaged safetensors header: {str(error)[:100]}") from None
    header.pop("__metadata__", None)
    if len(header) > MAX_TENSORS:
        raise FormatError(f"it holds more than {MAX_TENSORS:,} tensors")
    # The writer sorts by type and name, so the order in the file tells nothing.
    keys = sorted(header, key=natural_key)
    contents = container((key, partial(_tensor, file, 8 + length, header[key])) for key in keys)
    contents.order = BY_NAME
    return marked_if_weights(contents)


def _tensor(file: File, data: int, entry: Any) -> Contents:
    match entry:
        case {"dtype": str(kind), "shape": extents, "data_offsets": [_, _] as offsets}:
            shape = checked_shape(integers(extents, "the shape"))
            start, stop = integers(offsets, "its place")
        case _:
            raise FormatError("damaged: its entry lacks a dtype, a shape or offsets")
    short = _RENAMED.get(kind, kind.lower().replace("_", ""))
    dtype = _STORED[kind] if kind in _STORED else named_dtype(short)
    if dtype is None:
        raise FormatError(f"elements of type {kind[:20]} are not supported")
    if stop - start != (
        -(-prod(shape) // 2) if dtype == FP4_PAIR else prod(shape) * dtype.itemsize
    ):
        raise FormatError(f"damaged: {stop - start:,} bytes are not {shape_text(shape)} {short}")
    return stored_tensor(file, "", data + start, dtype, shape)
