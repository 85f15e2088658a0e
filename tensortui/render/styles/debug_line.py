"""The line that ggml ports print with each dump."""

from collections.abc import Iterator

from tensortui.core.boxes import span_boxes
from tensortui.core.tensor import Tensor
from tensortui.render.styles.words import StyleOptions, printed_name, words


def summary(tensor: Tensor, options: StyleOptions) -> Iterator[str]:
    boxes = span_boxes(tensor.shape, 0, min(4, tensor.size))
    first = "".join(f" {word}" for box in boxes for word in words(tensor.read(box), "%f"))
    yield f"[Debug] {printed_name(tensor)}: {list(tensor.shape)} first4:{first}\n"
