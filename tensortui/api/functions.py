"""`load`, `compare`, `replay` and `assert_close`."""

import gc
import os
import pathlib
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Unpack

from tensortui.api.options import Options, Path, settings_from
from tensortui.api.report import Report, make_report
from tensortui.api.sides import make_settings, open_side, open_sides, relabelled
from tensortui.comparison import Comparison
from tensortui.core.dump import Dump
from tensortui.core.errors import ReadError, UsageError
from tensortui.core.settings import Settings
from tensortui.explain.analysis import Analysis


def load(path: Path, *, order: Path | None = None, raw: str | None = None) -> Dump:
    """A mapping of names to lazy tensors, in execution order. Only headers are read.

    Files that could not be read are listed in its `problems`. If nothing could, it raises.
    """
    dump = open_side(os.fspath(path), "", make_settings(order=order, raw=raw))
    if dump.problems and not dump:
        raise ReadError(*dump.problems[0])
    return dump


def compare(ref: object, test: object, **options: Unpack[Options]) -> Report:
    """Compare two paths, arrays, PyTorch tensors or mappings of them."""
    with _collector_paused():
        return make_report(_analysed(*open_sides(ref, test, settings_from(options))))


@contextmanager
def _collector_paused() -> Iterator[None]:
    """What a comparison makes lives to its end, so collecting would only walk the caller's heap."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _analysed(ref: Dump, test: Dump, settings: Settings) -> Analysis:
    run = Comparison(ref, test, settings)
    run.measure_all()
    return Analysis(run.outcome())


def replay(
    model: Any,
    test: object,
    run: Callable[[], object],
    *,
    folder: Path | None = None,
    weights: Path | None = None,
    **options: Unpack[Options],
) -> Report:
    """Judge each operation of a port on its own, by running a PyTorch model on the port's tensors.

    `run` calls the model on the port's input, and is called two to four times. `folder` keeps
    the replayed reference, and `weights` names the port's weight file.
    """
    if not (hasattr(model, "named_modules") and callable(run)):
        raise UsageError(
            "replay takes a torch.nn.Module, a run, and a function that calls the model"
        )
    from tensortui.api.replaying import record_replay  # it imports PyTorch

    settings = settings_from(options)
    port = open_side(test, "test", settings)
    with ExitStack() as cleanup:
        scratch = tempfile.TemporaryDirectory
        path = pathlib.Path(folder or cleanup.enter_context(scratch(prefix="tensortui-")))
        record_replay(
            model, run, port, path, settings, (weights and os.fspath(weights)) or None, Settings()
        )
        ref = open_side(path, "", settings)
        return compare(ref if folder else relabelled(ref, "the reference"), port, **options)


def assert_close(ref: object, test: object, **options: Unpack[Options]) -> None:
    """Raise an AssertionError, with the report in its text and as its `report`, unless they match.

    Its text ends with a command that opens the explorer; arrays in memory are saved for that,
    in a temporary folder. It warns of a precision that had to be assumed, and of an output that
    was not checked.
    """
    __tracebackhide__ = True  # pytest points at the caller
    with _collector_paused():
        opened = open_sides(ref, test, settings_from(options))
        analysis = _analysed(*opened)
        report = make_report(analysis)
    if report.result != "match":
        from tensortui.api.reopening import how_to_open  # it would slow every start
        from tensortui.render.failure import mismatch_lines

        outcome, parts = analysis.outcome, [[str(report)]]
        with suppress(ReadError):  # the verdict stands: it was reached before the file changed
            parts.append(mismatch_lines(outcome.first) if outcome.first else [])
            parts.append(how_to_open((ref, test), opened[:2], outcome, options))
        error = AssertionError("\n\n".join("\n".join(lines) for lines in parts if lines))
        error.report = report  # type: ignore[attr-defined]
        raise error
    if report.unchecked:  # a pass prints no headline that would say so
        warnings.warn(f"output not checked: {', '.join(report.unchecked[:3])}", stacklevel=2)
    if report.assumed:
        message = f"the sides agree only if the test computes in {report.assumed}"
        warnings.warn(f"{message}: give precision=, or kernel=True for one operation", stacklevel=2)
