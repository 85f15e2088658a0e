"""Matches between two sequences that keep the order of both."""

from bisect import bisect_left
from collections.abc import Callable

Places = tuple[int, int]  # in the reference's order and in the test's


def longest_chain(pairs: list[Places]) -> list[Places]:
    """The most pairs that are in the same order on both sides."""
    ends: list[Places] = []
    before: dict[Places, Places | None] = {}
    for pair in sorted(pairs):
        length = bisect_left(ends, pair[1], key=lambda end: end[1])
        before[pair] = ends[length - 1] if length else None
        ends[length : length + 1] = [pair]
    return _traced(ends[-1] if ends else None, before)


def best_path(
    ours: int, theirs: int, worth: Callable[[int, int], float], band: range
) -> list[Places]:
    """The pairs of most worth, among those whose difference of places is in the band."""
    best: dict[Places, tuple[float, Places | None]] = {}
    before: dict[Places, Places | None] = {}
    nothing, last = (0.0, None), None
    for i in range(ours):
        for j in range(max(0, i + band.start), min(theirs, i + band.stop)):
            score, before[i, j] = best.get((i - 1, j - 1), nothing)
            options = [best.get((i - 1, j), nothing), best.get((i, j - 1), nothing)]
            options += [(score + gain, (i, j))] if (gain := worth(i, j)) else []
            best[i, j] = max(options, key=lambda option: option[0])
            last = best[i, j][1]
    return _traced(last, before)


def _traced(link: Places | None, before: dict[Places, Places | None]) -> list[Places]:
    path = []
    while link is not None:
        path.append(link)
        link = before[link]
    return path[::-1]
