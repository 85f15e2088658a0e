"""What a replay adds to the report: the faulty operations, its reach, and where the error is."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from statistics import median

import numpy as np

from tensortui.core.replay import Does, Operation, Point
from tensortui.core.text import columns, counted, padded
from tensortui.explain.analysis import Analysis
from tensortui.judge.outcome import Outcome
from tensortui.judge.shared_faults import clearest_cause
from tensortui.judge.verdict import Judged
from tensortui.render.summary import brief

_RANKED = 6
_RISE = 1.5  # of the error from the first third of the tokens to the last, to call it growing
_NAMED_LAYERS = 6
_QUANTISED = ("q8", "fp8", "q4")


def fault_lines(analysis: Analysis) -> Iterator[str]:
    """One for each fault, however many layers share it."""
    outcome = analysis.outcome
    sizes = Counter(_kind(judged, outcome) for judged in outcome.judged if outcome.faults)
    for group in outcome.faults:
        first, point = group[0], group[0].entry.point
        kinds = list(dict.fromkeys(_kind(judged, outcome) for judged in group))
        names = ", ".join(kinds) if len(group) > 1 else first.pair.ref.name
        findings = analysis.findings(first)
        cause = clearest_cause(group)
        why = [cause.message if cause else findings[0].message if findings else first.reason]
        extent = _extent(group, sum(map(sizes.__getitem__, kinds)), outcome)
        if _grows(group) or (first.pair.tokens and any(f.kind == "ramp" for f in findings)):
            extent += ", growing with position"
        if cause and cause.kind == "weight":
            why.append(
                "with that weight the computation agrees"
                if cause.residual < max(first.expected or 0, first.error / 4)
                else "that is not all"
            )
        elif point and point.alone and point.label != Does.EMBEDDING:  # ids are not compared
            weighted = any(operation.weight_type for operation in point.operations)
            why.append(f"its inputs {'and weights ' * weighted}agree")
        label = f"{point.label} ({names})" if point else names
        yield f"✗ {label}: {extent}; {'; '.join(why)}"


def _grows(group: list[Judged]) -> bool:
    """Whether the group's mean error rises from each third of the tokens to the next."""
    rows = [tokens.errors for judged in group if (tokens := judged.measured.by_token)]
    thirds = [[part.mean() for part in np.array_split(row, 3)] for row in rows if len(row) >= 9]
    early, middle, late = np.mean(thirds, axis=0) if thirds else (0, 0, 0)
    return bool(early < middle < late and late > _RISE * early)


def _kind(judged: Judged, outcome: Outcome) -> str:
    return outcome.plan.runs[0][judged.pair.ref.name].kind


def _extent(group: list[Judged], likes: int, outcome: Outcome) -> str:
    layers = sorted(
        {n for j in group if (n := outcome.plan.runs[0][j.pair.ref.name].layer) is not None}
    )
    if len(group) == 1 or not layers:
        return f"wrong by {brief(max(judged.error for judged in group))}"
    if len(group) == likes:
        return f"wrong in all {counted(len(layers), 'layer')}"
    if len(layers) <= _NAMED_LAYERS:
        return f"wrong in layer{'s' * (len(layers) > 1)} {', '.join(map(str, layers))}"
    return f"wrong in {len(layers):,} layers between {layers[0]} and {layers[-1]}"


def replay_counts(outcome: Outcome) -> dict[str, int] | None:
    """How many of the model's operations were checked, and how."""
    if (replay := outcome.ref.replay) is None:
        return None
    alone: set[int] = set()
    together: set[int] = set()
    for judged in outcome.judged:
        if (judged.agrees or judged.differs) and (point := replay.points.get(judged.pair.ref.name)):
            # Two operations may compare equal, so they are counted by identity.
            found = alone if judged.entry.point and point.alone else together
            found.update(map(id, point.operations))
    checked = len(alone | together)
    return {
        "operations": len(replay.operations),
        "alone": len(alone),
        "in_stretches": checked - len(alone),
        "unchecked": len(replay.operations) - checked,
        "port_weights": sum(bool(operation.weight_type) for operation in replay.operations),
    }


def replay_line(outcome: Outcome) -> list[str]:
    if not (counts := replay_counts(outcome)):
        return []
    total, alone, together, unchecked, weighted = counts.values()
    parts = [f"{alone:,} of {counted(total, 'operation')} checked one at a time"]
    parts += [f"{together:,} within longer stretches"] if together else []
    parts += [f"{unchecked:,} not at all"] if unchecked else []
    weights = (
        f"{weighted:,} with the port's own weights" if weighted else "without the port's weights"
    )
    return [f"replay: {', '.join(parts)}; {weights}"]


def ranking(analysis: Analysis) -> list[str]:
    """For a quantised port: the operations by their own error, each in its worst layer."""
    outcome = analysis.outcome
    if (outcome.assumed or outcome.settings.precision) not in _QUANTISED:
        return []
    kinds: defaultdict[str, list[tuple[float, Judged, Point]]] = defaultdict(list)
    for judged in outcome.judged:
        if (point := judged.entry.point) and judged.agrees:
            error = math.hypot(judged.error, _by_weights(point.operations))
            kinds[_kind(judged, outcome)].append((error, judged, point))
    rows = [("where the error comes from", "", "median", "worst", "", "by weights", "")]
    for kind, likes in sorted(kinds.items(), key=lambda item: -median(e for e, _, _ in item[1])):
        worst, judged, point = max(likes, key=lambda like: like[0])
        layer = outcome.plan.runs[0][judged.pair.ref.name].layer
        types = sorted({op.weight_type or "" for _, _, p in likes for op in p.operations} - {""})
        by_weights = median(_by_weights(p.operations) for _, _, p in likes)
        figures = brief(median(error for error, _, _ in likes)), brief(worst)
        where = "" if layer is None else f"layer {layer}"
        rows.append(
            (
                f"  {kind}",
                point.label,
                *figures,
                where,
                brief(by_weights) * bool(types),
                " ".join(types),
            )
        )
    rows = rows if analysis.every else rows[: _RANKED + 1]
    rows = rows if any(row[-1] for row in rows) else [(*row[:-2], "", "") for row in rows]
    widths = [max(map(columns, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(padded, row, widths)).rstrip() for row in rows] if rows[1:] else []


def _by_weights(operations: tuple[Operation, ...]) -> float:
    return math.hypot(*(operation.weight_error for operation in operations))
