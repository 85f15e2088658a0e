"""The pairs of a run as short rules, for a config file."""

from collections import defaultdict

from tensortui.core.dump import Dump
from tensortui.match.plan import Plan
from tensortui.run.names import templates


def rules_of(plan: Plan, ref: Dump, test: Dump) -> dict[str, str]:
    """One rule with `{n}` wherever it makes the same pairs. For the pairs that were guessed."""
    ours, theirs = templates(ref), templates(test)
    families: defaultdict[tuple[str, str], list[tuple[str, str]]] = defaultdict(list)
    for pair in plan.pairs:
        if pair.paired_by in ("name", "only", "rule"):
            continue
        a, b = ours[pair.ref.name], theirs[pair.test.name]
        families[(a.pattern, b.pattern) if a.layer == b.layer else pair.names].append(pair.names)

    layers: list[defaultdict[str, set[int | None]]] = [defaultdict(set), defaultdict(set)]
    for side, found in zip(layers, (ours, theirs), strict=True):
        for pattern, layer in found.values():
            side[pattern].add(layer)
    rules: dict[str, str] = {}
    for (ref_rule, test_rule), members in families.items():
        whole = 1 < len(members) == len(layers[0][ref_rule] & layers[1][test_rule])
        rules.update([(ref_rule, test_rule)] if whole else members)
    return rules
