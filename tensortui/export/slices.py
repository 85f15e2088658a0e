"""Tensors, or views of them, to a file or the clipboard. The extension chooses the format."""

import os
import shutil
import sys
from collections.abc import Iterable, Sequence

import numpy as np

from tensortui.core.dtypes import is_integer
from tensortui.core.errors import UsageError, WriteError
from tensortui.core.progress import SILENT, Progress
from tensortui.core.tensor import Tensor
from tensortui.export import binary, text
from tensortui.export.atomic import new_file
from tensortui.export.values import Values

_BINARY = {".npy": binary.write_npy, ".bin": binary.write_bin}
_TEXT = {
    ".csv": text.csv_text,
    ".json": text.json_text,
    ".txt": text.memref_text,
    ".mlir": text.mlir_text,
}
ARCHIVE = ".npz"
CLIPBOARD_ELEMENTS = 4096  # terminals drop an OSC 52 sequence of more than about 100 KB


def extension_of(path: str) -> str:
    extension, known = os.path.splitext(path)[1].lower(), [*_BINARY, ARCHIVE, *_TEXT]
    if extension not in known:
        raise UsageError(f"{path}: the name must end in one of {', '.join(known)}")
    return extension


def export(
    tensors: Sequence[Tensor],
    path: str,
    *,
    force: bool,
    inputs: Iterable[str],
    progress: Progress = SILENT,
) -> list[str]:
    """One tensor, or any number for `.npz`. Returns warnings about what the file lacks."""
    extension, size = extension_of(path), sum(tensor.size for tensor in tensors)
    progress.begin("exporting", size)
    with new_file(path, force=force, inputs=inputs) as file:
        values = [Values(tensor, progress) for tensor in tensors]
        # With a stride of 0, a tiny input can hold more elements than any disk.
        if size > shutil.disk_usage(file.name).free:
            raise WriteError(path, f"the disk has no room for {size:,} elements; export a slice")
        if extension == ARCHIVE:
            binary.write_npz(file, values)
        elif extension in _BINARY:
            _BINARY[extension](file, *values)
        else:
            file.writelines(piece.encode() for piece in _TEXT[extension](*values))
    return [warning for each in values for warning in each.warnings]


def clipboard_text(tensor: Tensor) -> str:
    """Nested brackets, with the fewest digits that tell each value from its neighbours."""
    if tensor.size > CLIPBOARD_ELEMENTS:
        raise UsageError(
            f"{tensor.size:,} elements are too many to copy; "
            f"select up to {CLIPBOARD_ELEMENTS:,}, or export them"
        )
    array = np.asarray(tensor)
    if not is_integer(array.dtype) and array.itemsize < 4:
        array = array.astype(np.float32)
    everything = sys.maxsize
    return np.array2string(
        array, everything, separator=", ", threshold=everything, formatter={"all": str}
    )
