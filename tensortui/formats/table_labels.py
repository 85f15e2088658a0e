"""The header row and the index column of a table, which are not among its values."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from tensortui.formats.contents import NoTensors
from tensortui.formats.logs.literals import REAL

Row = tuple[int, list[str]]  # with the number of its line

SNIFFED_LINES = 50
_INDEX = re.compile(r"(?i)|i|idx|index|row|unnamed: 0")
_TRAINING = re.compile(
    r"(?i)(?<![a-z])(step|epoch|iter(ation)?|loss|lr|acc(uracy)?|time|ms|seconds)s?(?![a-z])"
)
_FLOAT = re.compile(r"(?i)|.*[.e].*|-?inf|nan")  # pandas writes 1 as `1.0`


def without_labels(rows: Iterator[Row], notes: list[str]) -> Iterator[Row]:
    """Below a header, an empty cell is NaN: that is how pandas writes it."""
    first = list(islice(rows, SNIFFED_LINES))
    if len(first) < 2 or not _is_header(first[0][1], [cells for _, cells in first[1:]]):
        if len(first) > 2 and _is_index([cells for _, cells in first]):
            notes.append("its first column counts the rows, and is left out")
            return _without_count(chain(first, rows))
        return chain(first, rows)
    number, header = first[0]
    if training := next(filter(_TRAINING.search, header), None):
        raise NoTensors(
            f"line {number} has the column {training[:40]!r}, as a training log does. "
            "If it is a tensor, start that line with #"
        )
    notes.append(f"line {number} is taken for a header")
    width = max(at + 1 for at, cell in enumerate(header) if cell)
    start = int(width > 1 and bool(_INDEX.fullmatch(header[0])))
    return _below_header(chain(first[1:], rows), start, width)


def _is_header(cells: list[str], below: list[list[str]]) -> bool:
    named = list(cells)
    while named and not named[-1]:
        named.pop()
    if not named or len(below[0]) != len(cells) or not all(named[1:]):
        return False
    if named[1:] == _counting_to(len(named) - 1) and len(named) > 1 and _INDEX.fullmatch(named[0]):
        return True
    if named == _counting_to(len(named)):
        return len(named) > 1 and _are_floats(below)
    return not any(map(_is_value, named)) and any(map(_is_value, below[0]))


def _is_value(cell: str) -> bool:
    """Also a spreadsheet's error, and a number in a spelling that we refuse."""
    is_word = cell.lower() in ("true", "false", "∞", "-∞") or cell.startswith("#")
    return is_word or bool(re.match(r"[-+.(]*\d", cell) or re.fullmatch(REAL, cell.encode()))


def _is_index(rows: list[list[str]]) -> bool:
    counts = [cells[0] for cells in rows if len(cells) > 1] == _counting_to(len(rows))
    return counts and _are_floats([cells[1:] for cells in rows])


def _counting_to(count: int) -> list[str]:
    return list(map(str, range(count)))


def _are_floats(rows: list[list[str]]) -> bool:
    return any(map(any, rows)) and all(map(_FLOAT.fullmatch, chain.from_iterable(rows)))


def _without_count(rows: Iterator[Row]) -> Iterator[Row]:
    for at, (number, cells) in enumerate(rows):
        if any(cells) and cells[0] != str(at):
            raise NoTensors(f"its first column counts the rows only until line {number}")
        yield number, cells[1:]


def _below_header(rows: Iterator[Row], start: int, width: int) -> Iterator[Row]:
    blank: list[Row] = []  # a spreadsheet may save empty rows after its last
    for number, cells in rows:
        if len(cells) < width or any(cells[width:]):
            raise NoTensors(f"line {number} has {len(cells)} cells, and the header has {width}")
        blank.append((number, [cell or "nan" for cell in cells[start:width]]))
        if any(cells):
            yield from blank
            blank = []
