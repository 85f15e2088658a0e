"""`load`, `compare` and `assert_close`."""

import os
import warnings
from contextlib import suppress
from typing import Unpack

from tensortui.api.options import Options, Path, settings_from
from tensortui.api.report import Report, make_report
from tensortui.api.sides import make_settings, open_side, open_sides
from tensortui.comparison import Comparison
from tensortui.core.dump import Dump
from tensortui.core.errors import ReadError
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
    return make_report(_analysed(*open_sides(ref, test, settings_from(options))))


def _analysed(ref: Dump, test: Dump, settings: Settings) -> Analysis:
    run = Comparison(ref, test, settings)
    run.measure_all()
    return Analysis(run.outcome())


def assert_close(ref: object, test: object, **options: Unpack[Options]) -> None:
    """Raise an AssertionError, with the report in its text and as its `report`, unless they match.

    Its text ends with a command that opens the explorer; arrays in memory are saved for that,
    in a temporary folder. It warns if they match only under a precision that had to be assumed.
    """
    __tracebackhide__ = True  # pytest points at the caller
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
    if report.assumed:
        message = f"the sides agree only if the test computes in {report.assumed}"
        warnings.warn(f"{message}: give precision=, or kernel=True for one operation", stacklevel=2)
