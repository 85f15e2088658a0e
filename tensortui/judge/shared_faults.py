"""Which faulty operations of a replay are one fault."""

import re
from collections import defaultdict
from collections.abc import Sequence

from tensortui.core.replay import Cause, Operation
from tensortui.judge.verdict import Judged, Role
from tensortui.match.vote import vote
from tensortui.run.nodes import Run


def shared_faults(origins: list[Judged], ref: Run) -> list[list[Judged]]:
    """Those with one wrong parameter, else one tensor in all its layers."""
    kinds = [ref[judged.pair.ref.name].kind for judged in origins]
    causes = [_cause(judged) for judged in origins]
    # A parameter is fitted anew in each layer, and less exactly or not at all where it does little.
    usual = vote(
        (kind, cause.kind, 1)
        for kind, cause in zip(kinds, causes, strict=True)
        if cause and cause.kind != "weight"
    )

    def key(kind: str, cause: Cause | None) -> object:
        return (kind, cause.kind) if cause and cause.kind == "weight" else usual.get(kind, kind)

    groups = defaultdict(list)
    for judged, kind, cause in zip(origins, kinds, causes, strict=True):
        groups[key(kind, cause)].append(judged)
    return list(groups.values())


def clearest_cause(group: Sequence[Judged]) -> Cause | None:
    """The one that leaves the least of its error."""
    found = [(c.residual / (j.error or 1), c) for j in group if (c := _cause(j))]
    return min(found)[1] if found else None


def fault_within(stretch: Judged, before: Sequence[Judged]) -> Judged | None:
    """A fault that every layer is taken to have, if the stretch runs through its operation."""
    if stretch.entry.point is None or not stretch.entry.point.is_stretch:
        return None
    within = set(map(_sort, stretch.entry.point.operations))
    seen: dict[tuple[str, str], Judged] = {}
    for judged in before:
        point, cause = judged.entry.point, _cause(judged)
        if judged.role is not Role.ORIGIN or not (point and point.alone):
            continue
        for sort in within.intersection(map(_sort, point.operations)):
            if sort in seen or (cause and cause.kind != "weight"):
                return seen.get(sort, judged)
            seen[sort] = judged
    return None


def _cause(judged: Judged) -> Cause | None:
    return judged.entry.point.cause if judged.entry.point else None


def _sort(operation: Operation) -> tuple[str, str]:
    return operation.does, re.sub(r"\d+", "", operation.module, count=1)
