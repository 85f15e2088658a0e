"""Logs from bytes in memory, and tensors as plain lists."""

import math

from tensortui.core.boxes import whole
from tensortui.formats.logs import index
from tensortui.storage.files import File
from tests.helpers import SAMPLES

LOGS = SAMPLES / "logs"


class MemoryFile(File):
    path = "memory.log"

    def __init__(self, data):
        self.data, self.size = data, len(data)

    def read_runs(self, offsets, out):
        out[:] = self.data[offsets[0] : offsets[0] + len(out)]


def contents(text):
    data = text.encode() if isinstance(text, str) else text
    return index.read(MemoryFile(data), data[:512])


def tensors(text):
    found = contents(text)
    return found.tensors if found else []


def listed(tensor):
    """Flat, with None for an unknown element, and `nan` and `inf` as text so that they compare."""
    block = tensor.read(whole(tensor.shape))
    pairs = zip(block.values.ravel().tolist(), block.known_mask().ravel(), strict=True)
    return [None if not known else v if math.isfinite(v) else str(v) for v, known in pairs]


def summarised(text):
    return [(t.name, t.shape, t.dtype, t.op, listed(t)) for t in tensors(text)]
