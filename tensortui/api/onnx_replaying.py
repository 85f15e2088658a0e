"""An ONNX graph, run on the tensors of its quantised port.

Between two whole runs, 8-bit noise adds up until it hides a weight that is a third too large.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from tensortui.api.sides import open_side, open_sides
from tensortui.core.dtypes import Array, widen
from tensortui.core.progress import SILENT
from tensortui.core.replay import Point
from tensortui.core.tensor import Tensor
from tensortui.formats.replay_entries import BEGUN, entries_of
from tensortui.match.handover import Handover, handovers, joined_names
from tensortui.match.steps.planning import plan_runs
from tensortui.recording.folder import Folder
from tensortui.recording.replay.onnx_points import (
    growth,
    operations_of,
    rounding_before,
    since_handed,
)
from tensortui.recording.runners.onnx_runtime import OnnxModel
from tensortui.recording.runners.request import Recorded, Request


class ReplayedGraph:
    def __init__(self, graph: OnnxModel, port: Path) -> None:
        self._graph, self._port = graph, port
        self.label, self.input_names, self.files = graph.label, graph.input_names, graph.files

    def record(self, path: Path, request: Request) -> Recorded:
        """One pass to pair the two graphs, and one on the port's tensors."""
        graph, port = self._graph, open_side(self._port, "", request.filters)
        graph.record(path, request)
        settings = replace(request.filters, baseline=None, trusted=None)  # this pass is no replay
        plan = plan_runs(*open_sides(path, port, settings), SILENT)
        logits = plan.generation and plan.generation.logits
        choices = logits.choices if logits else []
        found, joined = handovers(plan), joined_names(plan)
        handed = {
            name: [found[dump] for dump in dumps]
            for name, dumps in graph.dumps.items()
            if name not in graph.codes  # the graph needs codes there, and not their values
            and all(dump in found and _can_stand_in(found[dump]) for dump in dumps)
        }
        plain = open_side(path, "", request.filters)
        values = {
            name: [_like(plain[dump], found[dump].values) for dump in graph.dumps[name]]
            for name in handed
        }
        recorded = graph.record(path, request, values)

        ref = open_side(path, "", request.filters)
        operations = operations_of(graph.nodes, graph.input_names)
        numbers = {name: number for number, name in enumerate(operations)}
        makers = {name: node for node in graph.nodes for name in node.output}
        sources = {name: node.input for name, node in makers.items() if node.op_type != "Shape"}
        theirs = {steps[0].test for steps in handed.values()}
        points = {}
        for name, (first, *_) in handed.items():
            dump = graph.dumps[name][0]
            made = since_handed(name, lambda name: sources.get(name, ()), handed)
            for node in (makers[each] for each in made if each in operations):
                x, w = [*node.input, ""][:2]
                if node.op_type in ("Conv", "MatMul") and x in graph.dumps and w in graph.weights:
                    inputs, result = (np.asarray(ref[n]) for n in (graph.dumps[x][0], dump))
                    grown = growth(node, inputs, graph.weight(w), result)
                    operations[node.output[0]] = operations[node.output[0]]._replace(growth=grown)
            points[joined.get(dump, dump)] = (
                [numbers[each] for each in made if each in numbers],
                Point(
                    (),
                    handed=first.test,
                    layout=first.layout,
                    unit=rounding_before(first.test, port, theirs),
                    gain=_gain(np.asarray(ref[dump]), values[name][0]),
                ),
            )
        folder = Folder(path, "capture")
        for entry in BEGUN, *entries_of(list(operations.values()), points, choices, None):
            folder.append(entry)
        return recorded


def _can_stand_in(handover: Handover) -> bool:
    """After a NaN nothing could be judged. A lone number is a constant, such as an exponent."""
    fits = handover.is_whole and not handover.sliced and handover.values.size > 1
    return fits and handover.sure and bool(np.isfinite(widen(np.asarray(handover.values))).all())


def _like(ours: Tensor, theirs: Tensor) -> Array:
    return np.ascontiguousarray(theirs, ours.source.dtype).reshape(ours.shape)


def _gain(ours: Array, theirs: Array) -> float:
    """By signs and not by squares, so that a few huge values do not decide it."""
    ours, theirs = (each.astype(np.float64).ravel() for each in (ours, theirs))
    with np.errstate(all="ignore"):
        gain = float(theirs @ np.sign(ours) / np.abs(ours).sum())
    return gain if np.isfinite(gain) else 1.0
