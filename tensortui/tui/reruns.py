"""Noticing that the dumps were written again, and waiting until they have settled."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from tensortui.core.dump import Dump
from tensortui.tui.jobs import Job

_QUIET = 0.5  # seconds without a change, after which the writer is taken to be done
_POLL = 2.0  # seconds between two listings of a network mount
_STEP_MS = 50  # how soon the watcher sees that it should stop
_NETWORK = (
    "nfs",
    "cifs",
    "smb",
    "fuse",
    "9p",
    "lustre",
    "gpfs",
    "ceph",
    "afs",
    "beegfs",
    "virtiofs",
)


def watch(dumps: list[Dump], opened_ns: int, job: Job, changed: Callable[[], object]) -> None:
    """Runs until the job is cancelled. `opened_ns` is a time before the dumps were listed."""
    paths, unchecked = [_path_of(dump) for dump in dumps], dumps
    if job.cancelled.wait(_QUIET):  # the first screen comes before any import
        return
    polling, dirty, roots = any(map(on_network, paths)), False, _roots(paths)
    while not job.cancelled.is_set():
        for busy in _beats([path for path in paths if os.path.isdir(path)], polling, job):
            before, roots = roots, _roots(paths)
            stale, unchecked = any(_is_stale(dump, opened_ns, job) for dump in unchecked), []
            if busy or stale or roots != before:
                dirty = True
            elif dirty:
                dirty = False
                job.tell(changed)
            if roots != before:  # a folder may have been replaced, and its watch lost
                break


def _path_of(dump: Dump) -> str:
    """The path to watch: `FILE` for `FILE#PART`."""
    file = dump.label.rpartition("#")[0]
    return file if file in dump.stamps else dump.label


def _beats(folders: list[str], polling: bool, job: Job) -> Iterator[bool]:
    """True after a change, and False after each quiet spell."""
    if folders:
        import watchfiles

        # The folder may vanish, or the system may have no watches left. `_roots` still tells much.
        with suppress(OSError, RuntimeError):
            yield from map(
                bool,
                watchfiles.watch(
                    *folders,
                    watch_filter=lambda _, path: not os.path.basename(path).startswith("."),
                    step=_STEP_MS,
                    stop_event=job.cancelled,
                    rust_timeout=int(1000 * (_QUIET + _POLL * polling)),
                    yield_on_timeout=True,
                    force_polling=polling or None,
                    poll_delay_ms=int(1000 * _POLL),
                    ignore_permission_denied=True,
                ),
            )
    while not job.cancelled.wait(_QUIET):
        yield False


def _is_stale(dump: Dump, opened_ns: int, job: Job) -> bool:
    """Whether it changed before the watch began."""
    try:
        for path, stamp in dump.stamps.items():
            job.advance(0)
            if ((status := os.stat(path)).st_size, status.st_ctime_ns) != stamp:
                return True
        return os.stat(_path_of(dump)).st_ctime_ns > opened_ns
    except OSError:
        return True


def _roots(paths: list[str]) -> list[tuple[int, ...]]:
    """Enough to tell that a file has changed, or that a folder was replaced."""
    found: list[tuple[int, ...]] = []
    for path in paths:
        with suppress(OSError):
            status = os.stat(path)
            found.append((status.st_ino, status.st_size, status.st_ctime_ns))
    return found


def on_network(path: str, mounts: str = "/proc/self/mounts") -> bool:
    """Such a path must be polled: the kernel does not report what another host writes."""
    try:
        table = [line.split() for line in os.fsdecode(Path(mounts).read_bytes()).splitlines()]
    except OSError:
        return False
    kinds = {Path(point.replace(r"\040", " ")): kind for _, point, kind, *_ in table}
    real = Path(os.path.realpath(path))
    return next((kinds[p] for p in (real, *real.parents) if p in kinds), "").startswith(_NETWORK)
