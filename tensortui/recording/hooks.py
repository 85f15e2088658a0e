"""`capture`: the outputs of a PyTorch model's modules. PyTorch itself is never imported."""

import dataclasses
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from tensortui.core.arrays import as_array
from tensortui.core.errors import UsageError
from tensortui.core.names import suggestion
from tensortui.core.settings import Settings, as_globs
from tensortui.recording.folder import Folder
from tensortui.recording.saving import capturing

_MAX_DEPTH = 8  # of tuples and mappings within each other


@contextmanager
def capture(
    model: Any,
    folder: str | os.PathLike[str],
    *,
    include: str | Iterable[str] = (),
    exclude: str | Iterable[str] = (),
    inputs: bool = False,
) -> Iterator[None]:
    """While the block runs, write the output of each of the model's modules into `folder`.

    `include` and `exclude` are globs of module names. With `inputs`, each module's arguments
    are written as well. The dumps of an earlier capture in the folder are removed first.
    """
    modules = _chosen_modules(model, Settings(include=as_globs(include), exclude=as_globs(exclude)))
    path = Path(folder).resolve()
    if path in capturing:
        raise UsageError(f"{folder} is being captured into already; use one folder per capture")
    dumps = Folder(path, "capture")
    with ExitStack() as cleanup:
        for name, module in modules.items():
            hook = module.register_forward_hook(partial(_write_output, dumps, name))
            cleanup.callback(hook.remove)
            if inputs:
                write = partial(_write_inputs, dumps, name)
                cleanup.callback(module.register_forward_pre_hook(write, with_kwargs=True).remove)
        dumps.remove_stale()
        capturing[path] = dumps
        cleanup.callback(capturing.pop, path)
        yield


def _chosen_modules(model: Any, filters: Settings) -> dict[str, Any]:
    if not hasattr(model, "named_modules"):
        raise UsageError(
            f"capture needs a torch.nn.Module, not {type(model).__name__}; save writes any array"
        )
    modules = dict(getattr(model, "_orig_mod", model).named_modules())  # within torch.compile
    chosen = {
        name: module
        for name, module in modules.items()
        if filters.includes(name or "output") and not filters.excludes(name or "output")
    }
    if not chosen:
        hint = suggestion(filters.include[0], modules) if filters.include else ""
        raise UsageError(f"include and exclude leave none of the model's modules{hint}")
    return chosen


def _write_output(dumps: Folder, name: str, module: Any, args: Any, output: Any) -> None:
    """The first result has the module's name, whether or not others come with it."""
    first, *others = output if isinstance(output, tuple | list) and output else [output]
    _write(dumps, name or "output", first)
    for number, value in enumerate(others, 1):
        _write(dumps, _below(name, f"output{number}"), value)


def _write_inputs(dumps: Folder, name: str, module: Any, args: Any, kwargs: Any) -> None:
    for number, value in enumerate(args):
        _write(dumps, _below(name, f"input{number or ''}"), value)
    _write(dumps, _below(name, "input"), kwargs)


def _below(module: str, part: str) -> str:
    return f"{module}.{part}" if module else part


def _write(dumps: Folder, name: str, value: Any, depth: int = 0) -> None:
    """At once, before an in-place operation can change it."""
    if isinstance(value, sys.modules["torch"].Tensor):
        if not value.is_meta:
            dumps.write(name, as_array(value))
    elif depth < _MAX_DEPTH:
        for key, part in _parts(value):
            _write(dumps, f"{name}.{key}", part, depth + 1)


def _parts(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, tuple | list):
        return enumerate(value)
    if dataclasses.is_dataclass(value):
        return [(f.name, getattr(value, f.name, None)) for f in dataclasses.fields(value)]
    return ()
