"""What a pane draws of each element: both sides, and whether they mismatch.

It is a lazy tensor of records, so a slice or a transpose of it keeps the three together.
"""

import numpy as np

from tensortui.core.boxes import Box, box_shape
from tensortui.core.dtypes import Array
from tensortui.core.source import Block, Source
from tensortui.core.tensor import Tensor
from tensortui.measure.threshold import Threshold
from tensortui.render.geometry import Grid, Window


def cells(sides: dict[str, Tensor], threshold: Threshold | None = None) -> Tensor:
    """Of `ref`, `test` or both. The fields are `SIDE`, `SIDE_known` and `mismatch`."""
    return Tensor("", "", next(iter(sides.values())).shape, _Cells(sides, threshold))


def read_page(tensor: Tensor, grid: Grid, window: Window) -> list[Array]:
    """The records of each line."""
    records = np.concatenate([tensor.read(box).values.ravel() for box in grid.boxes(window)])
    lengths = [len(grid.positions(line, window.left)) for line in window.lines]
    return np.split(records, np.cumsum(lengths)[:-1])


class _Cells(Source):
    def __init__(self, sides: dict[str, Tensor], threshold: Threshold | None) -> None:
        self.sides = sides
        self.threshold = threshold
        values = [(side, tensor.source.dtype) for side, tensor in sides.items()]
        flags = [*(f"{side}_known" for side in sides), "mismatch"]
        self.dtype = np.dtype([*values, *((flag, bool) for flag in flags)], align=True)

    def read(self, box: Box) -> Block:
        records = np.zeros(box_shape(box), self.dtype)
        blocks = {side: tensor.read(box) for side, tensor in self.sides.items()}
        for side, block in blocks.items():
            records[side], records[f"{side}_known"] = block.values, block.known_mask()
        if self.threshold:
            records["mismatch"] = self.threshold.mismatches(blocks["ref"], blocks["test"], box)
        return Block(records)
