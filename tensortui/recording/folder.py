"""A folder of dumps that is being written. Only files with our stamp are ever replaced."""

import json
import os
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from numpy.lib import format as npy_format

from tensortui.core.dtypes import Array, dtype_name, numpy_has
from tensortui.core.dump import JOURNAL_FILE, OPS_FILE, ORDER_FILE
from tensortui.core.errors import UsageError, WriteError, os_cause
from tensortui.core.names import Namer, base_name
from tensortui.core.ops import Op
from tensortui.core.stamp import STAMP_BYTES, Stamp, name_hash, parse_stamp

_UNSAFE = re.compile(r'^[.\s]|\s$|[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff/\\:*?"<>|]')
_MAX_NAME_BYTES = 200  # of the 255 that file systems allow
_SAVED = re.compile(rb'\{"saved": "(.*?)", "run": (\d{1,18}),')
_OUTDATED_LINES = 10_000  # of a journal, before it is rewritten without them


class Folder:
    """The dumps of one writer in one run. Those of other writers are left as they are."""

    def __init__(self, path: Path, writer: str) -> None:
        self.path = path
        self.writer = writer
        self._namer = Namer()
        self._steps = 0
        self._lock = threading.Lock()
        self._order = path / ORDER_FILE
        with _writing(path):
            path.mkdir(parents=True, exist_ok=True)
            self._listed = set(self._order_lines())

    @property
    def dumps(self) -> int:
        return len(self._listed)

    def write(self, name: str, array: Array, output: bool = False, op: Op | None = None) -> Path:
        """Write one dump, as `NAME__2` if the name repeats, and append it to the order."""
        with self._lock, _writing(self.path):
            name = self._free_name(file_name(name))
            path = self.path / f"{name}.npy"
            if self.writer != "save":  # `save` writes its own journal entries
                self.append({"name": name, **_described(output, op)})
            _write_npy(path, array, self.writer)
            self._unlist({name})
            self._list(name)
        return path

    def begin_step(self, tokens: Sequence[int] = ()) -> None:
        with self._lock:
            self.append({"step": self._steps, "tokens": list(tokens)})
            self._steps += 1

    def begin_saving(self) -> int:
        """The number of a new run of `save`. Reruns must not let the journal grow for ever."""
        journal = self.path / JOURNAL_FILE
        with _writing(self.path):
            lines = journal.read_bytes().splitlines(keepends=True) if journal.exists() else []
            latest = {saved[1]: saved for line in lines if (saved := _SAVED.match(line))}
            kept = [line for line in lines if line.endswith(b"\n") and not _SAVED.match(line)]
            kept += [saved.string for saved in latest.values() if saved.string.endswith(b"\n")]
            if len(lines) - len(kept) > _OUTDATED_LINES or (lines and lines[-1][-1:] != b"\n"):
                partial = _partial_beside(journal)
                partial.write_bytes(b"".join(kept))
                partial.replace(journal)
        return 1 + max((int(saved[2]) for saved in latest.values()), default=0)

    def mark_output(self, name: str) -> None:
        """The model returned a tensor that is dumped already."""
        self.append({"name": name, "output": True})

    def note(self, text: str) -> None:
        self.append({"note": text})

    def describe_model(self, precision: str, vocabulary: str | None) -> None:
        self.append({"precision": precision})
        if vocabulary:
            self.append({"vocabulary": vocabulary})

    def report_problem(self, text: str) -> None:
        """Mark the run as incomplete, unless the problem is that nothing can be written."""
        with suppress(WriteError):
            self.append({"problem": text})

    def mark_closed(self, closed: bool) -> None:
        """So that a program that dies is not taken for one that leaves out its last tensors."""
        with suppress(WriteError):
            self.append({"closed": closed})

    @contextmanager
    def recording(self) -> Iterator[None]:
        """What is left after an error or Ctrl+C must not pass for a whole run."""
        try:
            yield
        except BaseException as error:
            if self._order.exists():
                cause = error if isinstance(error, Exception) else "it was interrupted"
                self.report_problem(f"the run is incomplete: {cause}")
            raise

    def remove_stale(self, name: str | None = None) -> None:
        """This writer's dumps of an earlier run: all of them, or one name and its repeats."""
        names = (
            [path.stem for path in self.path.glob("*.npy")]
            if name is None
            else [listed for listed in self._listed if base_name(listed) == name]
        )
        stale = {each for each in names if self._writer_of(each) == self.writer}
        with _writing(self.path):
            self._unlist(stale)  # first, so that the order never lists a file that is gone
            for each in stale:
                (self.path / f"{each}.npy").unlink()
            if name is None:
                (self.path / JOURNAL_FILE).unlink(missing_ok=True)

    def append(self, entry: dict[str, object]) -> None:
        with _writing(self.path), (self.path / JOURNAL_FILE).open("a") as journal:
            journal.write(f"{json.dumps(entry)}\n")

    def _free_name(self, wanted: str) -> str:
        while True:
            name = self._namer.unique(wanted)
            path = self.path / f"{name}.npy"
            if not os.path.lexists(path) or (writer := self._writer_of(name)) == self.writer:
                return name
            if writer is None:
                raise UsageError(
                    f"{path} was not written by tensortui, so it is not overwritten; "
                    "move it, or use another folder"
                )

    def _writer_of(self, name: str) -> str | None:
        path = self.path / f"{name}.npy"
        if "/" in name or path.is_symlink() or not path.is_file():
            return None
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - STAMP_BYTES))
            stamp = parse_stamp(file.read())
        return stamp.writer if stamp and stamp.name_hash == name_hash(name) else None

    def _order_lines(self) -> list[str]:
        if not self._order.exists():
            return []
        return self._order.read_text("utf-8", "surrogateescape").splitlines()

    def _list(self, name: str) -> None:
        with self._order.open("a+b") as order:
            order.seek(max(0, order.tell() - 1))
            separator = "" if order.read() in (b"", b"\n") else "\n"
            order.write(f"{separator}{name}\n".encode())
        self._listed.add(name)

    def _unlist(self, names: set[str]) -> None:
        """Any other line stays, whoever wrote it."""
        if names & self._listed:
            kept = "".join(f"{line}\n" for line in self._order_lines() if line not in names)
            partial = _partial_beside(self._order)
            partial.write_text(kept, "utf-8", "surrogateescape")
            partial.replace(self._order)
            self._listed -= names


def emptied_folder(path: Path, writer: str) -> Folder:
    """The folder, after removing any backend's earlier recording."""
    for each in "capture", "header":
        Folder(path, each).remove_stale()
    with _writing(path):
        (path / OPS_FILE).unlink(missing_ok=True)
        if (order := path / ORDER_FILE).exists() and not order.stat().st_size:
            order.unlink()
    return Folder(path, writer)


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WriteError(str(folder), f"cannot write dumps there: {os_cause(error)}") from None


def file_name(name: str) -> str:
    """A name that stays in its folder, is not hidden, and fits one line of the order."""
    short = name.encode(errors="replace")[:_MAX_NAME_BYTES].decode(errors="ignore")
    return _UNSAFE.sub("_", short) or "unnamed"


def _described(output: bool, op: Op | None) -> dict[str, object]:
    entry: dict[str, object] = {"output": True} if output else {}
    if op:
        *src, dst = ([each.name, each.type, each.shape] for each in (*op.src, op.dst))
        entry |= {"op": op.op, "src": src, "dst": dst}
    return entry


def _partial_beside(path: Path) -> Path:
    return path.with_name(f".tensortui-{os.getpid()}-{threading.get_ident()}")


def _write_npy(path: Path, array: Array, writer: str) -> None:
    """Under a hidden name first, so that a reader never sees half a file."""
    array = np.asarray(array, order="C")
    label = f"c{8 * array.itemsize}" if array.dtype.kind == "c" else dtype_name(array.dtype)
    if not numpy_has(label):
        array = array.view(f"V{array.itemsize}")
    partial = _partial_beside(path)
    try:
        with partial.open("wb") as file:
            npy_format.write_array_header_1_0(file, npy_format.header_data_from_array_1_0(array))
            file.write(array.ravel().view(np.uint8).data)  # np.save would hide why it failed
            file.write(Stamp(label, writer, name_hash(path.stem)).line())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
