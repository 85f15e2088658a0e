"""HDF5, through `h5py`. Links to other files are not followed."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from tensortui.core.arrays import COMPLEX_NOTE
from tensortui.core.boxes import Box, checked_shape
from tensortui.core.dtypes import DType, dtype_name, numpy_dtype
from tensortui.core.dump import BY_NAME
from tensortui.core.errors import FormatError, ReadError, missing_extra
from tensortui.core.names import natural_key
from tensortui.core.source import Block, Source
from tensortui.core.tensor import Tensor
from tensortui.formats.contents import (
    MAX_TENSORS,
    Contents,
    Kind,
    NoTensors,
    container,
    stored_tensor,
)
from tensortui.storage.files import File

_MAGIC = b"\x89HDF\r\n\x1a\n"
_MAX_DEPTH = 100
_ERRORS = (OSError, KeyError, ValueError, TypeError, RuntimeError, OverflowError)


def read(file: File, name: str, head: bytes) -> Contents | None:
    # MATLAB, for one, puts 512 bytes of its own first.
    is_late = file.path.endswith((".h5", ".hdf5", ".mat")) and file.read(512, 8) == _MAGIC
    if not (head.startswith(_MAGIC) or is_late):
        return None
    try:
        import h5py  # noqa: F401
    except ImportError:
        raise NoTensors(missing_extra("reading HDF5", "hdf5")) from None
    with _opened(file) as root:
        found = _datasets(root["/"], "", set())
        contents = container((key, partial(_tensor, file, dataset)) for key, dataset in found)
        contents.order = contents.order if _keeps_order(root["/"]) else BY_NAME
    return contents


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    import h5py

    try:
        with h5py.File(file.stream(), "r") as root:
            yield root
    except _ERRORS as error:
        raise ReadError(file.path, f"truncated or damaged HDF5: {str(error)[:150]}") from None


def _keeps_order(group: Any) -> bool:
    return bool(group.id.get_create_plist().get_link_creation_order())


def _datasets(group: Any, prefix: str, seen: set[Any]) -> Iterator[tuple[str, Any]]:
    import h5py

    if prefix.count("/") > _MAX_DEPTH:
        raise FormatError(f"its groups are nested over {_MAX_DEPTH} deep")
    seen.add(group.id)
    for key in group if _keeps_order(group) else sorted(group, key=lambda k: natural_key(str(k))):
        if not isinstance(link := group.get(key, getlink=True), h5py.HardLink):
            if not isinstance(link, h5py.SoftLink):  # whose target is listed under its own name
                yield f"{prefix}{key}", None
            continue
        if len(seen) > MAX_TENSORS:
            raise FormatError(f"it holds more than {MAX_TENSORS:,} objects")
        item = group[key]
        if isinstance(item, h5py.Dataset):
            yield f"{prefix}{key}", item
        elif isinstance(item, h5py.Group) and item.id not in seen:
            yield from _datasets(item, f"{prefix}{key}/", seen)


def _tensor(file: File, dataset: Any) -> Contents:
    """`dataset` is None for a link to another file."""
    import h5py

    if dataset is None or dataset.is_virtual or dataset.external:
        raise FormatError("its values are in other files, which are not read")
    dtype = dataset.dtype
    if dtype.kind == "V" and dtype.itemsize == 2 and dataset.attrs.get("dtype") == "bfloat16":
        dtype = numpy_dtype("bf16")  # as Keras saves it
    elif h5py.check_string_dtype(dtype) or h5py.check_ref_dtype(dtype) or dataset.shape is None:
        return Contents(Kind.TENSOR, notes=["holds no numbers, so it is skipped"])
    elif dtype.kind not in "fiubc":
        raise FormatError(f"elements of type {str(dtype)[:100]} are not plain numbers")
    shape, start = checked_shape(dataset.shape), dataset.id.get_offset()
    # HDF5 also has floats of any width and bias, which only its library can convert.
    if start is not None and dataset.id.get_type() == _plain_type(dtype):
        return stored_tensor(file, "", start, dtype, shape)
    source = _Dataset(file, dataset.name, dtype)
    shape, notes = ((*shape, 2), (COMPLEX_NOTE,)) if source.is_complex else (shape, ())
    tensor = Tensor("", dtype_name(source.dtype), shape, source, path=file.path, notes=notes)
    return Contents(Kind.TENSOR, [tensor])


def _plain_type(dtype: DType) -> Any:
    import h5py

    return h5py.h5t.py_create(dtype) if dtype.kind in "fiu" else None


class _Dataset(Source):
    """Chunked or compressed. The file is opened for each read, as every dump is."""

    sequential = True  # h5py has one lock

    def __init__(self, file: File, key: str, dtype: DType) -> None:
        self.file, self.key, self.is_complex = file, key, dtype.kind == "c"
        self.dtype = np.empty(0, dtype).real.dtype.newbyteorder("=")

    def read(self, box: Box) -> Block:
        slices = [slice(r.start, r.stop, r.step) for r in box]
        with _opened(self.file) as root:
            values = np.asarray(root[self.key][tuple(slices[: len(box) - self.is_complex])])
        if self.is_complex:
            values = np.stack([values.real, values.imag], -1)[..., slices[-1]]
        is_opaque = values.dtype.kind == "V"
        return Block(values.view(self.dtype) if is_opaque else values.astype(self.dtype))
