"""Any fsspec file system, by way of `memory://` and `file://`."""

import pickle
import shutil
import sys
import uuid

import numpy as np
import pytest

import tensortui
from tensortui.cli.main import main
from tensortui.core.errors import ReadError
from tensortui.core.urls import without_secrets
from tests.helpers import SAMPLE_DUMPS, dump_bytes, normal

fsspec = pytest.importorskip("fsspec", reason="needs the remote extra")


@pytest.fixture
def stored():
    """A large tensor, and the URL of its folder."""
    array, url = normal(512, 2048), f"memory://{uuid.uuid4()}"
    fsspec.filesystem("memory").pipe(f"{url}/deep/x.bin", dump_bytes(array))
    yield array, url
    fsspec.filesystem("memory").rm(url, recursive=True)


def test_a_url_reads_like_its_folder(tmp_path):
    shutil.copytree(SAMPLE_DUMPS / "ggml", tmp_path / "rank0")
    (tmp_path / "rank0/loop").symlink_to(tmp_path)
    ref = SAMPLE_DUMPS / "ref"
    local, remote = (tensortui.compare(ref, f"{p}{tmp_path}/rank0") for p in ("", "file://"))
    assert remote.first_divergence.test == "ffn_out-1"
    assert remote.pairs == local.pairs


def test_only_what_is_shown_is_fetched_and_in_one_request(stored, monkeypatch):
    (array, url), requests = stored, []
    system = type(fsspec.filesystem("memory"))
    fetch = system.cat_ranges

    def counting(self, paths, starts, ends, **options):
        requests.append((len(paths), sum(ends) - sum(starts)))
        return fetch(self, paths, starts, ends, **options)

    monkeypatch.setattr(system, "cat_ranges", counting)
    tensor = pickle.loads(pickle.dumps(tensortui.load(url)["deep/x"]))
    np.testing.assert_array_equal(tensor[100:140, 8:16], array[100:140, 8:16])
    np.testing.assert_array_equal(tensor[7:9, :1024], array[7:9, :1024])
    assert requests == [(1, 512), (40, 40 * 8 * 4), (1, 3 * 4096)]


def test_a_file_that_changes_is_refused(stored):
    tensor = tensortui.load(stored[1])["deep/x"]
    fsspec.filesystem("memory").pipe(f"{stored[1]}/deep/x.bin", dump_bytes(normal(600, 2048)))
    with pytest.raises(ReadError, match="changed after it was opened"):
        tensor[5]


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("memory://nothing/here", "no such file"),
        ("memory://me:hunter2@nothing/here", "memory://me@nothing/here: no such file"),
        ("memory://me:hunter2/x@nothing/here", "percent-encode"),
        ("nosuch://me:hunter2@host/run", "not known"),
        ("zip://x/y::memory://me:hunter2@host/run.zip", "chained URLs"),
    ],
)
def test_a_bad_url_gets_a_message_without_its_password(url, message, capsys):
    assert main(["compare", url, url, "--json"]) == 2
    assert main(["ls", str(SAMPLE_DUMPS / "ref"), "--order", url]) == 2
    with pytest.raises(SystemExit):
        main(["ls", "one", url])
    printed = "".join(capsys.readouterr())
    assert message in printed
    assert "hunter2" not in printed


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("ssh://me:a@b:c@host:22/run", "ssh://me@host:22/run"),
        ("ssh://host:22/run@2", "ssh://host:22/run@2"),
        ("ssh://me@host:22/run@2", "ssh://me@host:22/run@2"),
        ("https://host/x.npy?signature=1", "https://host/x.npy"),
    ],
)
def test_secrets_are_cut_and_nothing_else(url, shown):
    assert without_secrets(url) == shown


def test_without_the_extra_the_message_gives_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(ReadError, match=r"pip install '\.\[remote\]'"):
        tensortui.load("memory://run")
