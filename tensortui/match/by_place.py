"""What the order of execution says about tensors that names and values could not pair."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile

import numpy as np

from tensortui.core.dtypes import Floats
from tensortui.core.progress import Progress
from tensortui.core.tensor import Tensor
from tensortui.core.views import reshape
from tensortui.match.likeness import could_be_spoiled
from tensortui.match.pair import Pair, Pool
from tensortui.match.probes import fit
from tensortui.match.samples import sampled
from tensortui.match.sequences import Places, best_path
from tensortui.run.names import leaf, words
from tensortui.run.nodes import SIBLINGS, Node, layer_offset

_SAME_PLACE = "the same size and place in the run"
_SUSPECT = 0.06  # a fault that leaves less is still near enough for pairing by values
_MOST = 10  # candidates of one size, on each side of a gap, whose values are read
_UNRELATED = 0.7  # an error from which values count for nothing
_HABIT_WORTH, _NAME_WORTH, _BLANK_WORTH = 0.4, 0.2, 0.01

_WINDOW = 32  # prints that are matched at once
_SLACK = 2  # extra prints on each side that the counts do not show
_PRINTED = 64  # values of a print that are looked at
_SAME_SIZE, _OTHER_LENGTH = 1.0, 0.1  # the worth of two prints, before their values add up to 2


def pair_mirrored(pool: Pool) -> bool:
    """Runs with the same sizes in the same order were dumped to match, if values bear that out.

    Aliases and summaries at the end are left out: they mirror each other by chance.
    """
    refs, tests = pool.ref.run.nodes, pool.test.run.nodes
    if [node.tensor.size for node in refs] != [node.tensor.size for node in tests] or not refs:
        return False
    if any(ours != theirs for ours, theirs in map(pool.places, pool.pairs)):
        return False
    if not (pool.pairs or could_be_spoiled(refs[0].tensor, tests[0].tensor, or_blank=False)):
        return False
    real = (n for n in refs if n.name not in pool.ref.copies and not pool.ref.is_summary(n))
    end = max((node.place + 1 for node in real), default=len(refs))
    for ref, test in zip(refs[:end], tests, strict=False):
        pool.take(ref.name, test.name, "position", _SAME_PLACE)
    return True


class Gaps:
    """The free tensors between two pairs. The first gap in which a kind appears decides for it."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        # Kinds without a counterpart: they lay in a gap that no fault came out of.
        self.spare: tuple[set[str], set[str]] = set(), set()

    def fill_all(self, progress: Progress) -> None:
        anchors = self._pool.anchors()
        for at, closing in enumerate(anchors):
            progress.advance(0)
            opening = anchors[at - 1] if at else None
            if any(self._between(opening, closing)):
                self.fill(opening, closing, anchors[at : at + SIBLINGS])

    def fill(self, opening: Pair | None, closing: Pair, witnesses: list[Pair]) -> None:
        """Tensors of one size pair in order if both sides have as many.

        If not, and the witnesses show that a fault may lie there, values and names choose.
        """
        pool = self._pool
        refs, tests = self._between(opening, closing)
        sizes = [size for size in refs if size in tests]
        suspect = any(pool.error(pair.ref, pair.test) > _SUSPECT for pair in witnesses)
        for ours, theirs in ((refs[size], tests[size]) for size in sizes):
            if len(ours) == len(theirs):
                found = [(at, at) for at in range(len(ours))]
            else:
                found = self._likeliest(ours[:_MOST], theirs[:_MOST]) if suspect else []
            for i, j in found:
                self._take(ours[i], theirs[j], [*filter(None, [opening]), closing])
        if not suspect:
            for spare, side, by_size in zip(self.spare, pool.sides, (refs, tests), strict=True):
                nodes = (node for group in by_size.values() for node in group)
                unpaired = (n for n in nodes if n.name in side.free and n.layer is not None)
                spare.update(node.kind for node in unpaired if node.kind not in self._paired)

    def _between(self, opening: Pair | None, closing: Pair) -> list[dict[int, list[Node]]]:
        """For each side, the candidates by their size."""
        pool = self._pool
        starts, stops = pool.places(opening) if opening else (-1, -1), pool.places(closing)
        found: list[dict[int, list[Node]]] = [defaultdict(list), defaultdict(list)]
        for at, side in enumerate(pool.sides):
            for node in side.candidates(starts[at] + 1, stops[at]):
                if node.kind not in self.spare[at]:
                    found[at][node.tensor.size].append(node)
        return found

    def _take(self, ref: Node, test: Node, beside: list[Pair]) -> None:
        pool = self._pool
        new = not {ref.kind, test.kind} & self._paired
        if new and layer_offset(ref, test) in [layer_offset(*pool.nodes(pair)) for pair in beside]:
            for ours, theirs in pool.in_each_layer(ref, test):
                if fit(ours.tensor, theirs.tensor):
                    pool.take(ours.name, theirs.name, "position", _SAME_PLACE)
        pool.take(ref.name, test.name, "position", _SAME_PLACE)
        self._paired.update((ref.kind, test.kind))

    @cached_property
    def _paired(self) -> set[str]:
        return {node.kind for pair in self._pool.pairs for node in self._pool.nodes(pair)}

    @cached_property
    def _habits(self) -> set[tuple[str, str]]:
        """How the names of partners end, up to the first fault."""
        pool = self._pool
        agreeing = takewhile(lambda p: pool.error(p.ref, p.test) <= _SUSPECT, pool.anchors())
        return {(leaf(pair.ref.name), leaf(pair.test.name)) for pair in agreeing}

    @cached_property
    def _users(self) -> Counter[str]:
        kinds = {node.kind for side in self._pool.sides for node in side.free.values()}
        return Counter(word for kind in kinds for word in words(kind))

    def _likeliest(self, refs: list[Node], tests: list[Node]) -> list[Places]:
        table = [self._worth(ref, tests) for ref in refs]
        return best_path(len(refs), len(tests), lambda i, j: table[i][j], range(-_MOST, _MOST))

    def _worth(self, ref: Node, tests: list[Node]) -> list[float]:
        pool = self._pool
        worth = [
            max(0.0, _UNRELATED - pool.error(ref.tensor, test.tensor))
            + _BLANK_WORTH * (test.name in pool.test.blank)
            + _HABIT_WORTH * ((leaf(ref.name), leaf(test.name)) in self._habits)
            for test in tests
        ]
        shared = [
            sum(1 / max(1, self._users[word]) for word in sorted(words(ref.name) & words(t.name)))
            for t in tests
        ]
        if max(shared) > min(shared):  # of equals the last: a module's output comes after its bias
            worth[max(reversed(range(len(tests))), key=shared.__getitem__)] += _NAME_WORTH
        return worth


def pair_prints(pool: Pool, progress: Progress) -> None:
    """Nameless prints pair by position and shape. Values place an extra one, so it shifts none."""
    refs, tests = ([node.tensor for node in side.free.values()] for side in pool.sides)
    if any(t.nameless for t in refs) and any(t.nameless for t in tests):
        refs, tests = ([t for t in side if t.nameless] for side in (refs, tests))
    elif not (refs and tests and any(all(t.nameless for t in side) for side in (refs, tests))):
        return
    progress.begin("pairing", len(refs) + len(tests))
    ours, theirs = (np.array(list(_first_values(side, progress))) for side in (refs, tests))
    i = j = 0
    while i < len(refs) and j < len(tests):
        progress.advance(0)
        extra = (len(tests) - j) - (len(refs) - i)
        rows, columns = slice(i, i + 2 * _WINDOW), slice(j, j + 2 * _WINDOW)
        likeness = _likeness(ours[rows], theirs[columns], extra != 0)
        path = _next_prints(refs[rows], tests[columns], likeness, extra)
        for a, b in path:
            pool.take(refs[i + a].name, tests[j + b].name, "position", "the same place in the logs")
        di, dj = (path[-1][0] + 1, path[-1][1] + 1) if path else (extra <= 0, extra >= 0)
        i, j = i + di, j + dj


def _first_values(tensors: list[Tensor], progress: Progress) -> Iterator[Floats]:
    for tensor in tensors:
        progress.advance(1)
        values, count = np.full(_PRINTED, np.nan), min(_PRINTED, tensor.size)
        values[:count] = sampled(reshape(tensor, (tensor.size,)), (range(count),))
        yield values


def _likeness(ours: Floats, theirs: Floats, among_extras: bool) -> Floats:
    """For each two prints, from 0 for unrelated values to 2 for equal ones."""
    ours_known, theirs_known = np.isfinite(ours), np.isfinite(theirs)
    a, b = np.where(ours_known, ours, 0), np.where(theirs_known, theirs, 0)
    with np.errstate(all="ignore"):
        aa, ab, bb = (a * a) @ theirs_known.T, a @ b.T, ours_known @ (b * b).T
        error = np.sqrt(np.abs(aa - 2 * ab + bb) / (np.maximum(aa, bb) + 1e-300))
        found = 2 * np.maximum(0, 1 - 2 * error)
        # A print with a wrong sign or scale, or none but NaN, still beats an extra one.
        derived = (np.abs(ab) > 0.95 * np.sqrt(aa * bb)) | (bb == 0)
    known = ours_known.astype(float) @ theirs_known.T > 0
    return np.asarray(np.fmax(np.where(known, found, 0), derived & among_extras).round(4))


def _next_prints(
    refs: list[Tensor], tests: list[Tensor], likeness: Floats, extra: int
) -> list[Places]:
    """The pairs at the start of two lists. The test has `extra` more prints still to come."""
    ours, theirs = ([(t.size, t.ndim, t.nameless) for t in side] for side in (refs, tests))
    table = likeness.tolist()

    def worth(i: int, j: int) -> float:
        if ours[i][0] == theirs[j][0]:
            return float(_SAME_SIZE + table[i][j])
        return _OTHER_LENGTH if ours[i][2] and ours[i][1:] == theirs[j][1:] else 0.0

    spare = max(-_WINDOW, min(_WINDOW, extra))
    band = range(min(0, spare) - _SLACK, max(0, spare) + _SLACK + 1)
    # Later pairs had too few prints after them to go by, so the next window chooses them.
    return best_path(len(refs), len(tests), worth, band)[:_WINDOW]
