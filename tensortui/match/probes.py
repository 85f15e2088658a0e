"""A few hundred values of each tensor, from which likeness is estimated for many pairs at once."""

import mmap
from dataclasses import dataclass, fields
from functools import lru_cache

import numpy as np

from tensortui.core.boxes import Box, Shape, whole
from tensortui.core.dtypes import Array, widen
from tensortui.core.dump import Problem
from tensortui.core.errors import ReadError
from tensortui.core.progress import Progress
from tensortui.core.tensor import Tensor
from tensortui.core.views import reshape, squeezed
from tensortui.match.pair import Pool, Side
from tensortui.run.nodes import Node

FAR = 2.0  # no two probes are further apart
_LENGTH, _SHORT_LENGTH = 384, 64  # multiples of the usual head sizes
_MANY = 4000  # more tensors than this get short probes, to save memory
_QUANTILES = 8  # so many sorted values are averaged into one
_SMALL = 1 << 14  # reading so many elements at once is cheaper than three reads
_BATCH = 256
_EDGE = 3  # logs print this many elements at each end of an axis
_OTHER_LENGTH = 0.1  # added to the distance, so that a tensor of the same size wins
_SCALE_WEIGHT = 0.1  # a scaled copy is near enough to be a bug, but loses to a true copy
_FEW = 64  # with fewer values, chance brings probes closer


@dataclass(frozen=True)
class Probes:
    """One row per tensor. `start`, `end`, `grid` and `ordered` are unit vectors."""

    place: Array  # in its run
    start: Array  # the first row's start: survives a reshape, and padding at the end
    end: Array  # the last row's end: survives an extra first token, and keeping only the last
    grid: Array  # a grid over all of it, its axes sorted by extent: survives a transpose
    ordered: Array  # `start` and `end`, sorted: survives any order within a row
    log_rms: Array
    values: Array  # how many the probes hold
    length: Array  # of `start` and of `end`
    size: Array
    row: Array  # elements per token
    extents: Array  # a hash of the sorted shape

    def __len__(self) -> int:
        return len(self.place)

    def __getitem__(self, rows: Array) -> "Probes":
        return Probes(*(getattr(self, field.name)[rows] for field in fields(self)))

    def distances(self, other: "Probes") -> Array:
        """0 for the same values, 1 or more for what chance explains, FAR for unfitting shapes."""

        def same(a: Array, b: Array) -> Array:
            return np.asarray(a[:, None] == b)

        start, end = _apart(self.start, other.start), _apart(self.end, other.end)
        if (reshaped := same(self.size, other.size) & ~same(self.length, other.length)).any():
            start = np.where(reshaped, _apart_where_both(self.start, other.start), start)
            end = np.where(reshaped, _apart_where_both(self.end, other.end), end)
        nearer = np.minimum(start, end)
        found = (start + end + 2 * nearer) / 4  # a bug often spares the first token
        grid = np.where(same(self.extents, other.extents), _apart(self.grid, other.grid), FAR)
        found = np.where(same(self.size, other.size), np.minimum(found, grid), FAR)
        rows = same(self.row, other.row) | same(self.row, other.size) | same(self.size, other.row)
        found = np.where(rows, np.minimum(found, nearer + _OTHER_LENGTH), found)
        ratio = np.abs(self.log_rms[:, None] - other.log_rms)
        fewest = np.clip(np.minimum(self.values[:, None], other.values), 1, _FEW)
        found = found * (_FEW / fewest) + _SCALE_WEIGHT * np.minimum(ratio, 2)
        return np.asarray(np.where(fewest < 3, FAR, np.minimum(found, FAR)))

    def distances_in_any_order(self, row: int, other: "Probes") -> Array:
        apart = _apart(self.ordered[row], other.ordered) + np.abs(other.log_rms - self.log_rms[row])
        fits = (other.size == self.size[row]) | (other.row == self.row[row])
        apart += _OTHER_LENGTH * (other.size != self.size[row])
        return np.asarray(np.where(fits, apart, FAR))


def _apart(ours: Array, theirs: Array) -> Array:
    return np.asarray(np.sqrt(np.maximum(0, 2 - 2 * (ours @ theirs.T))))


def _apart_where_both(ours: Array, theirs: Array) -> Array:
    """Over the length of the shorter probe: that of a flat tensor goes on past the first row."""
    squares = ((ours * ours) @ (theirs != 0).T) * ((ours != 0) @ (theirs * theirs).T)
    return np.asarray(np.sqrt(np.maximum(0, 2 - 2 * (ours @ theirs.T) / np.sqrt(squares + 1e-12))))


def row_length(tensor: Tensor) -> int:
    shape = squeezed(tensor.shape)
    return tensor.size // shape[0] if len(shape) > 1 and shape[0] else tensor.size


def fit(ref: Tensor, test: Tensor) -> bool:
    """Whether the two could be the same tensor, if for another number of tokens."""
    return bool({ref.size, row_length(ref)} & {test.size, row_length(test)})


def probe(pool: Pool, wanted: list[list[Node]], progress: Progress) -> list[Probes]:
    """Of those wanted on each side that are free. Notes aliases, blanks and ids in the pool."""
    tensors = [[node.tensor for node in nodes] for nodes in wanted]
    printed = any(2 * sum(t.source.complete for t in side) < len(side) for side in tensors)
    count = sum(map(len, wanted))
    length = _SHORT_LENGTH if printed or count > _MANY else _LENGTH
    progress.begin("pairing", count)
    sides = [
        _read_side(pool, side, nodes, length, printed, progress)
        for side, nodes in zip(pool.sides, wanted, strict=True)
    ]
    if printed:  # keep the places that the log knows, on both sides
        for _, raw in sides:
            unknown = 2 * np.isnan(raw).sum(0) > len(raw)
            for _, other in sides:
                other[:, unknown] = np.nan
    return [_probes(*side) for side in sides]


def _read_side(
    pool: Pool, side: Side, nodes: list[Node], length: int, printed: bool, progress: Progress
) -> tuple[list[Node], Array]:
    # Anonymous pages go back to the system afterwards, where the allocator would keep them.
    pages = mmap.mmap(-1, max(1, len(nodes)) * 3 * length * 4)
    raw = np.frombuffer(pages, np.float32).reshape(-1, 3, length)
    kept: list[Node] = []
    first: dict[tuple[int, int], str] = {}
    for node in nodes:
        progress.advance(1)
        if not node.tensor.size:
            continue
        try:
            start, end, grid = _corners(node.tensor) if printed else _parts(node.tensor, length)
        except ReadError as error:
            pool.problems.append(Problem(error.path, error.cause))
            side.set_aside(node.name, "it could not be read")
            continue
        out = raw[len(kept)]
        out[:] = np.nan
        with np.errstate(over="ignore"):
            out[0, : len(start)], out[1, : len(end)], out[2, : len(grid)] = start, end, grid
        values = out[np.isfinite(out)]
        if not values.any() and node.tensor.size > 1:  # these are alike, but no aliases
            side.blank.add(node.name)
        else:
            # Clipped, since large floats are all whole numbers, and no id is that large.
            if len(values) and (values == np.rint(values.clip(-1e7, 1e7))).all():
                side.whole.add(node.name)
            original = first.setdefault((node.tensor.size, hash(out[:2].tobytes())), node.name)
            if original != node.name:
                side.copies[node.name] = original
        if node.name in side.free and node.name not in side.copies:
            kept.append(node)
    return kept, raw[: len(kept)]


def _read(tensor: Tensor, box: Box) -> Array:
    return widen(tensor.read(box).filled())


def _probe_length(tensor: Tensor, most: int) -> int:
    row = row_length(tensor)
    return min(row if row >= _FEW // 2 else tensor.size, most)


def _parts(tensor: Tensor, length: int) -> tuple[Array, Array, Array]:
    size, count = tensor.size, _probe_length(tensor, length)
    box, axes = _grid(tensor.shape, length)
    if size <= _SMALL:
        values = _read(tensor, whole(tensor.shape))
        start, end = values.ravel()[:count], values.ravel()[-count:]
        grid = values[tuple(slice(r.start, r.stop, r.step) for r in box)]
    else:
        flat = reshape(tensor, (size,))
        start, end = _read(flat, (range(count),)), _read(flat, (range(size - count, size),))
        grid = _read(tensor, box)
    return start, end[::-1], grid.transpose(axes).ravel()


@lru_cache(256)
def _grid(shape: Shape, budget: int) -> tuple[Box, list[int]]:
    axes, box = sorted(range(len(shape)), key=shape.__getitem__), list(whole(shape))
    for done, axis in enumerate(axes):
        count = min(shape[axis], int(budget ** (1 / (len(axes) - done))))
        step = shape[axis] // count
        box[axis] = box[axis][step // 2 :: step][:count]
        budget //= count
    return tuple(box), axes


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


def _probes(nodes: list[Node], raw: Array) -> Probes:
    """Works in place and in batches, so that the values are in memory only once."""
    ordered = np.empty((len(raw), 2 * raw.shape[2] // _QUANTILES), np.float32)
    log_rms, values = np.empty((2, len(raw)), np.float32)
    for start in range(0, len(raw), _BATCH):
        rows = slice(start, start + _BATCH)
        ordered[rows], log_rms[rows], values[rows] = _normalise(raw[rows])
    tensors = [node.tensor for node in nodes]
    return Probes(
        np.array([node.place for node in nodes]),
        raw[:, 0],
        raw[:, 1],
        raw[:, 2],
        ordered,
        log_rms,
        values,
        length=np.array([_probe_length(tensor, raw.shape[2]) for tensor in tensors]),
        size=np.array([tensor.size for tensor in tensors]),
        row=np.array([row_length(tensor) for tensor in tensors]),
        extents=np.array([hash(tuple(sorted(squeezed(tensor.shape)))) for tensor in tensors]),
    )


def _normalise(raw: Array) -> tuple[Array, Array, Array]:
    usable = np.isfinite(raw)
    counts = np.maximum(usable.sum(2, keepdims=True), 1).astype(np.float32)
    raw[~usable] = 0
    peak = np.maximum(np.abs(raw).max((1, 2), keepdims=True), 1e-30)
    raw /= peak
    squares = np.square(raw[:, :2]).sum((1, 2)) / counts[:, :2].sum((1, 2))
    ordered = _unit(np.sort(raw[:, :2], axis=2).reshape(len(raw), -1, _QUANTILES).mean(2))
    # A few huge channels are the same in many tensors, and would make them all look alike.
    raw[:] = np.arcsinh(raw / np.maximum(np.abs(raw).sum(2, keepdims=True) / counts, 1e-30))
    # Centred, or any two tensors without negative values would look alike.
    raw -= raw.sum(2, keepdims=True) / counts
    raw[~usable] = 0
    raw[:] = _unit(raw)
    log_rms = np.log(np.maximum(squares, 1e-30)) / 2 + np.log(peak.ravel())
    return ordered, log_rms, counts.max((1, 2))


def _unit(rows: Array) -> Array:
    """A constant row becomes zeros, which are near nothing."""
    norms = np.linalg.norm(rows, axis=-1, keepdims=True)
    return np.asarray(np.where(norms > 1e-6, rows / np.maximum(norms, 1e-6), 0))
