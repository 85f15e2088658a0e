"""What the other tensors of the run tell about this one."""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from tensortui.core.precision import FLOORS, explaining_precision
from tensortui.core.tensor import Tensor
from tensortui.core.text import counted
from tensortui.core.views import reshape
from tensortui.explain.case import FALL, Case, Points, agreeing, distinct, rms
from tensortui.explain.corrections import values_at
from tensortui.explain.finding import Finding
from tensortui.judge.expected import GROWTH
from tensortui.judge.outcome import Outcome
from tensortui.judge.verdict import Judged
from tensortui.match.samples import sampled
from tensortui.run.nodes import Node

_STALE = "a buffer that was reused before it was dumped, or an operation that never wrote to it"
_HEALS = "the dump is wrong and not the model (a reused buffer, a missing sync), or nothing uses it"
_STEP = (
    "a narrower type from here on (a cache, weights, TF32), or a fault too small to tell from it"
)
_MOST = 64  # other pairs that are read: in a run without layers, any may feed any later one
_FEWEST = 8  # distinct values: fewer could match by chance


class Surroundings:
    """A pair's place in one side's run: the side that recorded its inputs, or else its order."""

    def __init__(self, judged: Judged, outcome: Outcome) -> None:
        pair, plan = judged.pair, outcome.plan
        described = pair.test.op or pair.ref.op
        self.side = int(bool(pair.test.op) if described else plan.leader is not outcome.ref)
        self.run = plan.runs[self.side]
        self.node = self.run[pair.names[self.side]]
        self._by_name = outcome.by_name[self.side]

    def pair_of(self, node: Node) -> Judged | None:
        """None unless the node was compared."""
        found = self._by_name.get(node.name)
        return found if found and (found.agrees or found.differs) else None

    def inputs(self) -> Iterator[Judged]:
        """The pairs that may feed this one, the nearest first."""
        recorded, inferred = self.run.inputs[self.node.place]
        nodes = (self.run.nodes[place] for place in chain(recorded, reversed(inferred)))
        return filter(None, map(self.pair_of, nodes))

    def readers(self) -> Iterator[Judged]:
        """The pairs that this one may feed, also through tensors that were not compared."""
        place = self.node.place
        reached = {place}
        for node in self.run.nodes[place + 1 :]:
            recorded, inferred = self.run.inputs[node.place]
            if place in inferred or not reached.isdisjoint(recorded):
                if found := self.pair_of(node):
                    yield found
                elif recorded:
                    reached.add(node.place)

    def in_other_layers(self) -> Iterator[Judged]:
        """The same tensor at other layers and steps, the nearest first."""
        pattern, place = self.node.template.pattern, self.node.place
        nodes = [n for n in self.run.nodes if n.template.pattern == pattern and n.place != place]
        nodes.sort(key=lambda node: abs(node.place - place))
        return filter(None, map(self.pair_of, nodes))


def heals(case: Case) -> list[Finding]:
    """The tensors that read this one agree as well as if it had been right."""
    judged, outcome = case.judged, case.outcome
    around = Surroundings(judged, outcome)
    isolated = judged.pair.of_weights or outcome.settings.kernel or judged.entry.point
    if isolated or not outcome.finished:
        return []
    if not around.run.in_order and outcome.differing > 1:
        return []  # any of the others may be what follows
    later = list(islice(around.readers(), _MOST))
    if not later or any(other.differs for other in chain(later, around.inputs())):
        return []
    error = max(other.error for other in later)
    undisturbed = not judged.noise or error <= max(GROWTH * judged.noise, FLOORS["f32"])
    not_finite = case.metrics.finite < case.metrics.compared
    if not (undisturbed and (not_finite or error < case.metrics.error / 5)):
        return []
    message = f"what follows ({counted(len(later), 'pair')} checked) {agreeing(error)}"
    return [Finding("heals", message, None, _HEALS)]


def step_up(case: Case) -> list[Finding]:
    """For the first pair with more than f32 noise. What made the error is not tested."""
    judged, precision = case.judged, explaining_precision(case.judged.error)
    fed = any(Surroundings(judged, case.outcome).inputs())
    if not (fed and precision and judged.error > GROWTH * judged.noise):
        return []
    message = (
        f"the error steps up from {judged.noise:.2g} to {judged.error:.2g}: more than f32 "
        f"noise, and within that of {precision}"
    )
    return [Finding("precision", message, None, _STEP)]


def stale(case: Case) -> list[Finding]:
    """The test is a copy of another tensor of its run, and the reference is not."""
    place = case.outcome.place
    for other, ref, test in _same_size(case):
        trusted = other.agrees or place[other] < place[case.judged]
        if not trusted or (residual := _copy_error(case, test)) is None:
            continue
        apart = rms(case.sample.gaps(case.sample_of(ref)))
        if residual < FALL * apart:
            within = f"to within {residual:.2g}" if residual else "exactly"
            message = (
                f"test equals {other.pair.test.name} of the same run {within}, while in the "
                f"reference the two differ by {apart:.2g}{case.basis}"
            )
            return [Finding("stale", message, residual, _STALE)]
    return []


def lookalike(case: Case) -> list[str]:
    """A note on another tensor of the reference that the test agrees with."""
    for other, ref, _ in _same_size(case):
        if (residual := _copy_error(case, ref)) is not None:
            return [
                f"test matches the reference's {other.pair.ref.name} instead, to within "
                f"{residual:.2g}{case.basis}: are two weights, two dumps or two names swapped?"
            ]
    return []


def holder_of(case: Case, part: Points) -> str | None:
    """Another tensor of the test's run that has the test's values at these places."""
    flat, values = part.flat[:256], part.test[:256]
    allowed = min(case.noise * rms(values), rms(part.ref[:256] - values) / 10)
    for other, _, test in _same_size(case) if distinct(values) >= _FEWEST else ():
        gaps = values_at(test, flat) - values
        if other.agrees and not np.isnan(gaps).any() and rms(gaps) <= allowed:
            return other.pair.test.name
    return None


def _copy_error(case: Case, original: Tensor) -> float | None:
    """How far the test is from a tensor, if it is a copy of it."""
    probe, sample = case.probe, case.sample
    if rms((sampled(original, case.probe_box) - probe.test) / probe.scale) > 10 * case.noise:
        return None
    gaps = (case.sample_of(original) - sample.test) / sample.scale
    near = rms(gaps) <= min(case.noise, FALL * case.metrics.error)
    return rms(gaps) if near and distinct(sample.test[~np.isnan(gaps)]) >= _FEWEST else None


def _same_size(case: Case) -> Iterator[tuple[Judged, Tensor, Tensor]]:
    """The pairs that could share a buffer or a name with this one, and their sides in its shape."""
    around, seen = Surroundings(case.judged, case.outcome), set()
    for group in around.inputs(), around.readers(), around.in_other_layers():
        fitting = (j for j in group if j.metrics and j.aligned.ref.size == case.size)
        for other in islice(fitting, _MOST // 2):
            if other not in seen:
                seen.add(other)
                ref, test = other.aligned.ref, other.aligned.test
                yield other, reshape(ref, case.shape), reshape(test, case.shape)
