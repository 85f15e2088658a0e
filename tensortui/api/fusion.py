"""A recorded node is not fused with the next. So the port is run once more, as it runs in use."""

import math
import tempfile
from dataclasses import replace
from pathlib import Path

from tensortui.api.functions import compare, load
from tensortui.core.dtypes import is_integer
from tensortui.core.precision import PRECISION
from tensortui.recording.folder import Folder
from tensortui.recording.runners.request import Recorded, Request, Runner
from tensortui.render.summary import brief


def check_fused(runner: Runner, path: Path, request: Request, recorded: Recorded) -> None:
    """Runs again, recording only the outputs, and notes in `path` whether they changed."""
    folder = Folder(path, "capture")
    with tempfile.TemporaryDirectory(prefix="tensortui-", dir=path.parent) as name:
        again = replace(request, generate=0, fed=recorded.fed, outputs_only=True)
        if status := runner.record(Path(name), again).status:
            return folder.report_problem(f"with its kernels fused it ended with status {status}")
        errors = _errors(path, Path(name))
    if not errors:
        return folder.note(recorded.unfused or "")
    worst = max(errors, key=errors.__getitem__)
    # Both runs have the same weights, so they are no further apart than 8-bit activations allow.
    if errors[worst] <= min(PRECISION[recorded.precision].ceiling, PRECISION["q8"].ceiling):
        apart = f"within {brief(errors[worst])}" if errors[worst] else "the same"
        return folder.note(f"run again with its kernels fused, its output is {apart}")
    return folder.report_problem(
        f"run again with its kernels fused, as in use, its {worst} is off by "
        f"{brief(errors[worst])}. To find the kernel, record fewer nodes with --include"
    )


def _errors(recorded: Path, fused: Path) -> dict[str, float]:
    """The error of each output. Integers, such as a class, are skipped: a near tie flips them."""
    ours, errors = load(recorded), {}
    for name, theirs in load(fused).items():
        is_choice = is_integer(theirs.source.dtype)
        if name in ours and ours[name].output and theirs.size and not is_choice:
            [pair] = compare(ours[name][...], theirs[...], equal_nan=True).pairs
            errors[name] = math.inf if pair.rule in ("shape", "nonfinite") else pair.error or 0.0
    return errors
