"""Matches between two sequences that keep the order of both."""

from bisect import bisect_left
from collections.abc import Callable

Places = tuple[int, int]  # in the reference's order and in the test's


def longest_chain(pairs: list[Places]) -> list[Places]:
    """The most pairs that are in the same order on both sides."""
    ends: list[Places] = []
    places: list[int] = []  # of those ends, in the test
    before: dict[Places, Places | None] = {}
    for pair in sorted(pairs):
        length = bisect_left(places, pair[1])
        before[pair] = ends[length - 1] if length else None
        ends[length : length + 1], places[length : length + 1] = [pair], [pair[1]]
    return _traced(ends[-1] if ends else None, before)


def best_path(
    ours: int, theirs: int, worth: Callable[[int, int], float], band: range
) -> list[Places]:
    """The pairs of most worth, among those whose difference of places is in the band."""
    before: dict[Places, Places | None] = {}
    nothing: tuple[float, Places | None] = 0.0, None  # a path's worth, and its last pair
    best, above = nothing, [nothing] * (theirs + 1)
    for i in range(ours):
        row = [nothing] * (theirs + 1)  # at j + 1, the best path up to (i, j)
        for j in range(max(0, i + band.start), min(theirs, i + band.stop)):
            best = row[j] if row[j][0] > above[j + 1][0] else above[j + 1]
            if (gain := worth(i, j)) and above[j][0] + gain > best[0]:
                best, before[i, j] = (above[j][0] + gain, (i, j)), above[j][1]
            row[j + 1] = best
        above = row
    return _traced(best[1], before)


def _traced(link: Places | None, before: dict[Places, Places | None]) -> list[Places]:
    path = []
    while link is not None:
        path.append(link)
        link = before[link]
    return path[::-1]
