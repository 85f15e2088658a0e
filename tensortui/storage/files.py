"""Sources of bytes.

A dump is never mapped and no descriptor is kept: users rerun their program while the explorer
is open, and a mapping that gets truncated kills the process.
"""

import io
import os
from abc import ABC, abstractmethod
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tensortui.core.dump import Problem
from tensortui.core.errors import ReadError, os_cause
from tensortui.core.source import InFile
from tensortui.native import KERNEL

if KERNEL != "numpy":
    from tensortui.native import _extension

HEAD_BYTES = 512  # enough to recognise a format
CHANGED = "changed after it was opened. Is it still being written?"

Status = tuple[int, int, int]  # a file's size, `modified_ns` and `changed_ns`


class File(ABC):
    """Bytes as they were when the file was listed. Safe across threads, and can be pickled."""

    path: str  # as the user would write it
    size: int
    modified_ns: int = 0
    changed_ns: int = 0  # ctime, where known: a copy can keep `modified_ns`, but not this
    sequential = False  # reads are cheap only in order

    @abstractmethod
    def read_runs(self, offsets: Sequence[int], out: memoryview) -> None:
        """Fill `out` with equally long runs, one from each offset, or raise ReadError."""

    def read(self, offset: int, count: int) -> bytes:
        """Up to `count` bytes: fewer at the end of the file."""
        out = bytearray(max(0, min(count, self.size - offset)))
        if out:
            self.read_runs([offset], memoryview(out))
        return bytes(out)

    def in_file(self, offset: int) -> InFile | None:
        """Where the C extension can read these bytes; None unless the file is local."""
        return None

    def beside(self, name: str) -> "File":
        """A file that this one names. It must lie in the same folder, or below."""
        if name.startswith("/") or ".." in name.split("/") or "\0" in name:
            raise ReadError(self.path, f"names {name[:200]!r}, which is outside its folder")
        return self._beside(name)

    def _beside(self, name: str) -> "File":
        raise ReadError(self.path, f"names {name[:200]!r}, but lies in no folder")

    def stream(self) -> io.BufferedReader:
        """For libraries that want a file object."""
        return io.BufferedReader(_Stream(self))


@dataclass
class Listing:
    is_folder: bool
    files: dict[str, File] = field(default_factory=dict)  # by path below the folder
    problems: list[Problem] = field(default_factory=list)
    skipped: list[Problem] = field(default_factory=list)
    piped: bool = False  # so the path cannot be listed again


class LocalFile(File):
    def __init__(
        self, path: str, status: os.stat_result | Status, location: str | None = None
    ) -> None:
        self.path = path
        self.location = location or os.path.abspath(path)
        if isinstance(status, os.stat_result):
            status = status.st_size, status.st_mtime_ns, status.st_ctime_ns
        self.size, self.modified_ns, self.changed_ns = status

    def read_runs(self, offsets: Sequence[int], out: memoryview) -> None:
        try:
            descriptor = os.open(self.location, os.O_RDONLY | os.O_NONBLOCK)
            try:
                missing = _fill(descriptor, offsets, out)
                status = os.fstat(descriptor)
            finally:
                os.close(descriptor)
        except OSError as error:
            raise ReadError(self.path, os_cause(error)) from None
        if status.st_size != self.size or status.st_mtime_ns != self.modified_ns:
            raise ReadError(self.path, CHANGED)
        if missing is not None:
            raise ReadError(self.path, f"ends before byte {missing:,}")

    def in_file(self, offset: int) -> InFile:
        return self.location, self.size, self.modified_ns, offset

    def _beside(self, name: str) -> File:
        path = os.path.join(os.path.dirname(self.path), name)
        location = os.path.join(os.path.dirname(self.location), name)
        try:
            return LocalFile(path, os.stat(location), location)
        except OSError as error:
            raise ReadError(path, os_cause(error)) from None


def stat_files(paths: Sequence[str]) -> list[Status | None]:
    """Many in one C call. None for all but regular files, and wherever C cannot tell."""
    return [None] * len(paths) if KERNEL == "numpy" else _extension.stat_files(tuple(paths))


def read_ends(files: Sequence[File], head: int, tail: int) -> list[bytes]:
    """Each file's first and last bytes in one call, or none of them where C cannot read them."""
    local = tuple(place for file in files if (place := file.in_file(0)))
    if KERNEL == "numpy" or len(local) < len(files):
        return [b""] * len(files)
    return _extension.read_ends(local, head, tail)


def _fill(descriptor: int, offsets: Sequence[int], out: memoryview) -> int | None:
    """Reads the runs into `out`. Returns the first offset past the end of the file, if any."""
    length, done = len(out) // len(offsets), 0
    if len(offsets) > 1 and KERNEL != "numpy":  # it leaves short and failed reads to the loop
        done = _extension.read_runs(descriptor, array("q", offsets), out)
    for number in range(done, len(offsets)):
        run, offset = out[number * length : (number + 1) * length], offsets[number]
        while run:
            count = os.preadv(descriptor, [run], offset)
            if not count:
                return offset
            run, offset = run[count:], offset + count
    return None


class _Stream(io.RawIOBase):
    def __init__(self, file: File) -> None:
        self.file = file
        self.position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self.position, self.file.size)[whence]
        if position < 0:
            raise OSError("seek before the start of the file")
        self.position = position
        return position

    def readinto(self, buffer: Any) -> int:
        data = self.file.read(self.position, len(buffer))
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)
