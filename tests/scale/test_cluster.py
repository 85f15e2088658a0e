"""`--scheduler`, with worker processes on loopback."""

import os
import signal
import socket
import sys

import pytest

from tensortui.api import cluster
from tensortui.api.sides import open_sides
from tensortui.api.workers import Workers
from tensortui.cli.main import main
from tensortui.comparison import Comparison
from tensortui.core.progress import SILENT
from tensortui.core.settings import Settings
from tensortui.explain.analysis import Analysis
from tensortui.measure import stream
from tensortui.render.report import report_text
from tests.helpers import SAMPLE_DUMPS, dump_bytes, noisy, normal, write_run

distributed = pytest.importorskip("distributed", reason="needs the dask extra")
SAMPLES = [SAMPLE_DUMPS / "ref", SAMPLE_DUMPS / "ggml"]


@pytest.fixture(scope="module")
def workers():
    with cluster.local_cluster(2) as started:
        yield started


@pytest.fixture
def compare(capsys):
    def run(*words):
        return main(["compare", "--json", "--all", *map(str, words)]), *capsys.readouterr()

    return run


@pytest.fixture
def sides(tmp_path):
    ref = {"a": normal(256, 1024), "b": normal(256, 1024, seed=2)}
    test = {"a": noisy(ref["a"], 1e-6), "b": 2 * ref["b"]}
    for rank in 0, 1:
        write_run(
            tmp_path / f"test/rank{rank}", {n: t[:, 512 * rank :][:, :512] for n, t in test.items()}
        )
    return write_run(tmp_path / "ref", ref), tmp_path / "test"


def test_local_workers_give_the_same_bytes(compare):
    here = compare(*SAMPLES)
    assert here[0] == 1
    assert compare(*SAMPLES, "--scheduler", "local") == here


def test_a_worker_that_cannot_see_the_files(workers, compare):
    fsspec = pytest.importorskip("fsspec", reason="needs the remote extra")
    url = "memory://only-in-this-process.bin"
    fsspec.filesystem("memory").pipe(url, dump_bytes(normal(64, 64)))
    status, _, error = compare(url, url, "--scheduler", workers.scheduler_address)
    assert status == 2
    assert f"cannot read {url}: no such file or directory. Every worker must see" in error


def test_a_file_that_nobody_can_read_is_a_problem_as_without_a_cluster(workers, sides):
    runs = [Comparison(*open_sides(sides[0], sides[0], Settings())) for _ in range(2)]
    (sides[0] / "a.bin").unlink()
    runs[0].measure_all()
    cluster.measure_on_cluster(runs[1], workers.scheduler_address, SILENT)
    here, there = (report_text(Analysis(run.outcome())) for run in runs)
    assert "a.bin: no such file" in here
    assert there == here


def test_a_scheduler_without_workers(compare, monkeypatch):
    monkeypatch.setattr("tensortui.api.workers._PATIENCE", 0.1)
    with cluster.local_cluster(0) as empty:
        assert "has no workers" in compare(*SAMPLES, "--scheduler", empty.scheduler_address)[2]


def test_a_worker_with_another_kernel(workers, compare, sides, monkeypatch):
    monkeypatch.setattr("tensortui.api.workers._build", lambda: "tensortui 0 with another kernel")
    status, _, error = compare(*sides, "--scheduler", workers.scheduler_address)
    assert status == 2
    assert "so the report could differ" in error


def test_killing_one_of_two_workers_changes_nothing(workers, compare, sides, monkeypatch):
    monkeypatch.setattr(stream, "TASK", 1 << 13)
    monkeypatch.setattr(stream, "BLOCK", 1 << 13)
    here, results = compare(*sides), []
    victim = workers.workers[0].pid
    result = Workers._results

    def killing(self, future):
        results.append(future)
        if results.index(future) == 10:
            os.kill(victim, signal.SIGKILL)
        return result(self, future)

    monkeypatch.setattr(Workers, "_results", killing)
    assert compare(*sides, "--scheduler", workers.scheduler_address) == here
    assert len(results) == 64
    assert workers.workers[0].pid != victim


def test_an_unreachable_scheduler(compare, monkeypatch):
    monkeypatch.setattr(cluster, "_PATIENCE", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        status, _, error = compare(*SAMPLES, "--scheduler", address)
    assert status == 2
    assert f"no Dask scheduler answers at {address}" in error


def test_without_the_extra_the_message_gives_the_command(compare, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "pip install '.[dask]'" in compare(*SAMPLES, "--scheduler", "local")[2]
