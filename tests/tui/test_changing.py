"""Exports, edits to the pairs, reruns, and reads that fail or take long."""

import os
import shutil
import threading
from dataclasses import replace

import numpy as np
import pytest

from tensortui.core.arrays import from_array
from tensortui.core.errors import ReadError
from tensortui.core.source import ArraySource
from tensortui.tui import loading
from tensortui.tui.reruns import on_network
from tests.helpers import dump_bytes, normal, write_run
from tests.tui.driving import exploring, in_loop

A, B = normal(6, 32), normal(6, 32, seed=1)


class Watched(ArraySource):
    """Calls `before` ahead of each read, as a network would take its time or fail."""

    def __init__(self, array, before):
        super().__init__(array)
        self.before = before

    def read(self, box):
        assert threading.current_thread() is not threading.main_thread()
        self.before()
        return super().read(box)


def watched(array, before=lambda: None):
    return replace(from_array("", array), source=Watched(array, before))


@in_loop
async def test_a_block_is_exported_with_both_sides_and_copied():
    test = A.copy()
    test[1, 2] = 9
    async with exploring(watched(A), watched(test), atol=0.5) as user:
        await user.answer("g", "1,1")
        await user.press("v", "j", "l", "l")
        await user.answer("e", "block.npz")
        with np.load("block.npz") as saved:
            assert np.array_equal(saved["ref"], A[1:3, 1:4])
            assert np.array_equal(saved["test"], test[1:3, 1:4])
            assert saved["mismatch"].tolist() == [[False, True, False], [False] * 3]
            assert saved["diff"][0, 1] == 9 - float(A[1, 2])
        await user.press("y")
        assert user.app.clipboard.startswith(f"[[{A[1, 1]!s}, 9.0, ")
        await user.answer("e", "")
        assert np.array_equal(np.load("tensor_test_1-3_1-4.npy"), test[1:3, 1:4])
        await user.press("escape")
        await user.answer("e", "")
        assert np.array_equal(np.load("tensor_test.npy"), test)


@in_loop
async def test_an_export_asks_before_it_replaces_and_spares_inputs(tmp_path):
    folder = write_run(tmp_path / "run", {"a": A})
    (tmp_path / "old.csv").write_text("precious")
    async with exploring(folder) as user:
        await user.answer("e", "old.csv")
        await user.press("enter")
        assert (tmp_path / "old.csv").read_text() == "precious"
        await user.answer("e", "old.csv")
        await user.press("y")
        assert np.array_equal(np.loadtxt("old.csv", delimiter=","), A)
        await user.answer("s", "0")
        await user.answer("e", "run/a.bin")
        assert "is an input" in user.text("status")
        assert (folder / "a.bin").read_bytes() == dump_bytes(A)


@in_loop
async def test_pairs_can_be_broken_and_made():
    ref, test = {"x0": A, "x1": B}, {"y0": A, "y1": B}
    async with exploring(ref, test, pairs={"x{n}": "y{n}"}) as user:

        def pairs():
            return [pair.names for pair in user.session.snapshot.comparison.plan.pairs]

        await user.press("E")
        assert "paired by rule" in user.text()
        await user.press("U")
        assert (pairs(), user.name) == ([("x1", "y1")], "y0")
        await user.answer("P", "x1")
        assert ("x1", "y0") in pairs()
        assert "first divergence: x1 ↔ y0" in user.text("answer")
        await user.press("u", "u")
        assert pairs() == [("x0", "y0"), ("x1", "y1")]
        await user.press("u")
        assert "no pair, alignment or precision has been changed" in user.text("status")


@in_loop
async def test_a_pair_can_be_realigned_and_seen_raw():
    async with exploring(A, np.ascontiguousarray(A.T)) as user:
        assert "32x6xf32  strides [6, 1]  aligned: transpose" in user.text("values")
        await user.press("R")
        assert "sizes = [32, 6] strides = [6, 1]" in user.text("values")
        await user.answer("A", "reshape")
        assert "first divergence" in user.text("answer")
        await user.answer("A", "auto")
        assert "no divergence" in user.text("answer")


@in_loop
async def test_a_rerun_is_noticed_and_only_its_changes_are_measured(tmp_path):
    ref = write_run(tmp_path / "ref", {"same": A, "early": A, "late": B})
    port = write_run(tmp_path / "port", {"same": A, "early": -A, "late": -B})
    async with exploring(ref, port) as user:

        def measured():
            return user.session.snapshot.outcome.judged[0].measured

        before = measured()
        await user.answer("g", "3,4")
        (port / "early.bin").write_bytes(dump_bytes(A))
        await user.sees("first divergence moved from early to late; 1 better")
        assert (user.name, user.index, measured()) == ("early", (3, 4), before)
        shutil.rmtree(port)
        write_run(port, {"same": A, "early": A, "late": B})
        await user.sees("late no longer diverges")


@in_loop
async def test_a_rerun_that_empties_its_folder_and_keeps_the_times(tmp_path):
    ref = write_run(tmp_path / "ref", {"a": A, "b": B})
    runs = [write_run(tmp_path / f"run{n}", {"a": -n * A, "b": -B}) for n in (1, -1)]
    for file in tmp_path.glob("run*/*"):
        os.utime(file, (0, 0))
    async with exploring(ref, shutil.copytree(runs[0], tmp_path / "port")) as user:
        shutil.copytree(runs[1], "port", dirs_exist_ok=True)
        await user.sees("moved from a to b")
        shutil.rmtree("port")
        await user.sees("no such file")
        shutil.copytree(runs[0], "port")
        await user.sees("moved from b to a")


@in_loop
async def test_a_failed_read_is_a_message_and_can_be_retried():
    down = [True]

    def link():
        if down:
            raise ReadError("ssh://host/a", "the connection was lost")

    async with exploring(A, watched(A, link)) as user:
        assert "the connection was lost (r retries)" in user.text("values")
        assert "the connection was lost" in user.text("diff")
        down.clear()
        await user.press("r")
        assert "no divergence" in user.text("answer")
        assert f"{A[0, 0]:.3f}" in user.text("values")


@in_loop
async def test_a_long_comparison_gives_way_to_the_selected_pair():
    endless = np.broadcast_to(np.float32(1), (1 << 20, 1 << 18))
    ref, test = (
        {"long": endless, "next": endless, "short": A},
        {"long": endless, "next": endless, "short": -A},
    )
    async with exploring(ref, test, settled=False) as user:
        await user.sees("1.0000")
        await user.sees("✗ short")  # short pairs do not wait for long ones
        assert "first divergence" not in user.text("answer")  # an earlier one may differ too


@in_loop
async def test_the_selected_pair_is_compared_first(monkeypatch):
    monkeypatch.setattr(loading, "_LONG", 1 << 60)
    endless = np.broadcast_to(np.float32(1), (1 << 20, 1 << 18))
    ref = {"long": endless, "next": endless, "short": A}
    async with exploring(ref, ref | {"short": -A}, settled=False) as user:
        await user.sees("   short")
        user.send("]")
        await user.until(lambda: user.name == "next")
        user.send("]")
        await user.sees("✗ short")


@pytest.mark.parametrize("kind", ["folder", "log"])
@in_loop
async def test_values_show_before_a_large_input_is_open(kind, tmp_path, monkeypatch):
    path = tmp_path / kind
    if kind == "folder":
        write_run(path, {f"t{number}": [number + 0.25] for number in range(600)})
    else:
        record = (
            "Memref base@ = 0x1 rank = 1 offset = 0 sizes = [1] strides = [1] data = \n[0.25]\n"
        )
        path.write_text(record + "some other line\n" * 300_000 + record)
    go, open_side = threading.Event(), loading.open_side
    monkeypatch.setattr(loading, "open_side", lambda *args: go.wait() and open_side(*args))
    async with exploring(path, settled=False) as user:
        await user.sees("0.2500]")
        go.set()
        await user.sees("600 tensors" if kind == "folder" else "2 tensors")


def test_network_mounts_are_told_by_the_nearest_mount_point(tmp_path):
    (tmp_path / "mounts").write_text(
        "/dev/a / ext4 rw\nhost:/x /my\\040net nfs4 rw\n/dev/b /my\\040net/disk xfs rw\n"
    )
    paths = "/my net/dumps", "/my net/disk/dumps", "/my network"
    assert [on_network(path, tmp_path / "mounts") for path in paths] == [True, False, False]
