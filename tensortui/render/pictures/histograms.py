"""The values of both sides, overlaid, and the sizes of their differences."""

import math
from typing import NamedTuple

import numpy as np

from tensortui.core.boxes import Box, span_boxes, whole
from tensortui.core.dtypes import Array, Floats, widen
from tensortui.core.progress import Progress
from tensortui.render.pictures import ink
from tensortui.render.pictures.pictured import Pictured
from tensortui.render.spans import ACCENT, BAD, DOUBT, QUIET, STRONG, Spans, joined, styled

_RUNS, _RUN = 256, 4096  # a larger tensor is sampled, in so many runs of so many elements
_TAIL = 0.002  # of the values on each end are counted but not drawn, as a few may dwarf the rest
_GUTTER = 10
_TALLEST = 18
_MARGIN = 3  # lines of a chart that are not bars
_MORE, _FEWER = "+", "-"
_GAP = "   "


class ValueSample(NamedTuple):
    """The arrays are finite and sorted."""

    sides: list[Floats]
    errors: Floats  # log10 of each absolute difference above 0
    mismatches: Floats  # those of the errors that mismatch
    known: int
    nonfinite: int
    everything: bool


def take_sample(pictured: Pictured, progress: Progress) -> ValueSample:
    boxes, everything = _boxes(pictured)
    found: list[list[Floats]] = [[np.empty(0)] for _ in range(2 + len(pictured.sides))]
    known = nonfinite = 0
    for reading in pictured.read(boxes, progress):
        sides = [widen(values)[reading.known] for values in reading.values]
        errors = (np.log10(reading.size[some]) for some in (reading.size > 0, reading.heat > 1))
        for parts, values in zip(found, [*errors, *sides], strict=True):
            parts.append(values[np.isfinite(values)])
        known += len(sides[0])
        nonfinite += int(np.count_nonzero(~np.isfinite(sides).all(0)))
    sizes, mismatches, *sides = (np.sort(np.concatenate(parts)) for parts in found)
    return ValueSample(sides, sizes, mismatches, known, nonfinite, everything)


def _boxes(pictured: Pictured) -> tuple[list[Box], bool]:
    """What to read, and whether that is all there is."""
    shape, size = pictured.shape, pictured.ref.size
    if pictured.complete and size > _RUNS * _RUN:
        starts = ((size - _RUN) * run // (_RUNS - 1) for run in range(_RUNS))
        return [box for start in starts for box in span_boxes(shape, start, start + _RUN)], False
    tiles = pictured.tiles(whole(shape))
    return tiles[:: 1 + len(tiles) // _RUNS], len(tiles) < _RUNS


def draw_histograms(
    pictured: Pictured, sample: ValueSample, width: int, height: int
) -> list[Spans]:
    """May be taller than `height`, if that is small."""
    rows = max(2, min(_TALLEST, (height - 1) // len(sample.sides) - _MARGIN))
    columns = max(2, width - _GUTTER)
    lines = _values(sample, columns, rows)
    if pictured.search:
        lines += _errors(sample, columns, rows)
    extent = "all" if sample.known == pictured.ref.size else f"{sample.known:,} of"
    notes = [f"{'' if sample.everything else 'sampled: '}{extent} {pictured.ref.size:,} elements"]
    notes += [f"{sample.nonfinite:,} NaN or infinite"] if sample.nonfinite else []
    return [*lines, styled("   ".join(notes), QUIET if sample.everything else DOUBT)]


def _values(sample: ValueSample, columns: int, rows: int) -> list[Spans]:
    title = [styled("values", STRONG)]
    filled = [side for side in sample.sides if len(side)]
    if not filled:
        return [joined([*title, styled("no finite value is known")], _GAP)]
    low = min(side[int(len(side) * _TAIL)] for side in filled)
    high = max(side[-1 - int(len(side) * _TAIL)] for side in filled)
    edges = _spread(low, high, columns)
    counts = [_counts(side, edges) for side in sample.sides]
    top = max(int(count.max()) for count in counts)
    if len(counts) > 1:
        keys = [("█", ACCENT, "both"), (_FEWER, DOUBT, "more in ref"), (_MORE, BAD, "more in test")]
        title.append(ink.legend(keys, columns))
    if outside := max(len(s) - int(c.sum()) for s, c in zip(sample.sides, counts, strict=True)):
        least, most = min(side[0] for side in filled), max(side[-1] for side in filled)
        title.append(styled(f"{outside:,} beyond, in [{least:.3g}, {most:.3g}]", QUIET))
    bars = _overlaid(counts[0] / top, counts[-1] / top, rows)
    chart = ink.framed(bars, {0: f"{top:,}"}, "─" * columns, _value_ruler(edges), _GUTTER)
    return [joined(title, _GAP), *chart]


def _overlaid(ref: Floats, test: Floats, rows: int) -> list[Spans]:
    """What both have is solid; above it, a diff's signs show the side that has more."""
    lower, upper = np.minimum(ref, test), np.maximum(ref, test)
    signs, lines = np.where(test > ref, _MORE, _FEWER), []
    for at, shared in enumerate(ink.bars(lower, rows)):
        middle = (rows - at - 0.5) / rows
        alone = (lower <= middle) & (middle < upper) & (upper - lower >= 0.5 / rows)
        if at == rows - 1:
            alone |= (lower == 0) & (upper > 0)
        glyphs = np.where(alone, signs, list(shared))
        lines.append(ink.painted(glyphs, ACCENT, {_MORE: BAD, _FEWER: DOUBT}))
    return lines


def _errors(sample: ValueSample, columns: int, rows: int) -> list[Spans]:
    title = [styled("|Δ|", STRONG)]
    if not len(sample.errors):
        return [joined([*title, styled("no finite value differs")], _GAP)]
    decades = sample.errors
    low, high = math.floor(decades[0]), math.floor(decades[-1]) + 1
    edges = _spread(low, high, columns)
    counts, hot = _counts(decades, edges), _counts(sample.mismatches, edges)
    equal = sample.known - sample.nonfinite - len(decades)
    title.append(ink.legend([(ink.MISMATCH_MARK, BAD, "mismatches")], columns))
    title.append(styled(f"{equal:,} equal   log scales", QUIET))
    bars = [
        styled(row, ACCENT) for row in ink.bars(np.log1p(counts) / np.log1p(counts.max()), rows)
    ]
    base = "".join(np.where(hot, ink.MISMATCH_MARK, "─"))
    ticks = (((at - low) * columns // (high - low), f"1e{at}") for at in range(low, high))
    chart = ink.framed(bars, {0: f"{counts.max():,}"}, base, ink.ruler(ticks, columns), _GUTTER)
    return [joined(title, _GAP), *chart]


def _spread(low: float, high: float, columns: int) -> Floats:
    """The edges of the columns. `high - low` may overflow, so it is never computed."""
    if low == high:
        low, high = min(low, 0.0), max(high, 0.0) if high else 1.0
    share = np.linspace(0, 1, columns + 1)
    return np.maximum.accumulate(low * (1 - share) + high * share)


def _counts(ordered: Floats, edges: Floats) -> Array:
    below = np.searchsorted(ordered, edges)
    below[-1] = np.searchsorted(ordered, edges[-1], "right")
    return np.diff(below)


def _value_ruler(edges: Floats) -> str:
    """At round values, about one in every twelve columns."""
    low, high, columns = float(edges[0]), float(edges[-1]), len(edges) - 1
    rough = (high / 2 - low / 2) / columns * 24
    if not 1e-300 < rough < 1e300:
        return f"{low:g}"
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor >= rough / 1.5)
    ticks = (n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1))
    return ink.ruler(((int(np.searchsorted(edges[1:], t)), f"{t:.9g}") for t in ticks), columns)
