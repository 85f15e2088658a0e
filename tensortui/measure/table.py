"""The table that the judge reads: each pair's measurements, and which pairs feed it."""

import math
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from tensortui.core.baseline import Baseline, TrustedPair
from tensortui.core.dtypes import Array
from tensortui.core.dump import Problem
from tensortui.core.errors import ReadError
from tensortui.core.float_types import kernel_type
from tensortui.core.names import base_name
from tensortui.core.precision import F32, PRECISION
from tensortui.core.progress import Progress
from tensortui.core.replay import Point
from tensortui.core.settings import Settings
from tensortui.match.pair import Pair
from tensortui.match.plan import Plan
from tensortui.match.trusted import Counterparts
from tensortui.measure.measured import Measured
from tensortui.measure.metrics import Metrics
from tensortui.measure.patterns import CloseLook
from tensortui.measure.threshold import MOSTLY_GAIN, Threshold
from tensortui.measure.ties import Tie, may_decide
from tensortui.measure.ulps import Ulps
from tensortui.run.nodes import SIBLINGS, Run

NEW = 2  # an error over this many times that of its inputs is mostly its own
_MOST_RECORDED = 16
_SAME = 0.1  # share by which noise changes a gross error


@dataclass(slots=True, eq=False)
class Entry:
    """One pair. Other entries are named by their place in the table."""

    pair: Pair
    measured: Measured
    layout_fault: str | None
    kind: str | None = None  # what it has in common with the same tensor in other layers
    inputs: tuple[int, ...] = ()  # as recorded, or else the last few
    further: range = range(0)  # these may feed it too, as over a residual connection
    layered: bool = False  # the run's layers bound `further`
    earlier: tuple[int, ...] = ()  # the same tensor in the two layers before, or steps of a loop
    repeated: bool = False  # an earlier layer also came to it from the same tensor
    look: CloseLook | None = None  # where the error is new
    tie: Tie | None = None
    ulps: Ulps | None = None  # of a kernel
    trusted: TrustedPair | None = None  # the same tensor in the baseline
    trusted_inputs: float = 0.0  # the largest error that its inputs had there
    tolerance: Threshold | None = None  # the user's
    beyond_tolerance: int = 0  # elements
    beyond_by_token: Array | None = None
    fork: int | None = None  # this pair shows that the runs were fed different tokens there
    point: Point | None = None  # how a replay made it, if from the port's tensors alone

    @property
    def error(self) -> float:
        return self.measured.metrics.error if self.measured.metrics else 0.0


def fill_table(
    measured: Iterable[tuple[Pair, Measured, str | None]],
    plan: Plan,
    settings: Settings,
    progress: Progress,
    baseline: Baseline | None = None,
) -> list[Entry]:
    """Reads samples where an error is new, and suspect rows for a tolerance: each only once."""
    table = [Entry(*row) for row in measured]
    _link(table, plan)
    if replay := plan.runs[0].dump.replay:
        _unlink(table, replay.points)
    if baseline:
        _add_baseline(table, Counterparts(baseline, plan.pairs))
    for entry in table:
        if plan.generation and entry.pair.names == plan.generation.shows_fork:
            entry.fork = plan.generation.fork
    for entry in table:
        try:
            _complete(entry, table, settings, progress)
        except ReadError as error:
            entry.measured = replace(entry.measured, problem=Problem(error.path, error.cause))
    return table


def _add_baseline(table: list[Entry], counterparts: Counterparts) -> None:
    for entry in table:
        trusted, metrics = counterparts.of(entry.pair), entry.measured.metrics
        entry.trusted = trusted if trusted and _speaks_for(trusted, entry.pair, metrics) else None
        inputs = (table[at].trusted for at in entry.inputs)
        entry.trusted_inputs = max((found.error or 0.0 for found in inputs if found), default=0.0)


def _speaks_for(trusted: TrustedPair, pair: Pair, metrics: Metrics | None) -> bool:
    """An error of unrelated values, or of padding that is now left out, is no measure of noise."""
    if metrics is None or trusted.error is None:
        return True
    if trusted.error > PRECISION["q4"].ceiling:  # accepted only as it is
        return math.isclose(metrics.error, trusted.error, rel_tol=_SAME)
    masked = pair.ref.masked or pair.test.masked
    return not (masked and trusted.size == trusted.compared > metrics.compared)


def _complete(entry: Entry, table: list[Entry], settings: Settings, progress: Progress) -> None:
    measured, metrics = entry.measured, entry.measured.metrics
    if metrics is None or measured.aligned.misfit:
        return
    if settings.kernel and metrics.max_abs and not metrics.whole_numbers:
        of = kernel_type(entry.pair.ref, entry.pair.test, settings.precision)
        entry.ulps = measured.ulps(of, progress)
    if settings.has_tolerance and (tolerance := settings.tolerance_for(*entry.pair.names)):
        entry.tolerance = Threshold(metrics, 0.0, *tolerance, settings.equal_nan)
        entry.beyond_tolerance = measured.search(entry.tolerance).count(progress)
        if entry.beyond_tolerance and (tokens := measured.by_token):
            entry.beyond_by_token = measured.mismatches_by_token(
                entry.tolerance, tokens.axis, progress
            )
        return
    if settings.kernel:
        if entry.ulps and metrics.error > max(entry.ulps.of.unit / 2, F32.floor / 16):
            entry.look = measured.close_look
        return
    # One wrong element among millions leaves the error at that of f32.
    visible = (measured.outlier.level if measured.outlier else metrics.error) > F32.typical
    if not (visible or metrics.whole_numbers):
        return
    inputs = [table[at] for at in entry.inputs]
    new = metrics.error > NEW * max((source.error for source in inputs), default=0.0)
    if visible and (new or measured.outlier or metrics.after_row_gain < MOSTLY_GAIN):
        entry.look = measured.close_look
    # The rows that the experts compute may lie in between, and be further off than the result.
    regrouped = visible and any(source.error > metrics.error for source in inputs[-1:])
    regrouped = regrouped and metrics.error > NEW * min(source.error for source in inputs)
    if metrics.max_abs and (metrics.whole_numbers or entry.look or regrouped):
        _find_tie(entry, table, metrics.whole_numbers)


def _find_tie(entry: Entry, table: list[Entry], indices: bool) -> None:
    """A tie also covers the pairs between the scores and the result that have a row per choice."""
    result = entry.measured.aligned
    for at in reversed(entry.inputs):
        scores = table[at].measured.aligned
        # Experts give back the width that their router took, unlike a head on a hidden state.
        taken = [
            other.measured.aligned.ref.shape[-1:] for other in table[max(0, at - SIBLINGS) : at]
        ]
        routes = indices or not taken or result.ref.shape[-1:] in taken
        if routes and table[at].error and may_decide(scores, result, indices):
            entry.tie = entry.measured.tie(scores)
        if entry.tie:
            tokens = scores.ref.size // scores.ref.shape[-1]
            for other in (table[place] for place in entry.inputs if place > at):
                rows = math.prod(other.pair.ref.shape[:-1])
                if rows > tokens and rows % tokens == 0 and not other.tie:
                    other.tie = entry.tie._replace(regrouped=True)
            return


def _link(table: list[Entry], plan: Plan) -> None:
    """Weights stand alone. What has no fractional values neither has noise nor hands it on."""
    side = plan.leader is not plan.runs[0].dump
    run = plan.runs[side]
    nodes = [run[entry.pair.names[side]] for entry in table]
    places = [node.place for node in nodes]
    recorded = _recorded_inputs(table, plan.runs[1], 1) or _recorded_inputs(table, plan.runs[0], 0)
    latest: tuple[int, ...] = ()
    latest_values: deque[object] = deque(maxlen=SIBLINGS)
    layers: dict[str, tuple[int, ...]] = {}
    steps: set[tuple[str | None, str]] = set()
    in_steps: dict[tuple[str, int], tuple[int, ...]] = {}
    before = None
    for at, (entry, node) in enumerate(zip(table, nodes, strict=True)):
        if entry.pair.of_weights:
            continue
        named, complete = recorded.get(at, ((), False))
        kind, layer = node.template
        if named:
            entry.inputs = tuple(source for source in named if source < at)
        if not complete:
            start = run.inferred_inputs[node.place].start
            entry.inputs = tuple(sorted({*entry.inputs, *latest})) if named else latest
            entry.further = range(bisect_left(places, start), at)
            entry.layered = layer is not None or start > 0
        if layer is not None:
            entry.kind, entry.earlier = kind, layers.get(kind, ())
            entry.repeated = (before, kind) in steps
            layers[kind] = (*entry.earlier[-1:], at)
            steps.add((before, kind))
        if node.tensor.step is not None:  # of a loop, whose earlier steps are like earlier layers
            key = base_name(node.name), node.call
            if len(likes := in_steps.get(key, ())) == 2 and not entry.repeated:
                entry.earlier, entry.repeated = (*entry.earlier, *likes), True
            in_steps[key] = (*likes[-1:], at)
        before = entry.kind
        metrics = entry.measured.metrics
        values = (metrics.totals.ref_sum, metrics.error) if metrics else at
        says_nothing = metrics and metrics.whole_numbers and not metrics.max_abs
        if not says_nothing and values not in latest_values:  # an alias counts once
            latest_values.append(values)
            latest = (*latest[1 - SIBLINGS :], at)


def _unlink(table: list[Entry], points: Mapping[str, Point]) -> None:
    """Nothing reaches a pair whose inputs a replay took from the port."""

    def equal(measured: Measured) -> bool:
        metrics = None if measured.aligned.misfit else measured.metrics
        return bool(metrics and not (metrics.max_abs or metrics.nonfinite_mismatches(True)))

    unequal = {entry.pair.ref.name for entry in table if not equal(entry.measured)}
    for entry in table:
        point = points.get(entry.pair.ref.name)
        if point and unequal.isdisjoint(point.passed):
            entry.point, entry.inputs, entry.further, entry.layered = point, (), range(0), False
            entry.earlier = entry.earlier if point.is_stretch else ()


def _recorded_inputs(
    table: Sequence[Entry], run: Run, side: int
) -> Mapping[int, tuple[tuple[int, ...], bool]]:
    """For each entry, the nearest paired ancestors, and whether the record shows them all."""
    if not any(tensor.op for tensor in run.dump.tensors.values()):
        return {}
    entries: defaultdict[int, list[int]] = defaultdict(list)
    for at, entry in enumerate(table):
        entries[run[entry.pair.names[side]].place].append(at)
    found: dict[int, tuple[tuple[int, ...], bool]] = {}
    handed_on: list[tuple[tuple[int, ...], bool]] = []
    for place, inputs in enumerate(run.inputs):
        sources = sorted({at for source in inputs.recorded for at in handed_on[source][0]})
        complete = not inputs.inferred and all(handed_on[source][1] for source in inputs.recorded)
        reach = tuple(sources[-_MOST_RECORDED:]), complete and len(sources) <= _MOST_RECORDED
        found |= dict.fromkeys(entries.get(place, ()), reach)
        handed_on.append((tuple(entries[place]), True) if place in entries else reach)
    return found
