"""A reference dumps modules, and an exported graph has more nodes than that, or fewer.

While the runs agree, values tell which node is a module's result. Under noise or after a fault
they do not, and these steps say what the names and the agreeing pairs suggest.
"""

from collections import defaultdict
from itertools import pairwise, zip_longest

from tensortui.match.by_content import Match
from tensortui.match.pair import Pool
from tensortui.run.names import leaf, lies_within, path, scopes
from tensortui.run.nodes import Node

_AGREES = 0.1
_AS_NEAR = 1.25  # values cannot choose between errors within this factor,
_TOO_FAR = 0.3  # nor above this error
_ASKED = 32  # pairs, whose names show whether the nodes are named after the modules


def without_folded(pool: Pool, matches: list[Match]) -> list[Match]:
    """A port that has folded one batch norm into its convolution has folded them all."""
    nearest = {match.ref.name: match for match in matches}

    def agrees(node: Node) -> bool:
        match = nearest.get(node.name)
        return match is not None and pool.error(node.tensor, match.test.tensor) < _AGREES

    steps: defaultdict[tuple[str, str], list[tuple[Node, Node]]] = defaultdict(list)
    for first, second in pairwise(pool.ref.candidates()):
        if second.place == first.place + 1 and first.tensor.shape == second.tensor.shape:
            steps[leaf(first.name), leaf(second.name)].append((first, second))
    for (model, result), *others in steps.values():
        later = [(first, second) for first, second in others if first.kind != model.kind]
        if not later or model.name in nearest or not agrees(result):
            continue
        for first, second in later:
            if not (agrees(first) or agrees(second)):
                pool.ref.set_aside(first.name, f"the test has it in one with {second.name}")
                if match := nearest.pop(first.name, None):
                    nearest.setdefault(second.name, match._replace(ref=second))
    return [match for match in nearest.values() if match.ref.name in pool.ref.free]


def pair_last_nodes(pool: Pool) -> None:
    """Of the nodes named after a module, the last is its result: the Add, and not the MatMul."""
    guesses = [pair for pair in pool.pairs if pair.guessed][:_ASKED]
    named = sum(lies_within(pair.test.name, pair.ref.name) for pair in guesses)
    if not (pool.in_order and pool.test.free) or 2 * named < max(len(guesses), len(pool.pairs[:1])):
        return
    ends = _last_nodes(pool)

    def last_node(module: Node) -> Node | None:
        node = ends.get(module.name)
        fits = node and node.name in pool.test.free and node.tensor.shape == module.tensor.shape
        return node if fits else None

    families: defaultdict[str, list[tuple[int, Node]]] = defaultdict(list)
    for at, pair in enumerate(pool.pairs):
        module = pool.nodes(pair)[0]
        if pool.is_plain_guess(pair) and (last := last_node(module)):
            families[module.kind].append((at, last))
    for family in families.values():
        at, last = min(family, key=lambda member: member[1].place)
        first = pool.pairs[at]
        error = pool.error(first.ref, first.test)
        if error > _TOO_FAR or pool.error(first.ref, last.tensor) < _AS_NEAR * error:
            for at, last in family:
                pool.exchange(at, last)
    for module in pool.ref.candidates():
        if last := last_node(module):
            pool.take(module.name, last.name, "position", "it is the last node of that module")


def _last_nodes(pool: Pool) -> dict[str, Node]:
    """For each module of the reference that has nodes."""
    nodes = pool.test.run.nodes
    ends = {scope: node for node in nodes for scope in scopes(node.name)}
    modules = [node.name for node in pool.ref.run.nodes if node.name not in pool.ref.copies]
    found = {name: ends[path(name)] for name in modules if path(name) in ends}
    for name, following in zip_longest(modules, modules[1:]):
        if name in found and (not following or following in found):
            last = found[name]
            after = nodes[min(last.place + 1, len(nodes) - 1)]
            # A graph's output has lost its path. It ends this module, unless it is the next one.
            if after.tensor.shape == last.tensor.shape and not any(scopes(after.name)):
                found[name] = after
    return found
