"""Pairs between tensors whose names have nothing in common. When unsure, it makes none."""

from collections import defaultdict
from functools import cache
from statistics import median

from tensortui.comparison.pairing.families import Family, crossed, elect
from tensortui.comparison.pairing.gaps import Free, fill_gaps
from tensortui.comparison.pairing.layers import layer_templates
from tensortui.comparison.pairing.likeness import ALIKE, RELATED, Edge, disagreement, mutual_nearest
from tensortui.comparison.pairing.pair import Pair, Pool
from tensortui.comparison.pairing.probes import fit, probe_sides
from tensortui.comparison.pairing.sequences import Places, longest_chain
from tensortui.core.dump import BY_NAME
from tensortui.core.names import Template
from tensortui.core.progress import Progress
from tensortui.core.text import counted

_CLEAR_WINNER = 0.9  # of the runner-up's distance
_NEIGHBOURS = 7  # most of so many depend on a tensor, even where branches run side by side
_STANDS_OUT = 3
_NEGLIGIBLE = 1e-3


def pair_by_content(pool: Pool, progress: Progress) -> list[str]:
    """Returns notes on the likenesses that it did not trust."""
    if not (pool.free_ref and pool.free_test):
        return []
    return _ContentPairing(pool, progress).run()


class _ContentPairing:
    def __init__(self, pool: Pool, progress: Progress) -> None:
        self.pool = pool
        self.progress = progress
        self.ref_templates, self.test_templates = map(layer_templates, (pool.ref, pool.test))
        self.ref_place, self.test_place = (
            {name: at for at, name in enumerate(side)} for side in (pool.ref, pool.test)
        )
        self.in_order = BY_NAME not in (pool.ref.order, pool.test.order)
        self.error = cache(disagreement)

    def run(self) -> list[str]:
        pool, by_name = self.pool, len(self.pool.pairs)
        refs, tests = probe_sides(
            [*pool.free_ref.values()], [*pool.free_test.values()], self.progress
        )
        if not (refs.tensors and tests.tensors):
            return []
        edges = mutual_nearest(refs, tests, self.ref_templates, self.in_order, self.progress)
        families = elect(edges, self.ref_templates, self.test_templates)
        self._take_families(self._uncrossed(families))
        self._take_singles(edges)
        # Where names pair most tensors, a name that is on one side only is meant to be.
        if len(pool.pairs) > max(1, 2 * by_name) and self.in_order:
            self._take_gaps(
                {self.ref_place[t.name]: t for t in refs.tensors if t.name in pool.free_ref},
                {self.test_place[t.name]: t for t in tests.tensors if t.name in pool.free_test},
            )
        return self._drop_lookalikes()

    def _uncrossed(self, families: dict[Family, int]) -> dict[Family, str]:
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

    def _take_families(self, families: dict[Family, str]) -> None:
        by_pattern = {family.ref: family for family in families}
        tests = {template: name for name, template in self.test_templates.items()}
        for name, (pattern, layer) in self.ref_templates.items():
            if (family := by_pattern.get(pattern)) and layer is not None:
                other = tests.get(Template(family.test, layer + family.offset))
                if other is not None and fit(self.pool.ref[name], self.pool.test[other]):
                    self.pool.take(name, other, "content", families[family])

    def _take_singles(self, edges: list[Edge]) -> None:
        """A distant likeness counts only if it is in step with the other pairs."""
        edges = [edge for edge in edges if edge.distance <= _CLEAR_WINNER * edge.runner_up]
        places = [self._places(edge) for edge in edges]
        chain = set(longest_chain([*{*map(self._places, self.pool.pairs), *places}]))
        for edge, place in zip(edges, places, strict=True):
            if edge.distance < ALIKE or (place in chain and self.in_order):
                self.pool.take(
                    edge.ref.name, edge.test.name, "content", "each is the other's nearest"
                )

    def _take_gaps(self, free_refs: Free, free_tests: Free) -> None:
        refs, tests = list(self.pool.ref), list(self.pool.test)
        chain = longest_chain([self._places(pair) for pair in self.pool.pairs])

        def disagrees(at: Places) -> bool:
            return self.error(self.pool.ref[refs[at[0]]], self.pool.test[tests[at[1]]]) > ALIKE / 5

        for ours, theirs in fill_gaps(chain, free_refs, free_tests, disagrees):
            self.pool.take(
                refs[ours], tests[theirs], "position", "the same size and place in the run"
            )
        if fit(self.pool.ref[refs[-1]], self.pool.test[tests[-1]]) and len(refs) - 1 in free_refs:
            self.pool.take(refs[-1], tests[-1], "position", "the last tensor of each run")

    def _places(self, pair: Pair | Edge) -> Places:
        return self.ref_place[pair.ref.name], self.test_place[pair.test.name]

    def _drop_lookalikes(self) -> list[str]:
        """Two tensors that never agree, while those after them do, are not the same tensor.

        One may be before a bias, a scale or a rotation, and the other after it.
        """
        pairs = sorted(self.pool.pairs, key=self._places)
        kin: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        for at, pair in enumerate(pairs):
            if pair.paired_by in ("content", "position"):
                ours, theirs = (
                    self.ref_templates[pair.ref.name],
                    self.test_templates[pair.test.name],
                )
                kin[ours.pattern, theirs.pattern].append(at)
        notes, dropped = [], set[int]()
        for first, *others in kin.values():
            self.progress.advance(0)
            if self._is_lookalike(pairs, first, others, dropped):
                dropped.update([first, *others])
                if pairs[first].paired_by == "content":
                    notes.append(
                        "{} and {} are alike but do not agree, and nothing after them shows a "
                        "fault; they are left unpaired".format(*pairs[first].names)
                    )
        self.pool.pairs = [pair for at, pair in enumerate(pairs) if at not in dropped]
        return notes

    def _is_lookalike(self, pairs: list[Pair], at: int, kin: list[int], dropped: set[int]) -> bool:
        def errors(places: range | list[int]) -> list[float]:
            return [self.error(pairs[i].ref, pairs[i].test) for i in places if i not in dropped]

        [error] = errors([at])
        before = max(errors(range(max(0, at - _NEIGHBOURS), at)), default=0.0)
        if error < max(_NEGLIGIBLE, _STANDS_OUT * before):
            return False
        after = errors(range(at + 1, min(len(pairs), at + 1 + _NEIGHBOURS)))
        if after:
            # One of them may be a lookalike too: K after Q.
            healed = median(after) < error / 10 or sorted(after)[-2:][0] < 2 * before
        else:  # nothing can tell: trust a close likeness, or the outputs of both runs
            outputs = len(self.pool.ref) - 1, len(self.pool.test) - 1
            healed = error > (RELATED if self._places(pairs[at]) == outputs else ALIKE)
        return healed and min(errors(kin), default=error) > error / _STANDS_OUT
