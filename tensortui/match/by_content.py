"""Pairs between tensors whose names have nothing in common. When unsure, it makes none."""

from tensortui.core.dump import Problem
from tensortui.core.progress import Progress
from tensortui.core.text import counted
from tensortui.match.families import Family, crossed, elect
from tensortui.match.gaps import Free, fill_gaps
from tensortui.match.likeness import ALIKE, Edge, derived, mutual_nearest
from tensortui.match.lineup import Lineup
from tensortui.match.lookalikes import drop_lookalikes
from tensortui.match.pair import Pool
from tensortui.match.probes import fit, probe_sides
from tensortui.match.sequences import Places, longest_chain
from tensortui.run.names import Template

_CLEAR_WINNER = 0.9  # of the runner-up's distance
_SUSPECT = 0.06  # a sampled error from which a fault may lie just before a pair
_SAME_PLACE = "the same size and place in the run"


def pair_by_content(pool: Pool, progress: Progress) -> list[str]:
    """Returns notes on the likenesses that it did not trust."""
    if not (pool.free_ref and pool.free_test):
        return []
    lineup, by_name = Lineup(pool), len(pool.pairs)
    refs, tests = probe_sides([*pool.free_ref.values()], [*pool.free_test.values()], progress)
    for probes, free in (refs, pool.free_ref), (tests, pool.free_test):
        for name, error in probes.unread.items():
            pool.problems.append(Problem(error.path, error.cause))
            del free[name]
    if not (refs.tensors and tests.tensors):
        return []
    edges = mutual_nearest(refs, tests, lineup.ref_templates, lineup.in_order, progress)
    _take_families(lineup, _uncrossed(elect(edges, lineup.ref_templates, lineup.test_templates)))
    _take_singles(lineup, edges)
    # Where names pair most tensors, a name that is on one side only is meant to be.
    if len(pool.pairs) > max(1, 2 * by_name) and lineup.in_order:
        _take_gaps(
            lineup,
            {lineup.ref_place[t.name]: t for t in refs.tensors if t.name in pool.free_ref},
            {lineup.test_place[t.name]: t for t in tests.tensors if t.name in pool.free_test},
        )
    if mirrored := not by_name and _mirrored(lineup):
        for ref, test in zip(lineup.refs, lineup.tests, strict=True):
            pool.take(ref.name, test.name, "position", _SAME_PLACE)
    return drop_lookalikes(lineup, mirrored, progress)


def _uncrossed(families: dict[Family, int]) -> dict[Family, str]:
    """With the reason for each."""
    reasons = {
        family: f"{family.test} has the nearest values in {counted(votes, 'layer')}"
        for family, votes in families.items()
    }
    for a, b in crossed(families):
        if a in reasons and b in reasons:
            for ours, theirs in (a, b), (b, a):
                del reasons[ours]
                why = f"the names match, though the values are those of {theirs.ref}"
                reasons[ours._replace(test=theirs.test)] = why
    return reasons


def _take_families(lineup: Lineup, families: dict[Family, str]) -> None:
    pool, by_pattern = lineup.pool, {family.ref: family for family in families}
    tests = {template: name for name, template in lineup.test_templates.items()}
    for name, (pattern, layer) in lineup.ref_templates.items():
        if (family := by_pattern.get(pattern)) and layer is not None:
            other = tests.get(Template(family.test, layer + family.offset))
            if other is not None and fit(pool.ref[name], pool.test[other]):
                pool.take(name, other, "content", families[family])


def _take_singles(lineup: Lineup, edges: list[Edge]) -> None:
    """A distant likeness counts only if it is in step with the other pairs."""
    edges = [edge for edge in edges if edge.distance <= _CLEAR_WINNER * edge.runner_up]
    places = [lineup.places(edge) for edge in edges]
    chain = set(longest_chain([*{*map(lineup.places, lineup.pool.pairs), *places}]))
    for edge, place in zip(edges, places, strict=True):
        if edge.distance < ALIKE or (place in chain and lineup.in_order):
            lineup.pool.take(
                edge.ref.name, edge.test.name, "content", "each is the other's nearest"
            )


def _take_gaps(lineup: Lineup, free_refs: Free, free_tests: Free) -> None:
    pool, refs, tests = lineup.pool, lineup.refs, lineup.tests
    chain = longest_chain([lineup.places(pair) for pair in pool.pairs])

    def disagrees(at: Places) -> bool:
        return lineup.error(refs[at[0]], tests[at[1]]) > _SUSPECT

    for ours, theirs in fill_gaps(chain, free_refs, free_tests, disagrees):
        pool.take(refs[ours].name, tests[theirs].name, "position", _SAME_PLACE)
    if fit(refs[-1], tests[-1]) and len(refs) - 1 in free_refs:
        pool.take(refs[-1].name, tests[-1].name, "position", "the last tensor of each run")


def _mirrored(lineup: Lineup) -> bool:
    """Both runs have the same sizes in the same order, and values bear that order out."""
    if [tensor.size for tensor in lineup.refs] != [tensor.size for tensor in lineup.tests]:
        return False
    if not lineup.pool.pairs:
        return derived(lineup.refs[0], lineup.tests[0], or_blank=False)
    return all(ours == theirs for ours, theirs in map(lineup.places, lineup.pool.pairs))
