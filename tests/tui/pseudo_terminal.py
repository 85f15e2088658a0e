"""A program on a real pseudo-terminal, and its screen as pyte draws it."""

import os
import pty
import re
import select
import subprocess
import sys
import termios
import time

import pyte

TENSORTUI = [sys.executable, "-m", "tensortui"]
_PATIENCE = 60
_KITTY = re.compile(rb"\x1b\[[<>]\d*u|\x1b\[\?\d+\$p")  # pyte would print their ends


class Terminal:
    def __init__(self, command, size=(100, 30), stdin=None, encoding="utf-8", **environment):
        self.master, self.slave = pty.openpty()
        self.screen = pyte.Screen(*size)
        self.stream = pyte.ByteStream(self.screen)
        self.stream.use_utf8 = encoding == "utf-8"
        self.received, self.drawn = b"", 0
        self.resize(*size)
        self.modes = termios.tcgetattr(self.slave)
        unset = ("COLUMNS", "LINES", "NO_COLOR", "COLORTERM", "PYTHONIOENCODING")
        inherited = {name: value for name, value in os.environ.items() if name not in unset}
        self.process = subprocess.Popen(
            list(map(str, command)),
            stdin=self.slave if stdin is None else stdin,
            stdout=self.slave,
            stderr=self.slave,
            env=inherited | {"TERM": "xterm-256color", "LC_ALL": "C.UTF-8"} | environment,
            start_new_session=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.slave)
        if self.master is not None:
            os.close(self.master)

    def resize(self, columns, lines):
        termios.tcsetwinsize(self.slave, (lines, columns))
        self.screen.resize(lines, columns)

    def hang_up(self):
        os.close(self.master)
        self.master = None

    def type(self, keys):
        os.write(self.master, keys if isinstance(keys, bytes) else keys.encode())

    def read(self, seconds):
        """Whether anything came within that time."""
        if self.master is None or not select.select([self.master], [], [], seconds)[0]:
            return False
        self.received += os.read(self.master, 1 << 16)
        return True

    def until_quiet(self, seconds=0.3):
        """How many bytes came."""
        before = len(self.received)
        while self.read(seconds):
            pass
        return len(self.received) - before

    @property
    def text(self):
        self.stream.feed(_KITTY.sub(b"", self.received[self.drawn :]))
        self.drawn = len(self.received)
        return "\n".join(self.screen.display)

    def sees(self, text):
        deadline = time.monotonic() + _PATIENCE
        while text not in self.text:
            alive = self.process.poll() is None
            assert (self.read(0.05) or alive) and time.monotonic() < deadline, self.text

    def status(self):
        deadline = time.monotonic() + _PATIENCE
        while self.process.poll() is None:
            assert time.monotonic() < deadline, self.text
            if not self.read(0.005):
                time.sleep(0.001)
        self.until_quiet(0)
        return self.process.returncode

    def is_given_back(self):
        left = self.received.rfind(b"\x1b[?1049l") > self.received.rfind(b"\x1b[?1049h")
        shown = self.received.rfind(b"\x1b[?25h") > self.received.rfind(b"\x1b[?25l")
        return left and shown and termios.tcgetattr(self.slave) == self.modes
