"""`save`: one array, from anywhere in the user's program."""

import os
import sys
import threading
from pathlib import Path

from tensortui.core.arrays import as_array
from tensortui.core.dtypes import Array, dtype_name
from tensortui.core.dump import ORDER_FILE
from tensortui.core.errors import FormatError, UsageError
from tensortui.recording.folder import Folder, file_name
from tensortui.recording.torch_values import torch_values

capturing: dict[Path, Folder] = {}  # a dump saved during a capture is part of that capture
_saving: dict[Path, "_Saves"] = {}
_lock = threading.Lock()


def save(folder: str | os.PathLike[str], name: str, array: object) -> Path:
    """Write an array or a PyTorch tensor as `folder/name.npy`, and append it to the order.

    A name that this process has saved there before becomes `name__2`, `name__3`. The dumps
    that an earlier process saved under this name are replaced. Returns the file's path.
    """
    if not isinstance(name, str):
        raise UsageError("save takes a folder, a name and an array, in that order")
    try:
        is_torch = "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)
        values = torch_values(array)[0] if is_torch else as_array(array)
        dtype_name(values.real.dtype)
    except (FormatError, ValueError) as error:
        raise UsageError(f"{name}: {error}") from None
    path = Path(folder).resolve()
    with _lock:
        if path in capturing:
            return capturing[path].write(name, values)
        if path not in _saving or not (path / ORDER_FILE).exists():  # emptied since: start afresh
            _saving[path] = _Saves(Folder(path, "save"))
        return _saving[path].write(file_name(name), values)


class _Saves:
    """What this process has saved in one folder.

    For each dump, the journal names its run and that run's first dump. Once a later run has
    replaced that first dump, a reader knows that the others are left over.
    """

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._run = folder.begin_saving()
        self._names: set[str] = set()
        self._first: str | None = None

    def write(self, name: str, values: Array) -> Path:
        if name not in self._names:
            self._folder.remove_stale(name)
            self._names.add(name)
        path = self._folder.write(name, values)
        self._first = self._first or path.stem
        self._folder.append({"saved": path.stem, "run": self._run, "first": self._first})
        return path
