"""What the panes draw of each element: both sides, and how badly they mismatch.

It is a lazy tensor of records, so a slice or a transpose of it keeps these together.
"""

import numpy as np

from tensortui.core.boxes import Box, box_shape
from tensortui.core.dtypes import Array
from tensortui.core.source import Block, Source
from tensortui.core.tensor import Tensor
from tensortui.measure.threshold import Threshold
from tensortui.render.geometry import Grid, Page

GRADES = 1, 2, 8  # times the threshold. An element's grade counts those that it is over.


def elements(sides: dict[str, Tensor], threshold: Threshold | None = None) -> Tensor:
    """Of one side or more. Fields: `SIDE`, `SIDE_known`, `grade`, `masked` and `left_out`."""
    return Tensor("", "", next(iter(sides.values())).shape, _Records(sides, threshold))


def read_page(tensor: Tensor, grid: Grid, page: Page) -> list[Array]:
    """The records of each line."""
    records = np.concatenate([tensor.read(box).values.ravel() for box in grid.boxes(page)])
    lengths = [len(grid.positions(line, page.left)) for line in page.lines]
    return np.split(records, np.cumsum(lengths)[:-1])


class _Records(Source):
    def __init__(self, sides: dict[str, Tensor], threshold: Threshold | None) -> None:
        self.sides = sides
        self.threshold = threshold
        values = [(side, tensor.source.dtype) for side, tensor in sides.items()]
        flags = [(name, bool) for name in (*(f"{s}_known" for s in sides), "masked", "left_out")]
        self.dtype = np.dtype([*values, *flags, ("grade", np.int8)], align=True)

    def read(self, box: Box) -> Block:
        records = np.zeros(box_shape(box), self.dtype)
        blocks = {side: tensor.read(box) for side, tensor in self.sides.items()}
        for side, block in blocks.items():
            records[side], records[f"{side}_known"] = block.values, block.known_mask()
            if side != "baseline":  # what one side lacks is not compared
                records["left_out"] |= ~block.known_mask()
            if self.sides[side].masked and self.sides[side].source.complete:  # its values are there
                records["masked"] |= ~block.known_mask()
                records[f"{side}_known"] = True
        if self.threshold:
            excess = self.threshold.excess(blocks["ref"], blocks["test"], box)
            records["grade"] = np.searchsorted(GRADES, excess)
        return Block(records)
