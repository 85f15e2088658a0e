"""Pairs from the user's rules and from names. Never by substring: `layer.1` is not `layer.10`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import partial

from tensortui.core.dump import Dump
from tensortui.core.errors import UsageError
from tensortui.core.names import suggestion
from tensortui.core.selection import SelectionError, parse_selection
from tensortui.core.source import NoValues
from tensortui.core.tensor import Tensor
from tensortui.core.views import select
from tensortui.match.pair import Pair, Pool, Side
from tensortui.run.names import spelling, templates

_PLACEHOLDER = re.compile(r"\{([a-z])\}")
_BY_PLACE = re.compile(r"node_[0-9]+")
_SLICED = re.compile(r"(.+?)\s*(\[[^\[\]]*\])")

_Numbers = frozenset[tuple[str, int]]  # what stands in a rule's placeholders


def pair_by_rules(pool: Pool, rules: Mapping[str, str]) -> None:
    """Rules for one name go first. A tensor may give a slice to each of several rules."""
    for ref_rule in sorted(rules, key=lambda rule: bool(_PLACEHOLDER.search(rule))):
        test_rule, before = rules[ref_rule], len(pool.pairs)
        why = f'the rule "{ref_rule}" = "{test_rule}"'
        refs, ref_slice = _named_by(ref_rule, pool.ref)
        tests, test_slice = _named_by(test_rule, pool.test)
        for names in [(refs[numbers], tests[numbers]) for numbers in refs if numbers in tests]:
            if ref_slice or test_slice:
                recipe = partial(_sliced, names, (ref_slice, test_slice), why)
                pool.add(Pair(*recipe(pool.ref.dump, pool.test.dump), "rule", why, recipe=recipe))
            else:
                pool.take(*names, "rule", why)
        if len(pool.pairs) > before:
            continue
        if ref_rule in pool.ref.dump and any(t.weight for t in pool.test.dump.values()):
            pool.notes.append(f"the conversion lacks {test_rule}")
        else:
            hint = _hint(ref_rule, pool.ref.dump) or _hint(test_rule, pool.test.dump)
            pool.notes.append(f"{why} paired nothing{hint}")


def _named_by(rule: str, side: Side) -> tuple[dict[_Numbers, str], str]:
    """The tensors that one half of a rule can take, and the slice that it asks for."""
    sliced = _SLICED.fullmatch(rule)
    if sliced and not _matches(rule, side.dump):  # a name may have brackets of its own
        return _matches(sliced[1], side.dump), sliced[2]
    return _matches(rule, side.free), ""


def _sliced(
    names: tuple[str, str], slices: tuple[str, str], rule: str, ref: Dump, test: Dump
) -> tuple[Tensor, Tensor]:
    def part(tensor: Tensor, text: str) -> Tensor:
        try:
            return select(tensor, parse_selection(text, tensor.shape)) if text else tensor
        except SelectionError as error:
            raise UsageError(f"{rule} does not fit {tensor.name}: {error}") from None

    return part(ref[names[0]], slices[0]), part(test[names[1]], slices[1])


def _matches(rule: str, names: Mapping[str, object]) -> dict[_Numbers, str]:
    parts = _PLACEHOLDER.split(rule)
    if len(parts) == 1 or rule in names:  # a name may have `{n}` of its own
        return {frozenset(): rule} if rule in names else {}
    pattern = re.compile("([0-9]{1,18})".join(map(re.escape, parts[::2])))
    return {
        frozenset(zip(parts[1::2], map(int, match.groups()), strict=True)): match[0]
        for match in map(pattern.fullmatch, names)
        if match
    }


def _hint(rule: str, names: Mapping[str, object]) -> str:
    return "" if _matches(rule, names) else suggestion(_PLACEHOLDER.sub("0", rule), names)


def pair_by_names(pool: Pool) -> None:
    by_chance = _numbered_anew(pool)
    for name, node in list(pool.ref.free.items()):
        same = name in pool.test.free and name not in by_chance
        if same and not (node.tensor.nameless and pool.test.dump[name].nameless):
            pool.take(name, name, "name", "the same name")
    refs, tests = map(_by_spelling, pool.sides)
    for key, names in refs.items():
        if len(names) == 1 and len(tests.get(key, ())) == 1 and names[0] not in by_chance:
            pool.take(names[0], tests[key][0], "name", "the same but for case and separators")


def _numbered_anew(pool: Pool) -> set[str]:
    """ggml names a node by its place, so `node_25` of two graphs need not be one operation."""
    ours, theirs = ({name for name in side.dump if _BY_PLACE.match(name)} for side in pool.sides)
    if ours <= theirs or theirs <= ours:
        return set()
    common = ours & theirs
    return {name for name in common if not isinstance(pool.ref.dump[name].source, NoValues)}


def _by_spelling(side: Side) -> dict[str, list[str]]:
    grouped = defaultdict(list)
    for name, node in side.free.items():
        if not node.tensor.nameless:
            grouped[spelling(name)].append(name)
    return grouped


def rules_of(pairs: Iterable[Pair], ref: Dump, test: Dump) -> dict[str, str]:
    """The guessed pairs of whole tensors as rules, with `{n}` wherever that gives the same."""
    ours, theirs = templates(ref), templates(test)
    families: defaultdict[tuple[str, str], list[tuple[str, str]]] = defaultdict(list)
    for pair in pairs:
        if pair.guessed and not pair.recipe:
            a, b = ours[pair.ref.name], theirs[pair.test.name]
            general = a.layer == b.layer and not _PLACEHOLDER.search(" ".join(pair.names))
            key = (a.pattern, b.pattern) if general else pair.names
            families[key].append(pair.names)

    layers: list[defaultdict[str, set[int | None]]] = [defaultdict(set), defaultdict(set)]
    for side, found in zip(layers, (ours, theirs), strict=True):
        for pattern, layer in found.values():
            side[pattern].add(layer)
    rules: dict[str, str] = {}
    for (ref_rule, test_rule), members in families.items():
        whole = 1 < len(members) == len(layers[0][ref_rule] & layers[1][test_rule])
        rules.update([(ref_rule, test_rule)] if whole else members)
    return rules
