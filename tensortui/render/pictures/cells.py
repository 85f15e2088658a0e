"""The worst of each cell of a map, so that one bad element among millions shows."""

from typing import Any, NamedTuple

import numpy as np

from tensortui.core.boxes import Box, Index, box_shape, unravel
from tensortui.core.dtypes import Array, Floats, Mask
from tensortui.core.progress import Progress
from tensortui.render.pictures.grid import MapGrid
from tensortui.render.pictures.pictured import Pictured


class MapCells(NamedTuple):
    """The arrays are flat, in reading order."""

    grid: MapGrid
    heat: Floats
    known: Mask
    nonfinite: Mask


def measure_cells(pictured: Pictured, grid: MapGrid, progress: Progress) -> MapCells:
    heat, nonfinite = np.zeros(grid.bins), np.zeros(grid.bins, bool)
    # A log is read wherever it may be known, since that is part of the picture.
    known = np.full(grid.bins, pictured.complete)
    for reading in pictured.read(pictured.tiles(grid.box, mismatching=pictured.complete), progress):
        box = reading.box
        _merge(heat, reading.heat, box, grid)
        if reading.nonfinite.any():
            _merge(nonfinite, reading.nonfinite, box, grid)
        if not pictured.complete:
            _merge(known, reading.known, box, grid)
    return MapCells(grid, heat.ravel(), known.ravel(), nonfinite.ravel())


def _merge(cells: Array, block: Array, box: Box, grid: MapGrid) -> None:
    touched: list[Any] = [...]
    for axis in reversed(range(len(box))):
        first, step = box[axis].start - grid.box[axis].start, grid.steps[axis]
        bins = np.arange(first // step, (first + len(box[axis]) - 1) // step + 1)
        if step > 1:
            block = np.maximum.reduceat(block, np.maximum(bins * step - first, 0), axis)
        touched.insert(0, slice(bins[0], bins[-1] + 1))
    part = cells[tuple(touched)]
    np.maximum(part, block, out=part)


def worst_in(pictured: Pictured, tiles: list[Box], progress: Progress) -> Index | None:
    """The first NaN or infinity that mismatches, else the hottest known element."""
    found, worst = None, -1.0
    for reading in pictured.read(tiles, progress):
        part = reading.box
        heat = np.where(reading.known, np.minimum(reading.heat, np.finfo(float).max), -1.0)
        heat = np.where(reading.nonfinite, np.inf, heat)
        if heat.max() > worst:
            within = unravel(int(heat.argmax()), box_shape(part))
            found, worst = tuple(r[at] for r, at in zip(part, within, strict=True)), heat.max()
    return found
