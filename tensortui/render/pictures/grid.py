"""How a box of any rank is laid out in cells.

The leading axes run down and the others across, and each axis is cut into bins of its own. So a
fault at one index of any axis, a head or a token, never smears over the whole picture.
"""

from dataclasses import dataclass
from functools import cached_property
from math import prod

from tensortui.core.boxes import Box, Index, Shape, box_shape, ravel, unravel

_ENOUGH = 16  # bins on an axis, to show where on it a fault lies
_WIDEST, _TALLEST = 6, 3  # a cell, in characters
_ZOOM = 4


@dataclass(frozen=True)
class MapGrid:
    box: Box  # nonempty
    steps: Shape  # elements per bin
    columns: int
    down: tuple[int, ...]  # axes; those of one element are in neither
    across: tuple[int, ...]  # a vector wraps, so its axis is in both
    gutter: int  # characters, as are the next two
    width: int
    height: int

    @cached_property
    def bins(self) -> Shape:
        return tuple(_ceil(len(r), step) for r, step in zip(self.box, self.steps, strict=True))

    @property
    def rows(self) -> int:
        return _ceil(prod(self.bins), self.columns)

    @property
    def wraps(self) -> bool:
        return bool(self.down) and self.down == self.across

    def cell_of(self, index: Index) -> int:
        """Cells are numbered in reading order."""
        places = zip(index, self.box, self.steps, strict=True)
        return ravel([(at - r.start) // step for at, r, step in places], self.bins)

    def box_of(self, cell: int) -> Box:
        places = zip(unravel(cell, self.bins), self.box, self.steps, strict=True)
        return tuple(r[at * step : (at + 1) * step] for at, r, step in places)

    def moved(self, index: Index, down: int, right: int) -> Index:
        row, column = divmod(self.cell_of(index), self.columns)
        row = max(0, min(row + down, self.rows - 1))
        column = max(0, min(column + right, self.columns - 1))
        cell = min(row * self.columns + column, prod(self.bins) - 1)
        return tuple(r.start for r in self.box_of(cell))

    def zoomed(self, index: Index) -> Box:
        """A smaller box around an element, unless each cell is one element already."""
        box = []
        for r, at, step, bins in zip(self.box, index, self.steps, self.bins, strict=True):
            count = min(len(r), bins * _ceil(step, _ZOOM))
            start = max(r.start, min(at - count // 2, r.stop - count))
            box.append(range(start, start + count))
        return tuple(box)


def lay_out(box: Box, width: int, height: int) -> MapGrid:
    """The grid within this many characters that tells most about every axis."""
    axes = tuple(axis for axis, r in enumerate(box) if len(r) > 1)
    if len(axes) < 2:
        return _wrapped(box, axes, width, height)
    splits = reversed(range(1, len(axes)))  # a tie goes to the last axis alone across
    return max((_nested(box, axes[:at], axes[at:], width, height) for at in splits), key=_merit)


def _merit(grid: MapGrid) -> tuple[float, int]:
    resolved = [min(1, n / min(len(r), _ENOUGH)) for n, r in zip(grid.bins, grid.box, strict=True)]
    return prod(resolved), prod(grid.bins).bit_length() // 2


def _nested(
    box: Box, down: tuple[int, ...], across: tuple[int, ...], width: int, height: int
) -> MapGrid:
    gutter = _gutter(box, down, width)
    extents, width = box_shape(box), max(1, width - gutter)
    chosen = _steps(extents, down, height) | _steps(extents, across, width)
    steps = tuple(chosen.get(axis, 1) for axis in range(len(box)))
    columns = prod(_ceil(extents[axis], steps[axis]) for axis in across)
    return MapGrid(box, steps, columns, down, across, gutter, width, height)


def _wrapped(box: Box, axes: tuple[int, ...], width: int, height: int) -> MapGrid:
    gutter, size = _gutter(box, axes, width), prod(box_shape(box))
    width = max(1, width - gutter)
    columns = 1 << (width.bit_length() - 1)  # tiles and heads are powers of two, and line up
    while columns > 16 and size <= columns // 2 * (height // 2):
        columns //= 2
    step = _ceil(size, columns * height)
    steps = tuple(step if axis in axes else 1 for axis in range(len(box)))
    return MapGrid(box, steps, min(columns, size), axes, axes, gutter, width, height)


def _steps(extents: Shape, axes: tuple[int, ...], room: int) -> dict[int, int]:
    """The shortest axis gets its bins first: one for each index, if the others have room."""
    steps, waiting = {}, sorted(axes, key=extents.__getitem__)
    while waiting:
        axis = waiting.pop(0)
        share = int(room ** (1 / (len(waiting) + 1)) + 1e-9)
        if not waiting and len(axes) > 1 and room > 3:
            share -= 1  # for the line between groups
        elif waiting and extents[axis] <= min(2 * _ENOUGH, room / 2.5 ** len(waiting)):
            share = extents[axis]
        steps[axis] = _ceil(extents[axis], max(1, share))
        room //= _ceil(extents[axis], steps[axis])
    return steps


def _gutter(box: Box, down: tuple[int, ...], width: int) -> int:
    """For an index per axis, or as many as fit."""
    return min(width // 3, 1 + sum(len(str(box[axis].stop)) + 1 for axis in down))


def spacing(grid: MapGrid, across: bool) -> tuple[int, int]:
    """Characters per cell, and cells between two dividing lines (0: there are none)."""
    axes, count = (grid.across, grid.columns) if across else (grid.down, grid.rows)
    room, most = (grid.width, _WIDEST) if across else (grid.height, _TALLEST)
    groups = grid.bins[axes[0]] if len(axes) > 1 else 1
    divided = 1 < groups < count and count + groups - 1 <= room
    size = max(1, min(most, (room - (groups - 1) * divided) // count))
    return size, count // groups if divided else 0


def _ceil(total: int, part: int) -> int:
    return -(-total // part)
