"""A table of plain numbers, as `printf`, `np.savetxt`, pandas or a spreadsheet writes it."""

import codecs
import csv
import io
import os
import re
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from tensortui.core.boxes import row_major_strides
from tensortui.core.dtypes import dtype_name
from tensortui.core.strided import Strided
from tensortui.core.tensor import Rounding, Tensor
from tensortui.formats.contents import EMPTY_CELLS, Contents, Kind, NoTensors
from tensortui.formats.logs.literals import REAL, Literals, Parsed
from tensortui.formats.table_labels import SNIFFED_LINES, Row, without_labels
from tensortui.storage.files import File

EXTENSIONS = (".txt", ".csv", ".tsv")
_NUMBERS = re.compile(rb"(?:%b(?: |\Z))*+" % REAL)
_WORDS = {"true": "1", "false": "0", "∞": "inf", "-∞": "-inf"}
_GROUPED = re.compile(r"-?[1-9]\d{0,2}([.,]\d{3})+")
# Comments, but not a spreadsheet's errors such as `#DIV/0!`.
_IGNORED = re.compile(r'\s*+($|"?#(?![A-Z/0]+[!?]|N/A)|"?sep=|```)')


def read(file: File, name: str, head: bytes) -> Contents | None:
    """Raises NoTensors if the file holds anything else."""
    extension = os.path.splitext(file.path)[1].lower()
    is_pipe = file.path == "-" or file.path.startswith("/dev/fd/")
    if not file.size or not (extension in EXTENSIONS or is_pipe):
        return None
    wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # Excel's "Unicode text"
    text = io.TextIOWrapper(file.stream(), "utf-16" if wide else "utf-8-sig", "replace")
    try:
        return _table(file, name, _rows(text, extension == ".txt" or is_pipe))
    except csv.Error as error:
        raise NoTensors(f"is no table of numbers: {error}") from None


def _rows(text: io.TextIOWrapper, is_text: bool) -> Iterator[Row]:
    lines = (each for each in enumerate(text, 1) if not _IGNORED.match(each[1]))
    first = list(islice(lines, SNIFFED_LINES))
    sample = "".join(line[:10_000] for _, line in first)
    delimiter = next((mark for mark in ";\t," if mark in sample), None)
    if delimiter == "," and _has_decimal_commas(sample):
        delimiter = None
    for number, line in chain(first, lines):
        line = line.rstrip("\n").replace("−", "-")
        if delimiter is None or (is_text and delimiter == "\t"):
            cells = line.split()
        else:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            cells = [cell.strip() for cell in cells]
        if "," in line and (delimiter != "," or '"' in line):
            cells = [_with_point(number, cell, sample) for cell in cells]
        yield number, cells


def _has_decimal_commas(sample: str) -> bool:
    """`0,5 1,25`, or `-0,0312` alone on its line: whole numbers do not look like that."""
    words = sample.split()
    if not all(re.fullmatch(r"-?\d+(,\d+)?([eE][-+]?\d+)?|(?i:-?nan|-?inf)", w) for w in words):
        return False
    return len(words) > len(sample.splitlines()) or bool(re.search(r"(?m)^-0,|,0\d", sample))


def _with_point(line: int, cell: str, sample: str) -> str:
    if "," in cell and "." in sample and _GROUPED.match(cell):
        raise NoTensors(f"line {line} has {cell!r}; save it without thousands separators")
    return cell.replace(",", ".")


def _table(file: File, name: str, rows: Iterator[Row]) -> Contents | None:
    literals, empty, lengths = Literals(), list[int](), list[tuple[int, int]]()
    used_rows = used_columns = 0
    notes: list[str] = []
    for number, cells in without_labels(rows, notes):
        filled = [at for at, cell in enumerate(cells) if cell] if "" in cells else range(len(cells))
        if len(filled) < len(cells):
            empty += [literals.count + at for at, cell in enumerate(cells) if not cell]
        literals.extend(_numbers(number, [cell or "0" for cell in cells]))
        lengths.append((number, len(cells)))
        if filled or cells == [""]:  # our own export writes `""` for an unknown element
            used_rows = len(lengths)
            used_columns = max(used_columns, filled[-1] + 1 if filled else 1)
    if not used_rows:
        return None
    width = lengths[0][1]
    wrapped = lengths[used_rows - 1][1] < width
    for number, length in lengths[: used_rows - wrapped]:
        if length != width:
            raise NoTensors(f"line {number} has {length} numbers, and the first row has {width}")
    values, known = literals.array(), np.ones(literals.count, bool)
    known[empty] = False
    if wrapped:
        count = sum(length for _, length in lengths[:used_rows])
        keep = np.arange(count).reshape(-1, 1)
        ends = np.cumsum([length for _, length in lengths[:used_rows]]) - 1
        if not known[ends[:-1]].any():  # a comma after every number, as in C
            keep = np.delete(keep, ends[~known[ends]], axis=0)
        notes.append("its last row is shorter, so it is read as one flat list")
    else:
        keep = np.arange(used_rows * width).reshape(-1, width)[:, :used_columns]
        # A spreadsheet may save empty rows and columns after its last cell. Beside other empty
        # cells, they are unknown elements too.
        if not known[keep].all() and len(values) == len(lengths) * width:
            keep = np.arange(len(values)).reshape(-1, width)
    values, known = values[keep].ravel(), known[keep].ravel()
    notes += [] if known.all() else [EMPTY_CELLS]
    shape = (keep.size,) if 1 in keep.shape else keep.shape
    floats = values.dtype.kind == "f"
    tensor = Tensor(
        name,
        "f32" if floats else dtype_name(values.dtype),
        shape,
        Strided(Parsed(values, known), row_major_strides(shape)),
        path=file.path,
        notes=tuple(notes),
        rounding=literals.rounding() if floats else Rounding(),
    )
    return Contents(Kind.TENSOR, [tensor], is_text=True)


def _numbers(line: int, cells: list[str]) -> list[bytes]:
    text = " ".join(cells).encode()
    if _NUMBERS.fullmatch(text) and len(words := text.split()) == len(cells):
        return words
    words = [_WORDS.get(cell.lower(), cell).encode() for cell in cells]
    for cell, word in zip(cells, words, strict=True):
        if not re.fullmatch(REAL, word):
            raise NoTensors(
                f"line {line} has {cell[:40]!r}, which is no number. "
                "If that is a title, start the line with #"
            )
    return words
