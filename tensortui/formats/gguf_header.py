"""The header of a GGUF file. The `gguf` package's reader maps the file, so it is not used."""

import struct
from typing import NamedTuple

from tensortui.core.boxes import MAX_RANK
from tensortui.core.errors import FormatError
from tensortui.formats.contents import MAX_TENSORS
from tensortui.storage.files import File

_UINT32, _STRING, _ARRAY = 4, 8, 9
_INTEGERS = (0, 1, 2, 3, 4, 5, 10, 11)
_MAX_SHARDS = 1 << 16
_WIDTHS = {0: 1, 1: 1, 2: 2, 3: 2, 4: 4, 5: 4, 6: 4, 7: 1, 10: 8, 11: 8, 12: 8}
_TOKENS = "tokenizer.ggml.tokens"
_MAX_KEYS = 100_000
_MAX_STRINGS = 8_000_000  # in all arrays together: vocabularies and merges
_MAX_NAME = 1 << 16
_CHUNK = 1 << 20
_U32, _U64 = struct.Struct("<I"), struct.Struct("<Q")


class Entry(NamedTuple):
    name: str
    extents: tuple[int, ...]  # fastest first
    type_code: int
    offset: int  # from the start of the data


class Header(NamedTuple):
    architecture: str
    entries: list[Entry]
    data: int
    shard: int  # from 0
    shards: int
    tokens: list[str]  # of its vocabulary, if they were asked for


def read_header(file: File, with_tokens: bool = False) -> Header:
    cursor = _Cursor(file)
    if (version := cursor.number(_U32)) not in (2, 3):
        form = "big-endian GGUF" if version and version & 0xFFFF == 0 else f"GGUF version {version}"
        raise FormatError(f"{form} is not supported; little-endian versions 2 and 3 are")
    tensors, keys = cursor.count(MAX_TENSORS, "tensors"), cursor.count(_MAX_KEYS, "keys")
    architecture, alignment, split = "", 32, {"split.no": 0, "split.count": 1}
    tokens = []
    for _ in range(keys):
        key, kind = cursor.text(), cursor.number(_U32)
        if (key, kind) == ("general.architecture", _STRING):
            architecture = cursor.text()
        elif (key, kind) == ("general.alignment", _UINT32):
            alignment = cursor.number(_U32) or alignment
        elif key in split and kind in _INTEGERS:
            split[key] = min(cursor.integer(_WIDTHS[kind]), _MAX_SHARDS)
        elif kind == _ARRAY:
            kind, count = cursor.number(_U32), cursor.number(_U64)
            if with_tokens and (key, kind) == (_TOKENS, _STRING) and count <= _MAX_STRINGS:
                tokens = [cursor.text() for _ in range(count)]
            else:
                cursor.skip(kind, count)
        else:
            cursor.skip(kind, 1)
    entries = [cursor.entry() for _ in range(tensors)]
    if cursor.position > file.size:
        raise cursor.truncated()
    data = cursor.position + -cursor.position % alignment
    return Header(architecture, entries, data, split["split.no"], split["split.count"], tokens)


class _Cursor:
    def __init__(self, file: File) -> None:
        self.file = file
        self.position = 4  # after the magic
        self.chunk, self.chunk_start = b"", 0
        self.strings_left = _MAX_STRINGS

    def truncated(self) -> FormatError:
        return FormatError("truncated: the file ends within its header. Is it still being written?")

    def _advance(self, count: int) -> int:
        """Step over so many bytes, and return where they are in the chunk."""
        at = self.position - self.chunk_start
        if at + count > len(self.chunk):
            self.chunk, self.chunk_start = self.file.read(self.position, _CHUNK), self.position
            at = 0
            if count > len(self.chunk):
                raise self.truncated()
        self.position += count
        return at

    def number(self, layout: struct.Struct) -> int:
        at = self._advance(layout.size)
        value: int = layout.unpack_from(self.chunk, at)[0]
        return value

    def integer(self, width: int) -> int:
        at = self._advance(width)
        return int.from_bytes(self.chunk[at : at + width], "little")

    def count(self, limit: int, what: str, layout: struct.Struct = _U64) -> int:
        if (count := self.number(layout)) > limit:
            raise FormatError(f"its header claims {count:,} {what}, over the limit of {limit:,}")
        return count

    def text(self) -> str:
        length = self.count(_MAX_NAME, "bytes for a name")
        at = self._advance(length)
        return self.chunk[at : at + length].decode(errors="surrogateescape")

    def entry(self) -> Entry:
        name, rank = self.text(), self.count(MAX_RANK, "axes", _U32)
        extents = tuple(self.number(_U64) for _ in range(rank))
        return Entry(name, extents, self.number(_U32), self.number(_U64))

    def skip(self, kind: int, count: int) -> None:
        if kind in _WIDTHS:
            self.position += _WIDTHS[kind] * count
            return
        if kind != _STRING:  # arrays of arrays, which ggml does not read either
            raise FormatError(f"its header has a value of type {kind}, which is not supported")
        self.strings_left -= count
        if self.strings_left < 0:
            raise FormatError(f"its header claims more than {_MAX_STRINGS:,} strings")
        for _ in range(count):
            length = self.number(_U64)
            self.position += length
