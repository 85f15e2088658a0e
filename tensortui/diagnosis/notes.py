"""Sentences about a pair that differs which advise or infer, and name no pattern."""

from collections.abc import Iterator

import numpy as np

from tensortui.comparison.outcome import Outcome
from tensortui.comparison.precision import explaining_precision
from tensortui.comparison.verdict import Judged
from tensortui.core.ops import input_names
from tensortui.core.progress import Progress
from tensortui.diagnosis.case import Case
from tensortui.diagnosis.finding import Finding
from tensortui.diagnosis.neighbours import lookalike


def notes(
    judged: Judged, outcome: Outcome, findings: list[Finding], progress: Progress
) -> list[str]:
    """Raises ReadError."""
    dump_in_doubt = any(found.kind == "heals" for found in findings)
    blame = [] if dump_in_doubt else list(_op_at_fault(judged, outcome))
    if findings or judged.metrics is None or not judged.metrics.compared:
        return blame
    with np.errstate(all="ignore"):
        swapped = list(lookalike(Case(judged, judged.metrics, outcome, progress)))
    return blame + (swapped or list(_lower_precision(judged)))


def _lower_precision(judged: Judged) -> Iterator[str]:
    level = judged.threshold.level if judged.threshold else 0.0
    weight = judged.pair.of_weights  # judged by their stored types
    if 0 < level < judged.error and not weight and (name := explaining_precision(judged.error)):
        yield f"no known pattern; if the test computes in {name}, --precision {name} explains it"


def _op_at_fault(judged: Judged, outcome: Outcome) -> Iterator[str]:
    side = 1 if judged.pair.test.op else 0
    op = (judged.pair.ref, judged.pair.test)[side].op
    if op is None or judged.metrics is None or not judged.metrics.compared:
        return
    names = input_names((outcome.ref, outcome.test)[side], judged.pair.names[side])
    found = {j.pair.names[side]: j for j in outcome.judged if j.pair.names[side] in names}
    inputs = [found.get(name or "") for name in names]
    agreeing = [source for source in inputs if source and source.agrees]
    if not agreeing or any(source and source.differs for source in inputs):
        return
    unchecked = [
        operand.name or "an unnamed input"
        for operand, source in zip(op.src, inputs, strict=True)
        if source not in agreeing
    ]
    partly = any(j.metrics and j.metrics.compared < j.pair.ref.size for j in agreeing)
    device = (op.device or op.dst.buffer) if side else None
    subject = "the inputs that were compared" if unchecked else "the inputs"
    note = f"{subject} agree{' as far as they are known' if partly else ''}, so this {op.op}"
    note += f" on {device} is at fault" if device else " is at fault"
    yield f"{note}, unless {' or '.join(unchecked)} (not compared) is" if unchecked else note
