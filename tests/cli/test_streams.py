"""Pipes, closed streams, other encodings, and names on their way out."""

import io
import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from tensortui.cli.main import main
from tensortui.cli.terminal import prepare_streams
from tests.helpers import dump_bytes, normal, write_run


@pytest.fixture
def shell(tmp_path):
    write_run(tmp_path / "ref", {"a": normal(64), "宽": normal(64, seed=1)})
    write_run(tmp_path / "test", {"a": normal(64), "宽": 2 * normal(64, seed=1)})

    def shell(script):
        script = f'tensortui() {{ "{sys.executable}" -m tensortui "$@"; }}; {script}'
        done = subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True)
        return done.stdout.decode(), done.stderr.decode()

    return shell


def test_an_order_and_a_config_from_pipes_serve_both_sides(shell):
    out, _ = shell("echo rtol=2 | tensortui compare ref test --json --config - --order <(echo 宽)")
    report = json.loads(out)
    assert [pair["ref"] for pair in report["pairs"]] == ["宽", "a"]
    assert (report["result"], report["notes"]) == ("match", [])


def test_the_exit_status_outlives_closed_and_full_streams(shell):
    script = """
        tensortui compare ref test >&-; echo $?
        tensortui ls nowhere 2>&-; echo $?
        tensortui ls nowhere 2>/dev/full; echo $?
        tensortui ls - <&-; echo $?
    """
    assert shell(script) == ("1\n2\n2\n2\n", "tensortui: -: bad file descriptor\n")


@pytest.mark.parametrize("flag", ["--version", "--help"])
def test_a_full_disk_gets_a_message_even_for_the_version(shell, flag):
    out, err = shell(f"tensortui {flag} >/dev/full; echo $?")
    assert (out, err) == ("2\n", "tensortui: the output: no space left on device\n")


@pytest.mark.parametrize("module", ["tensortui.cli.terminal", "argparse", "numpy._core"])
def test_ctrl_c_during_the_imports_is_quiet(module):
    program = f"""if True:
        import os, runpy, sys
        class Interrupter:
            def find_spec(name, *_):
                if name == {module!r}:
                    os.kill(os.getpid(), 2)
        sys.meta_path.insert(0, Interrupter)
        runpy.run_module("tensortui", run_name="__main__")"""
    done = subprocess.run([sys.executable, "-c", program, "ls", "."], capture_output=True)
    assert (done.returncode, done.stderr) == (130, b"")


def test_a_stream_can_be_read_back_after_a_command(monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream := io.TextIOWrapper(io.BytesIO(b"a\xffb"), "utf-8"))
    prepare_streams()
    assert stream.read() == "a\ufffdb"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_neither_half_an_export_nor_the_copy_of_a_pipe(tmp_path, number):
    with subprocess.Popen(
        [sys.executable, "-m", "tensortui", "export", "-", "-o", tmp_path / "out.csv"],
        stdin=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        process.stdin.write(dump_bytes(normal(2048, 2048)))
        process.stdin.close()
        while not any(f.startswith(".") for f in os.listdir(tmp_path)) and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(number)
    assert (process.returncode, os.listdir(tmp_path)) == (128 + number, [])


def test_an_ascii_report_has_stand_ins(shell):
    out, _ = shell("PYTHONIOENCODING=ascii tensortui compare ref test")
    assert "test is 2 x ref" in out and "\nx \\u5bbd " in out and "< first" in out


def test_wide_names_keep_the_columns(shell):
    assert [line[:7] for line in shell("tensortui ls ref")[0].splitlines()[:2]] == [
        "a   f32",
        "宽  f32 ",
    ]


def test_invalid_bytes_are_spelled_in_json_and_that_spelling_is_a_name(tmp_path, capsys):
    (tmp_path / os.fsdecode(b"\xff\xf0\x9f\x99\x82.bin")).write_bytes(dump_bytes([1.5]))
    assert main(["show", str(tmp_path), "\\xff🙂", "--json"]) == 0
    [tensor] = json.loads(capsys.readouterr().out)["tensors"]
    assert (tensor["name"], tensor["values"]) == ("\\xff🙂", [1.5])


def test_a_saved_config_reads_back_whatever_the_names(tmp_path):
    sides = [tmp_path / "ref", tmp_path / "test"]
    for side, name in zip(sides, [b"\xff.bin", b"other.bin"], strict=True):
        write_run(side, {"a": normal(256)})
        (side / os.fsdecode(name)).write_bytes(dump_bytes(normal(256, seed=1)))
    for flag in "--save-config", "--config":
        assert main(["compare", *map(str, sides), "--require-all", flag, f"{tmp_path}/c"]) == 0


def test_a_name_too_long_for_an_archive_is_cut(tmp_path):
    header = {"x" * 70_000: {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}}
    text = json.dumps(header).encode()
    (tmp_path / "a.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + b"\7")
    assert main(["export", f"{tmp_path}/a.safetensors", "-o", f"{tmp_path}/a.npz"]) == 0
    assert np.load(tmp_path / "a.npz")["x" * 1000] == 7
