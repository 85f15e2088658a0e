"""The entry point: runs one command, and turns every failure into a message."""

import gc
import os
import sys

GC_THRESHOLD = 500_000  # imports and headers make many objects, and almost no garbage
_INTERRUPTED, _BROKEN_PIPE = 130, 141  # as a shell reports SIGINT and SIGPIPE


def main(argv: list[str] | None = None) -> int:
    """Everything else is imported in here, where Ctrl+C is caught."""
    gc.set_threshold(GC_THRESHOLD)
    try:
        if "_ARGCOMPLETE" in os.environ:  # the shell asks what Tab should offer
            from tensortui.cli.completion import offer

            offer()
        return _with_messages(sys.argv[1:] if argv is None else argv)
    except KeyboardInterrupt:
        return _INTERRUPTED
    finally:
        if argv is None:  # the process ends, which frees everything quicker than a last collection
            gc.freeze()


def _with_messages(argv: list[str]) -> int:
    from tensortui.cli.terminal import complain, drop, prepare_streams
    from tensortui.core.errors import TensortuiError, os_cause

    prepare_streams()
    try:
        try:
            return _run(argv or ["--help"])
        finally:
            sys.stdout.flush()  # also after --help and --version, which exit
    except BrokenPipeError:
        drop(sys.stdout)
        return _BROKEN_PIPE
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


def _run(argv: list[str]) -> int:
    import signal
    from importlib import import_module

    # Ctrl+C waits for the imports: within an extension module's, it becomes an ImportError.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        from tensortui.cli.parsing import RUNNING, parse

        _unwind_on_signals()
        args = parse(argv)
        if args.command not in RUNNING:  # BLAS's threads slow the start; only models need them
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        command = import_module(f"tensortui.cli.{args.command}")
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    status: int = command.run(args)
    return status


def _unwind_on_signals() -> None:
    """By default these end the process on the spot, and its temporary files would stay."""
    import signal

    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) is signal.SIG_DFL:  # not under nohup
            signal.signal(number, lambda number, _: sys.exit(128 + number))
