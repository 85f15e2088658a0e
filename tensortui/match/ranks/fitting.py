"""The plan for runs with ranks: pair them, and join each pair's shares to fit."""

from collections import Counter, defaultdict
from dataclasses import replace

from tensortui.core.dump import Dump
from tensortui.core.errors import ReadError
from tensortui.core.joins import REPLICATED
from tensortui.core.progress import Progress
from tensortui.core.settings import Settings
from tensortui.core.shards import Joined, Unjoinable, joined_source
from tensortui.core.tensor import Tensor
from tensortui.match.by_name import pair_by_names, pair_by_rules
from tensortui.match.pair import Pair, Pool
from tensortui.match.plan import Plan, make_plan
from tensortui.match.ranks.choice import Choice, applied, choose
from tensortui.match.ranks.missing import with_joined
from tensortui.match.ranks.unnamed import likeliest_joins
from tensortui.run.names import Template, layer_templates, templates
from tensortui.run.nodes import Run


def fitted_plan(
    ref: Dump, test: Dump, settings: Settings, progress: Progress
) -> tuple[Dump, Dump, Plan]:
    """The dumps, with their tensors joined as the plan's pairs have them."""
    sharded = [
        any(isinstance(t.source, Joined | Unjoinable) for t in dump.tensors.values())
        for dump in (ref, test)
    ]
    if not any(sharded):
        return ref, test, make_plan(ref, test, settings, progress)
    dumps = [ref, test] if all(sharded) else _for_pairing(ref, test, settings, progress)
    plan = make_plan(dumps[0], dumps[1], settings, progress)
    choices = _choices(plan.pairs, settings, progress)
    _agree_across_layers(choices, templates(ref), overrule=False)
    _agree_across_layers(choices, layer_templates(ref), overrule=True)
    pairs = [
        applied((p.ref, p.test), *choices[p][:2]) if p in choices else (p.ref, p.test)
        for p in plan.pairs
    ]
    refs, tests = ([pair[side] for pair in pairs] for side in (0, 1))
    new_ref, new_test = with_joined(ref, refs, tests), with_joined(test, tests, refs)
    joined = [replace(p, ref=new_ref[p.ref.name], test=new_test[p.test.name]) for p in plan.pairs]
    leader = new_ref if plan.leader is dumps[0] else new_test
    runs = Run(new_ref), Run(new_test)
    return new_ref, new_test, replace(plan, pairs=joined, leader=leader, runs=runs)


def _for_pairing(ref: Dump, test: Dump, settings: Settings, progress: Progress) -> list[Dump]:
    pool = Pool(ref, test)
    pair_by_rules(pool, settings.pairs)
    pair_by_names(pool)
    refs, tests = list(pool.free_ref.values()), list(pool.free_test.values())
    return [
        likeliest_joins(ref, refs, tests, progress),
        likeliest_joins(test, tests, refs, progress),
    ]


def _choices(pairs: list[Pair], settings: Settings, progress: Progress) -> dict[Pair, Choice]:
    choices = {}
    progress.begin("joining ranks", len(pairs))
    for pair in pairs:
        progress.advance(1)
        if joined_source(pair.ref) or joined_source(pair.test):
            try:
                choices[pair] = choose((pair.ref, pair.test), settings.join_for(*pair.names))
            except ReadError:  # measuring the pair meets the same error, and reports it
                continue
    return choices


def _agree_across_layers(
    choices: dict[Pair, Choice], names: dict[str, Template], overrule: bool
) -> None:
    """A layer whose all-reduce is missing fits as a sum. Only the others show that it is none."""
    kinds: defaultdict[object, list[Pair]] = defaultdict(list)
    for pair, choice in choices.items():
        if choice.why != "declared":
            kinds[names[pair.ref.name].pattern, _shapes(pair.ref), _shapes(pair.test)].append(pair)
    for pairs in kinds.values():
        votes = Counter(choices[pair].joins for pair in pairs if choices[pair].sure)
        usual = max(votes, key=lambda joins: (votes[joins], REPLICATED in joins), default=None)
        for pair in pairs:
            if usual and choices[pair].joins != usual and (overrule or not choices[pair].sure):
                choices[pair] = Choice(usual, "as in the other layers", sure=False)


def _shapes(tensor: Tensor) -> object:
    source = joined_source(tensor)
    return tuple(share.shape for share in source.shares.values()) if source else tensor.shape
