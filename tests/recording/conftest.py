import json
import os
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest

from tensortui.cli.main import main
from tests.recording.tiny_models import save_llama


class Done(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def report(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capfdbinary, tmp_path, monkeypatch):
    """Runs a command in `tmp_path`, and checks that it leaves no temporary files."""
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setenv("LLAMA_ARG_THREADS", "1")
    monkeypatch.chdir(tmp_path)

    def run(*words):
        capfdbinary.readouterr()
        status = main(list(map(str, words)))
        assert not list(scratch.glob("tensortui*"))
        return Done(status, *(text.decode(errors="replace") for text in capfdbinary.readouterr()))

    return run


@pytest.fixture(scope="session")
def ggml_prefix():
    if not (prefix := os.environ.get("GGML_PREFIX")) or not shutil.which("cc"):
        pytest.skip("needs cc, and GGML_PREFIX to point at an installed llama.cpp")
    return Path(prefix)


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    pytest.importorskip("torch", reason="needs the transformers extra")
    pytest.importorskip("transformers", reason="needs the transformers extra")
    return save_llama(tmp_path_factory.mktemp("llama"))
