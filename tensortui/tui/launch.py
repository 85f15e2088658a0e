"""Starting the explorer, from the command line or from Python."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from tensortui.api.options import Options, settings_from
from tensortui.api.sides import open_side
from tensortui.core.errors import UsageError
from tensortui.core.settings import Settings
from tensortui.core.text import visible

if TYPE_CHECKING:
    from tensortui.tui.app import Explorer


def explore(ref: object, test: object = None, **options: Unpack[Options]) -> None:
    """Open the explorer on paths, arrays, PyTorch tensors or mappings of them.

    It returns when the user quits. Without a terminal it prints the report, or a list.
    """
    settings = settings_from(options)
    if has_terminal():
        config = options.get("config")
        sides = [ref] if test is None else [ref, test]
        app = run_explorer(sides, settings, config=None if config is None else os.fspath(config))
        if app.return_code:  # a signal meant for the whole program
            raise SystemExit(app.return_code)
    elif test is not None:
        from tensortui.api.functions import compare

        print(compare(ref, test, **options))
    else:
        dump = open_side(ref, "ref", settings)
        lines = [f"{tensor.name}  {tensor.dtype}  {list(tensor.shape)}" for tensor in dump.values()]
        print(*map(visible, [*lines, *map(str, dump.problems)]), sep="\n")


def has_terminal() -> bool:
    return sys.stdout.isatty() and os.environ.get("TERM") not in ("dumb", "unknown")


@contextmanager
def _quick_thread_switches() -> Iterator[None]:
    """A key passes through three threads, each of which would wait 5 ms for a scan's GIL."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(0.0005)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)


@_quick_thread_switches()
def run_explorer(
    sides: list[object],
    settings: Settings,
    start: tuple[str | None, str | None, str | None] = (None, None, None),
    config: str | None = None,
    saves_config: bool = False,
) -> "Explorer":
    """`start` is a tensor, a slice and an index. Raises what kept the explorer from opening."""
    if threading.current_thread() is not threading.main_thread():
        raise UsageError("the explorer can be opened only from the main thread")
    from tensortui.tui.app import Explorer
    from tensortui.tui.navigation import Start
    from tensortui.tui.session import ExploreRequest

    labels = "ref", "test"
    ready = [_prepared(side, label, settings) for side, label in zip(sides, labels, strict=False)]
    app = Explorer(ExploreRequest(ready, settings, Start(*start), config, saves_config))
    sys.stdout.flush()
    app.run_in_terminal()
    if app.session.failure:
        raise app.session.failure
    if saved := app.session.saved_config:
        print(visible(f"saved {saved}; pass it as the config next time"))
    return app


def _prepared(side: object, label: str, settings: Settings) -> object:
    """A path is opened later, and again after a rerun. A pipe can be read only once."""
    if isinstance(side, str | os.PathLike):
        side = os.fspath(side)
        if side != "-" and not (os.path.exists(side) and Path(side).is_fifo()):
            return side
    return open_side(side, label, settings)
