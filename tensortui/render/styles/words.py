"""What the styles share: their options, and values as C's printf spells them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tensortui.core.boxes import split, whole
from tensortui.core.dtypes import is_integer, widen
from tensortui.core.errors import UsageError
from tensortui.core.names import base_name
from tensortui.core.source import Block
from tensortui.core.tensor import Tensor
from tensortui.core.text import visible

UNKNOWN = "??"  # two characters, since MLIR prints an i8 as one
WORDS_PER_READ = 1 << 14  # values that are turned into text at a time


@dataclass(frozen=True)
class StyleOptions:
    """Both are for the `lines` style."""

    step: int = 1
    per_line: int = 30

    def __post_init__(self) -> None:
        if self.step < 1 or self.per_line < 1:
            raise UsageError("the step and the number of values per line are at least 1")


def printed_name(tensor: Tensor) -> str:
    return visible(base_name(tensor.name))


def words(block: Block, spec: str) -> list[str]:
    """Row-major. The spec is printf's, such as `%g`; with `%d` the values must be integers."""
    values = (block.values if spec == "%d" else widen(block.values)).ravel()
    texts = [spec % value for value in values.tolist()]
    if not is_integer(values.dtype):
        for at in np.flatnonzero(np.isnan(values) & np.signbit(values)):
            texts[at] = "-nan".rjust(len(texts[at]))
    if block.known is not None:
        for at in np.flatnonzero(~block.known):
            texts[at] = UNKNOWN.rjust(len(spec % 0) if spec[1].isdigit() else 0)
    return texts


def row_pieces(tensor: Tensor, spec: str, width: int) -> Iterator[tuple[int, list[str]]]:
    """Every element, in pieces that stay within a row of `width`, each with its flat position."""
    position = 0
    for box in split(whole(tensor.shape), WORDS_PER_READ):
        texts, at = words(tensor.read(box), spec), 0
        while at < len(texts):
            piece = texts[at : at + width - position % width]
            yield position, piece
            at, position = at + len(piece), position + len(piece)
