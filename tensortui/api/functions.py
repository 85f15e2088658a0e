"""`load`, `compare` and `assert_close`."""

import os
import warnings
from typing import Unpack

from tensortui.api.options import Options, Path, settings_from
from tensortui.api.report import Report, make_report
from tensortui.api.sides import make_settings, open_side, open_sides
from tensortui.comparison import Comparison
from tensortui.core.dump import Dump
from tensortui.core.errors import ReadError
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
    run = Comparison(*open_sides(ref, test, settings_from(options)))
    run.measure_all()
    return make_report(Analysis(run.outcome()))


def assert_close(ref: object, test: object, **options: Unpack[Options]) -> None:
    """Raise an AssertionError, with the report as its text and its `report`, unless they match.

    It warns if they match only under a precision that had to be assumed.
    """
    __tracebackhide__ = True  # pytest points at the caller
    report = compare(ref, test, **options)
    if report.result != "match":
        error = AssertionError(str(report))
        error.report = report  # type: ignore[attr-defined]
        raise error
    if report.assumed:
        message = f"the sides agree only if the test computes in {report.assumed}"
        warnings.warn(f"{message}: give precision=, or kernel=True for one operation", stacklevel=2)
