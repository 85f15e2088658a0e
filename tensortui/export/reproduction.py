"""Excerpts of a run, with the settings under which they diverge where the run did."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from tensortui.comparison import Comparison
from tensortui.core.arrays import from_array
from tensortui.core.boxes import Index
from tensortui.core.dump import Dump
from tensortui.core.errors import UsageError
from tensortui.core.float_types import kernel_type
from tensortui.core.names import Namer
from tensortui.core.progress import Progress
from tensortui.core.settings import Settings, Tolerance
from tensortui.export import excerpts
from tensortui.export.excerpts import Excerpt
from tensortui.export.paths import suggested_name
from tensortui.judge.coverage import Divergence
from tensortui.judge.outcome import Outcome
from tensortui.judge.verdict import Judged


class Part(NamedTuple):
    name: str  # of its file, on both sides
    names: Divergence  # in the run
    excerpt: Excerpt
    differs: bool


@dataclass(frozen=True)
class Reproduction:
    parts: list[Part]  # in execution order; the last is the failing one
    settings: Settings
    tuned: list[str]  # parts with a tolerance that the run did not have


def of_pair(outcome: Outcome, judged: Judged, around: Index, progress: Progress) -> Reproduction:
    if not (judged.aligned.misfit or judged.measured.sums or _has_values(judged)):
        raise UsageError(f"{judged.pair.test.name} has no values to put in a bundle")
    namer, parts = Namer(), []

    def add(pair: Judged, excerpt: Excerpt) -> None:
        ref, test = pair.pair.ref, pair.pair.test
        name = namer.unique(suggested_name(test.name if ref.nameless else ref.name))
        parts.append(Part(name, Divergence(*pair.pair.names), excerpt, pair.differs))

    earlier = outcome.judged[: outcome.judged.index(judged)]
    if before := next(filter(_has_values, reversed(earlier)), None):
        add(before, excerpts.of_pair(before, _same_rows(before, judged, around, progress)))
    sums = excerpts.of_sums(judged) if judged.by_sum else None
    add(judged, sums or excerpts.of_pair(judged, around))
    run = outcome.settings
    if run.kernel and run.precision == "auto":  # an excerpt in bf16 is written as f32
        stored = kernel_type(judged.pair.ref, judged.pair.test, "auto").name
        run = replace(run, precision="bf16") if stored == "bf16" else run
    return _tuned(parts, run)


def of_unpaired(outcome: Outcome, names: Divergence) -> Reproduction:
    ref, test = outcome.ref.tensors.get(names.ref or ""), outcome.test.tensors.get(names.test or "")
    if ref is None and test is None:
        raise UsageError(f"neither side has {names.ref}, so there is nothing to put in a bundle")
    name = suggested_name(names.ref or names.test or "")
    part = Part(name, names, excerpts.of_unpaired(ref, test), True)
    return Reproduction([part], Settings(require_all=True), [])


def _has_values(judged: Judged) -> bool:
    return bool(judged.metrics and judged.metrics.compared)


def _same_rows(before: Judged, failing: Judged, around: Index, progress: Progress) -> Index:
    """Where to cut the tensor before: at the same tokens, if it has the same rows."""
    tensor, other = before.aligned.ref, failing.aligned.ref
    complete = tensor.source.complete and before.aligned.test.source.complete
    if complete and tensor.ndim == other.ndim and tensor.shape[:-1] == other.shape[:-1]:
        return tuple(min(at, extent - 1) for at, extent in zip(around, tensor.shape, strict=True))
    return excerpts.worst_element(before, progress)


def _tuned(parts: list[Part], run: Settings) -> Reproduction:
    """An excerpt has neither the run's noise upstream nor a log's rounding, so the same rule may
    judge it otherwise. Where it does, a tolerance restores the verdict.
    """
    tolerances = {
        part.name: tolerance
        for part in parts
        if (tolerance := run.tolerance_for(*filter(None, part.names)))
    }
    settings = Settings(
        run.precision, equal_nan=run.equal_nan, tolerances=tolerances, kernel=run.kernel
    )
    comparison, tuned = Comparison(_dump(parts, "ref"), _dump(parts, "test"), settings), []
    comparison.measure_all()
    for at, part in enumerate(parts):
        judged = comparison.outcome(settings).judged[at]
        if judged.differs != part.differs and judged.metrics:
            largest = judged.metrics.max_abs or 0.0
            tolerance = Tolerance(atol=float(f"{largest * (0.5 if part.differs else 1.1):.2g}"))
            settings = replace(settings, tolerances={**settings.tolerances, part.name: tolerance})
            tuned.append(part.name)
    return Reproduction(parts, settings, tuned)


def _dump(parts: list[Part], side: str) -> Dump:
    return Dump(side, {p.name: from_array(p.name, getattr(p.excerpt, side)) for p in parts})
