"""A first join for tensors that no name pairs, so that pairing by content can see them."""

from collections import defaultdict
from dataclasses import replace

from tensortui.core.dump import Dump
from tensortui.core.joins import STACK, Join
from tensortui.core.progress import Progress
from tensortui.core.shards import joined_source, possible_joins
from tensortui.core.tensor import Tensor
from tensortui.match.probes import FAR, probe_sides
from tensortui.match.ranks.choice import rejoined
from tensortui.run.names import layer_templates

_ROWS = 256  # of the table of distances at a time


def likeliest_joins(
    dump: Dump, free: list[Tensor], others: list[Tensor], progress: Progress
) -> Dump:
    """Each kind of tensor gets the join that brings one of its layers nearest to any other."""
    trials: defaultdict[Join, list[Tensor]] = defaultdict(list)
    for tensor in free:
        if (source := joined_source(tensor)) and source.join == STACK and not source.why:
            for join in possible_joins(source.shares)[1:]:
                trials[join].append(rejoined(tensor, join))
    if not (trials and others):
        return dump
    templates = layer_templates(dump)
    nearest: dict[str, float] = {}
    best: dict[str, Join] = {}
    for join, tensors in trials.items():
        ours, theirs = probe_sides(tensors, others, progress)
        for start in range(0, len(ours.tensors), _ROWS):
            rows = slice(start, start + _ROWS)
            distances = ours.distances(rows, theirs, slice(None)).min(1, initial=FAR)
            for tensor, distance in zip(ours.tensors[rows], distances, strict=True):
                pattern = templates[tensor.name].pattern
                if distance < nearest.get(pattern, FAR):
                    nearest[pattern], best[pattern] = distance, join
    chosen = {
        tensor.name: tensor
        for join, tensors in trials.items()
        for tensor in tensors
        if best.get(templates[tensor.name].pattern) == join
    }
    return replace(dump, tensors=dump.tensors | chosen)
