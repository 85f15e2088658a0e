"""Nameless prints pair by position and shape; an extra print on one side shifts nothing."""

from difflib import SequenceMatcher

import numpy as np

from tensortui.comparison.alignment import align, sample_distance
from tensortui.comparison.pairing.pair import Pool
from tensortui.core.errors import ReadError
from tensortui.core.progress import Progress
from tensortui.core.tensor import Tensor
from tensortui.core.views import squeezed

_WIDEST_BAND = 32  # extra prints that values are used to place; beyond it, shapes alone
_SLACK = 2  # prints that each side may have in addition, where the counts do not show it
_MOST_CELLS = 20_000


def pair_by_position(pool: Pool, progress: Progress) -> None:
    refs, tests = list(pool.free_ref.values()), list(pool.free_test.values())
    if any(t.nameless for t in refs) and any(t.nameless for t in tests):
        refs, tests = ([t for t in side if t.nameless] for side in (refs, tests))
    elif not (all(t.nameless for t in refs) or all(t.nameless for t in tests)):
        return
    for ref, test in _in_order(refs, tests, progress):
        pool.take(ref.name, test.name, "position", "the same place among the prints")


def _in_order(
    refs: list[Tensor], tests: list[Tensor], progress: Progress
) -> list[tuple[Tensor, Tensor]]:
    extra = len(tests) - len(refs)
    if abs(extra) <= _WIDEST_BAND and len(refs) * (abs(extra) + 2 * _SLACK + 1) <= _MOST_CELLS:
        band = range(min(0, extra) - _SLACK, max(0, extra) + _SLACK + 1)
        return _best_path(refs, tests, band, progress)
    shapes = ([squeezed(t.shape) for t in side] for side in (refs, tests))
    ours, theirs = shapes
    if ours[: len(theirs)] == theirs[: len(ours)] and abs(extra) not in range(1, _WIDEST_BAND):
        return list(zip(refs, tests, strict=False))
    if abs(extra) <= _WIDEST_BAND:
        return _resynchronised(refs, tests, progress)
    blocks = SequenceMatcher(None, ours, theirs, autojunk=False).get_matching_blocks()
    return [(refs[a + i], tests[b + i]) for a, b, size in blocks for i in range(size)]


def _resynchronised(
    refs: list[Tensor], tests: list[Tensor], progress: Progress
) -> list[tuple[Tensor, Tensor]]:
    """In one pass, for long logs: the longer side skips a print if its next one fits better."""
    flipped = len(refs) > len(tests)
    short, long = (tests, refs) if flipped else (refs, tests)
    pairs, skipped = [], 0
    for at, tensor in enumerate(short):
        progress.advance(0)
        ahead = long[at + skipped : at + len(long) - len(short) + 1]
        if len(ahead) > 1 and _worth(tensor, ahead[0]) < 2:
            skipped += int(np.argmax([round(_worth(tensor, other)) for other in ahead]))
        pairs.append((long[at + skipped], tensor) if flipped else (tensor, long[at + skipped]))
    return pairs


def _best_path(
    refs: list[Tensor], tests: list[Tensor], band: range, progress: Progress
) -> list[tuple[Tensor, Tensor]]:
    """The order-preserving pairs of most worth, where `test index - ref index` is in the band."""
    best: dict[tuple[int, int], tuple[float, tuple[int, int] | None]] = {}
    before: dict[tuple[int, int], tuple[int, int] | None] = {}
    nothing = (0.0, None)
    last: tuple[int, int] | None = None
    for i, ref in enumerate(refs):
        progress.advance(0)
        for j in range(max(0, i + band.start), min(len(tests), i + band.stop)):
            score, before[i, j] = best.get((i - 1, j - 1), nothing)
            worth = _worth(ref, tests[j])
            options = [best.get((i - 1, j), nothing), best.get((i, j - 1), nothing)]
            options += [(score + worth, (i, j))] if worth else []
            best[i, j] = max(options, key=lambda option: option[0])
            last = best[i, j][1]
    path = []
    while last is not None:
        path.append((refs[last[0]], tests[last[1]]))
        last = before[last]
    return path[::-1]


def _worth(ref: Tensor, test: Tensor) -> float:
    """1 for the same size, up to 2 more for the same values; a little for another length."""
    if ref.size != test.size:
        return 0.1 if ref.nameless and test.nameless and ref.ndim == test.ndim else 0.0
    try:
        aligned = align(ref, test)
        if 0 < ref.size < 4:
            same = np.allclose(np.asarray(aligned.ref), np.asarray(aligned.test), 1e-2, 0)
            return 3.0 if same else 1.0
        return 1 + 2 * max(0.0, 1 - 2 * sample_distance(aligned))
    except ReadError:
        return 1.0
