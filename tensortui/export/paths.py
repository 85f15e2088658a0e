"""Which files must not be written, and what to call those that may."""

import os
import re

from tensortui.core.dump import JOURNAL_FILE, ORDER_FILE, Dump
from tensortui.core.settings import Settings

_LONGEST = 50  # characters of up to four bytes, within the 255 that file systems allow


def input_files(settings: Settings, *dumps: Dump) -> list[str]:
    """Every file that was read for these dumps."""
    files = [path for path in (settings.order, settings.baseline, settings.mask) if path]
    for dump in dumps:
        skipped = {os.path.join(dump.label, file.path) for file in dump.skipped}
        files += [dump.label, *(os.path.join(dump.label, n) for n in (ORDER_FILE, JOURNAL_FILE))]
        files += [path for path in dump.stamps if path not in skipped]
        files += [problem.path for problem in dump.problems]
    return files


def suggested_name(tensor_name: str, extension: str = "") -> str:
    """A file name that stays in its folder, is not hidden, is no option, and needs no quotes."""
    stem = re.sub(r"[^\w.-]+", "_", tensor_name).strip("-._")[-_LONGEST:].lstrip("-._")
    return (stem or "tensor") + extension
