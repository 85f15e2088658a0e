"""The entry point: runs one command, and turns every failure into a message."""

import gc
import io
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module

from tensortui.cli.arguments import parse
from tensortui.cli.terminal import complain
from tensortui.core.errors import TensortuiError, os_cause


def main(argv: list[str] | None = None) -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads only cost start-up time here
    gc.set_threshold(50_000)  # imports and headers make many objects, and almost no garbage
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    args = parse((sys.argv[1:] if argv is None else argv) or ["--help"])
    try:
        status: int = import_module(f"tensortui.cli.{args.command}").run(args)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        _drop_output()
        return 128 + signal.SIGPIPE
    except TensortuiError as error:
        complain(str(error))
    except OSError as error:
        complain(f"{error.filename or 'the output'}: {os_cause(error)}")
        _drop_output()
    except MemoryError:
        complain("out of memory")
    except Exception as error:
        # A traceback would exit with 1, which scripts take for a divergence.
        if os.environ.get("TENSORTUI_DEBUG"):
            raise
        complain(f"internal error: {error!r}. Set TENSORTUI_DEBUG=1 for the traceback")
    return 2


def _drop_output() -> None:
    """Or Python would fail again when it flushes at exit."""
    with suppress(io.UnsupportedOperation):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
