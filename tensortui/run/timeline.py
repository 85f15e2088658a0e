"""Two runs by position in the sequence, however each cut it into steps."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, islice, pairwise, product
from math import prod
from typing import NamedTuple

import numpy as np

from tensortui.core.boxes import Shape
from tensortui.core.dtypes import Array, is_integer
from tensortui.core.errors import ReadError
from tensortui.core.names import Namer
from tensortui.core.views import squeezed
from tensortui.run import forks
from tensortui.run.counts import Counts
from tensortui.run.logits import named_logits
from tensortui.run.series import Holds, Piece, Series, join_pieces
from tensortui.run.steps import Key, Step

_WARM_UPS = 3  # steps that may come before the sequence
_FIRST = 4  # tensors among which the embedding is looked for
_LAST = 4  # and the logits


@dataclass(frozen=True, eq=False)
class Timeline:
    """One run."""

    steps: list[Step]
    spans: list[range]  # the positions that each step was fed
    series: dict[str, Series]  # in the order of execution
    irregular: dict[str, list[Piece]]  # whose shapes follow neither the tokens nor a cache
    warm_up: list[Step]

    @property
    def length(self) -> int:
        return self.spans[-1].stop

    @property
    def ids(self) -> Array | None:
        found: list[int] = []
        for step, span in zip(self.steps, self.spans, strict=True):
            if len(step.tokens) != len(span):
                return None
            found += step.tokens[len(found) - span.start :]
        return np.array(found)

    def step_at(self, position: int) -> int:
        return bisect_right(self.spans, position, key=lambda span: span.stop)

    def decode_step(self, position: int) -> int | None:
        """Counted from 1. None within the prompt, and for a run of one pass."""
        new = [after.stop - before.stop for before, after in pairwise(self.spans)]
        prompt = max((at for at, count in enumerate(new, 1) if count > 1), default=0)
        step = self.step_at(position)
        return step - prompt if prompt < step < len(self.spans) else None

    @property
    def broke_off(self) -> bool:
        """Its last step ends before those of the same size did."""
        *earlier, last = zip(self.steps, self.spans, strict=True)
        alike = [step.keys for step, span in earlier[1:] or earlier if len(span) >= len(last[1])]
        keys = last[0].keys
        return bool(alike) and len(keys) < len(alike[-1]) and alike[-1][-1] not in keys

    def embeddings(self) -> Iterator[Series]:
        """The first tensors that could show which tokens were fed."""
        every = (s for s in self.series.values() if s.holds is Holds.TOKENS)
        every = (s for s in every if len(s.positions) == self.length and s.axis < len(s.row) - 1)
        floats = (s for s in every if not is_integer(s.pieces[0].tensor.source.dtype))
        return islice((s for s in floats if forks.may_show_tokens(s.name, s.row)), _FIRST)


class Timelines(NamedTuple):
    ref: Timeline
    test: Timeline
    fork: int | None  # the first position at which they were fed different tokens
    forked: tuple[int, ...] = (0,)  # the sequences of a batch in which they were


def line_up(steps: Sequence[list[Step]], counts: Sequence[Counts]) -> Timelines:
    """The reference's and the test's. Reads the embeddings, unless both recorded their ids."""
    spans = [_spans(own) for own in counts]
    sides = _timelines(steps, spans, (0, 0))
    with suppress(ReadError):  # measuring meets the same error, and reports it
        for at, side in enumerate(sides):
            if prompt := _unseen_prompt(side, sides[1 - at]):
                spans[at] = _spans((prompt, *counts[at][1:]))
                ours, theirs = _timelines(steps, spans, (0, 0))
                return Timelines(ours, theirs, None)
        if any(again := [_starts_over(side) for side in sides]):
            spans = [
                list(map(range, own)) if anew else plain
                for own, plain, anew in zip(counts, spans, again, strict=True)
            ]
            sides = _timelines(steps, spans, (0, 0))
        for ref, test, exact in _fed(*sides):
            starts, common = _best_starts(sides, ref, test)
            if common:
                ref, test = ref[spans[0][starts[0]].start :], test[spans[1][starts[1]].start :]
                sides = _timelines(steps, spans, starts) if any(starts) else sides
                if exact and (fork := forks.first_unlike(ref, test)) is not None:
                    forked = forks.unlike_sequences(ref, test, fork)
                    return Timelines(sides[0], sides[1], fork, forked)
                break
            if exact and (ref.ndim == 1 or all(map(_begins_with_embedding, sides))):
                return Timelines(sides[0], sides[1], 0)
    return Timelines(sides[0], sides[1], None)


def _unseen_prompt(side: Timeline, other: Timeline) -> int:
    """The length of a prompt that no shape shows, as when only each step's logits were dumped.

    The first row then has its like among the other run's. 0 if that is the first there too.
    """
    own = [one for one in side.series.values() if one.holds is Holds.TOKENS]
    few = 0 < len(own) <= _FIRST and not any(forks.named_embedding(one.name) for one in own)
    if not few or side.ids is not None or not 1 < len(side.steps) == side.length < other.length:
        return 0
    last = max(reversed(own), key=lambda one: prod(one.row))
    likes = (one for one in reversed(other.series.values()) if one.holds is Holds.TOKENS)
    like = next((one for one in likes if squeezed(one.row) == squeezed(last.row)), None)
    if like is None or any(one.axis == len(one.row) - 1 for one in (last, like)):
        return 0
    row = forks.directions(last.at(last.positions[:1]), last.axis)
    apart = np.linalg.norm(forks.directions(like.at(like.positions), like.axis) - row, axis=-1)
    nearest = like.positions[np.nan_to_num(apart, nan=np.inf).max(1).argmin()]
    return int(nearest - last.positions[0] + 1) if nearest > last.positions[0] else 0


def _begins_with_embedding(side: Timeline) -> bool:
    return forks.named_embedding(next(side.embeddings()).name)


def _spans(counts: Counts) -> list[range]:
    return [range(*bounds) for bounds in pairwise(accumulate(counts, initial=0))]


def _starts_over(side: Timeline) -> bool:
    """Without a cache, each step is fed the whole sequence again, and one token more."""
    counts = list(map(len, side.spans))
    if len(counts) < 2 or any(after != before + 1 for before, after in pairwise(counts)):
        return False
    fed = next((own for own, _, _ in _fed(side, side)), None)
    if fed is None:
        return len(counts) > 2
    return forks.first_unlike(fed[: counts[0]], fed[counts[0] :]) is None


def _fed(ref: Timeline, test: Timeline) -> Iterator[tuple[Array, Array, bool]]:
    """What could show each side's tokens, and whether nothing but the token changes it."""
    ours, theirs = ref.ids, test.ids
    if ours is not None and theirs is not None:
        yield ours, theirs, True
    for a, b in product(ref.embeddings(), test.embeddings()):
        if squeezed(a.row) == squeezed(b.row):
            ours, theirs = (forks.directions(s.at(s.positions), s.axis) for s in (a, b))
            yield ours, theirs, forks.may_be_embedding(a.name) or forks.may_be_embedding(b.name)


def _best_starts(sides: list[Timeline], ref: Array, test: Array) -> tuple[tuple[int, int], int]:
    """The steps from which both runs are fed alike the longest. What precedes them is a warm-up."""
    ours, theirs = map(_restarts, sides)

    def possible(a: int, b: int) -> bool:
        # Where both begin alike, a fork soon after does not make that beginning a warm-up.
        # Nor does a token that one side repeats or skips, after which both go on decoding.
        prompts = len(sides[0].spans[a]) > 1 or len(sides[1].spans[b]) > 1
        return not (a and b) or (ours[a] != theirs[b] and (prompts or a == b))

    lengths = {
        (a, b): forks.common_start(ref[ours.get(a, 0) :], test[theirs.get(b, 0) :])
        for a, b in product([0, *ours], [0, *theirs])
        if possible(a, b)
    }
    best = max(lengths, key=lengths.__getitem__)
    return best, lengths[best]


def _restarts(side: Timeline) -> dict[int, int]:
    """The steps that may follow a warm-up, and their first positions.

    These are the first few, and the first prompt after decode steps if most of the run is to come.
    """
    sizes = list(map(len, side.spans))
    prompts = (at for at in range(1, len(sizes)) if sizes[at] > sizes[at - 1] == 1)
    later = [at for at in islice(prompts, 1) if 2 * side.spans[at].start <= side.length]
    steps = [*range(len(sizes))[: _WARM_UPS + 1], *later]
    return {step: side.spans[step].start for step in steps if side.spans[step].start}


def _timelines(
    steps: Sequence[list[Step]], spans: list[list[range]], starts: tuple[int, int]
) -> list[Timeline]:
    """The run with more steps goes first, since its shapes show the token axes."""
    found = {}
    known_rows: set[tuple[Shape, int]] = set()
    for side in sorted((0, 1), key=lambda side: -len(steps[side])):
        start = starts[side]
        own_steps = _with_prelude(steps[side][start:], steps[1 - side][0])
        own = _spans(tuple(map(len, spans[side][start:]))) if start else spans[side]
        found[side] = _timeline(own_steps, own, steps[side][:start], known_rows)
        known_rows = {(series.row, series.axis) for series in found[side].series.values()}
    return [found[0], found[1]]


def _with_prelude(steps: list[Step], other: Step) -> list[Step]:
    """In one pass, only the other run shows what came before the loop, such as an encoder."""
    looped = {key.name for key in other.keys if key.call >= 0}
    before = {key.name for key in other.keys} - looped
    if len(steps) > 1 or not before:
        return steps
    keys = (Key(k.name, -1 - k.call) if k.name in before else k for k in steps[0].keys)
    return [steps[0]._replace(keys=tuple(keys))]


def _timeline(
    steps: list[Step], spans: list[range], warm_up: list[Step], known_rows: set[tuple[Shape, int]]
) -> Timeline:
    pieces: defaultdict[Key, list[Piece]] = defaultdict(list)
    for step, span in zip(steps, spans, strict=True):
        kept = _kept_rows(step, len(span))
        for key, tensor in zip(step.keys, step.tensors, strict=True):
            if tensor.size:  # a chunk of the prompt may keep no row for the last layer
                pieces[key].append(Piece(tensor, span[-kept[key] :] if key in kept else span))
    late, namer = _late_keys(steps[0], len(spans[0])), Namer()
    series, irregular = {}, {}
    for key in _merged_order(steps):
        name, own = namer.unique(key.name), pieces.get(key)
        if own and key.call < 0:
            series[name] = Series(name, own, Holds.NO_TOKENS)
        elif own and (found := join_pieces(name, own, late.get(key, True), known_rows)):
            series[name] = found
        elif own:
            irregular[name] = own
    return Timeline(steps, spans, series, irregular, warm_up)


def logit_rows(step: Step) -> int:
    """For how many tokens it has logits."""
    named = (tensor for tensor in reversed(step.tensors[-_LAST:]) if named_logits(tensor.name))
    return next((prod(tensor.shape[:-1]) for tensor in named), 0)


def _kept_rows(step: Step, count: int) -> dict[Key, int]:
    """A step that gives logits for only some last tokens may drop the others' rows before that."""
    if len(step.tokens) != count or not 1 < (kept := logit_rows(step)) < count:
        return {}
    late, shapes = _late_keys(step, count), (squeezed(t.shape) for t in step.tensors)
    return {
        k: kept for k, s in zip(step.keys, shapes, strict=True) if late[k] and s[:-1] == (kept,)
    }


def _late_keys(step: Step, count: int) -> dict[Key, bool]:
    """Whether each comes after the last activation that has a row for every token."""

    def has_rows(shape: Shape) -> bool:
        flat = len(shape) == 1 and shape == step.tensors[0].shape
        return flat or (count in shape[:-1] and len(squeezed(shape)) <= 3 > len(shape) - 1)

    last = max((at for at, t in enumerate(step.tensors) if has_rows(t.shape)), default=-1)
    return {key: at > last for at, key in enumerate(step.keys)}


def _merged_order(steps: list[Step]) -> list[Key]:
    """What only later steps have goes behind the tensor that it follows there."""
    order: list[Key] = []
    for keys in {id(step.keys): step.keys for step in steps}.values():
        known, behind, before = set(order), defaultdict(list), None
        for key in keys:
            if key in known:
                before = key
            else:
                behind[before].append(key)
        order = behind[None] + [each for key in order for each in (key, *behind[key])]
    return order
