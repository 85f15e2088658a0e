"""CUTLASS's fused-attention macros. Rows and tiles with no known value are left out."""

from collections.abc import Iterator
from itertools import product
from math import prod

from tensortui.core.boxes import Box, split, whole
from tensortui.core.tensor import Tensor
from tensortui.core.views import reshape
from tensortui.render.styles.words import (
    UNKNOWN,
    WORDS_PER_READ,
    StyleOptions,
    printed_name,
    words,
)


def fragments(tensor: Tensor, options: StyleOptions) -> Iterator[str]:
    yield f"printing {printed_name(tensor)} (len={tensor.size})\n"
    for _, left, [row] in _cells(reshape(tensor, (1, tensor.size)), 1, 8, "%f"):
        yield f"  [{left}:{left + 8}] - {{{', '.join(row)}}}\n"


def tiles(tensor: Tensor, options: StyleOptions) -> Iterator[str]:
    for top, left, rows in _cells(_as_matrix(tensor), 4, 4, "%f"):
        yield f"{printed_name(tensor)}[{top}:{top + 4}, {left}:{left + 4}]:\n"
        for row in rows + [[]] * (4 - len(rows)):
            yield f"    {', '.join(row + [UNKNOWN] * (4 - len(row)))}\n"


def matrix(tensor: Tensor, options: StyleOptions) -> Iterator[str]:
    previous = None
    for top, left, [row] in _cells(_as_matrix(tensor), 1, 32, "%6.1f"):
        gap, previous = "" if top == previous else "\n", top
        yield f"{gap}mat[{top:3}, {left:3}:{left + 32:3}] {' '.join(row)}\n"


def _as_matrix(tensor: Tensor) -> Tensor:
    return reshape(tensor, (prod(tensor.shape[:-1]), prod(tensor.shape[-1:])))


def _cells(
    matrix: Tensor, height: int, width: int, spec: str
) -> Iterator[tuple[int, int, list[list[str]]]]:
    """The first row, the first column and the words of each cell, in row-major order."""
    rows, columns = matrix.shape

    def elements(cells: Box) -> Box:
        down, across = cells
        return (
            range(down.start * height, min(down.stop * height, rows)),
            range(across.start * width, min(across.stop * width, columns)),
        )

    grid = whole((-(-rows // height), -(-columns // width)))
    limit = WORDS_PER_READ // (height * width)
    for cells in split(grid, limit, lambda cells: matrix.source.may_know(elements(cells))):
        down, across = box = elements(cells)
        texts, pitch = words(matrix.read(box), spec), len(across)
        lines = [texts[at : at + pitch] for at in range(0, len(texts), pitch)]
        for top, left in product(range(0, len(down), height), range(0, pitch, width)):
            cell = [line[left : left + width] for line in lines[top : top + height]]
            if not all(word.endswith(UNKNOWN) for line in cell for word in line):
                yield down[top], across[left], cell
