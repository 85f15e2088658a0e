"""Compiles `tensortui_dump.h`. GGML_PREFIX is a folder with ggml's `include` and `lib`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tensortui
from tests.formats.binary_files import assert_holds
from tests.helpers import opened

HERE = Path(__file__).parent
LANGUAGES = {"c99": ["cc", "-std=c99"], "c++11": ["c++", "-std=c++11", "-x", "c++"]}


@pytest.fixture(scope="module", params=LANGUAGES)
def build(request, tmp_path_factory):
    compiler, folder = LANGUAGES[request.param], tmp_path_factory.mktemp("build")
    if not shutil.which(compiler[0]):
        pytest.skip(f"needs {compiler[0]}")
    header = subprocess.check_output([sys.executable, "-m", "tensortui", "header"])
    (folder / "tensortui_dump.h").write_bytes(header)

    def compiled(source, *flags):
        strict = ["-O2", "-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-pedantic", "-Werror"]
        program = folder / Path(source).stem
        command = [*compiler, *strict, f"-I{folder}", HERE / source, "-o", program, *flags]
        subprocess.run(command, check=True)
        return lambda *args: subprocess.run([program, *args], capture_output=True, text=True)

    return compiled


@pytest.fixture(scope="module")
def dump_arrays(build):
    return build("dump_arrays.c")


def test_arrays_read_back(dump_arrays, tmp_path):
    folder = tmp_path / "new" / "port"
    assert dump_arrays(folder).returncode == 0
    values = np.arange(6, dtype="f4")
    expected = {
        "x": values.reshape(2, 3),
        "ids": np.array([2**24 + 1, -1], "i4"),
        "x__2": values[1],
        "x__3": values[2],
        "x__3__2": values[3],
        "_._up_and_away": np.zeros((0, 3), "f4"),
    }
    assert_holds(opened(folder), expected)
    np.testing.assert_array_equal(np.load(folder / "x.npy"), expected["x"])
    assert [tensor.step for tensor in opened(folder).values()] == [0, 0, 0, 1, 1, 1]
    assert opened(folder).tokens == ((2**24 + 1, -1), ())
    assert opened(folder).skipped == ()


def test_a_crash_before_the_head_is_no_port_without_a_head(build, tmp_path):
    run, ref, port = build("dump_and_stop.c"), tmp_path / "ref", tmp_path / "port"
    run(ref, "5", "close")
    run(port, "4")
    [problem] = tensortui.compare(ref, port).problems
    assert (
        "it lacks logits, and its program died or did not reach tensortui_close" in problem.message
    )
    for whole in ["4", "close"], ["5"]:
        run(port, *whole)
        assert tensortui.compare(ref, port).result == "match"


def test_a_rerun_with_a_filter_leaves_no_stale_dump(dump_arrays, tmp_path):
    dump_arrays(tmp_path)
    np.save(tmp_path / "x__2.npy", [7])
    assert dump_arrays(tmp_path, "i?s, *away").returncode == 0
    assert list(opened(tmp_path)) == ["ids", "_._up_and_away", "x__2"]


@pytest.mark.parametrize("name", ["ids.npy", "order.txt"])
def test_the_files_of_the_user_are_kept(dump_arrays, tmp_path, name):
    (tmp_path / name).write_text("mine")
    done = dump_arrays(tmp_path)
    assert done.returncode == 1
    assert f"{name}: was not written by this header" in done.stderr
    assert (tmp_path / name).read_text() == "mine"


def test_every_node_of_a_ggml_graph(build, tmp_path):
    if not (prefix := os.environ.get("GGML_PREFIX")):
        pytest.skip("needs GGML_PREFIX to point at an installed ggml")
    libraries = [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lggml", "-lggml-base"]
    done = build("dump_graph.c", "-isystem", f"{prefix}/include", *libraries)(tmp_path)
    assert done.returncode == 0, done.stderr
    dump, x = opened(tmp_path), np.arange(64, dtype="f4").reshape(2, 32)
    assert list(dump) == ["h", "h__2", "turned", "half", "brain", "blocks", "part"]
    for name, expected in {"h": 2 * x, "h__2": 3 * x, "turned": 3 * x.T}.items():
        np.testing.assert_array_equal(dump[name], expected, strict=True)
    np.testing.assert_array_equal(dump["part"], 3 * x[:, 1:4])
    for name, dtype in {"half": "f16", "brain": "bf16", "blocks": "f32"}.items():
        assert dump[name].dtype == dtype
        np.testing.assert_allclose(np.asarray(dump[name], "f4"), 3 * x, atol=1)
    assert [dump[name].op.op for name in ("h", "h__2", "turned")] == ["SCALE", "ADD", "TRANSPOSE"]
    assert [source.name for source in dump["h__2"].op.src] == ["h", "x"]
    assert dump["turned"].op.dst.contiguous is False
