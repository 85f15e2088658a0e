import json
import shutil

import pytest

from tests.helpers import SAMPLES
from tests.releases import program

# What counts as a mismatch follows the judge, whose results later releases may correct.
CORRECTABLE = {"mismatches", "residual"}


def lost(then, now, path=""):
    """What the release gave that is no longer given. Keys may be added."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            if key not in now:
                yield f"{path}/{key} is gone"
            elif key not in CORRECTABLE:
                yield from lost(value, now[key], f"{path}/{key}")
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for at, both in enumerate(zip(then, now, strict=True)):
            yield from lost(*both, f"{path}/{at}")
    elif now != (pytest.approx(then, rel=1e-5) if isinstance(then, float) else then):
        yield f"{path} was {then!r}, and is {now!r}"


def test_its_program_runs_and_its_files_open(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLES / "1dd4335", tmp_path / "stored"))
    then = json.loads((SAMPLES / "1dd4335" / "seen.json").read_text())
    assert list(lost(then, program.seen())) == []


def test_a_loss_is_noticed():
    then = {"a": [1.0, {"b": "x"}], "c": 1}
    assert len(list(lost(then, {"a": [1.1, {"b": "y", "new": 0}]}))) == 3
