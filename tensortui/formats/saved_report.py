"""What `compare --json` printed, read back as a baseline."""

import json
import math
import os
from typing import Any

from tensortui.core.baseline import Baseline, TrustedPair
from tensortui.core.errors import ReadError
from tensortui.storage.listing import list_files

_HEAD = 64


def read_report(path: str) -> Baseline | None:
    """None if the path holds something else, such as dumps. Raises ReadError."""
    if os.path.isdir(path) or (listing := list_files(path)).is_folder:
        return None
    [file] = listing.files.values()
    marked = b'"schema"' in file.read(0, _HEAD).replace(b"\0", b"")  # also in UTF-16
    if not (marked or listing.piped or path.lower().endswith(".json")):
        return None
    try:
        data = json.loads(file.read(0, file.size))
    except (ValueError, RecursionError) as error:
        raise ReadError(path, f"is no whole report of --json: {str(error)[:100]}") from None
    if not (isinstance(data, dict) and "pairs" in data):
        return None
    try:
        return baseline_of(path, data["pairs"], bool(data.get("replay")))
    except (KeyError, TypeError, ValueError, OverflowError):
        raise ReadError(path, "its pairs are not those of a report of --json") from None


def baseline_of(label: str, entries: list[dict[str, Any]], replayed: bool) -> Baseline:
    pairs = [
        TrustedPair(
            str(entry["ref"]),
            str(entry["test"]),
            int(entry["size"]),
            _figure(entry["error"]),
            _figure(entry["max_abs"]),
            int(entry.get("compared", 0)),
        )
        for entry in entries
    ]
    wrong = (str(entry["ref"]) for entry in entries if entry.get("verdict") == "differs")
    return Baseline(label, pairs, wrong_from=next(wrong, None), replayed=replayed)


def _figure(value: float | str | None) -> float | None:
    """None unless finite and not negative: an infinite error would allow anything."""
    return float(value) if value is not None and 0 <= float(value) < math.inf else None
