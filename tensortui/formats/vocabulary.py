"""The text of each token, from a GGUF or from the `tokenizer.json` of transformers."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from tensortui.core.dump import Dump
from tensortui.core.errors import FormatError, ReadError, UsageError
from tensortui.formats.gguf_header import read_header
from tensortui.storage.files import File
from tensortui.storage.listing import list_files

TOKENIZER_FILE = "tokenizer.json"
_MAX_BYTES = 1 << 28
_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, RecursionError, OverflowError)
_BYTE = re.compile(r"<0x([0-9A-F]{2})>")
# Byte-level BPE spells the bytes that do not print as the letters from U+0100 on.
_PRINTING = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTES = {chr(byte): byte for byte in _PRINTING} | {
    chr(256 + at): byte for at, byte in enumerate(sorted({*range(256)} - {*_PRINTING}))
}


class Vocabulary(Mapping[int, str]):
    """A token that is only part of a character has its bytes, as `visible` shows them."""

    def __init__(self, pieces: Mapping[int, str]) -> None:
        self._pieces = pieces
        self._of_bytes = any(piece.startswith("Ġ") for piece in pieces.values()) and not any(
            piece.startswith("▁") and len(piece) > 2 for piece in pieces.values()
        )

    def __getitem__(self, token: int) -> str:
        piece = self._pieces[token]
        if byte := _BYTE.fullmatch(piece):
            return bytes.fromhex(byte[1]).decode(errors="surrogateescape")
        if self._of_bytes and _BYTES.keys() >= set(piece):
            return bytes(map(_BYTES.__getitem__, piece)).decode(errors="surrogateescape")
        return piece.replace("▁", " ")

    def __iter__(self) -> Iterator[int]:
        return iter(self._pieces)

    def __len__(self) -> int:
        return len(self._pieces)


def read_vocabulary(path: str) -> Vocabulary:
    """Of a file, or of the folder that holds a `tokenizer.json`. Raises UsageError."""
    path = os.path.join(path, TOKENIZER_FILE) if os.path.isdir(path) else path
    try:
        listing = list_files(path)
        if listing.is_folder:
            raise FormatError(f"is a folder; name its {TOKENIZER_FILE}")
        [file] = listing.files.values()
        if not (pieces := _pieces(file)):
            raise FormatError("has no vocabulary")
        return Vocabulary(pieces)
    except ReadError as error:
        raise UsageError(str(error)) from None
    except FormatError as error:
        raise UsageError(f"{path}: {error}") from None


def with_vocabulary(dump: Dump, path: str) -> Dump:
    """The vocabulary is read on first use. If its file is gone, tokens are shown by id."""
    return replace(dump, vocabulary=cache(partial(_at_hand, path)))


def _at_hand(path: str) -> Mapping[int, str]:
    if os.path.isfile(path) or os.path.isfile(os.path.join(path, TOKENIZER_FILE)):
        with suppress(UsageError):
            return read_vocabulary(os.path.abspath(path))
    return {}


def _pieces(file: File) -> dict[int, str]:
    if file.read(0, 4) == b"GGUF":
        return dict(enumerate(read_header(file, with_tokens=True).tokens))
    try:
        tokenizer = json.loads(file.read(0, _MAX_BYTES))
        listed = tokenizer["model"]["vocab"]  # a list for a unigram model
        by_piece = listed if isinstance(listed, dict) else {p[0]: n for n, p in enumerate(listed)}
        added = {token["content"]: token["id"] for token in tokenizer.get("added_tokens") or ()}
        return {int(token): str(piece) for piece, token in (by_piece | added).items()}
    except _DAMAGE:
        raise FormatError(f"is neither a GGUF nor a whole {TOKENIZER_FILE}") from None
