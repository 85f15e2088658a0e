"""`tensortui record DIR -- COMMAND` on programs that know nothing of tensortui."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from tensortui.recording.runners import ggml
from tests.helpers import ROOT, opened

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs LD_PRELOAD")


@pytest.fixture(scope="module")
def compiled(ggml_prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("build")
    libraries = [
        f"-L{ggml_prefix}/lib",
        f"-Wl,-rpath,{ggml_prefix}/lib",
        "-lggml-base",
        "-lggml-cpu",
    ]

    def build(name, source, *flags):
        command = ["cc", "-xc", "-", f"-I{ggml_prefix}/include", "-o", folder / name]
        subprocess.run([*command, *flags, *libraries], input=source, text=True, check=True)
        return folder / name

    return build


@pytest.fixture(scope="module")
def program(compiled):
    return compiled("program", Path(__file__).with_name("compute_graph.c").read_text())


@pytest.mark.parametrize("way", ["scheduler", "backend", "plan", "context"])
def test_every_node_of_every_step(cli, program, way):
    done = cli("record", "out", "--", program, way)
    own_callback = "saw sum\n" * 2 if way == "scheduler" else ""
    assert (done.status, done.out) == (0, f"{own_callback}256\n")
    dump, x = opened("out"), np.arange(4)
    assert list(dump) == ["twice", "sum", "square", "twice__2", "sum__2", "square__2"]
    expected = [values for x in (x, x + 1) for values in (2 * x, 4 * x, 16 * x**2)]
    np.testing.assert_array_equal(list(map(np.asarray, dump.values())), expected)
    assert [tensor.step for tensor in dump.values()] == [0, 0, 0, 1, 1, 1]
    assert [name for name in dump if dump[name].output] == ["square", "square__2"]
    assert (dump["square"].op.op, dump["square"].op.src[0].name) == ("SQR", "sum")
    assert dump.precision == "f32"


def test_filters_and_reruns(cli, program):
    cli("record", "out", "--", program, "backend")
    cli("record", "out", "--include", "[st]*", "--exclude", "sum", "--", program, "backend")
    assert list(opened("out")) == ["twice", "square", "twice__2", "square__2"]
    done = cli("record", "out", "--include", "other", "--", program, "backend")
    assert (done.status, "leave none" in done.err) == (2, True)


def test_a_library_that_is_opened_privately(cli, compiled):
    source = Path(__file__).with_name("compute_graph.c").read_text()
    library = compiled("private.so", source, "-shared", "-fPIC")
    script = "import ctypes as c, sys; c.CDLL(sys.argv[1]).main(2, (c.c_char_p * 2)(b'', b'plan'))"
    assert cli("record", "out", "--", sys.executable, "-c", script, library).status == 0
    assert len(opened("out")) == 6


def test_a_crash_keeps_what_was_written(cli, program):
    assert cli("record", "out", "--", program, "backend", "crash").status == 128 + signal.SIGSEGV
    dump = opened("out")
    assert list(dump) == ["twice", "sum", "square"]
    assert "crashed with signal 11" in dump.problems[0].message


def test_a_script_gives_its_status_and_its_first_program(cli, program):
    done = cli("record", "out", "--", "sh", "-c", '"$0" plan; "$0" plan; exit 7', program)
    assert (done.status, len(opened("out"))) == (7, 6)
    assert "another process" in done.err


def test_each_obstacle_names_its_way_out(cli, program, compiled, monkeypatch):
    def refusal(*command):
        done = cli("record", "out", "--", *command)
        assert done.status == 2
        return done.err

    assert "-DBUILD_SHARED_LIBS=ON" in refusal("true")
    assert "cannot run ./absent" in refusal("./absent")
    moved_name = "const char *ggml_get_name(const char *tensor) { return tensor + 264; }"
    with monkeypatch.context() as patch:
        other_layout = compiled("old.so", moved_name, "-shared", "-fPIC")
        script = 'LD_PRELOAD="$LD_PRELOAD $1" exec "$0" plan'
        assert "struct ggml_tensor differs" in refusal("sh", "-c", script, program, other_layout)
        patch.setattr(ggml, "find_spec", lambda name: None)
        patch.setenv("CC", "no-such-compiler")
        assert "no working C compiler" in refusal(program, "plan")
    Path("out/order.txt").write_text("mine\n")
    assert "use another folder" in refusal(program, "plan")
    assert Path("out/order.txt").read_text() == "mine\n"


def test_it_refuses_before_the_disk_is_full(cli, program, compiled):
    full = """#include <sys/statvfs.h>
    int statvfs(const char *path, struct statvfs *disk) { *disk = (struct statvfs){0}; return 0; }
    int statvfs64() __attribute__((alias("statvfs")));"""
    full_disk = compiled("full.so", full, "-shared", "-fPIC", "-w")
    script = 'LD_PRELOAD="$LD_PRELOAD $1" exec "$0" plan'
    done = cli("record", "out", "--", "sh", "-c", script, program, full_disk)
    assert (done.status, "--include" in done.err) == (2, True)
    assert not list(Path("out").glob("*.npy"))


def test_a_repacked_weight_is_refused_by_the_header(compiled, tmp_path):
    source = """#include "ggml-backend.h"
    #include "ggml-alloc.h"
    #include "ggml-cpu.h"
    #include "tensortui_dump.h"
    int main(int argc, char **argv) {
        ggml_backend_reg_t cpu = ggml_backend_cpu_reg();
        ggml_backend_dev_get_extra_bufts_t extra =
            ggml_backend_reg_get_proc_address(cpu, "ggml_backend_dev_get_extra_bufts");
        ggml_backend_buffer_type_t repacked = *extra(ggml_backend_reg_dev_get(cpu, 0));
        if (!repacked) return 77;
        struct ggml_context *ctx = ggml_init((struct ggml_init_params){1 << 16, NULL, true});
        struct ggml_tensor *w = ggml_new_tensor_2d(ctx, GGML_TYPE_Q4_0, 32, 8);
        ggml_backend_alloc_ctx_tensors_from_buft(ctx, repacked);
        return -tensortui_dump_ggml(tensortui_open(argv[1]), ggml_set_name(w, "w"));
    }"""
    program = compiled("repacked", source, f"-I{ROOT}/tensortui/recording")
    if (status := subprocess.run([program, tmp_path], capture_output=True).returncode) == 77:
        pytest.skip("this ggml repacks nothing")
    assert status == 1
    assert "--no-repack" in opened(tmp_path).problems[0].message


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_command_and_leaves_nothing(ggml_prefix, tmp_path, number):
    (scratch := tmp_path / "scratch").mkdir()
    script = "trap '' INT TERM; sleep 60 & echo $!; wait"
    command = [
        sys.executable,
        "-m",
        "tensortui",
        "record",
        tmp_path / "out",
        "--",
        "sh",
        "-c",
        script,
    ]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        env={**os.environ, "TMPDIR": str(scratch)},
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # a background job's is off
    ) as process:
        assert process.stdout.readline()
        started = time.monotonic()
        process.send_signal(number)
        assert process.stdout.read() == b""  # it ends when the grandchild has
        assert time.monotonic() - started < 50
    assert process.returncode == 128 + number
    assert not list(scratch.iterdir())
