"""The members of a ZIP archive, as files that are read by position."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from tensortui.core.errors import FormatError
from tensortui.storage.files import File
from tensortui.storage.members import Inflated, Window

MAGIC = b"PK\x03\x04"
_DESCRIPTOR = b"PK\x07\x08"
_LOCAL_HEADER = struct.Struct("<4s2xHH8xIIHH")
_STORED, _DEFLATED = 0, 8
_ENCRYPTED, _SIZES_FOLLOW = 1, 8  # flags
_MAX_RATIO = 1032  # the most that deflate can achieve
_SEARCH_STEP = 1 << 20


class Member(NamedTuple):
    archive: File
    header: int  # where its local header starts
    packed_size: int
    size: int | None  # None if the archive ends within it

    def open(self) -> File:
        local = _local_header(self.archive, self.header)
        if local is None:
            raise FormatError("damaged: it is not where the archive's index says")
        packed = Window(self.archive, local.data, self.packed_size)
        if local.flags & _ENCRYPTED or local.method not in (_STORED, _DEFLATED):
            raise FormatError("is encrypted, or compressed by a method other than deflate")
        if local.method == _STORED:
            return packed
        if self.size is None:
            raise FormatError("truncated within its compressed data")
        if self.size > _MAX_RATIO * packed.size:
            raise FormatError(f"damaged: {packed.size:,} bytes cannot inflate to {self.size:,}")
        return Inflated(packed, self.size)


class Archive(NamedTuple):
    members: dict[str, Member]
    problems: list[str]


def open_archive(file: File) -> Archive:
    import zipfile

    try:
        with zipfile.ZipFile(file.stream()) as archive:
            index = archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError, OSError, ValueError, struct.error):
        problem = "truncated or damaged: the archive has no index. Is it still being written?"
        return Archive(dict(_salvaged(file)), [problem])
    if sum(entry.compress_size for entry in index) > file.size:
        return Archive(dict(_salvaged(file)), ["damaged: its index claims more than it holds"])
    members = {
        entry.filename: Member(file, entry.header_offset, entry.compress_size, entry.file_size)
        for entry in index
    }
    return Archive(members, [])


class _LocalHeader(NamedTuple):
    flags: int
    method: int
    packed_size: int
    size: int
    name_length: int
    data: int


def _local_header(file: File, start: int) -> _LocalHeader | None:
    header = file.read(start, _LOCAL_HEADER.size) if start >= 0 else b""
    if len(header) < _LOCAL_HEADER.size or not header.startswith(MAGIC):
        return None
    _, flags, method, packed_size, size, name_length, extra_length = _LOCAL_HEADER.unpack(header)
    data = start + len(header) + name_length + extra_length
    return _LocalHeader(flags, method, packed_size, size, name_length, data)


def _salvaged(file: File) -> Iterator[tuple[str, Member]]:
    """The index is written last, so an archive that is cut off is walked from its start."""
    start = 0
    while (local := _local_header(file, start)) and local.data <= file.size:
        name_start = start + _LOCAL_HEADER.size
        text = file.read(name_start, local.data - name_start)
        name, extra = text[: local.name_length], text[local.name_length :]
        packed_size, size, end = _extent(file, local, extra)
        whole = end <= file.size
        yield (
            name.decode(errors="replace"),
            Member(file, start, packed_size, size if whole else None),
        )
        start = end


def _extent(file: File, local: _LocalHeader, extra: bytes) -> tuple[int, int, int]:
    """A member's packed size, its size, and where the next one starts."""
    to_the_end = file.size, 0, file.size + 1
    if local.flags & _SIZES_FOLLOW:
        return _described_extent(file, local.data) or to_the_end
    size, packed_size = local.size, local.packed_size
    if extra.startswith(b"\x01\x00") and len(extra) >= 20:  # the 64-bit sizes
        size, packed_size = struct.unpack_from("<QQ", extra, 4)
    if packed_size == 0 and file.read(local.data, 2) != b"PK":  # not yet filled in
        return to_the_end
    return packed_size, size, local.data + packed_size


def _described_extent(file: File, data: int) -> tuple[int, int, int] | None:
    """Find the record after the data that gives its sizes, in 32 or in 64 bits."""
    start, step = data, 1 << 12
    while start < file.size:
        chunk, at = file.read(start, step + 26), -1
        while (at := chunk.find(_DESCRIPTOR, at + 1, step + 3)) >= 0:
            for sizes in struct.Struct("<8xII"), struct.Struct("<8xQQ"):
                end = at + sizes.size
                if chunk[end : end + 2] == b"PK":
                    packed_size, size = sizes.unpack_from(chunk, at)
                    if packed_size == start + at - data:
                        return packed_size, size, start + end
        start, step = start + step, min(2 * step, _SEARCH_STEP)
    return None
