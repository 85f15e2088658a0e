"""What a failed assertion shows besides the report: a small map, and the worst elements."""

from math import prod

import numpy as np

from tensortui.core.boxes import Index, flat_span, point, unravel
from tensortui.core.dtypes import Array, difference
from tensortui.judge.verdict import Judged
from tensortui.measure.search import Search
from tensortui.render.numbers import in_full

_LINES, _COLUMNS = 8, 64
_SHADES = "·░▒▓█"  # no mismatch, then by quarters
_WORST = 5


def mismatch_lines(judged: Judged) -> list[str]:
    """One pass over the rows that may mismatch. Raises ReadError."""
    search = judged.search
    if search is None or not search.ref.size:
        return []
    shape = search.ref.shape
    width = next((extent for extent in reversed(shape) if extent > 1), 1)
    height = prod(shape) // width
    tall, wide = -(-height // _LINES), -(-width // _COLUMNS)
    counts = np.zeros((-(-height // tall), -(-width // wide)), np.int64)
    worst: list[tuple[float, int]] = []
    for box in search.suspect_boxes():
        excess = search.excess(box).ravel()
        wrong, start = np.flatnonzero(excess > 1), flat_span(box, shape).start
        rows, columns = np.divmod(wrong + start, width)
        cells = rows // tall * counts.shape[1] + columns // wide
        counts += np.bincount(cells, minlength=counts.size).reshape(counts.shape)
        top = wrong[np.argsort(-excess[wrong], kind="stable")[:_WORST]]
        worst = sorted([*worst, *((-float(excess[at]), start + int(at)) for at in top)])[:_WORST]
    if not worst:
        return []
    elements = _elements(judged, search, [unravel(at, shape) for _, at in worst])
    if search.ref.size <= _WORST:
        return elements
    title = f"mismatches in {list(shape)}, {tall:,} × {wide:,} to a cell (· none, █ over 3/4):"
    return [title, *_map(counts, (height, width), (tall, wide)), "", *elements]


def _map(counts: Array, extents: tuple[int, int], cell: tuple[int, int]) -> list[str]:
    heights, widths = (
        np.minimum(step, extent - step * np.arange(bins))
        for bins, extent, step in zip(counts.shape, extents, cell, strict=True)
    )
    shades = np.ceil(counts / np.outer(heights, widths) * (len(_SHADES) - 1)).astype(int)
    margin, last = len(str(extents[0])), str(extents[1] - 1)
    ruler = "0" + last.rjust(len(widths) - 1) * (len(widths) > len(last) + 1)
    rows = (
        f"  {number * cell[0]:>{margin}} {''.join(_SHADES[shade] for shade in row)}"
        for number, row in enumerate(shades)
    )
    return [f"  {'':>{margin}} {ruler}", *rows]


def _elements(judged: Judged, search: Search, indices: list[Index]) -> list[str]:
    table = [["worst elements", "ref", "test", "test - ref"]]
    for index in indices:
        ref, test = (
            side.read(point(index)).values.reshape(()) for side in (search.ref, search.test)
        )
        where = f"  {list(judged.aligned.ref_index(index))}"
        table.append([where, in_full(ref), in_full(test), f"{float(difference(ref, test)):+.3g}"])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])
        for first, *rest in table
    ]
