"""What the execution order says about tensors that their values could not pair."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

Places = tuple[int, int]  # in the reference's order and in the test's


def longest_chain(pairs: list[Places]) -> list[Places]:
    """The most pairs that are in the same order on both sides."""
    ends: list[Places] = []
    before: dict[Places, Places | None] = {}
    for pair in sorted(pairs):
        length = bisect_left(ends, pair[1], key=lambda end: end[1])
        before[pair] = ends[length - 1] if length else None
        ends[length : length + 1] = [pair]
    chain, link = [], ends[-1] if ends else None
    while link is not None:
        chain.append(link)
        link = before[link]
    return chain[::-1]


def fill_gaps(
    chain: list[Places], ref_sizes: dict[int, int], test_sizes: dict[int, int]
) -> Iterator[Places]:
    """Between two pairs, free tensors of one size pair in order if both sides have as many.

    The sizes are by place. After the last pair, several must follow in the very same sequence.
    """
    for (ref_from, test_from), (ref_to, test_to) in pairwise([(-1, -1), *chain]):
        refs = _by_size(range(ref_from + 1, ref_to), ref_sizes)
        tests = _by_size(range(test_from + 1, test_to), test_sizes)
        for size, places in refs.items():
            if len(places) == len(tests[size]):
                yield from zip(places, tests[size], strict=True)
    ours, theirs = (
        {at: size for at, size in sizes.items() if at > last}
        for sizes, last in zip((ref_sizes, test_sizes), chain[-1], strict=True)
    )
    if len(ours) > 1 and list(ours.values()) == list(theirs.values()):
        yield from zip(ours, theirs, strict=True)


def _by_size(places: range, sizes: dict[int, int]) -> defaultdict[int, list[int]]:
    grouped = defaultdict(list)
    for at in places:
        if at in sizes:
            grouped[sizes[at]].append(at)
    return grouped
