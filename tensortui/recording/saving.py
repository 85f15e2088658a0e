"""`save`: one array, from anywhere in the user's program."""

import os
import sys
import threading
from pathlib import Path

from tensortui.core.arrays import as_array
from tensortui.core.dtypes import dtype_name
from tensortui.core.dump import ORDER_FILE
from tensortui.core.errors import FormatError, UsageError
from tensortui.recording.folder import Folder, file_name
from tensortui.recording.torch_values import torch_values

capturing: dict[Path, Folder] = {}  # a dump saved during a capture is part of that capture
_saving: dict[Path, tuple[Folder, set[str]]] = {}  # with the names that this process has saved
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
    with _lock:
        return _folder_for(Path(folder).resolve(), file_name(name)).write(name, values)


def _folder_for(path: Path, name: str) -> Folder:
    if path in capturing:
        return capturing[path]
    folder, saved = _saving.get(path, (None, set()))
    if folder is None or not (path / ORDER_FILE).exists():  # emptied since: start afresh
        folder, saved = _saving[path] = Folder(path, "save"), set()
    if name not in saved:
        folder.remove_stale(name)
        saved.add(name)
    return folder
