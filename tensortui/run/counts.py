"""How many tokens each step of two runs was fed, or that their steps are no tokens."""

from collections import Counter, defaultdict
from math import gcd, prod

from tensortui.core.boxes import Shape
from tensortui.core.views import squeezed
from tensortui.run.logits import named_logits
from tensortui.run.steps import Key, Step

Counts = tuple[int, ...]  # for each step


def token_counts(ref: list[Step], test: list[Step]) -> tuple[Counts, Counts] | None:
    """None for a loop that both sides cut alike and that does not end in decode steps."""
    ours, theirs = _own_counts(ref), _own_counts(test)
    if not (ours or theirs):
        if len(ref) == len(test):
            single = (1,) * len(ref)
            return (
                (single, single) if _one_row_of_logits(ref) and _one_row_of_logits(test) else None
            )
        found = _equal_steps(ref, test) if len(ref) >= len(test) else _equal_steps(test, ref)[::-1]
        ours, theirs = found
    elif not ours:
        ours = _fitted(ref, _row_sizes(test, theirs))[1]
    elif not theirs:
        theirs = _fitted(test, _row_sizes(ref, ours))[1]
    if not (ours and theirs):
        return None
    if len(set(ours + theirs)) == 1:
        language = ref[-1].tokens or test[-1].tokens or any(map(_one_row_of_logits, (ref, test)))
        return (ours, theirs) if ours[0] == 1 and language else None
    decodes = ours[-1] == 1 and len(ours) > 1
    return (ours, theirs) if ours != theirs or decodes else None


def _own_counts(steps: list[Step]) -> Counts:
    """By the shapes, where they change from step to step; else by the recorded ids; else empty."""
    shapes: defaultdict[Key, list[Shape]] = defaultdict(list)
    for step in steps:
        for key, tensor in zip(step.keys, step.tensors, strict=True):
            shapes[key].append(tensor.shape)
    kinds = Counter(tuple(found) for found in shapes.values() if len(found) == len(steps))
    votes: Counter[Counts] = Counter()
    for kind, number in kinds.items():
        votes[_varying_extents(kind)] += number
    # A cache grows with every step, also while the steps stay alike.
    best = max((counts for counts in votes if counts), key=votes.__getitem__, default=())
    if best and 2 * votes[best] >= votes[()]:
        return best
    fed = tuple(len(step.tokens) for step in steps)
    fits = fed[-1] == 1 or any(fed[-1] in tensor.shape for tensor in steps[-1].tensors)
    return fed if all(fed) and fits else ()


def _varying_extents(shapes: tuple[Shape, ...]) -> Counts:
    """Of the one axis that changes. A writer may leave it out where it is 1."""
    sizes = list(map(prod, shapes))
    if len(set(sizes)) == 1 or not all(sizes):
        return ()
    widest = shapes[sizes.index(max(sizes))]
    if len(widest) == 1:  # flat buffers
        return tuple(size // gcd(*sizes) for size in sizes)
    for axis, extent in enumerate(widest):
        row = max(sizes) // extent
        if all(fits(shape, widest, axis, prod(shape) // row) for shape in set(shapes)):
            return tuple(size // row for size in sizes)
    return ()


def fits(shape: Shape, pattern: Shape, axis: int, count: int) -> bool:
    """Whether a shape is the pattern with `count` along an axis, but for dropped unit axes."""
    wanted = (*pattern[:axis], count, *pattern[axis + 1 :])
    return shape == wanted or (len(shape) < len(wanted) and squeezed(shape) == squeezed(wanted))


def _row_sizes(steps: list[Step], counts: Counts) -> set[int]:
    count = counts[-1]
    return {t.size // count if t.size % count == 0 else t.size for t in steps[-1].tensors}


def _fitted(steps: list[Step], rows: set[int]) -> tuple[int, Counts]:
    """For steps of one size: the count that gives most tensors such rows, and how many those are.

    Only the later tensors vote, since the earlier may be an encoder's.
    """
    tensors = steps[-1].tensors
    votes: Counter[int] = Counter()
    for tensor in tensors[(len(tensors) - 1) // 3 :]:
        flat = (tensor.size // row for row in rows if row and tensor.size % row == 0)
        several = tensor.ndim == 1 and tensor.size not in rows  # one row may be three narrower ones
        extents = set(flat if several else squeezed(tensor.shape)[:-1])
        last = {tensor.shape[-1]} if tensor.ndim > 2 else set()  # channels first
        votes.update(n for n in {1, *extents, *last} if n and tensor.size / n in rows)
    # Logits for the last token alone say 1, however many tokens there were.
    count = max(votes, key=lambda n: (votes[n] * (2 if n > 1 else 1), n), default=0)
    return votes[count], (count,) * len(steps) if count else ()


def _equal_steps(many: list[Step], few: list[Step]) -> tuple[Counts, Counts]:
    """Neither side's shapes change, so only the other side shows which axis counts tokens."""
    options = []
    for count in dict.fromkeys([1, *filter(None, many[-1].tensors[0].shape[:-1])]):
        ours = (count,) * len(many)
        options.append((*_fitted(few, _row_sizes(many, ours)), ours))
    # States have no token axis and vote for any count, so equal lengths weigh more.
    _, theirs, ours = max(options, key=lambda o: (sum(o[1]) == sum(o[2]), o[0]))
    return ours, theirs


def _one_row_of_logits(steps: list[Step]) -> bool:
    """Whether a step makes one row of logits from one of input, as a decode step does."""
    tensors = steps[-1].tensors
    logits = [tensor for tensor in tensors if named_logits(tensor.name)]
    return bool(logits) and all(len(squeezed(t.shape)) <= 1 for t in (logits[-1], tensors[0]))
