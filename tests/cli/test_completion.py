"""Tab, in real shells."""

import os
import pty
import select
import shutil
import subprocess
import sys

import pytest

SHELLS = {
    "bash": ("--norc", 'eval "$(tensortui --completion bash)"'),
    "zsh": ("-f", 'autoload -U compinit; compinit -u; eval "$(tensortui --completion zsh)"'),
    "fish": ("-N", "tensortui --completion fish | source"),
}
COMPLETED = {
    "che\t": "check",
    "dum\t": "dumps/",
    "ls c\t": "ls cpu.log",  # a command is offered only as the first word
    "check a b --no-r\t": "check a b --no-replay",
    "a b --precision b\t": "a b --precision bf16",
    "check a -- main -m mod\t": "check a -- main -m model.gguf",
}
# The real program answers Tab. What Enter then runs only prints its words.
PROGRAM = f"""#!/bin/sh
if [ -n "$_ARGCOMPLETE" ] || [ "$1" = --completion ]; then
    exec "{sys.executable}" -m tensortui "$@"
fi
echo "$*" >> typed; echo ran
"""


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_commands_options_choices_and_files(shell, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    for folder in "bin", "dumps":
        (tmp_path / folder).mkdir()
    for file in "cpu.log", "model.gguf":
        (tmp_path / file).touch()
    (tmp_path / "bin/tensortui").write_text(PROGRAM)
    (tmp_path / "bin/tensortui").chmod(0o755)
    path = f"{tmp_path / 'bin'}:{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "HOME": str(tmp_path / "bin"), "TERM": "dumb"}
    flag, setup = SHELLS[shell]
    keyboard, terminal = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    with subprocess.Popen(["setsid", "-c", shell, flag], cwd=tmp_path, env=env, **streams) as child:
        try:
            for line in f"{setup}; tensortui ready", *(f"tensortui {keys}" for keys in COMPLETED):
                os.write(keyboard, f"{line}\r".encode())
                shown = b""
                while b"ran\r" not in shown:
                    assert select.select([keyboard], [], [], 60)[0], shown
                    shown += os.read(keyboard, 4096)
        finally:
            child.kill()
            os.close(keyboard)
            os.close(terminal)
    typed = (tmp_path / "typed").read_text().splitlines()[1:]
    assert [line.rstrip("/") for line in typed] == [line.rstrip("/") for line in COMPLETED.values()]


def test_help_imports_neither_the_completer_nor_numpy():
    command = [sys.executable, "-X", "importtime", "-m", "tensortui", "check", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "tensortui.cli.parsing" in imports
    assert "argcomplete" not in imports
    assert "numpy" not in imports
