"""What the execution order says about tensors that their values could not pair."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

from tensortui.comparison.pairing.families import words
from tensortui.core.tensor import Tensor

Free = dict[int, Tensor]  # by place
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


def fill_gaps(chain: list[Places], refs: Free, tests: Free) -> Iterator[Places]:
    """Between two pairs, free tensors of one size pair in order if both sides have as many.

    If not, the words of their names may decide. After the last pair, several must follow in
    the very same sequence.
    """
    users = Counter(word for free in (refs, tests) for t in free.values() for word in words(t.name))
    for (ref_from, test_from), (ref_to, test_to) in pairwise([(-1, -1), *chain]):
        theirs = _by_size(range(test_from + 1, test_to), tests)
        for size, ours in _by_size(range(ref_from + 1, ref_to), refs).items():
            if len(ours) == len(theirs[size]):
                yield from zip(ours, theirs[size], strict=True)
            elif len(ours) == 1 and theirs[size]:
                own = words(refs[ours[0]].name)
                shared = {
                    at: sum(1 / users[word] for word in sorted(own & words(tests[at].name)))
                    for at in theirs[size]
                }
                # Of equals the last: a module's output is its last step, after the bias.
                best = max(reversed(shared), key=shared.__getitem__)
                if shared[best] > min(shared.values()):
                    yield ours[0], best
    ref_tail, test_tail = (
        {at: tensor.size for at, tensor in free.items() if at > last}
        for free, last in zip((refs, tests), chain[-1], strict=True)
    )
    if len(ref_tail) > 1 and list(ref_tail.values()) == list(test_tail.values()):
        yield from zip(ref_tail, test_tail, strict=True)


def _by_size(places: range, free: Free) -> defaultdict[int, list[int]]:
    grouped = defaultdict(list)
    for at in places:
        if at in free:
            grouped[free[at].size].append(at)
    return grouped
