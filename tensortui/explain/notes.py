"""Advice and guesses about a pair that differs. Unlike findings, they undo no fault."""

from dataclasses import replace
from itertools import takewhile

import numpy as np

from tensortui.core.names import base_name
from tensortui.core.precision import FLOORS
from tensortui.core.progress import Progress
from tensortui.explain.case import Case, rms
from tensortui.explain.context import Surroundings, lookalike
from tensortui.explain.finding import Finding
from tensortui.explain.narrow_types import narrower_type
from tensortui.explain.padding import padding
from tensortui.judge.expected import GROWTH
from tensortui.judge.judge import judge
from tensortui.judge.outcome import Outcome
from tensortui.judge.verdict import Judged
from tensortui.measure.fits import Fits, sampled_rows
from tensortui.measure.patterns import low_rank

_UNRELATED, _FEWEST = 0.2, 64  # the largest cosine of unrelated values, and the elements needed
_EVEN = 0.1  # rounding errors have a median of more than this share of their RMS


def notes(
    judged: Judged, outcome: Outcome, findings: list[Finding], progress: Progress
) -> list[str]:
    """Raises ReadError."""
    kinds, metrics = {found.kind for found in findings}, judged.metrics
    lasting = "heals" not in kinds  # or the dump itself is in doubt
    first = lasting and judged is outcome.first
    replayed = judged.entry.point
    blame = _op_at_fault(judged, outcome) if lasting and not replayed else []
    located = blame or replayed or outcome.settings.kernel
    doubts = _doubts(judged, outcome) if first and not located else []
    guesses: list[str] = []
    narrowed = outcome.settings.kernel and kinds == {"precision"}  # --precision may still help
    if (narrowed or kinds <= {"heals"}) and metrics and metrics.compared:
        with np.errstate(all="ignore"):
            case = Case(judged, judged.aligned, metrics, outcome, progress)
            guesses = lookalike(case) or _unrelated(case) or _pattern(case)
            if not guesses and outcome.settings.kernel:
                noisy = judged.rule == "rounding" and not _has_pattern(case)
                guesses = narrower_type(case) if noisy else []
            elif not guesses and first and not judged.entry.trusted:
                guesses = _many_operations(case) or _lower_precision(case)
    if first and (padded := padding(judged, outcome)):
        return padded
    return blame + guesses + doubts


def _pattern(case: Case) -> list[str]:
    """What the judge's fits see but no finding undoes, unless the verdict's reason says it."""
    look = case.judged.measured.close_look
    found = [look.pattern.words] if look and look.pattern else []
    if not found and len(case.axes) > 1:  # the judge merges short rows, which hides a rank
        rows = sampled_rows(case.aligned, case.shape[case.axes[-1]], case.metrics.fill)
        found = [*low_rank(Fits(*rows))]
    return [f"the error has a pattern: {words}" for words in found if case.judged.rule != "pattern"]


def _unrelated(case: Case) -> list[str]:
    cosine = case.metrics.cosine
    if cosine is None or abs(cosine) > _UNRELATED or case.metrics.finite < _FEWEST:
        return []
    causes = "a transposed or wrong weight, another input, or two tensors that are no counterparts"
    return [f"the values are unrelated (cosine {cosine:.2g}): {causes}"]


def _many_operations(case: Case) -> list[str]:
    """The floor is that of one operation. Noise and small bugs both take a whole model past it."""
    judged, outcome, entry = case.judged, case.outcome, case.judged.entry
    if outcome.settings.precision == "auto" or entry.point or judged.pair.of_weights:
        return []
    if not judged.expected or judged.error > GROWTH * judged.expected or _has_pattern(case):
        return []
    if entry.earlier and entry.earlier[-1:] == entry.inputs[-1:]:
        stretch, within = "this is a whole layer", "the tensors within it"
    elif judged in outcome.judged[-1:] and not outcome.judged[2:]:  # perhaps after its input
        stretch, within = "this is a whole model's result", "each layer's output too"
    else:
        return []
    doubt = f"no known pattern; if {stretch}, its noise may add up to this"
    return [f"{doubt}. To tell, dump {within}, or give a good run as --baseline"]


def _lower_precision(case: Case) -> list[str]:
    """Only for an error that looks like noise. The run is judged again, so the advice works."""
    judged, outcome = case.judged, case.outcome
    if not judged.expected or judged.pair.of_weights or _has_pattern(case):
        return []
    table, given = [other.entry for other in outcome.judged], outcome.settings.precision
    for name in "f16", "bf16", "q8", "q4":
        lower = given == "auto" or FLOORS[name] > FLOORS[given]
        if lower and judged.error <= max(FLOORS[name], GROWTH * judged.noise):
            again = judge(table, replace(outcome.settings, precision=name))
            if not any(other.differs for other in again[: outcome.place[judged] + 1]):
                later = next((other.pair.test.name for other in again if other.differs), None)
                note = f"no known pattern; if the test computes in {name}, --precision {name}"
                return [f"{note} explains it{f', but not {later}' if later else ''}"]
    return []


def _has_pattern(case: Case) -> bool:
    """By the judge's fits, or because it spares most elements, which rounding does not."""
    look, points = case.judged.measured.close_look, case.sample.live()
    if case.judged.rule in ("local", "pattern") or not look or look.pattern or look.stray:
        return True
    # Integer types err alike on all values of a row, and floating-point types in proportion.
    absolute = points.gaps()
    relative = absolute * points.scale / np.maximum(np.abs(points.ref), np.abs(points.test))
    return not any(
        gaps.size and np.median(gaps) > _EVEN * rms(gaps) for gaps in (absolute, relative)
    )


def _doubts(first: Judged, outcome: Outcome) -> list[str]:
    """Why the fault may begin before the first divergence."""
    plan = outcome.plan
    if not any(run.in_order for run in plan.runs):
        note = "first by name only: order.txt or --order would give the order of execution"
        return [note] if outcome.differing > 1 else []
    for side, only in (1, set(plan.only_test)), (0, set(plan.only_ref)):
        run = plan.runs[side]
        recorded, inferred = run.inputs[run[first.pair.names[side]].place]
        named, before = ([run.nodes[at].name for at in places] for places in (recorded, inferred))
        unpaired = [*filter(only.__contains__, named), *takewhile(only.__contains__, before[::-1])]
        if unpaired and run.in_order:
            others = len(set(unpaired)) - 1
            more = f" and {others:,} more" if others else ""
            return [f"the fault may lie just before, in what has no pair: {unpaired[0]}{more}"]
    return []


def _op_at_fault(judged: Judged, outcome: Outcome) -> list[str]:
    around = Surroundings(judged, outcome)
    op, run = around.node.tensor.op, around.run
    if op is None or judged.metrics is None or not judged.metrics.compared:
        return []
    nodes = [run.nodes[place] for place in run.inputs[around.node.place].recorded]
    inputs = {node.name: found for node in nodes if (found := around.pair_of(node))}
    if not inputs or any(found.differs for found in inputs.values()):
        return []
    checked = [f"/{name}" for name in (*inputs, *map(base_name, inputs))]  # perhaps in a folder
    unchecked = [
        operand.name or "an unnamed input"
        for operand in op.src
        if not any(name.endswith(f"/{operand.name}") for name in checked)
    ]
    partly = any(j.metrics and j.metrics.compared < j.pair.ref.size for j in inputs.values())
    device = (op.device or op.dst.buffer) if around.side else None
    subject = "the inputs that were compared" if unchecked else "the inputs"
    note = f"{subject} agree{' as far as they are known' if partly else ''}, so this {op.op}"
    note += f" on {device} is at fault" if device else " is at fault"
    return [f"{note}, unless {' or '.join(unchecked)} (not compared) is" if unchecked else note]
