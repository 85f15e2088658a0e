"""What the execution order says about tensors that their values alone could not pair."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise

from tensortui.core.tensor import Tensor
from tensortui.match.families import words
from tensortui.match.likeness import disagreement
from tensortui.match.sequences import Places, best_path

Free = dict[int, Tensor]  # by place

_MOST_CANDIDATES = 64  # couples in one gap whose values are read
_UNRELATED = 0.7  # a sampled error from which values count for nothing
_NAME_WORTH = 0.2  # as much as a distant likeness


def fill_gaps(
    chain: list[Places], refs: Free, tests: Free, disagrees: Callable[[Places], bool]
) -> Iterator[Places]:
    """Between two pairs, free tensors of one size pair in order if both sides have as many.

    If not, and the fault may lie there, values and names choose among them. After the last
    pair, several must follow in the very same sequence.
    """
    users = Counter(word for free in (refs, tests) for t in free.values() for word in words(t.name))
    for opening, closing in pairwise([(-1, -1), *chain]):
        candidates = _by_size(range(opening[1] + 1, closing[1]), tests)
        for size, ours in _by_size(range(opening[0] + 1, closing[0]), refs).items():
            theirs = candidates[size]
            if len(ours) == len(theirs):
                yield from zip(ours, theirs, strict=True)
            elif 0 < len(ours) * len(theirs) <= _MOST_CANDIDATES and disagrees(closing):
                worth = [_worth(refs[i], [tests[j] for j in theirs], users) for i in ours]
                yield from ((ours[i], theirs[j]) for i, j in _best_of(worth))
    ref_tail, test_tail = (
        {at: tensor.size for at, tensor in free.items() if at > last}
        for free, last in zip((refs, tests), chain[-1], strict=True)
    )
    if len(ref_tail) > 1 and list(ref_tail.values()) == list(test_tail.values()):
        yield from zip(ref_tail, test_tail, strict=True)


def _worth(ref: Tensor, tests: list[Tensor], users: Counter[str]) -> list[float]:
    own = words(ref.name)
    shared = [sum(1 / users[word] for word in sorted(own & words(test.name))) for test in tests]
    worth = [max(0.0, _UNRELATED - disagreement(ref, test)) for test in tests]
    if max(shared) > min(shared):  # of equals the last: a module's output comes after its bias
        worth[max(reversed(range(len(tests))), key=shared.__getitem__)] += _NAME_WORTH
    return worth


def _best_of(worth: list[list[float]]) -> list[Places]:
    ours, theirs = len(worth), len(worth[0])
    return best_path(ours, theirs, lambda i, j: worth[i][j], range(-ours, theirs))


def _by_size(places: range, free: Free) -> defaultdict[int, list[int]]:
    grouped = defaultdict(list)
    for at in places:
        if at in free:
            grouped[free[at].size].append(at)
    return grouped
