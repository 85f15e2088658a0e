"""Find the first wrong tensor of a port. Every name outside `__all__` is internal."""

# Importing `typing` takes milliseconds, in which Ctrl+C would print a traceback.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from tensortui.api.functions import assert_close, compare, load, replay
    from tensortui.core.errors import TensortuiError
    from tensortui.recording.hooks import capture
    from tensortui.recording.saving import save
    from tensortui.tui.launch import explore

__all__ = [
    "TensortuiError",
    "assert_close",
    "capture",
    "compare",
    "explore",
    "load",
    "replay",
    "save",
]

# Imported on first use, so that `tensortui --help` starts without NumPy.
_HOMES = {
    "TensortuiError": "core.errors",
    "assert_close": "api.functions",
    "capture": "recording.hooks",
    "compare": "api.functions",
    "explore": "tui.launch",
    "load": "api.functions",
    "replay": "api.functions",
    "save": "recording.saving",
}


def __getattr__(name: str) -> "Any":
    from importlib import import_module

    if name not in _HOMES:
        raise AttributeError(f"module 'tensortui' has no attribute {name!r}")
    return getattr(import_module(f"tensortui.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
