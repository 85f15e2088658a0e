"""Finds the tensors and NumPy arrays among the objects of a `torch.save` pickle."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any, NamedTuple, cast

import numpy as np

from tensortui.core.arrays import from_array
from tensortui.core.boxes import checked_shape, shape_text
from tensortui.core.dtypes import DType, named_dtype
from tensortui.core.errors import FormatError
from tensortui.formats.contents import (
    COMPLEX32,
    FP4_PAIR,
    MAX_TENSORS,
    Contents,
    Kind,
    container,
    integers,
    storage_needed,
    stored_tensor,
)
from tensortui.formats.inert_pickle import Node, Pickle
from tensortui.storage.files import File

_MAX_DEPTH = 100
_MAX_NAME = 1000
_MAX_EXPANDED = 2**32  # elements of a view that repeats those of its storage
_MODULE_PARTS = ("_modules", "_parameters", "_buffers")  # left out, as in a state dict
_MAX_WRAPPERS = 5
_WRAPPERS = (  # whose first argument holds the values
    "_rebuild_parameter",
    "_rebuild_parameter_with_state",
    "_rebuild_device_tensor_from_cpu_tensor",
    "_rebuild_device_tensor_from_numpy",
    "_rebuild_xla_tensor",
)
_SHARE_NOTE = "a DTensor: this is the share of the rank that saved it"
_STORAGE_TYPES = {
    "Float": "float32", "Double": "float64", "Half": "float16", "BFloat16": "bfloat16",
    "Long": "int64", "Int": "int32", "Short": "int16", "Char": "int8", "Byte": "uint8",
    "Bool": "bool", "Untyped": "uint8", "ComplexFloat": "complex64", "ComplexDouble": "complex128",
    "QInt8": "int8", "QUInt8": "uint8", "QInt32": "int32",
}  # fmt: skip
_STORED: dict[str, DType] = {
    "complex32": COMPLEX32,
    "complex64": np.dtype(np.complex64),
    "complex128": np.dtype(np.complex128),
    "float4_e2m1fn_x2": FP4_PAIR,
}


class Storage(NamedTuple):
    key: str
    dtype: DType
    size: int  # in bytes


def storage_of(persistent_id: Any) -> Storage:
    match persistent_id:
        case ("storage", Node(name=kind), str(key), _, count, *_):
            dtype = _dtype(_STORAGE_TYPES.get(kind.split(".")[-1].removesuffix("Storage"), kind))
            return Storage(key, dtype, integers([count], "a storage's size")[0] * dtype.itemsize)
    raise FormatError("damaged: a tensor has no storage")


def read_objects(pickle: Pickle, open_storage: Callable[[str], File], order: str) -> Contents:
    """`order` is the byte order of the storages. A bare tensor has the empty name."""
    entries: list[tuple[str, Callable[[], Contents]]] = []
    texts: dict[int, bytes] = {}
    problems, walk = [], _Walk(pickle.steps)
    try:
        for name, node in walk.leaves("", pickle.value):
            if len(entries) == MAX_TENSORS:
                raise FormatError(f"it holds more than {MAX_TENSORS:,} tensors")
            entries.append((name, partial(_leaf, node, open_storage, order, texts)))
    except FormatError as error:
        problems.append(str(error))
    contents = container(entries)
    contents.problems += problems
    if walk.number:
        contents.notes.append(f"its Python numbers, such as {walk.number[:200]}, are skipped")
    return contents


class _Walk:
    """A few bytes can describe a cycle, or lists that hold each other a billion times."""

    def __init__(self, steps: int) -> None:
        self.visits_left = 2 * steps + 10_000
        self.ancestors: set[int] = set()
        self.number = ""  # the name of the first Python number outside a tensor

    def leaves(self, name: str, value: Any) -> Iterator[tuple[str, Node]]:
        if holds_values(value):
            yield name, value
        elif id(value) not in self.ancestors:
            if len(self.ancestors) == _MAX_DEPTH or len(name) > _MAX_NAME:
                raise FormatError(f"its objects are nested too deeply, at {name[:60]!r}")
            self.ancestors.add(id(value))
            for key, child in _children(value):
                self.visits_left -= 1
                if self.visits_left < 0:
                    raise FormatError("its objects refer to each other too often to be listed")
                if isinstance(child, Node | tuple):
                    yield from self.leaves(_joined(name, key), child)
                elif type(child) in (int, float) and not self.number:
                    self.number = _joined(name, key)
            self.ancestors.remove(id(value))


def holds_values(node: Any) -> bool:
    return (
        isinstance(node, Node)
        and node.args is not None
        and (
            (node.name.startswith("torch.") and "._rebuild_" in node.name)
            or (
                node.name.startswith("numpy")
                and node.name.endswith(("_reconstruct", "_frombuffer"))
            )
        )
    )


def _children(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, tuple):
        yield from enumerate(value)
    elif isinstance(value, Node) and value.items:
        yield from value.items  # its state would repeat them
    elif isinstance(value, Node):
        yield from [("", value.state)] if value.state else enumerate(value.args or ())


def _joined(name: str, key: Any) -> str:
    if isinstance(key, tuple) and len(key) < 10:
        key = ",".join(map(_key_text, key))
    text = "" if key in _MODULE_PARTS else _key_text(key)
    return f"{name}.{text}" if name and text else name or text


def _key_text(key: Any) -> str:
    if isinstance(key, str):
        return key[:_MAX_NAME]
    return str(key) if isinstance(key, int | float) and abs(key) < 2**64 else "_"


def _leaf(
    node: Node, open_storage: Callable[[str], File], order: str, texts: dict[int, bytes]
) -> Contents:
    node, notes = _unwrapped(node)
    if node.name.startswith("numpy"):
        return _array(node, texts)
    contents = _tensor(node, open_storage, order)
    contents.tensors = [replace(t, notes=t.notes + notes) for t in contents.tensors]
    return contents


def _tensor(node: Node, open_storage: Callable[[str], File], order: str) -> Contents:
    function, args = node.name.split(".")[-1], cast(Any, node.args)
    match function, args:
        case "_rebuild_tensor_v3", (stored, offset, shape, strides, _, _, Node(name=kind), *flags):
            pass
        case "_rebuild_tensor" | "_rebuild_tensor_v2", (stored, offset, shape, strides, *rest):
            kind, flags = "", rest[2:]
        case _:
            raise FormatError(f"only dense tensors are read, and this one needs {function}")
    if any(isinstance(flag, Node) and flag.items for flag in flags):
        raise FormatError("is a lazy conjugate or negation; call resolve_conj() before saving")
    storage = storage_of(stored.args[0] if isinstance(stored, Node) and stored.args else None)
    dtype = _dtype(kind.removeprefix("torch.")) if kind else storage.dtype
    shape, strides = checked_shape(integers(shape, "the shape")), integers(strides, "the strides")
    [offset] = integers([offset], "the offset")
    count = storage.size // dtype.itemsize
    if len(strides) != len(shape) or storage_needed(shape, strides, offset) > count:
        raise FormatError(
            f"damaged: a {shape_text(shape)} view with strides {list(strides)} at offset "
            f"{offset:,} does not fit its storage of {count:,} values"
        )
    if prod(shape) > max(count, _MAX_EXPANDED):
        raise FormatError(f"expands {count:,} values to {shape_text(shape)}, over 2^32 elements")
    if dtype == FP4_PAIR:  # PyTorch counts pairs
        if shape and shape[-1] > 1 and strides[-1] != 1:
            raise FormatError("is a transposed view of packed FP4; call contiguous() before saving")
        shape = (*shape[:-1], 2 * shape[-1]) if shape else (2,)
        strides, offset = (*(2 * stride for stride in strides[:-1]), 1), 2 * offset
    if order == "big":
        dtype = dtype.newbyteorder(">")
    return stored_tensor(open_storage(storage.key), "", 0, dtype, shape, strides, offset=offset)


def _unwrapped(node: Node) -> tuple[Node, tuple[str, ...]]:
    """The plain tensor within a parameter, a subclass, a DTensor or another device's tensor."""
    notes: tuple[str, ...] = ()
    for _ in range(_MAX_WRAPPERS):
        match node.name.split(".")[-1], cast(Any, node.args):
            case function, (Node() as inner, *_) if function in _WRAPPERS:
                node = inner
            case "_rebuild_from_type_v2", (*_, state) if local := _field(state, "_local_tensor"):
                node, notes = local, (_SHARE_NOTE,)
            case "_rebuild_from_type_v2", (Node() as builder, _, tuple() as args, *_):
                node = Node(builder.name, args)
    return node, notes


def _field(state: Any, key: str) -> Node | None:
    """An object's state is a dict, or a pair of them if it has slots."""
    parts = state[:2] if isinstance(state, tuple) else [state]
    tables = [part for part in parts if isinstance(part, Node)]
    found = (value for table in tables for name, value in table.items[:100] if name == key)
    return next((value for value in found if isinstance(value, Node)), None)


def _dtype(name: str) -> DType:
    dtype = _STORED[name] if name in _STORED else named_dtype(name)
    if dtype is None:
        raise FormatError(f"elements of type {name} are not supported")
    return dtype


def _array(node: Node, texts: dict[int, bytes]) -> Contents:
    axes = None
    match node:
        case Node(state=(_, shape, kind, fortran, data)):
            pass
        case Node(args=(data, kind, shape, layout, *more)):
            fortran = layout == "F"
            if layout == "K" and more and more[0] is not None:  # transposed, under protocol 5
                axes = integers(more[0], "the order of its axes")
        case _:
            raise FormatError("damaged: a NumPy array has no values")
    match data:
        case Node(name="_codecs.encode", args=(str(text), *_)):  # how protocol 2 holds bytes
            if id(text) not in texts:  # arrays may share one text
                texts[id(text)] = text.encode("latin-1", "replace")
            data = texts[id(text)]
        case Node(name="__builtin__.bytes"):
            data = b""
    match kind:
        case Node(args=(str(code), *_), state=(_, "<" | ">" | "|" as order, *_)) if re.fullmatch(
            r"[fiubc]\d\d?", code
        ):
            shape = checked_shape(integers(shape, "the shape"))
        case Node(args=(str(code), *_)) if re.fullmatch(r"[SU]\d+", code):
            return Contents(Kind.TENSOR, notes=["is text, so it is skipped"])
        case _:
            raise FormatError("is a NumPy array whose elements are not numbers")
    try:
        array = np.frombuffer(data, order + code).reshape(shape, order="F" if fortran else "C")
        return Contents(Kind.TENSOR, [from_array("", array.transpose(axes) if axes else array)])
    except (ValueError, TypeError, OverflowError) as error:
        raise FormatError(f"damaged NumPy array: {error}") from None
