"""`capture`: the outputs of a PyTorch model's modules. PyTorch itself is never imported."""

import dataclasses
import os
import sys
import traceback
import warnings
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from tensortui.core.errors import UsageError, WriteError
from tensortui.core.names import suggestion
from tensortui.core.settings import Settings, as_globs
from tensortui.recording.folder import Folder
from tensortui.recording.saving import capturing
from tensortui.recording.torch_values import torch_values

_MAX_DEPTH = 8  # of tuples and mappings within each other
_EAGER = "torch.compile was off during the capture, so these are the eager model's values"


@contextmanager
def capture(
    model: Any,
    folder: str | os.PathLike[str],
    *,
    include: str | Iterable[str] = (),
    exclude: str | Iterable[str] = (),
    inputs: bool = False,
    cache: bool = False,
) -> Iterator[None]:
    """While the block runs, write the output of each of the model's modules into `folder`.

    Each call of the model is a step. `include` and `exclude` are globs of module names. With
    `inputs`, each module's arguments are written as well, and with `cache` the keys and values
    that each step returns. The dumps of an earlier capture in the folder are removed first.
    """
    modules = chosen_modules(model, Settings(include=as_globs(include), exclude=as_globs(exclude)))
    path = Path(folder).resolve()
    if path in capturing:
        raise UsageError(f"{folder} is being captured into already; use one folder per capture")
    writer = Writer(Folder(path, "capture"))
    writer.folder.remove_stale()
    with ExitStack() as cleanup:
        root = getattr(model, "_orig_mod", model)
        if root is not model and list(modules) == [""]:  # hooks around the compiled code see it
            root = modules[""] = model
        else:
            run_eagerly(model, writer, cleanup)
        add_hooks(root, modules, writer, cleanup, inputs, cache)
        capturing[path] = writer.folder
        cleanup.callback(capturing.pop, path)
        cleanup.callback(writer.write_notes)
        writer.folder.mark_closed(False)
        yield
        writer.folder.mark_closed(True)
        writer.warnings += _missed(modules, writer)
    if writer.failure:
        raise writer.failure
    for warning in writer.warnings:
        warnings.warn(f"capture: {warning}", stacklevel=3)


def _missed(modules: dict[str, Any], writer: "Writer") -> list[str]:
    """Warnings about hooks that never ran. A model may leave some modules unused, but not all."""
    if writer.skipped or writer.failure:
        return []
    if not writer.seen:
        return ["no module gave a tensor; call the model itself, and not its forward or a copy"]
    is_frozen = isinstance(modules.get(""), sys.modules["torch"].jit.ScriptModule)
    if writer.seen == {""} and (len(modules) > 1 or is_frozen):
        return ["only the output was written: the model calls none of its modules, as if exported"]
    if "" in modules and "" not in writer.seen:
        return ["the model's own output is missing; call the model itself, and not its forward"]
    return []


def chosen_modules(model: Any, filters: Settings) -> dict[str, Any]:
    if not hasattr(model, "named_modules"):
        raise UsageError(
            f"capture needs a torch.nn.Module, not {type(model).__name__}; save writes any array"
        )
    modules = dict(getattr(model, "_orig_mod", model).named_modules())  # within torch.compile
    chosen = {name: module for name, module in modules.items() if filters.chooses(name or "output")}
    if not chosen:
        hint = suggestion(filters.include[0], modules) if filters.include else ""
        raise UsageError(f"include and exclude leave none of the model's modules{hint}")
    return chosen


def run_eagerly(model: Any, writer: "Writer", cleanup: ExitStack) -> None:
    """Compiled code ignores hooks that are added later, and `fullgraph` refuses ours."""
    compiler = sys.modules["torch"].compiler

    def warn() -> None:
        writer.warnings += [] if _EAGER in writer.warnings else [_EAGER]

    def warn_if_called_by_compiled(module: Any, args: Any) -> None:
        callers = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None))
        if "torch._dynamo.eval_frame" in callers:
            warn()

    if hasattr(compiler, "set_stance"):
        cleanup.enter_context(compiler.set_stance("force_eager"))
        add = sys.modules["torch"].nn.Module.register_forward_pre_hook
        cleanup.callback(add(model, _Hook(warn_if_called_by_compiled)).remove)
        if any(map(_is_compiled, model.modules())):
            warn()


def _is_compiled(module: Any) -> bool:
    forward = vars(module).get("forward")
    in_place = vars(module).get("_compiled_call_impl")
    return bool(in_place) or hasattr(forward, "_torchdynamo_orig_callable")


def add_hooks(
    root: Any,
    modules: dict[str, Any],
    writer: "Writer",
    cleanup: ExitStack,
    inputs: bool,
    cache: bool,
) -> None:
    torch = sys.modules["torch"]

    # Through the base class, since a scripted module refuses hooks that work well from Python.
    def before(module: Any, hook: Callable[..., None]) -> None:
        add = torch.nn.Module.register_forward_pre_hook
        cleanup.callback(add(module, _Hook(hook), with_kwargs=True).remove)

    def after(module: Any, hook: Callable[..., None]) -> None:
        cleanup.callback(torch.nn.Module.register_forward_hook(module, _Hook(hook)).remove)

    _hide_from_torchscript(cleanup)
    embeds = any(isinstance(module, torch.nn.Embedding) for module in root.modules())
    before(root, partial(writer.begin_step, embeds))
    after(root, writer.end_step)
    if cache:
        after(root, writer.write_cache)
    scripted = {
        id(child)
        for module in root.modules()
        if isinstance(module, torch.jit.ScriptModule)
        for child in module.children()
    }
    for name, module in modules.items():
        if id(module) in scripted:
            writer.skipped["within TorchScript, where no hook runs"].append(name)
            continue
        after(module, partial(writer.write_output, name))
        if inputs:
            before(module, partial(writer.write_inputs, name))


def _hide_from_torchscript(cleanup: ExitStack) -> None:
    """TorchScript compiles a module's hooks along with the module, and cannot compile ours."""
    scripting = sys.modules["torch"].jit._recursive
    create = scripting.create_script_module

    def without_hooks(model: Any, *args: Any, **kwargs: Any) -> Any:
        with ExitStack() as restore:
            for module, key in product(model.modules(), ("_forward_hooks", "_forward_pre_hooks")):
                hooks = getattr(module, key)
                if ours := [number for number, hook in hooks.items() if isinstance(hook, _Hook)]:
                    restore.callback(setattr, module, key, hooks)
                    setattr(module, key, OrderedDict(h for h in hooks.items() if h[0] not in ours))
            return create(model, *args, **kwargs)

    cleanup.callback(setattr, scripting, "create_script_module", create)
    scripting.create_script_module = without_hooks


class _Hook:
    """Its copies do nothing, so that a model can be copied or saved during a capture."""

    def __init__(self, function: Callable[..., None] | None = None) -> None:
        self._function = function

    def __call__(self, *args: Any) -> None:
        if self._function:
            self._function(*args)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Hook, ()


class Writer:
    """The hooks. None of them raises, since that would end the user's forward pass."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.failure: UsageError | WriteError | None = None
        self.warnings: list[str] = []
        self.seen: set[str] = set()  # the modules that gave a tensor
        self._open_calls = 0
        self.skipped: defaultdict[str, list[str]] = defaultdict(list)  # names by the reason
        self._reshaped: defaultdict[str, list[str]] = defaultdict(list)

    def begin_step(self, embeds: bool, module: Any, args: Any, kwargs: Any) -> None:
        ids = kwargs.get("decoder_input_ids", kwargs.get("input_ids"))
        ids = args[0] if ids is None and args and embeds else ids
        self._attempt(self.folder.begin_step, _token_ids(ids))
        self._open_calls += 1

    def end_step(self, module: Any, args: Any, output: Any) -> None:
        self._open_calls -= 1

    def write_output(self, name: str, module: Any, args: Any, output: Any) -> None:
        """The first result has the module's name, whether or not others come with it."""
        before = self.folder.dumps
        first, *others = output if isinstance(output, tuple | list) and output else [output]
        self._write(name or "output", first, output=not name)
        for number, value in enumerate(others, 1):
            self._write(_below(name, f"output{number}"), value, output=not name)
        if self.folder.dumps > before:
            self.seen.add(name)

    def write_inputs(self, name: str, module: Any, args: Any, kwargs: Any) -> None:
        for number, value in enumerate(args):
            self._write(_below(name, f"input{number or ''}"), value)
        self._write(_below(name, "input"), kwargs)

    def write_cache(self, module: Any, args: Any, output: Any) -> None:
        found = {
            f"{prefix}.{number}.{part}": getattr(layer, part, None)
            for _, value in _parts(output)
            for prefix, held in _caches(value).items()
            for number, layer in enumerate(getattr(held, "layers", ()))
            for part in ("keys", "values")
        }
        if not found:
            self.skipped["the model returned none that has layers of keys"].append("cache")
        for name, value in found.items():
            self._write(name, value)

    def write_notes(self) -> None:
        self.warnings += [f"{_some(names)} skipped: {why}" for why, names in self.skipped.items()]
        reshaped = [f"{_some(names)}: {how}" for how, names in self._reshaped.items()]
        for note in self.warnings + reshaped:
            self._attempt(self.folder.note, note)
        if self.failure:
            self.folder.report_problem(f"the capture broke off: {self.failure}")
        elif self._open_calls:
            self.folder.report_problem("the run is incomplete: a call of the model did not return")

    def _write(self, name: str, value: Any, output: bool = False, depth: int = 0) -> None:
        """Writes at once, before an in-place operation can change it."""
        if not isinstance(value, sys.modules["torch"].Tensor):
            for key, part in _parts(value) if depth < _MAX_DEPTH else ():
                self._write(f"{name}.{key}", part, output, depth + 1)
        else:
            self.write_tensor(name, value, output)

    def write_tensor(self, name: str, value: Any, output: bool) -> str | None:
        """Returns the name of its dump."""
        try:
            array, note = torch_values(value)
            path = self._attempt(partial(self.folder.write, output=output), name, array)
        except Exception as error:  # a tensor subclass may raise anything
            self.skipped[str(error).partition("\n")[0][:200] or type(error).__name__].append(name)
            return None
        if note:
            self._reshaped[note].append(name)
        return path.stem if isinstance(path, Path) else None

    def _attempt(self, write: Callable[..., object], *args: object) -> object:
        try:
            return None if self.failure else write(*args)
        except (UsageError, WriteError) as error:
            self.failure = error
            return None


def _token_ids(ids: Any) -> list[int]:
    """Those of one sequence; a batch of several has none."""
    try:
        single = ids.ndim in (1, 2) and ids.numel() == ids.shape[-1]
        is_ids = single and str(ids.dtype) in ("torch.int32", "torch.int64")
        return list(ids.flatten().tolist()) if is_ids else []
    except Exception:  # no tensor, or one without values
        return []


def _caches(value: Any) -> dict[str, Any]:
    """transformers gives an encoder-decoder model two."""
    if hasattr(value, "cross_attention_cache"):
        return {"cache": value.self_attention_cache, "cross_cache": value.cross_attention_cache}
    return {"cache": value}


def _some(names: list[str]) -> str:
    first, *others = dict.fromkeys(names)
    return f"{first} and {len(others):,} more" if others else first


def _below(module: str, part: str) -> str:
    return f"{module}.{part}" if module else part


def _parts(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, tuple | list):
        return enumerate(value)
    if dataclasses.is_dataclass(value):
        return [(f.name, getattr(value, f.name, None)) for f in dataclasses.fields(value)]
    return ()
