"""A child process that does not outlive us."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from tensortui.core.errors import UsageError, os_cause

_GRACE = 1.0  # seconds between asking a child to end and killing it


def run_to_end(
    words: Sequence[str], env: Mapping[str, str], stdout: int | None, stderr: int | None
) -> int:
    """Its status, negative for a signal. It stays in our process group, to read the terminal."""
    child, others = None, _with_descendants(os.getpid())
    try:
        child = subprocess.Popen(words, env=env, stdout=stdout, stderr=stderr)
        return child.wait()
    except OSError as error:
        raise UsageError(f"cannot run {words[0]}: {os_cause(error)}") from None
    except BaseException:
        # It may be a script. A signal may also come once it runs, but before Popen has returned.
        root = child.pid if child else os.getpid()
        family = [pid for pid in _with_descendants(root) if pid not in others]
        try:
            _send(signal.SIGTERM, family)
            with suppress(subprocess.TimeoutExpired):
                if child:
                    child.wait(_GRACE)
        finally:
            _send(signal.SIGKILL, family)
            if child:
                child.wait()
        raise


def ending(status: int) -> str:
    if status < 0:
        return f"crashed with signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"


def _with_descendants(pid: int) -> list[int]:
    family = [pid]
    for member in family:
        with suppress(OSError):  # it has just ended
            for listing in Path(f"/proc/{member}/task").glob("*/children"):
                family += map(int, listing.read_text().split())
    return family


def _send(number: int, pids: list[int]) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)
