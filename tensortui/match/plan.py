"""All the pairs of two runs, in execution order, and why the other tensors have none."""

from dataclasses import dataclass, replace
from functools import cached_property

from tensortui.core.dump import BY_NAME, BY_TIME, Dump, Problem
from tensortui.core.errors import ReadError
from tensortui.core.names import suggestion
from tensortui.core.progress import SILENT, Progress
from tensortui.core.settings import Settings, name_matches
from tensortui.core.views import squeezed
from tensortui.match.by_content import follow_names, mutual_nearest, pair_by_content
from tensortui.match.by_name import pair_by_names, pair_by_rules
from tensortui.match.by_place import Gaps, pair_mirrored, pair_prints
from tensortui.match.lookalikes import drop_lookalikes, follow_exceptions
from tensortui.match.modules import pair_last_nodes, without_folded
from tensortui.match.outputs import (
    after_last_pair,
    holds_nan,
    is_unwritten,
    outputs_of,
    pair_outputs,
    pair_recorded_outputs,
)
from tensortui.match.pair import Pair, Pool, Side
from tensortui.match.parts import pair_fused, pair_repeated
from tensortui.match.probes import probe
from tensortui.run.generation import Generation
from tensortui.run.nodes import Node, Run

_END = 64  # among so many last tensors are a run's output, its aliases and summaries


@dataclass(frozen=True)
class Leftovers:
    """What one side has without a pair."""

    reasons: dict[str, str]  # by name, in order
    outputs: list[str]  # the run's outputs among them
    free: list[str]  # without aliases and what was set aside
    trailing: list[str]  # those of them after the last pair
    nan: str | None = None  # the first of the outputs and the trailing ones that holds NaN
    unwritten: str | None = None  # a later call of an output, which is all zeros


@dataclass(frozen=True)
class Plan:
    pairs: list[Pair]
    leftovers: tuple[Leftovers, Leftovers]  # the reference's and the test's
    leader: Dump  # the side whose order the pairs follow
    notes: list[str]
    problems: list[Problem]
    runs: tuple[Run, Run]
    generation: Generation | None = None  # where a token axis is known

    def within(self, ref: Dump, test: Dump) -> "Plan":
        """With other dumps for its runs. Its pairs stay as they are."""
        leader = ref if self.leader is self.runs[0].dump else test
        return replace(self, leader=leader, runs=(Run(ref), Run(test)))

    @cached_property
    def only_ref(self) -> list[str]:
        return list(self.leftovers[0].reasons)

    @cached_property
    def only_test(self) -> list[str]:
        return list(self.leftovers[1].reasons)


def make_plan(ref: Dump, test: Dump, settings: Settings, progress: Progress = SILENT) -> Plan:
    pool = Pool(ref, test)
    pair_by_rules(pool, settings.pairs)
    _set_aside(pool, settings.unpaired, "it is listed under `unpaired`")
    if ref.single and test.single:
        pool.take(next(iter(ref)), next(iter(test)), "only", "each side has one tensor")
    pair_by_names(pool)
    _set_aside(pool, settings.exclude, "it is excluded")
    certain = list(pool.pairs)
    try:
        _guess(pool, progress)
    except ReadError as error:  # guesses that were not checked to the end are worth nothing
        pool.keep(certain)
        pool.problems.append(Problem(error.path, f"{error.cause} (while pairing by values)"))

    trust = {BY_NAME: 0, BY_TIME: 1}
    test_leads = trust.get(test.order, 2) > trust.get(ref.order, 2)
    run = pool.sides[test_leads].run
    pairs = sorted(pool.pairs, key=lambda pair: run[pair.names[test_leads]].place)
    if settings.include or settings.exclude or settings.layouts:
        pairs = [_with_layout(pair, settings) for pair in pairs if settings.chooses(*pair.names)]
    return Plan(
        pairs,
        _leftovers(pool, settings, progress),
        test if test_leads else ref,
        pool.notes + _unused_globs(settings, [*ref, *test]),
        pool.problems,
        (pool.ref.run, pool.test.run),
    )


def _guess(pool: Pool, progress: Progress) -> None:
    """Each step takes what the ones before have left."""
    pair_prints(pool, progress)
    known = len(pool.pairs)
    if not (pool.ref.free or pool.test.free):
        return pair_repeated(pool, progress)
    refs, tests = probe(pool, [_to_probe(pool, side) for side in pool.sides], progress)
    matches = mutual_nearest(pool, refs, tests, progress)
    del refs, tests
    pair_recorded_outputs(pool)
    matches = without_folded(pool, matches) if pool.in_order else matches
    pair_by_content(pool, matches)
    follow_exceptions(pool, matches)
    pair_fused(pool, progress)
    pair_repeated(pool, progress)
    pair_last_nodes(pool)
    gaps = Gaps(pool)
    # Where names pair most tensors, a name that is on one side only is meant to be.
    if pool.in_order and len(pool.pairs) > max(1, 2 * known):
        gaps.fill_all(progress)
    mirrored = not known and pair_mirrored(pool)
    pair_outputs(pool, gaps)
    follow_names(pool)
    drop_lookalikes(pool, mirrored, progress)
    return _prefer_same_shape(pool)


def _prefer_same_shape(pool: Pool) -> None:
    """Of a test tensor and its aliases, the one that is shaped like the reference's."""
    test = pool.test
    aliases = {
        (original, squeezed(test.dump[name].shape)): name
        for name, original in reversed(test.copies.items())
        if name in test.free
    }
    for at, pair in enumerate(pool.pairs if aliases else ()):
        old, shape = pair.test.name, squeezed(pair.ref.shape)
        new = aliases.get((old, shape))
        plain = pair.paired_by == "content" and pool.is_plain_guess(pair)
        if new and new in test.free and plain and squeezed(pair.test.shape) != shape:
            pool.exchange(at, test.run[new])
            test.copies[old] = new
            del test.copies[new]


def _to_probe(pool: Pool, side: Side) -> list[Node]:
    """The free tensors, those that they may be aliases of, and the run's end."""
    nodes = side.run.nodes
    wanted = {*range(len(nodes))[-_END:], *(node.place for node in nodes if node.tensor.output)}
    latest: dict[int, int] = {}  # the last paired tensor of each size
    for node in nodes if pool.ref.free and pool.test.free else []:
        if node.name in side.free:
            wanted |= {node.place, latest.get(node.tensor.size, node.place)}
        else:
            latest[node.tensor.size] = node.place
    return [nodes[place] for place in sorted(wanted) if nodes[place].name not in side.reasons]


def _leftovers(pool: Pool, settings: Settings, progress: Progress) -> tuple[Leftovers, Leftovers]:
    starts = after_last_pair(pool) if pool.ref.free or pool.test.free else (0, 0)
    found = []
    for side, other, start in zip(pool.sides, pool.sides[::-1], starts, strict=True):
        sizes = {node.tensor.size for node in other.free.values()}
        reasons = {
            node.name: side.reasons.get(node.name) or _reason(side, node, start, sizes)
            for node in (side.run.nodes if side.free or side.reasons else ())
            if node.name in side.free or node.name in side.reasons
            if settings.chooses(node.name)
        }
        paired_aliases = side.copies.keys() - side.free.keys() - side.reasons.keys()
        unchecked = reasons.keys() - map(side.copies.get, paired_aliases)
        outputs = [n.name for n in outputs_of(side) if n.name in unchecked] if reasons else []
        free = [node.name for node in side.candidates() if node.name in reasons] if reasons else []
        trailing = [name for name in free if side.run[name].place >= start]
        found.append(Leftovers(reasons, outputs, free, trailing))
    if pool.pairs and not (settings.equal_nan or pool.ref.dump.single):
        nan = _first_nan(pool, found[1], starts[1], progress)
        unwritten = next((name for name in found[1].free if is_unwritten(pool, name)), None)
        found[1] = replace(found[1], nan=nan, unwritten=unwritten)
    return found[0], found[1]


def _reason(side: Side, node: Node, end: int, sizes: set[int]) -> str:
    if node.name in side.copies:
        return f"it is an alias of {side.copies[node.name]}"
    if end and node.place >= end and side.run.in_order:
        return "it comes after the last pair"
    if node.tensor.size not in sizes:
        return "the other side has nothing of its size left"
    return "the other side has nothing with its name, values or place"


def _first_nan(pool: Pool, left: Leftovers, end: int, progress: Progress) -> str | None:
    """Without an order, what lies outside the layers and holds nothing else may come last."""
    test = pool.test
    if test.run.in_order:
        last = [node.name for node in test.run.nodes[end:] if node.name in left.reasons]
    else:
        last = [name for name in left.free if name in test.blank and test.run[name].layer is None]
    for name in dict.fromkeys([*last, *left.outputs]):
        try:
            if name in pool.test.free and holds_nan(pool.test.dump[name], progress):
                return name
        except ReadError as error:
            pool.problems.append(Problem(error.path, error.cause))
    return None


def _set_aside(pool: Pool, globs: tuple[str, ...], reason: str) -> None:
    for side in pool.sides:
        for name in [name for glob in globs for name in side.free if name_matches(name, glob)]:
            side.set_aside(name, reason)


def _with_layout(pair: Pair, settings: Settings) -> Pair:
    for glob, layout in settings.layouts.items():
        if any(name_matches(name, glob) for name in pair.names):
            return replace(pair, layout=layout)
    return pair


def _unused_globs(settings: Settings, names: list[str]) -> list[str]:
    globs = {
        "include": settings.include,
        "exclude": [name for name in settings.exclude if "*" not in name],  # a glob may be spare
        "unpaired": settings.unpaired,
        "tolerance": settings.tolerances,
        "layout": settings.layouts,
        "join": settings.joins,
    }
    return [
        f"{setting} {glob!r} matches no tensor{suggestion(glob, names)}"
        for setting, patterns in globs.items()
        for glob in patterns
        if not any(name_matches(name, glob) for name in names)
    ]
