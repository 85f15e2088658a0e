"""One pass over a text file, which shows each chunk to the reader of every family."""

import codecs
import os
import re
from itertools import islice

import numpy as np

from tensortui.core.errors import FormatError
from tensortui.core.progress import SILENT, Progress
from tensortui.formats.contents import Contents, Kind
from tensortui.formats.logs.cute import CuteTensors
from tensortui.formats.logs.cutlass_arrays import Arrays, ProblemSizes
from tensortui.formats.logs.cutlass_threads import ThreadLines, WarpAccumulators
from tensortui.formats.logs.cutlass_tiles import Tiles
from tensortui.formats.logs.debug_line import DebugLines
from tensortui.formats.logs.ending import crash, is_cut
from tensortui.formats.logs.eval_callback import EvalCallbacks
from tensortui.formats.logs.hexagon import OpLines
from tensortui.formats.logs.iree import BufferViews
from tensortui.formats.logs.memref import Memrefs
from tensortui.formats.logs.onnx_runtime import NodeDumps
from tensortui.formats.logs.paddle import Banners
from tensortui.formats.logs.prints import Prints
from tensortui.formats.logs.reader import LOST_NOTE, Log, Reader
from tensortui.formats.logs.sdcpp import IndexedElements
from tensortui.formats.logs.text import CHUNK_BYTES, LINE_BYTES, chunks
from tensortui.formats.logs.triton import DevicePrints
from tensortui.formats.logs.vector import Vectors
from tensortui.formats.logs.vulkan import CheckResults
from tensortui.storage.files import File

READERS: tuple[type[Reader], ...] = (
    DebugLines,
    Memrefs,
    Vectors,
    Banners,
    Arrays,
    ProblemSizes,
    Tiles,
    WarpAccumulators,
    ThreadLines,
    EvalCallbacks,
    CuteTensors,
    BufferViews,
    DevicePrints,
    IndexedElements,
    CheckResults,
    NodeDumps,
    Prints,  # after those whose rows it would take for lists
    OpLines,  # last, so that its lines do not renumber the tensors that have values
)

_DECIMAL_COMMA = re.compile(rb"[ \t](-?\d+,\d{4,6})[\s,]")
_TEXT_BYTES = bytes(range(32, 256)) + b"\a\b\t\n\f\r\x1b"


def read(file: File, head: bytes, progress: Progress = SILENT) -> Contents | None:
    """None for a binary file, and for a text file without a record."""
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        _refuse_utf16(file)
    if _is_binary(head) or _is_binary(file.read(0, CHUNK_BYTES)):
        return None
    log = Log(file)
    readers = [reader(log) for reader in READERS]
    large = file.size > LINE_BYTES
    if large:
        progress.begin(f"indexing {os.path.basename(file.path)}", file.size)
    for chunk in chunks(file):
        progress.advance(chunk.extent.size if large else 0)
        for reader in readers:
            reader.feed(chunk)
    for reader in readers:
        reader.finish()
    _refuse_decimal_commas(log)
    if cut := is_cut(log):
        log.notes.append("the log is cut off; what it lacks is unknown")
    broke_off = crash(log) or (f"{file.path} breaks off within a tensor" if cut else None)
    if not (log.tensors or log.notes or log.problems or broke_off):
        return None
    order = np.argsort(log.positions, kind="stable")
    tensors = [log.tensors[at] for at in order]
    alone = log.one_print and len(tensors) == 1 and tensors[0].nameless
    found = Contents(Kind.LOG, tensors, log.problems, log.notes, is_text=alone, broke_off=broke_off)
    found.prints = frozenset(log.prints)
    return found


def _refuse_decimal_commas(log: Log) -> None:
    """Such values would otherwise be unknown, and unknown values cannot differ."""
    lost = (at for at, tensor in enumerate(log.tensors) if LOST_NOTE in tensor.notes)
    for at in islice(lost, 20):
        if found := _DECIMAL_COMMA.search(log.file.read(log.positions[at], 500)):
            cause = f"{found[1].decode()} has a decimal comma; run the program with LC_ALL=C"
            return log.reject(log.tensors[at].line or 0, FormatError(cause))
    return None


def _is_binary(start: bytes) -> bool:
    """A tenth of random bytes are control characters. A memref of i8 may be full of them too."""
    return len(start.translate(None, _TEXT_BYTES)) * 32 > len(start) and b"Memref " not in start


def _refuse_utf16(file: File) -> None:
    """Other UTF-16 text is merely no tensor file."""
    text = file.read(0, LINE_BYTES).decode("utf-16", "replace").encode()
    headers = (reader.header for reader in READERS if reader is not BufferViews)
    if file.path.endswith(".log") or b"xf32=" in text or any(h.search(text) for h in headers):
        raise FormatError(
            "is UTF-16 text, as PowerShell's > writes it. "
            "Save it as UTF-8, or redirect with | Out-File -Encoding utf8"
        )
