"""JSON: Polygraphy's inputs and outputs, our own export, or one nested list of numbers."""

import base64
import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from tensortui.core.arrays import from_array
from tensortui.core.boxes import checked_shape, row_major_strides
from tensortui.core.dtypes import is_integer, named_dtype
from tensortui.core.errors import FormatError, UsageError
from tensortui.core.strided import Strided
from tensortui.core.tensor import Tensor
from tensortui.formats import npy, torch_save, zip_archive
from tensortui.formats.contents import Contents, Kind, NoTensors, container, integers
from tensortui.formats.logs.literals import Parsed
from tensortui.storage.files import HEAD_BYTES, File
from tensortui.storage.members import InMemory

_MARKS = (b'"lst"', b'"array"', b'"tensor"', b"polygraphy", b'"schema"')
_NPY_AS_TEXT = "\x93NUMPY"


def read(file: File, name: str, head: bytes) -> Contents | None:
    start = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    is_list = start[:1] == b"[" and start.lstrip(b"[ \t\r\n")[:1] in b"-0123456789NI"
    if not file.path.lower().endswith(".json") or not (is_list or any(m in head for m in _MARKS)):
        return None
    try:
        data = json.loads(file.read(0, file.size))
    except (ValueError, RecursionError) as error:
        if is_list:
            raise NoTensors(f"is no whole list of numbers: {str(error)[:100]}") from None
        if b'"lst"' in head or b'"tensors"' in head or b"k05VTVBZ" in head:  # base64 of \x93NUMPY
            raise FormatError(f"truncated or damaged JSON: {str(error)[:100]}") from None
        return None
    match data:
        case {"schema": 1, "tensors": [{"values": _}, *_] as entries}:
            found = container((_name(e), partial(_exported, e)) for e in entries)
            if len(entries) == 1:  # named after its file, as in any other export
                found.kind, found.is_text = Kind.TENSOR, True
                found.tensors = [replace(tensor, name=name) for tensor in found.tensors]
        case list() if is_list:
            return _nested_list(file, name, data)
        case _:
            found = container((key, partial(_array, file, e)) for key, e in _polygraphy(data))
    found.tensors = [replace(tensor, path=file.path) for tensor in found.tensors]
    return found if found.tensors or found.problems else None


def _nested_list(file: File, name: str, data: list[Any]) -> Contents | None:
    try:
        tensor = from_array(name, data)
    except UsageError:
        return None
    dtype = "f32" if tensor.dtype == "f64" else tensor.dtype  # as in a log that names no type
    return Contents(Kind.TENSOR, [replace(tensor, dtype=dtype, path=file.path)], is_text=True)


def _name(entry: Any) -> str:
    return str(entry.get("name", "tensor")) if isinstance(entry, dict) else "tensor"


def _exported(entry: Any) -> Contents:
    match entry:
        case {"dtype": str(label), "shape": extents, "values": list(values)}:
            shape = checked_shape(integers(extents, "the shape"))
        case _:
            raise FormatError("damaged: it lacks a dtype, a shape or values")
    if len(values) != prod(shape):
        raise FormatError(f"damaged: {len(values):,} values do not fill its shape")
    dtype = named_dtype(label)
    whole = dtype is not None and is_integer(dtype)
    try:
        array = np.array([0 if v is None else v for v in values], dtype if whole else np.float64)
        known = np.array([value is not None for value in values], bool)
        source = Strided(Parsed(array.reshape(len(values)), known), row_major_strides(shape))
    except (ValueError, TypeError, OverflowError):
        raise FormatError(f"damaged: its values are not all {label[:20]}") from None
    return Contents(Kind.TENSOR, [Tensor("", label, shape, source)])


def _polygraphy(data: Any) -> Iterator[tuple[str, Any]]:
    """Each array with its name. A second iteration repeats the names."""
    match data:
        case {"lst": list(runs)}:
            for run in runs:
                match run:
                    case [str(runner), list(iterations)]:
                        prefix = f"{runner}/" if len(runs) > 1 else ""
                        for iteration in iterations:
                            yield from _entries(prefix, _field(iteration, "outputs"))
        case list():
            for inputs in data:
                yield from _entries("", inputs)


def _entries(prefix: str, table: Any) -> Iterator[tuple[str, Any]]:
    for name, entry in table.items() if isinstance(table, dict) else ():
        entry = _field(entry, "values") or entry
        if isinstance(entry, dict) and any("polygraphy" in key for key in entry):
            yield prefix + name, _field(entry, "array") or _field(entry, "tensor")


def _field(value: Any, key: str) -> Any:
    return value.get(key) if isinstance(value, dict) else None


def _array(parent: File, text: Any) -> Contents:
    """A whole `.npy`, `.npz` or `torch.save` file, in base64 or, from old releases, in Latin-1."""
    if not isinstance(text, str):
        raise FormatError("holds no array")
    try:
        is_text = text.startswith((_NPY_AS_TEXT, "PK\x03"))
        data = text.encode("latin-1") if is_text else base64.b64decode(text, validate=True)
    except ValueError:
        raise FormatError("damaged: its array is not base64") from None
    file, head = InMemory(parent.path, data), data[:HEAD_BYTES]
    found = zip_archive.read(file, "", head) or torch_save.read_legacy(file, "", head)
    return found or npy.read_member(file)
