"""The plan for runs that were dumped once per rank: pair them, and join each pair's shares."""

from collections import defaultdict
from dataclasses import replace

from tensortui.core.dump import Dump, Problem
from tensortui.core.errors import ReadError
from tensortui.core.joins import REPLICATED, STACK, SUM, Join
from tensortui.core.progress import Progress
from tensortui.core.settings import Settings
from tensortui.core.shards import Joined, Unjoinable, joined_source, possible_joins, unjoinable
from tensortui.core.tensor import Tensor
from tensortui.match.alignment import align
from tensortui.match.by_content import mutual_nearest
from tensortui.match.by_name import pair_by_names, pair_by_rules
from tensortui.match.joins import ChosenJoins, applied, choose, rejoined
from tensortui.match.layouts import same_axes
from tensortui.match.pair import Pair, Pool
from tensortui.match.plan import Plan, make_plan
from tensortui.match.probes import probe
from tensortui.match.vote import vote
from tensortui.run.nodes import Run


def fitted_plan(
    ref: Dump, test: Dump, settings: Settings, progress: Progress
) -> tuple[Dump, Dump, Plan]:
    """The dumps, with their tensors joined as the plan's pairs have them."""
    dumps = [ref, test]
    sharded = [any(isinstance(t.source, Joined | Unjoinable) for t in d.values()) for d in dumps]
    if not any(sharded):
        return ref, test, make_plan(ref, test, settings, progress)
    if not all(sharded):
        dumps[sharded[1]] = _first_joins(dumps, sharded[1], settings, progress)
    plan = make_plan(dumps[0], dumps[1], settings, progress)
    choices = _choices(plan, settings, progress)
    pairs = [
        applied((p.ref, p.test), *choices[p][:2]) if p in choices else (p.ref, p.test)
        for p in plan.pairs
        if not p.recipe
    ]
    refs, tests = ([pair[side] for pair in pairs] for side in (0, 1))
    ref, test = _with_joined(dumps[0], refs, tests), _with_joined(dumps[1], tests, refs)
    pairs_now = [pair.within(ref, test) for pair in plan.pairs]
    leader = ref if plan.leader is dumps[0] else test
    return ref, test, replace(plan, pairs=pairs_now, leader=leader, runs=(Run(ref), Run(test)))


def _first_joins(dumps: list[Dump], at: int, settings: Settings, progress: Progress) -> Dump:
    """For pairing by values, each kind gets the join under which it best matches any tensor."""

    def named(tensors: dict[str, Tensor]) -> Pool:
        ours = replace(dumps[at], tensors=dumps[at].tensors | tensors)
        pool = Pool(dumps[0], ours) if at else Pool(ours, dumps[1])
        pair_by_rules(pool, settings.pairs)
        pair_by_names(pool)
        return pool

    side = named({}).sides[at]
    trials: defaultdict[Join, dict[str, Tensor]] = defaultdict(dict)
    for name, node in side.free.items():
        if (source := joined_source(node.tensor)) and source.join == STACK and not source.why:
            for join in possible_joins(source.shares)[1:]:
                trials[join][name] = rejoined(node.tensor, join)
    ballots = []
    for join, tensors in trials.items():
        pool = named(tensors)
        refs, tests = probe(pool, [list(each.free.values()) for each in pool.sides], progress)
        for match in mutual_nearest(pool, refs, tests, progress):
            node = match.test if at else match.ref
            if node.name in tensors:
                ballots.append((node.kind, join, 1 / (match.distance + 0.01) ** 2))
    chosen = {
        node.name: trials[join].get(node.name, node.tensor)
        for kind, join in vote(ballots).items()
        for node in side.kinds[kind]
    }
    return replace(dumps[at], tensors=dumps[at].tensors | chosen)


def _choices(plan: Plan, settings: Settings, progress: Progress) -> dict[Pair, ChosenJoins]:
    """A layer that lacks its all-reduce fits as a sum. Only the other layers show the fault."""
    choices, kinds = {}, {}
    progress.begin("joining ranks", len(plan.pairs))
    for pair in plan.pairs:
        progress.advance(1)
        if not pair.recipe and (joined_source(pair.ref) or joined_source(pair.test)):
            try:
                choices[pair] = choose((pair.ref, pair.test), settings.join_for(*pair.names))
            except ReadError:  # measuring the pair meets the same error, and reports it
                continue
            if choices[pair].why != "declared":
                kind = plan.runs[0][pair.ref.name].kind
                kinds[pair] = kind, _shapes(pair.ref), _shapes(pair.test)
    sure = [(kind, choices[pair].joins, 1.0) for pair, kind in kinds.items() if choices[pair].sure]
    usual = vote(sorted(sure, key=lambda ballot: REPLICATED not in ballot[1]))  # wins a tie
    for pair, shaped in kinds.items():
        if usual.get(shaped, choices[pair].joins) != choices[pair].joins:
            choices[pair] = ChosenJoins(usual[shaped], "as in the other layers", sure=False)
    return choices


def _shapes(tensor: Tensor) -> object:
    source = joined_source(tensor)
    return tuple(share.shape for share in source.shares.values()) if source else tensor.shape


def _with_joined(dump: Dump, tensors: list[Tensor], others: list[Tensor]) -> Dump:
    """A missing last rank leaves no gap in the numbers. Only shares that are too short show it.

    Whatever lacks a rank takes the other side's shape, with no element known.
    """
    pairs = list(zip(tensors, others, strict=True))
    short = {ours.name: why for ours, theirs in pairs if (why := _shortfall(ours, theirs))}
    sources = {tensor.name: source for tensor in tensors if (source := joined_source(tensor))}
    problems = [Problem(dump.label, why) for why in short.values()]
    whole = (s.join.kind == "concat" and name not in short for name, s in sources.items())
    if short and not any(whole):  # then every sum lacks a term too, which no shape shows
        sums = [name for name, s in sources.items() if s.join == SUM or len(s.shares) == 1]
        short = dict.fromkeys([*short, *sums], "a rank seems to be missing")
        del problems[1:]
    joined = {}
    for ours, theirs in pairs:
        why = ours.notes[0] if isinstance(ours.source, Unjoinable) else short.get(ours.name)
        joined[ours.name] = unjoinable(ours, theirs.shape, dump.label, why) if why else ours
    return replace(dump, tensors=dump.tensors | joined, problems=(*dump.problems, *problems))


def _shortfall(ours: Tensor, theirs: Tensor) -> str | None:
    """If the shares are short along the axis of their join, and along no other."""
    source = joined_source(ours)
    if source is None or isinstance(theirs.source, Unjoinable) or not 0 < ours.size < theirs.size:
        return None
    joined_along = [source.join.axis] if source.join.kind == "concat" else []
    for axis in joined_along if len(source.shares) > 1 else range(ours.ndim):
        wanted, remainder = divmod(theirs.size * ours.shape[axis], ours.size)
        filled = (*ours.shape[:axis], wanted, *ours.shape[axis + 1 :])
        if not remainder and same_axes(filled, theirs.shape) and not _last_row(ours, theirs):
            return (
                f"the shares of {ours.name} add up to {ours.shape[axis]:,} along axis {axis}, and "
                f"the other side has {wanted:,}. Is a rank missing after {list(source.shares)[-1]}?"
            )
    return None


def _last_row(ours: Tensor, theirs: Tensor) -> bool:
    try:
        return align(theirs, ours).misfit is None
    except ReadError:
        return False
