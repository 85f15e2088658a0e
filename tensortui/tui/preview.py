"""A first tensor to look at, while a large folder is listed or a large log is indexed."""

import os
from collections.abc import Sequence
from itertools import islice

from tensortui.core.dump import Dump
from tensortui.core.errors import ReadError
from tensortui.core.names import natural_key
from tensortui.core.settings import Settings
from tensortui.formats.contents import Kind, NoTensors
from tensortui.formats.raw_spec import parse_raw
from tensortui.formats.registry import read_file
from tensortui.storage.files import File, LocalFile

_MANY_FILES = 500
_TRIES = 4
_LARGE_LOG = 1 << 22
_HEAD = 1 << 18


class _Head(File):
    def __init__(self, file: File) -> None:
        self.file, self.path, self.size = file, file.path, _HEAD

    def read_runs(self, offsets: Sequence[int], out: memoryview) -> None:
        self.file.read_runs(offsets, out)


def first_tensors(path: str, settings: Settings) -> Dump | None:
    """None where the whole opens about as quickly. Opening the whole reports any fault."""
    try:
        return _of_folder(path, settings) if os.path.isdir(path) else _of_log(path)
    except (OSError, ReadError, NoTensors):
        return None


def _of_folder(folder: str, settings: Settings) -> Dump | None:
    paths: list[str] = []
    for below, _, names in os.walk(folder):
        paths += [os.path.join(below, name) for name in names]
        if len(paths) > _MANY_FILES:
            break
    else:
        return None
    early = sorted(sorted(paths)[:_MANY_FILES], key=natural_key)
    for path in islice(filter(os.path.isfile, early), _TRIES):
        name = os.path.splitext(os.path.relpath(path, folder))[0]
        if not path.endswith((".log", ".txt")):
            found = read_file(LocalFile(path, os.stat(path)), name, parse_raw(settings.raw))
            if found and found.kind is Kind.TENSOR:
                return Dump(folder, {tensor.name: tensor for tensor in found.tensors})
    return None


def _of_log(path: str) -> Dump | None:
    file = LocalFile(path, os.stat(path))
    found = read_file(_Head(file), "") if file.size > _LARGE_LOG else None
    if found and found.kind is Kind.LOG:
        return Dump(path, {tensor.name: tensor for tensor in found.tensors})
    return None
