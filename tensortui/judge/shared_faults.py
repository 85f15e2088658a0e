"""Which faulty operations of a replay are one fault."""

import re
from collections import defaultdict
from collections.abc import Sequence

from tensortui.core.replay import Cause, Operation
from tensortui.judge.verdict import Judged, Role
from tensortui.match.vote import vote
from tensortui.run.nodes import Run


def shared_faults(origins: list[Judged], ref: Run) -> list[list[Judged]]:
    """Groups the origins by their wrong parameter, or else as one tensor in all its layers."""
    kinds = [ref[judged.pair.ref.name].kind for judged in origins]
    causes = [_cause(judged) for judged in origins]
    # A parameter is fitted anew in each layer, and less exactly or not at all where it does little.
    usual = vote(
        (kind, cause.kind, 1)
        for kind, cause in zip(kinds, causes, strict=True)
        if cause and cause.is_setting
    )

    def key(kind: str, cause: Cause | None) -> object:
        return (kind, cause.kind) if cause and not cause.is_setting else usual.get(kind, kind)

    groups = defaultdict(list)
    for judged, kind, cause in zip(origins, kinds, causes, strict=True):
        groups[key(kind, cause)].append(judged)
    return list(groups.values())


def clearest_cause(group: Sequence[Judged]) -> Cause | None:
    """The cause that leaves the smallest share of its pair's error unexplained."""
    found = [(c.residual / (j.error or 1), c) for j in group if (c := _cause(j))]
    return min(found)[1] if found else None


def fault_within(stretch: Judged, before: Sequence[Judged]) -> Judged | None:
    """A fault whose operations it runs through, if the run shows that every layer has it."""
    if stretch.entry.point is None or stretch.entry.point.alone:
        return None
    within = set(map(_sort, stretch.entry.point.operations))
    seen: dict[frozenset[tuple[str, str]], Judged] = {}
    for judged in before:
        point, cause = judged.entry.point, _cause(judged)
        sorts = frozenset(map(_sort, point.operations if point else ()))
        if judged.role is not Role.ORIGIN or not (point and sorts):
            continue
        if point.operations == stretch.entry.point.operations:  # a second result, such as scores
            return judged
        if sorts < within:
            if sorts in seen or (cause and cause.is_setting):
                return seen.get(sorts, judged)
            seen[sorts] = judged
    return None


def _cause(judged: Judged) -> Cause | None:
    return judged.entry.point.cause if judged.entry.point else None


def _sort(operation: Operation) -> tuple[str, str]:
    return operation.does, re.sub(r"\d+", "", operation.module, count=1)
