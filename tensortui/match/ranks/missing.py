"""A missing last rank leaves no gap in the numbers. Only shares that are too short show it."""

from dataclasses import replace

from tensortui.core.dump import Dump, Problem
from tensortui.core.errors import ReadError
from tensortui.core.joins import SUM
from tensortui.core.shards import Unjoinable, joined_source, unjoinable
from tensortui.core.tensor import Tensor
from tensortui.match.alignment import align
from tensortui.match.layouts import same_axes


def with_joined(dump: Dump, tensors: list[Tensor], others: list[Tensor]) -> Dump:
    """Whatever lacks a rank takes the other side's shape, with no element known."""
    pairs = list(zip(tensors, others, strict=True))
    short = {ours.name: why for ours, theirs in pairs if (why := _shortfall(ours, theirs))}
    sources = {tensor.name: source for tensor in tensors if (source := joined_source(tensor))}
    problems = [Problem(dump.label, why) for why in short.values()]
    whole = (s.join.kind == "concat" and name not in short for name, s in sources.items())
    if short and not any(whole):  # then every sum lacks a term too, which no shape shows
        sums = [name for name, s in sources.items() if s.join == SUM or len(s.shares) == 1]
        short = dict.fromkeys([*short, *sums], "a rank seems to be missing")
        del problems[1:]
    joined = {}
    for ours, theirs in pairs:
        why = ours.notes[0] if isinstance(ours.source, Unjoinable) else short.get(ours.name)
        joined[ours.name] = unjoinable(ours, theirs.shape, dump.label, why) if why else ours
    return replace(dump, tensors=dump.tensors | joined, problems=(*dump.problems, *problems))


def _shortfall(ours: Tensor, theirs: Tensor) -> str | None:
    """If the shares are short along the axis of their join, and along no other."""
    source = joined_source(ours)
    if source is None or isinstance(theirs.source, Unjoinable) or not 0 < ours.size < theirs.size:
        return None
    joined_along = [source.join.axis] if source.join.kind == "concat" else []
    for axis in joined_along if len(source.shares) > 1 else range(ours.ndim):
        wanted, remainder = divmod(theirs.size * ours.shape[axis], ours.size)
        filled = (*ours.shape[:axis], wanted, *ours.shape[axis + 1 :])
        if not remainder and same_axes(filled, theirs.shape) and not _last_row(ours, theirs):
            return (
                f"the shares of {ours.name} add up to {ours.shape[axis]:,} along axis {axis}, and "
                f"the other side has {wanted:,}. Is a rank missing after {list(source.shares)[-1]}?"
            )
    return None


def _last_row(ours: Tensor, theirs: Tensor) -> bool:
    try:
        return align(theirs, ours).misfit is None
    except ReadError:
        return False
