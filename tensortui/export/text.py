"""The text formats. A float has the digits of its f64, so it is exact in whatever reads it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from math import prod

import numpy as np

from tensortui.core.boxes import Box, Shape
from tensortui.core.dtypes import DType, dtype_name, is_integer, widen
from tensortui.core.dump import Dump
from tensortui.core.source import Block
from tensortui.export.derived import derived
from tensortui.export.values import F64, Values
from tensortui.render.json_report import values_json
from tensortui.render.styles import STYLES, StyleOptions
from tensortui.render.styles.words import WORDS_PER_READ


def csv_text(values: Values) -> Iterator[str]:
    shape = values.tensor.shape or (1,)
    unknown = '""' if shape[-1] == 1 else ""  # readers skip a blank line

    def words(block: Block) -> list[str]:
        return [unknown if n is None else repr(n) for n in block.numbers()]

    yield from _rows(map(words, _exact_blocks(values)), shape, ",", lambda closed: "\n")
    yield "\n" if values.tensor.size else ""


def json_text(values: Values) -> Iterator[str]:
    """The object that `show --json` prints."""
    return values_json([(values.tensor, _exact_blocks(values))], lambda: Dump("", {}))


def memref_text(values: Values) -> Iterator[str]:
    tensor = values.tensor

    def filled(box: Box) -> Block:
        block = tensor.read(box)
        values.progress.advance(block.values.size)
        return Block(block.filled().astype(dtype))

    dtype = values.dtype_with_nan()
    source = derived(tensor.name, dtype, tensor.shape, filled).source
    return STYLES["mlir"](replace(tensor, source=source), StyleOptions())


def mlir_text(values: Values) -> Iterator[str]:
    shape, dtype = values.tensor.shape, values.dtype_with_nan()
    dtype = F64 if dtype.itemsize > F64.itemsize else dtype

    def row_break(closed: int) -> str:
        return f"{']' * closed},\n{' ' * (2 + len(shape) - closed)}{'[' * closed}"

    yield "%cst = arith.constant dense<"
    if values.tensor.size:
        yield "\n  " * (len(shape) > 1) + "[" * len(shape)
        literals = map(_mlir_literals, values.blocks(dtype, WORDS_PER_READ))
        yield from _rows(literals, shape or (1,), ", ", row_break)
        yield "]" * len(shape)
    yield f"> : tensor<{'x'.join([*map(str, shape), _mlir_type(dtype)])}>\n"


def _mlir_literals(block: Block) -> list[str]:
    values = block.filled()
    if is_integer(values.dtype):
        return [str(number).lower() for number in values.tolist()]
    wide, bits = widen(values), values.view(f"u{values.itemsize}")
    # A float literal needs a point, and only its bits can spell NaN or an infinity.
    words = [w if "." in w else w.replace("e", ".0e") for w in map(repr, wide.tolist())]
    for at in np.flatnonzero(~np.isfinite(wide)):
        words[at] = f"0x{int(bits[at]):0{2 * values.itemsize}X}"
    return words


def _mlir_type(dtype: DType) -> str:
    name = dtype_name(dtype)
    if name.startswith(("f8", "f4")):
        return name[:2] + name[2:].upper()
    return "i1" if name == "bool" else name.replace("u", "i")  # `arith` wants signless integers


def _exact_blocks(values: Values) -> Iterator[Block]:
    dtype = values.tensor.source.dtype
    return values.blocks(dtype if is_integer(dtype) else F64, WORDS_PER_READ)


def _rows(
    blocks: Iterator[list[str]], shape: Shape, comma: str, row_break: Callable[[int], str]
) -> Iterator[str]:
    """The words joined; `row_break` is told how many axes end there."""
    sizes, position = [prod(shape[axis:]) for axis in range(len(shape))], 0
    for words in blocks:
        at = 0
        while at < len(words):
            piece = words[at : at + shape[-1] - position % shape[-1]]
            closed = sum(position % size == 0 for size in sizes)
            yield ("" if not position else row_break(closed) if closed else comma)
            yield comma.join(piece)
            at, position = at + len(piece), position + len(piece)
