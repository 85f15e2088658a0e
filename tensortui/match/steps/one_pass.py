"""The logits among the pairs, and the tokens of two runs that are one pass each."""

import re
from collections.abc import Sequence
from math import prod

import numpy as np

from tensortui.core.boxes import whole
from tensortui.core.dtypes import is_integer
from tensortui.core.joins import STACK
from tensortui.core.shards import join_of
from tensortui.core.slotted import replace
from tensortui.core.tensor import Tensor
from tensortui.core.views import reshape, select, squeezed, transpose
from tensortui.match.layouts import plain_layouts
from tensortui.match.pair import Pair
from tensortui.match.plan import Plan
from tensortui.run import forks
from tensortui.run.generation import Generation, TokenAxis
from tensortui.run.logits import Logits, named_logits

_VOCABULARY = 1000  # unnamed logits are at least so wide
_IN_AN_MLP = re.compile(r"mlp|ffn")
_LAST = 4  # pairs among which they are: a sampled token, a loss or an alias may follow


def logits_pair(pairs: Sequence[Pair], of_tokens: bool) -> Pair | None:
    """The last that is named so. In a run that is known to be of tokens, width tells as well."""

    def width(pair: Pair) -> int:
        numbers = not (pair.of_weights or is_integer(pair.ref.source.dtype))
        return pair.ref.shape[-1] if pair.ref.ndim and pair.ref.size and numbers else 0

    named = (p for p in reversed(pairs) if any(map(named_logits, {*p.names})) and width(p) > 1)
    if (found := next(named, None)) or not (of_tokens and pairs):
        return found
    widest = max(reversed(pairs[-_LAST:]), key=width)
    if _IN_AN_MLP.search(widest.ref.name):  # the widest of a run that is only one layer
        return None
    # An encoder ends in a layer, whose widest tensor the layers before have too.
    last = (width(pair) for pair in pairs[-_LAST:] if width(pair) != width(widest))
    others = max([*map(width, pairs[:-_LAST]), *last], default=0)
    return widest if width(widest) >= max(_VOCABULARY, 2 * others) else None


def logits_of(pair: Pair, end: int) -> Logits | None:
    """Up to a position. One side may have padded its vocabulary."""
    if pair.tokens is None or pair.tokens.axis == pair.ref.ndim - 1 or not pair.ref.size:
        return None
    if join_of(pair.ref) == str(STACK):  # each rank has only a part of the vocabulary
        return None
    axis, positions, series = pair.tokens
    rows, test = pair.ref.shape[:-1], pair.test
    if series and test.ndim == len(series[1].row):
        test = _tokens_first(test, series[1].axis)
    elif test.size == pair.ref.size or squeezed(test.shape[:-1]) == squeezed(rows):
        test = _tokens_first(reshape(test, (*rows, test.size // prod(rows))), axis)
    else:
        return None
    ref = _tokens_first(pair.ref, axis)
    test = reshape(test, ref.shape) if test.size == ref.size else test
    if test.shape[:2] != ref.shape[:2]:
        return None
    count, width = int((positions < end).sum()), min(ref.shape[2], test.shape[2])
    ours, theirs = (select(side, whole((count, ref.shape[1], width))) for side in (ref, test))
    usable = ours.size and width > 1 and ours.source.complete and theirs.source.complete
    return Logits(ours, theirs, positions[:count]) if usable else None


def _tokens_first(tensor: Tensor, axis: int) -> Tensor:
    """With three axes: the tokens, the sequences, and the last of the others."""
    moved = transpose(tensor, (axis, *(at for at in range(tensor.ndim) if at != axis)))
    count, *others = moved.shape
    return reshape(moved, (count, prod(others[:-1]), prod(others[-1:])))


def with_tokens(plan: Plan, fed: list[tuple[int, ...]]) -> Plan:
    """Where ids were recorded or the run ends in logits. Raises ReadError."""
    last = logits_pair(plan.pairs, of_tokens=any(fed))
    count = len(fed[0] or fed[1]) or (_count(plan.pairs, last) if last else 0)
    if not count:
        return plan
    pairs = [replace(pair, tokens=_token_axis(pair, count)) for pair in plan.pairs]
    fork = forks.first_unlike(*map(np.array, fed)) if all(fed) else _fork(pairs)
    logits = logits_of(_by_row(last, count), count if fork is None else fork) if last else None
    tie = logits.near_tie(fork - 1) if logits and fork else None
    ids = np.array(fed[0]) if fed[0] else None
    return replace(plan, pairs=pairs, generation=Generation(count, None, logits, ids, fork, tie))


def _count(pairs: list[Pair], logits: Pair) -> int:
    """0 for a classifier, whose input is a picture or is wider than its logits."""
    first = next(p.ref for p in pairs if p is logits or not is_integer(p.ref.source.dtype))
    shape = first.shape if first.ndim > 1 else (1, first.size)
    rows = logits.ref.shape[-2] if logits.ref.ndim > 1 else 1
    if len(squeezed(shape)) > 3 or shape[-1] > logits.ref.shape[-1] or first.ndim > 3:
        return 0
    return rows if rows > 1 else shape[-2]


def _token_axis(pair: Pair, count: int) -> TokenAxis | None:
    shape = pair.ref.shape
    if count in shape and not pair.of_weights:
        axis = shape.index(count) if count > 1 else max(0, len(shape) - 2)
        return TokenAxis(axis, np.arange(count)) if shape[axis] == count else None
    return None


def _by_row(logits: Pair, count: int) -> Pair:
    """Either side may keep only the last token's."""
    aligned = plain_layouts(logits.ref, logits.test)[0]
    ref, test = (aligned.ref, aligned.test) if not aligned.misfit else (logits.ref, logits.test)
    ref = ref if ref.ndim > 1 else reshape(ref, (1, ref.size))
    positions = np.arange(max(0, count - ref.shape[-2]), max(count, ref.shape[-2]))
    return replace(logits, ref=ref, test=test, tokens=TokenAxis(ref.ndim - 2, positions))


def _fork(pairs: list[Pair]) -> int | None:
    shown = (p for p in pairs if forks.may_show_tokens(p.ref.name, p.ref.shape))
    first = next((p for p in shown if not is_integer(p.ref.source.dtype)), None)
    if first is None or first.tokens is None or not any(map(forks.may_be_embedding, first.names)):
        return None
    ref, test, axis = first.ref, first.test, first.tokens.axis
    if squeezed(ref.shape) != squeezed(test.shape) or axis == ref.ndim - 1:
        return None
    return forks.first_unlike(*(forks.directions(t, axis) for t in (ref, reshape(test, ref.shape))))
