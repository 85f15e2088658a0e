"""A tensor as a backend's debug helper would print it, so that it can be diffed against a log.

A style yields pieces of text that carry their own line ends: one line can run to megabytes.
"""

from collections.abc import Callable, Iterator, Mapping

from tensortui.core.tensor import Tensor
from tensortui.render.styles import cutlass, debug_line, memref, paddle
from tensortui.render.styles.words import StyleOptions

__all__ = ["STYLES", "StyleOptions"]

STYLES: Mapping[str, Callable[[Tensor, StyleOptions], Iterator[str]]] = {
    "mlir": memref.memref,
    "lines": paddle.lines,
    "fragments": cutlass.fragments,
    "tiles": cutlass.tiles,
    "matrix": cutlass.matrix,
    "summary": debug_line.summary,
}
