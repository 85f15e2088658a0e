"""Signs that a run did not finish, or was not copied whole."""

import numpy as np
import pytest

from tests.helpers import opened, write_run

LINE = "[Debug] l{}: [4] first4: 1.000000 2.000000 3.000000 4.000000\n"
LOG = LINE.format(0) + LINE.format(1)


@pytest.mark.parametrize("gone", ["head", "Qcur-0 (reshaped)", "a__2"])
def test_a_listed_dump_that_is_gone_is_a_problem(tmp_path, gone):
    run = write_run(tmp_path, {"a": [1], gone: [2]})
    (run / f"{gone}.bin").unlink()
    [problem] = opened(run).problems
    assert repr(gone) in problem.message
    assert not opened(run, exclude=(gone,)).problems


@pytest.mark.parametrize(
    "order", ["a\na\n\n# done\n", "./a.bin\r\nout.wav\r\n", "wrote a\ndone\n", "run/a.bin\nout\n"]
)
def test_what_else_an_order_holds_is_not_lost(tmp_path, order):
    run = write_run(tmp_path, {"a": [1]})
    (run / "out.wav").write_bytes(b"RIFF")
    (run / "order.txt").write_text(order)
    assert not opened(run).problems


def test_an_order_beside_ranks_lists_what_any_of_them_has(tmp_path):
    for rank in "rank0", "rank1":
        (write_run(tmp_path / rank, {"a": [1]}) / "order.txt").unlink()
    (tmp_path / "order.txt").write_text("a\nb\n")
    [problem] = opened(tmp_path).problems
    assert "'b'" in problem.message


def test_several_arrays_in_one_npy_are_all_read(tmp_path):
    with open(tmp_path / "x.npy", "wb") as file:
        for array in [1.0, 2.0], [[3]], [4.0]:
            np.save(file, array)
    for path in tmp_path, tmp_path / "x.npy":
        dump = opened(path)
        found = {name: np.asarray(tensor).tolist() for name, tensor in dump.items()}
        assert (found, dump.problems) == ({"x": [1, 2], "x__2": [[3]], "x__3": [4]}, ())


@pytest.mark.parametrize("extra", [b"\0" * 4, b"1" * 36, b"\0" * 4096, b"\x93NUMPY\1\0v"])
def test_anything_else_after_an_array_is_a_problem(tmp_path, extra):
    np.save(tmp_path / "x.npy", [1.0])
    with open(tmp_path / "x.npy", "ab") as file:
        file.write(extra)
    dump = opened(tmp_path)
    assert (list(dump), len(dump.problems)) == (["x"], 1)


@pytest.mark.parametrize(
    "end",
    [
        "Segmentation fault (core dumped)\n",
        "./run.sh: line 3:  4242 Killed                  ./port\n",
        "Aborted\r\n",
        "ggml.c:99: GGML_ASSERT(a->ne[0] == 4) failed\n#0 0x1 in main ()\n",
        "Traceback (most recent call last):\n  File 'x.py', line 1\nKeyError: 3\n",
        "\x1b[31mthread 'main' panicked at src/main.rs:2:5\x1b[0m\n",
        "[Deb",
        "[Debug] l2: [4] first4: 1.000000 2.0",
    ],
)
def test_a_log_that_breaks_off_says_so(tmp_path, end):
    (tmp_path / "run.log").write_text(LOG + end)
    assert "run.log" in opened(tmp_path).broke_off
    assert "run.log" in opened(tmp_path / "run.log").broke_off


@pytest.mark.parametrize(
    "text",
    [
        LOG,
        LOG + "done in 3 s",
        "CUDA error: no device, using the CPU\n" + LOG,
        LOG + "Exception ignored in: <function f>\nTraceback (most recent call last):\n",
    ],
)
def test_a_log_that_ends_well_does_not(tmp_path, text):
    (tmp_path / "run.log").write_text(text)
    assert opened(tmp_path).broke_off is None


def test_a_crash_counts_in_a_log_without_tensors(tmp_path):
    run = write_run(tmp_path, {"a": [1]})
    (run / "README.md").write_text("Without the patch: Segmentation fault\n")
    assert opened(run).broke_off is None
    (run / "run.log").write_text("loading\nSegmentation fault\n")
    assert opened(run).broke_off.endswith("ends in a crash: Segmentation fault")
