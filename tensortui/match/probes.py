"""A few hundred values of each tensor, from which likeness is estimated for all pairs at once."""

from dataclasses import dataclass

import numpy as np

from tensortui.core.boxes import Box, whole
from tensortui.core.dtypes import Array, widen
from tensortui.core.errors import ReadError
from tensortui.core.progress import Progress
from tensortui.core.tensor import Tensor
from tensortui.core.views import reshape, squeezed

LENGTH = 384  # a multiple of the usual head sizes
FAR = 2.0  # no two probes are further apart
_EDGE = 3  # logs print this many elements at each end of an axis
_OTHER_LENGTH = 0.1  # added to the distance, so that a tensor of the same size wins
_SCALE_WEIGHT = 0.1  # a scaled copy is near enough to be a bug, but loses to a true copy
_FEW = 64  # with fewer values, chance brings probes closer


@dataclass(frozen=True)
class Probes:
    """One row per tensor, in execution order. Of byte-identical aliases only the first is here."""

    tensors: list[Tensor]
    start: Array  # the first row's start: survives a reshape, and padding at the end
    end: Array  # the last row's end: survives an extra first token, and keeping only the last
    grid: Array  # a grid over all of it, its axes sorted by extent: survives a transpose
    ordered: Array  # `start` and `end`, sorted: survives any order within a row
    log_rms: Array
    values: Array  # how many the probes hold
    size: Array
    row: Array  # elements per token
    extents: Array  # a hash of the sorted shape
    unread: dict[str, ReadError]  # by name; these have no row

    def distances(self, ours: slice, other: "Probes", theirs: slice) -> Array:
        """0 for the same values, 1 or more for what chance explains, FAR for unfitting shapes."""

        def apart(a: Array, b: Array) -> Array:
            return np.asarray(np.sqrt(np.maximum(0, 2 - 2 * (a[ours] @ b[theirs].T))))

        def same(a: Array, b: Array) -> Array:
            return np.asarray(a[ours, None] == b[theirs])

        start, end = apart(self.start, other.start), apart(self.end, other.end)
        nearer = np.minimum(start, end)
        found = (start + end + 2 * nearer) / 4  # a bug often spares the first token
        grid = np.where(same(self.extents, other.extents), apart(self.grid, other.grid), FAR)
        found = np.where(same(self.size, other.size), np.minimum(found, grid), FAR)
        rows = same(self.row, other.row) | same(self.row, other.size) | same(self.size, other.row)
        found = np.where(rows, np.minimum(found, nearer + _OTHER_LENGTH), found)
        ratio = np.abs(self.log_rms[ours, None] - other.log_rms[theirs])
        fewest = np.clip(np.minimum(self.values[ours, None], other.values[theirs]), 1, _FEW)
        found = found * (_FEW / fewest) + _SCALE_WEIGHT * np.minimum(ratio, 2)
        return np.asarray(np.where(fewest < 3, FAR, np.minimum(found, FAR)))


def row_length(tensor: Tensor) -> int:
    shape = squeezed(tensor.shape)
    return tensor.size // shape[0] if len(shape) > 1 and shape[0] else tensor.size


def fit(ref: Tensor, test: Tensor) -> bool:
    """Whether the two could be the same tensor, if for another number of tokens."""
    return bool({ref.size, row_length(ref)} & {test.size, row_length(test)})


def probe_sides(refs: list[Tensor], tests: list[Tensor], progress: Progress) -> list[Probes]:
    printed = any(2 * sum(t.source.complete for t in side) < len(side) for side in (refs, tests))
    progress.begin("pairing", len(refs) + len(tests))
    sides = [_read_side(side, printed, progress) for side in (refs, tests)]
    if printed:  # keep the places that the log knows, on both sides
        for _, raw, _ in sides:
            unknown = 2 * np.isnan(raw).sum(0) > len(raw)
            for _, other, _ in sides:
                other[:, unknown] = np.nan
    return [_probes(*side) for side in sides]


def _read_side(
    tensors: list[Tensor], printed: bool, progress: Progress
) -> tuple[list[Tensor], Array, dict[str, ReadError]]:
    unread = {}
    raw = np.full((len(tensors), 3, LENGTH), np.nan, np.float32)
    kept: dict[tuple[int, int | str], Tensor] = {}
    for tensor in tensors:
        progress.advance(1)
        if not tensor.size:
            continue
        try:
            start, end, grid = _corners(tensor) if printed else _parts(tensor)
        except ReadError as error:
            unread[tensor.name] = error
            continue
        out = raw[len(kept)]
        with np.errstate(over="ignore"):
            out[:] = np.nan
            out[0, : len(start)], out[1, : len(end)], out[2, : len(grid)] = start, end, grid
        blank = not np.any(np.abs(out) > 0)  # a bug makes many tensors all zeros or NaN
        kept.setdefault((tensor.size, tensor.name if blank else hash(out[:2].tobytes())), tensor)
    return list(kept.values()), raw[: len(kept)], unread


def _read(tensor: Tensor, box: Box) -> Array:
    return widen(tensor.read(box).filled())


def _parts(tensor: Tensor) -> tuple[Array, Array, Array]:
    size, row = tensor.size, row_length(tensor)
    count = min(row if row >= _FEW // 2 else size, LENGTH)
    flat = reshape(tensor, (size,))
    start, end = _read(flat, (range(count),)), _read(flat, (range(size - count, size),))
    axes = sorted(range(tensor.ndim), key=tensor.shape.__getitem__)
    box, budget = list(whole(tensor.shape)), LENGTH
    for done, axis in enumerate(axes):
        count = min(tensor.shape[axis], int(budget ** (1 / (len(axes) - done))))
        step = tensor.shape[axis] // count
        box[axis] = box[axis][step // 2 :: step][:count]
        budget //= count
    return start, end[::-1], _read(tensor, tuple(box)).transpose(axes).ravel()


def _corners(tensor: Tensor) -> tuple[Array, Array, Array]:
    """What a log that elides the grid still shows."""
    row = row_length(tensor)
    table = reshape(tensor, (tensor.size // row, row))
    (rows, columns), first, last = whole(table.shape), slice(_EDGE), slice(-_EDGE, None)
    start, end = (
        np.hstack([_read(table, (rows[part], columns[side])) for side in (first, last)]).ravel()
        for part in (first, last)
    )
    return start, end[::-1], np.concatenate([start, end])


def _probes(tensors: list[Tensor], raw: Array, unread: dict[str, ReadError]) -> Probes:
    usable = np.isfinite(raw)
    counts = np.maximum(usable.sum(2, keepdims=True), 1).astype(np.float32)
    raw[~usable] = 0
    peak = np.maximum(np.abs(raw).max((1, 2), keepdims=True, initial=0), 1e-30)
    raw /= peak
    squares = np.square(raw[:, :2]).sum((1, 2)) / counts[:, :2].sum((1, 2))
    ordered = _unit(np.sort(raw[:, :2], axis=2).reshape(len(raw), 2 * LENGTH))
    # A few huge channels are the same in many tensors, and would make them all look alike.
    raw = np.arcsinh(raw / np.maximum(np.abs(raw).sum(2, keepdims=True) / counts, 1e-30))
    # Centred, or any two tensors without negative values would look alike.
    raw -= raw.sum(2, keepdims=True) / counts
    raw[~usable] = 0
    return Probes(
        tensors,
        _unit(raw[:, 0]),
        _unit(raw[:, 1]),
        _unit(raw[:, 2]),
        ordered,
        log_rms=np.log(np.maximum(squares, 1e-30)) / 2 + np.log(peak.ravel()),
        values=counts.max((1, 2), initial=1),
        size=np.array([tensor.size for tensor in tensors]),
        row=np.array([row_length(tensor) for tensor in tensors]),
        extents=np.array([hash(tuple(sorted(squeezed(tensor.shape)))) for tensor in tensors]),
        unread=unread,
    )


def _unit(rows: Array) -> Array:
    """A constant row becomes zeros, which are near nothing."""
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(np.where(norms > 1e-6, rows / np.maximum(norms, 1e-6), 0))
