"""Which faulty operations of a replay are one fault."""

from collections import defaultdict

from tensortui.core.replay import Cause
from tensortui.judge.verdict import Judged
from tensortui.match.vote import vote
from tensortui.run.nodes import Run


def shared_faults(origins: list[Judged], ref: Run) -> list[list[Judged]]:
    """Those with one wrong parameter, else one tensor in all its layers."""
    kinds = [ref[judged.pair.ref.name].kind for judged in origins]
    causes = [judged.entry.point.cause if judged.entry.point else None for judged in origins]
    # A parameter is fitted anew in each layer, and less exactly or not at all where it does little.
    usual = vote(
        (kind, cause.message, 1)
        for kind, cause in zip(kinds, causes, strict=True)
        if cause and cause.kind != "weight"
    )

    def key(kind: str, cause: Cause | None) -> object:
        return (kind, cause.kind) if cause and cause.kind == "weight" else usual.get(kind, kind)

    groups = defaultdict(list)
    for judged, kind, cause in zip(origins, kinds, causes, strict=True):
        groups[key(kind, cause)].append(judged)
    return list(groups.values())
