"""The entry point: runs one command, and turns every failure into a message."""

import gc
import os
import signal
import sys
from importlib import import_module

from tensortui.cli.parsing import RUNNING, parse
from tensortui.cli.terminal import complain, drop, prepare_streams
from tensortui.core.errors import TensortuiError, os_cause

GC_THRESHOLD = 200_000  # imports and headers make many objects, and almost no garbage


def main(argv: list[str] | None = None) -> int:
    gc.set_threshold(GC_THRESHOLD)
    prepare_streams()
    _unwind_on_signals()
    args = parse((sys.argv[1:] if argv is None else argv) or ["--help"])
    if args.command not in RUNNING:  # a model needs BLAS's threads; we would only start slower
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        status: int = import_module(f"tensortui.cli.{args.command}").run(args)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        drop(sys.stdout)
        return 128 + signal.SIGPIPE
    except TensortuiError as error:
        complain(str(error))
    except OSError as error:
        complain(f"{error.filename or 'the output'}: {os_cause(error)}")
        drop(sys.stdout)
    except MemoryError:
        complain("out of memory")
    except Exception as error:
        # A traceback would exit with 1, which scripts take for a divergence.
        if os.environ.get("TENSORTUI_DEBUG"):
            raise
        complain(f"internal error: {error!r}. Set TENSORTUI_DEBUG=1 for the traceback")
    return 2


def _unwind_on_signals() -> None:
    """By default these end the process on the spot, and its temporary files would stay."""
    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) is signal.SIG_DFL:  # not under nohup
            signal.signal(number, lambda number, _: sys.exit(128 + number))
