"""Bounded samples, for choices that must cost the same at any tensor size."""

import numpy as np

from tensortui.core.boxes import Box, Shape
from tensortui.core.dtypes import Floats, widen
from tensortui.core.tensor import Tensor

FEWEST = 4  # elements known on both sides, for a distance to mean anything
SHORTEST_ROW = 16  # shorter rows are measured as one


def sample_box(shape: Shape, budget: int = 4096, width: int = 512) -> Box:
    """The start of rows that are spread over the tensor, from the first one on."""
    box: list[range] = []
    for extent in reversed(shape):
        count = max(1, min(extent, budget if box else width))
        step = max(1, (extent - 1) // max(1, count - 1)) if box else 1
        box.append(range(extent)[::step][:count])
        budget //= count
    return tuple(reversed(box))


def sampled(tensor: Tensor, box: Box) -> Floats:
    """As f64, with NaN for whatever is unknown."""
    return widen(tensor.read(box).filled())


def distance(ref: Floats, test: Floats) -> float | None:
    """0 for rows that point the same way, about 1.4 for unrelated ones; blind to scale."""
    usable = np.isfinite(ref) & np.isfinite(test)
    if np.count_nonzero(usable) < FEWEST:
        return None
    width = ref.shape[-1] if ref.shape[-1] >= SHORTEST_ROW else ref.size
    a, b = (_unit_rows(np.where(usable, side, 0.0).reshape(-1, width)) for side in (ref, test))
    live = (a != 0).any(1) | (b != 0).any(1)
    return float(np.linalg.norm(a - b, axis=1)[live].mean()) if live.any() else 0.0


def _unit_rows(rows: Floats) -> Floats:
    rows = rows / np.maximum(np.abs(rows).max(1, keepdims=True), 1e-300)
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300))
