"""The real program on a real pseudo-terminal."""

import re
import signal
import subprocess
import sys
import tomllib
from functools import partial

import numpy as np
import pytest

from tests.helpers import dump_bytes, normal, write_run
from tests.tui.pseudo_terminal import TENSORTUI, Terminal

RIGHT, DOWN, PAGE_DOWN = "\x1b[C", "\x1b[B", "\x1b[6~"


@pytest.fixture
def run(tmp_path):
    good = normal(64, 300)
    write_run(tmp_path / "ref", {"a": good, "b": good})
    write_run(tmp_path / "port", {"a": good, "b": good * 2})
    return [*TENSORTUI, "ref", "port"]


def test_a_whole_visit(run, tmp_path):
    with Terminal([*run, "--save-config", "saved.toml"], size=(80, 24)) as terminal:
        terminal.sees("test is 2")
        terminal.type("g3,7\rs2:4, 6:9\reout.npy\r")  # typed ahead, as over a slow link
        terminal.sees("wrote out.npy")
        assert "[3, 7]" in terminal.text
        terminal.type("ppUq")
        assert terminal.status() == 0
        assert terminal.is_given_back()
    assert np.array_equal(np.load(tmp_path / "out.npy"), 2 * normal(64, 300)[2:4, 6:9])
    saved = tomllib.loads((tmp_path / "saved.toml").read_text())
    assert (saved["precision"], saved["unpaired"]) == ("f16", ["b"])


def test_keys_that_are_typed_before_the_start(run, tmp_path):
    (tmp_path / "out.npy").write_text("old")
    with Terminal(run) as terminal:  # the terminal still turns Enter into a line feed
        terminal.type("g\x1bs2\reout.npy\ry?qq")
        assert terminal.status() == 0
    assert np.array_equal(np.load(tmp_path / "out.npy"), 2 * normal(64, 300)[2])


def test_quitting_finishes_an_export(run, tmp_path):
    np.save(tmp_path / "large.npy", normal(500, 1000))
    with Terminal([*TENSORTUI, "large.npy"]) as terminal:
        terminal.sees("mean")
        terminal.type("eout.csv\rq")
        assert terminal.status() == 0
    assert (tmp_path / "out.csv").read_text().count("\n") == 500


def test_few_bytes_cross_the_link(run):
    with Terminal(run, size=(160, 50)) as terminal:
        terminal.sees("test is 2")
        terminal.sees("19,200 mismatch")
        terminal.sees("mean")
        terminal.type(f"\tg0,0\r{RIGHT}")
        terminal.sees("[0, 1]  ref")
        for key, sign, limit in (
            (RIGHT, "[0, 2]", 1e3),
            (f"\x1b[O\x1b[I{DOWN}", "[1, 2]", 1e3),  # the window loses the focus and gets it back
            (PAGE_DOWN, "page 2", 15e3),
        ):
            before = len(terminal.received)
            terminal.type(key)
            terminal.sees(sign)
            terminal.until_quiet(0)
            assert len(terminal.received) - before < limit


def test_leaving_offers_to_save_changed_pairs_to_a_new_file(run, tmp_path):
    (tmp_path / "tensortui.toml").write_text("# mine")
    with Terminal(run) as terminal:
        terminal.type("Uq")
        terminal.sees("Save your pairs to tensortui-2.toml?")
        terminal.type("y")
        assert terminal.status() == 0
        assert b"saved tensortui-2.toml" in terminal.received
    assert tomllib.loads((tmp_path / "tensortui-2.toml").read_text())["unpaired"] == ["b"]
    assert (tmp_path / "tensortui.toml").read_text() == "# mine"


def test_the_screen_comes_back_after_a_stop_and_on_ctrl_l(run):
    with Terminal(run) as terminal:
        terminal.sees("19,200 mismatch")

        def stop_and_continue():
            terminal.process.send_signal(signal.SIGSTOP)
            terminal.process.send_signal(signal.SIGCONT)

        for wake in stop_and_continue, *(partial(terminal.type, key) for key in "\x1a\x0c"):
            terminal.until_quiet()
            assert "strides" in terminal.text
            terminal.screen.reset()
            wake()
            terminal.sees("first divergence")
            terminal.sees("q quit")
        terminal.type("q")
        assert terminal.status() == 0
        assert terminal.is_given_back()


def test_sigterm_gives_the_terminal_back(run):
    with Terminal(run) as terminal:
        terminal.sees("first divergence")
        terminal.process.terminate()
        assert terminal.status() == 128 + signal.SIGTERM
        assert terminal.is_given_back()


def test_a_dropped_connection_ends_it_even_without_sighup(run):
    with Terminal(run) as terminal:
        terminal.sees("first divergence")
        terminal.hang_up()
        assert terminal.status() == 128 + signal.SIGHUP


def test_an_ascii_terminal_without_colour_shrinks_and_grows(run):
    with Terminal(run, LC_ALL="C", NO_COLOR="1") as terminal:
        terminal.sees("x first divergence: b")
        terminal.type(b"\xe9\xff")
        for size, sign in ((30, 8), "Layers"), ((100, 30), "Diff"):
            terminal.resize(*size)
            terminal.screen.reset()
            terminal.process.send_signal(signal.SIGWINCH)
            terminal.sees(sign)
        terminal.sees("*")
        terminal.type("\x03")
        assert terminal.status() == 0
        assert terminal.received.isascii()
        assert not re.search(rb"\x1b\[(\d+;)*[349][0-8](;\d+)*m", terminal.received)


def test_a_pipe_on_stdin_leaves_the_keyboard_working():
    with Terminal([*TENSORTUI, "-"], stdin=subprocess.PIPE) as terminal:
        terminal.process.stdin.write(dump_bytes([[1.5, 2.5], [3.5, 4.5]]))
        terminal.process.stdin.close()
        terminal.sees("4.5000")
        terminal.type("g1,0\rr")
        terminal.sees("reloaded")
        assert "[1, 0]  = 3.5" in terminal.text
        terminal.type("q")
        assert terminal.status() == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["nowhere"], "nowhere: no such file"), (["port", "--tensor", "bb"], "did you mean 'b'")],
)
def test_a_wrong_start_is_a_message(run, arguments, message):
    with Terminal([*run[:-1], *arguments]) as terminal:
        assert terminal.status() == 2
        assert terminal.is_given_back()
        assert message.encode() in terminal.received.rpartition(b"\x1b[?1049l")[2]


def test_a_dumb_terminal_gets_the_report(run):
    with Terminal(run, TERM="dumb") as terminal:
        assert terminal.status() == 1
        assert b"first divergence: b" in terminal.received
        assert b"\x1b" not in terminal.received


@pytest.mark.parametrize(("paths", "command"), [(["ref", "port"], "compare"), (["ref"], "ls")])
def test_without_a_terminal_it_is_another_command(run, paths, command):
    ours, theirs = (
        subprocess.run([*TENSORTUI, *words, *paths], capture_output=True)
        for words in ([], [command])
    )
    assert ours.stdout and (ours.stdout, ours.returncode) == (theirs.stdout, theirs.returncode)


def test_explore_works_from_pdb_inside_a_coroutine_and_twice(tmp_path):
    (tmp_path / "script.py").write_text(
        "import asyncio, signal, numpy as np, tensortui\n"
        "async def main():\n"
        "    x, before = np.arange(6.0) + 0.5, signal.getsignal(signal.SIGTSTP)\n"
        "    breakpoint()\n"
        "    await asyncio.sleep(0)\n"
        "    print('handlers kept:', signal.getsignal(signal.SIGTSTP) == before)\n"
        "asyncio.run(main())\n"
    )
    with Terminal([sys.executable, "script.py"], PYTHONBREAKPOINT="") as terminal:
        for call, sign in ("{'k': x}, {'k': -x}", "first divergence: k"), ("x", "1 tensor"):
            terminal.sees("(Pdb)")
            terminal.type(f"tensortui.explore({call})\r")
            terminal.sees(sign)
            terminal.type("q")
        terminal.sees("(Pdb)")
        terminal.type("c\r")
        terminal.sees("handlers kept: True")
        assert terminal.status() == 0


def test_quitting_does_not_wait_for_a_read(tmp_path):
    (tmp_path / "script.py").write_text(
        "import threading, numpy as np, tensortui\n"
        "from tensortui.core.source import ArraySource\n"
        "ArraySource.read = lambda *_: threading.Event().wait()\n"
        "tensortui.explore(np.ones(4), np.ones(4))\n"
    )
    with Terminal([sys.executable, "script.py"]) as terminal:
        terminal.sees("reading…")
        terminal.type("q")
        assert terminal.status() == 0
