"""The objects that `--json` prints."""

import heapq
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

from tensortui.core.dump import Dump, Problem
from tensortui.core.ops import Operand
from tensortui.core.shards import join_of
from tensortui.core.source import Block
from tensortui.core.tensor import Tensor
from tensortui.core.text import visible
from tensortui.explain.analysis import Analysis
from tensortui.judge.verdict import Judged
from tensortui.render.operations import replay_counts
from tensortui.render.step_entries import Json, dumped_names, step_entries
from tensortui.run.logits import Choice

SCHEMA = 1
_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False)


def strict(number: float | None) -> float | str | None:
    """JSON has no word for NaN and the infinities."""
    return number if number is None or math.isfinite(number) else str(number)


def encoded(data: object) -> str:
    """ASCII. An undecodable byte is spelled out, since parsers refuse a lone surrogate."""

    def escaped(found: re.Match[str]) -> str:
        char = found[0]
        return json.dumps(visible(char) if "\ud800" <= char <= "\udfff" else char)[1:-1]

    text = _ENCODER.encode(data)
    return text if text.isascii() and "\x7f" not in text else re.sub(r"[^ -~]", escaped, text)


def values_json(
    tensors: Iterable[tuple[Tensor, Iterable[Block]]], dump: Callable[[], Dump]
) -> Iterator[str]:
    """What `show` prints, in pieces. The dump is asked for last: reading may add problems."""
    yield f'{{"schema": {SCHEMA}, "tensors": ['
    for number, (tensor, blocks) in enumerate(tensors):
        yield f'{", " * (number > 0)}{encoded(tensor_json(tensor))[:-1]}, "values": ['
        for part, block in enumerate(blocks):
            yield ", " * (part > 0) + json.dumps(list(map(strict, block.numbers())))[1:-1]
        yield "]}"
    yield encoded(dump_json(dump(), [])).partition('"tensors": [')[2] + "\n"


def comparison_json(analysis: Analysis) -> Json:
    return _comparison_json(analysis, list(_pairs_json(analysis)))


def comparison_pieces(analysis: Analysis) -> Iterator[str]:
    """The text of `comparison_json`. The pairs of a long generation would not fit in memory twice.

    All reading is done before this returns.
    """
    pairs = _pairs_json(analysis)
    before, key, after = encoded(_comparison_json(analysis, [])).partition('"pairs": [')
    entries = (", " * (number > 0) + encoded(entry) for number, entry in enumerate(pairs))
    return chain([before, key], entries, [after, "\n"])


def _comparison_json(analysis: Analysis, pairs: list[Json]) -> Json:
    outcome = analysis.outcome
    generation = outcome.plan.generation
    unpaired = [left.reasons for left in outcome.plan.leftovers]
    if generation and generation.left_out:
        unpaired = list(map(dict, generation.left_out))
    return {
        "schema": SCHEMA,
        "result": outcome.result,
        "noise": strict(outcome.noise),
        "first_divergence": _first_json(analysis),
        "assumed": outcome.assumed,
        "baseline": outcome.changes and outcome.changes._asdict(),
        "fork": generation and generation.fork,
        "tokens": list(map(_choice_json, analysis.choices)),
        "replay": replay_counts(outcome),
        "order": outcome.plan.leader.order,
        "pairs": pairs,
        "only_ref": list(unpaired[0]),
        "only_test": list(unpaired[1]),
        "unpaired": {"ref": unpaired[0], "test": unpaired[1]},
        "unchecked": outcome.unchecked,
        "problems": _problems_json(outcome.problems),
        "skipped": [file.path for dump in (outcome.ref, outcome.test) for file in dump.skipped],
        "notes": outcome.notes,
    }


def _choice_json(choice: Choice) -> dict[str, Any]:
    found = choice._asdict() | {"kl": strict(choice.kl), "margin": strict(choice.margin)}
    return {key: value for key, value in found.items() if key != "sequence" or value}


def _first_json(analysis: Analysis) -> Json | None:
    outcome = analysis.outcome
    names, first = outcome.first_divergence, outcome.first
    if first is None or names != first.pair.names:
        return names and names._asdict() | {"position": None}
    ref, test = dumped_names(first)
    return {"ref": ref, "test": test, "position": analysis.position(first)}


def _pairs_json(analysis: Analysis) -> Iterable[Json]:
    entries = {judged: _pair_json(judged, analysis) for judged in analysis.outcome.judged}
    generation = analysis.outcome.plan.generation
    if not (generation and generation.dumps):
        return entries.values()
    steps = [step_entries(entry, judged, analysis) for judged, entry in entries.items()]
    place = {name: at for at, name in enumerate(generation.dumps[0])}
    return heapq.merge(*steps, key=lambda entry: place.get(entry["ref"], len(place)))


def _pair_json(judged: Judged, analysis: Analysis) -> Json:
    pair, metrics = judged.pair, judged.metrics
    worst = metrics.max_abs_index if metrics else None
    return {
        "ref": pair.ref.name,
        "test": pair.test.name,
        "paired_by": pair.paired_by,
        "alignment": list(judged.aligned.steps),
        "join": {"ref": join_of(pair.ref), "test": join_of(pair.test)},
        "verdict": judged.verdict.value,
        "reason": judged.reason or None,
        "rule": judged.rule,
        "expected": judged.expected,
        "position": analysis.position(judged),
        "role": judged.role and judged.role.value,
        "size": pair.ref.size,
        "compared": metrics.compared if metrics else 0,
        "mismatches": analysis.mismatches(judged),
        "error": strict(metrics.error) if metrics and metrics.finite else None,
        "max_abs": metrics and strict(metrics.max_abs),
        "max_abs_index": None if worst is None else list(judged.aligned.ref_index(worst)),
        "mean_abs": metrics and strict(metrics.mean_abs),
        "rel_l2": metrics and strict(metrics.rel_l2),
        "cosine": metrics and strict(metrics.cosine),
        "baseline_error": judged.entry.trusted and strict(judged.entry.trusted.error),
        "ulps": _ulps_json(judged),
        "findings": [
            {"kind": str(found.kind), "message": found.message, "residual": strict(found.residual)}
            for found in analysis.findings(judged)
        ],
        "notes": analysis.notes(judged),
    }


def _ulps_json(judged: Judged) -> Json | None:
    if (ulps := judged.entry.ulps) is None:
        return None
    half, most, largest = map(strict, (ulps.bound(0.5), ulps.bound(0.99), ulps.largest.size))
    return {"type": ulps.of.name, "median": half, "p99": most, "max": largest}


def dump_json(dump: Dump, tensors: list[Json]) -> Json:
    return {
        "schema": SCHEMA,
        "tensors": tensors,
        "problems": _problems_json(list(dump.problems)),
        "skipped": [file.path for file in dump.skipped],
        "notes": list(dump.notes),
    }


def tensor_json(tensor: Tensor) -> Json:
    op = tensor.op
    return {
        "name": tensor.name,
        "dtype": tensor.dtype,
        "shape": list(tensor.shape),
        "strides": list(tensor.strides),
        "offset": tensor.offset,
        "path": tensor.path,
        "line": tensor.line,
        "notes": list(tensor.notes),
        "op": op
        and {"op": op.op, "src": list(map(_operand_json, op.src)), "dst": _operand_json(op.dst)},
    }


def _operand_json(operand: Operand) -> Json:
    return {
        "name": operand.name,
        "type": operand.type,
        "shape": list(operand.shape),
        "byte_strides": None if operand.byte_strides is None else list(operand.byte_strides),
        "contiguous": operand.contiguous,
        "buffer": operand.buffer,
    }


def _problems_json(problems: list[Problem]) -> list[Json]:
    return [problem._asdict() for problem in problems]
