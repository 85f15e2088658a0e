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


def to_last_row(box: Box, shape: Shape) -> Box:
    """The same box, moved so that it ends with the last row."""
    rows = zip(box[:-1], shape, strict=False)
    return (*(range(n - 1 - r[-1], n, r.step) if r else r for r, n in rows), *box[-1:])


def sampled(tensor: Tensor, box: Box) -> Floats:
    """As f64, with NaN for whatever is unknown."""
    return widen(tensor.read(box).filled())


def distance(ref: Floats, test: Floats) -> float | None:
    """0 for rows that point the same way, about 1.4 for unrelated ones; blind to scale."""
    usable = np.isfinite(ref) & np.isfinite(test)
    if np.count_nonzero(usable) < FEWEST:
        return None
    return between(*(directions(np.where(usable, side, 0.0)) for side in (ref, test)))


def between(ours: Floats, theirs: Floats) -> float:
    """`distance`, for values that `directions` has already made rows of length 1."""
    live, gap = ours.any(1) | theirs.any(1), ours - theirs
    lengths = np.sqrt(np.einsum("ij,ij->i", gap, gap))  # 0 for the dead rows
    return float(lengths.sum()) / max(1, int(np.count_nonzero(live)))


def directions(values: Floats) -> Floats:
    """Finite values as rows of length 1."""
    rows = values.reshape(-1, values.shape[-1] if values.shape[-1] >= SHORTEST_ROW else values.size)
    rows = rows / np.maximum(np.abs(rows).max(1, keepdims=True), 1e-300)
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300))
