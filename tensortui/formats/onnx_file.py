"""ONNX, through the `onnx` package: one `TensorProto`, or the initialisers of a model."""

import posixpath
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from tensortui.core.arrays import from_array
from tensortui.core.boxes import checked_shape
from tensortui.core.errors import FormatError, UsageError, missing_extra
from tensortui.core.text import counted
from tensortui.formats.checkpoints import as_weights
from tensortui.formats.contents import (
    Contents,
    Kind,
    NoTensors,
    container,
    integers,
    stored_tensor,
)
from tensortui.storage.files import File

MODEL = ".onnx"
_EXTENSIONS = (".pb", ".tensorproto", MODEL)
_MAX_BYTES = 2**31  # protobuf's own limit
_FIRST_BYTES = (b"\x08", b"\x0a", b"\x10")  # of a tensor: its extents or, for a scalar, its type


def read(file: File, name: str, head: bytes) -> Contents | None:
    if not file.path.endswith(_EXTENSIONS) or head[:1] not in _FIRST_BYTES:
        return None
    try:
        import onnx
        from google.protobuf.message import DecodeError
    except ImportError:
        raise NoTensors(missing_extra("reading ONNX", "onnx")) from None
    is_model = file.path.endswith(MODEL)
    message: Any = onnx.ModelProto() if is_model else onnx.TensorProto()
    if file.size >= _MAX_BYTES:
        raise FormatError("is over protobuf's limit of 2 GiB")
    try:
        message.ParseFromString(file.read(0, file.size))
    except DecodeError:
        if head[:1] == b"\x0a" and not is_model:  # as a TensorFlow graph starts
            return None
        raise FormatError("is truncated or damaged, or no ONNX file") from None
    if is_model:
        return _weights(file, message.graph)
    if not message.data_type:  # a graph, a model or a sequence
        return None
    contents = _tensor(file, message)
    name = posixpath.join(posixpath.dirname(name), _name(message)) if message.name else name
    contents.tensors = [replace(tensor, name=name) for tensor in contents.tensors]
    return contents


def _weights(file: File, graph: Any) -> Contents:
    graphs = [graph]
    for each in graphs:  # grows by the branches of an If and the body of a Loop
        graphs += [a.g for node in each.node for a in node.attribute if a.HasField("g")]
    weights = (weight for each in graphs for weight in each.initializer)
    contents = container((_name(w), partial(_tensor, file, w)) for w in weights)
    if sparse := sum(len(each.sparse_initializer) for each in graphs):
        contents.problems.append(f"{counted(sparse, 'sparse initialiser')} cannot be read")
    if constants := sum(node.op_type == "Constant" for each in graphs for node in each.node):
        contents.notes.append(
            f"only initialisers are read, not {counted(constants, 'Constant node')}"
        )
    return as_weights(contents)


def _name(proto: Any) -> str:
    """protobuf gives bytes for a name that is not UTF-8."""
    name = proto.name
    return name if isinstance(name, str) else str(name, "utf-8", "surrogateescape")


def _tensor(file: File, proto: Any) -> Contents:
    import onnx

    if proto.data_type == onnx.TensorProto.STRING:
        return Contents(Kind.TENSOR, notes=["is text, so it is skipped"])
    shape = checked_shape(integers(list(proto.dims), "the shape"))
    try:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(proto.data_type)
        narrow = any(bits in dtype.name for bits in ("int2", "int4", "float4", "float6"))
        if proto.data_location == onnx.TensorProto.EXTERNAL:
            place = {entry.key: entry.value for entry in proto.external_data}
            other, start = file.beside(place["location"]), max(0, int(place.get("offset", 0)))
            if not narrow:
                return stored_tensor(other, "", start, dtype, shape)
            proto.data_location = onnx.TensorProto.DEFAULT
            proto.raw_data = other.read(start, int(place.get("length", prod(shape))))
        array = onnx.numpy_helper.to_array(proto)
        if narrow and "int" in dtype.name:
            array = array.astype(np.uint8 if dtype.name.startswith("u") else np.int8)
        return Contents(Kind.TENSOR, [replace(from_array("", array), path=file.path)])
    except (ValueError, TypeError, KeyError, UsageError) as error:
        raise FormatError(f"damaged ONNX tensor: {str(error)[:100]}") from None
