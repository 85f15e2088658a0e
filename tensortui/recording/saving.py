"""`save`: one array, from anywhere in the user's program."""

import atexit
import os
import sys
import threading
from pathlib import Path
from typing import Any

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
        if path not in _saving or _saving[path].removed:
            _saving[path] = _Saves(Folder(path, "save"))
        return _saving[path].write(file_name(name), values)


def _notebook() -> Any:
    """IPython's shell, which also runs Jupyter's cells, or None."""
    return getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()


def _cell() -> int:
    return getattr(_notebook(), "execution_count", 0)


def _after_cell(result: Any) -> None:
    for saves in _saving.values():
        if saves.in_this_cell and not (result and result.success):
            saves.mark_unfinished()
        saves.in_this_cell = False


@atexit.register
def _after_program() -> None:
    """Python keeps the exception that ended it. At a prompt, none does."""
    if hasattr(sys, "last_value") and not hasattr(sys, "ps1"):
        for saves in _saving.values():
            saves.mark_unfinished()


class _Saves:
    """What this process has saved in one folder.

    For each dump, the journal names its run and that run's first dump. Once a later run has
    replaced that first dump, a reader knows that the others are left over.
    """

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._run = folder.begin_saving()
        self._names: dict[str, int] = {}  # with the notebook's cell that saved each first
        self._first: str | None = None
        self.in_this_cell = False
        if (shell := _notebook()) and _after_cell not in shell.events.callbacks["post_run_cell"]:
            shell.events.register("post_run_cell", _after_cell)

    @property
    def removed(self) -> bool:
        return not (self._folder.path / ORDER_FILE).exists()

    def mark_unfinished(self) -> None:
        if not self.removed:
            self._folder.mark_closed(False)

    def write(self, name: str, values: Array) -> Path:
        self.in_this_cell = True
        if name not in self._names:
            self._folder.remove_stale(name)
            self._names[name] = _cell()
        path = self._folder.write(name, values)
        self._first = self._first or path.stem
        entry = {"saved": path.stem, "run": self._run, "first": self._first}
        # A cell that is run again looks like a loop's next step, so nothing may be replaced.
        self._folder.append(entry if self._names[name] == _cell() else {**entry, "again": True})
        return path
