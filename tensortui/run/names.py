"""The layer number and the words in a tensor's name. No model's names are built in."""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from tensortui.core.names import base_name

_NUMBER = re.compile(r"([0-9]{1,18})")
_WORD = re.compile(r"[^\W\d_]+")
_WORD_OR_NUMBER = re.compile(r"[^\W\d_]+|\d+")
_SAYS_LAYER = re.compile(r"(?<![a-z])(layers?|blocks?|blk|states?|l|h)[._/-]?\{n\}", re.IGNORECASE)


class Template(NamedTuple):
    """A name with its layer number taken out: `ffn_out-{n}` and 1."""

    pattern: str
    layer: int | None


class _Place:
    """The numbers that follow one start of a name."""

    __slots__ = ("alone", "endings", "names", "prefix", "rank", "values")

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.values: set[str] = set()
        self.endings: set[str] = set()  # of the names that have another number too
        self.names = 0  # how many those are
        self.alone = False  # some name has no other number
        self.rank = False, 0  # whether endings recur, and the number of values, if several


_NOWHERE = _Place("")


def templates(names: Iterable[str]) -> dict[str, Template]:
    """The layer number is the one under which names recur, and of several the one with most values.

    So it is the first in `block.1.layer.2.wo`, where each `layer` has other names below it.
    """
    places: dict[str, _Place] = {}
    numbers: dict[str, list[tuple[_Place, int]]] = {}  # where each is, and where it ends
    for name in names:
        own = numbers[name] = []
        spans = [number.span() for number in _NUMBER.finditer(base_name(name))]
        for start, end in spans:
            prefix = name[:start]
            place = places.get(prefix) or places.setdefault(prefix, _Place(prefix))
            place.values.add(name[start:end])
            if len(spans) > 1:
                place.endings.add(name[end:])
                place.names += 1
            else:
                place.alone = True
            own.append((place, end))
    most: Counter[str] = Counter()  # so that all stages of a network number their layers alike
    likes = [_NUMBER.sub("", prefix) for prefix in places]
    for like, place in zip(likes, places.values(), strict=True):
        most[like] = max(most[like], len(place.values))
    for like, place in zip(likes, places.values(), strict=True):
        if len(place.values) > 1:
            place.rank = 2 * place.names >= 3 * len(place.endings) > 0, most[like]

    def template(name: str) -> Template:
        best, stop = _NOWHERE, 0
        for place, end in numbers[name]:
            # The members of a Sequential have nothing below them: `layers.1.3` lies in `layers.1`.
            is_member = best.alone and best.rank[0] and place.endings == {""}
            if place.rank > best.rank and not is_member:
                best, stop = place, end
        if best is _NOWHERE:
            return Template(name, None)
        pattern = sys.intern(f"{best.prefix}{{n}}{name[stop:]}")
        return Template(pattern, int(name[len(best.prefix) : stop]))

    return {name: template(name) for name in numbers}


def layer_templates(names: Iterable[str]) -> dict[str, Template]:
    """An unnamed node (`node_25`) becomes "the second tensor after `kqv_out-{n}`"."""
    found = templates(names)
    layers: defaultdict[str, set[int]] = defaultdict(set)
    for pattern, layer in found.values():
        if layer is not None:
            layers[pattern].add(layer)
    users = Counter(layer for numbers in layers.values() for layer in numbers)
    # Several names share a layer's number, while a counter gives each tensor its own.
    counters = {
        pattern
        for pattern, numbers in layers.items()
        if 2 * sum(users[number] > 1 for number in numbers) < len(numbers)
        and not _SAYS_LAYER.search(pattern)
    }
    named, steps = None, 0
    for name, template in found.items() if counters else ():
        steps += 1
        if template.pattern not in counters:
            named, steps = template, 0
        elif named is None or named.layer is None:
            found[name] = Template(name, None)
        else:
            found[name] = Template(f"{named.pattern} + {steps}", named.layer)
    return found


def spelling(name: str) -> str:
    """Without case and separators. Numbers keep their bounds, or 1.10 would be 11.0."""
    parts = _WORD_OR_NUMBER.findall(name.casefold())
    return "".join(f"<{part.lstrip('0')}>" if part.isdigit() else part for part in parts)


@lru_cache(1024)
def words(name: str) -> frozenset[str]:
    return frozenset(_WORD.findall(name.replace("{n}", " ").casefold()))


def leaf(name: str) -> str:
    """The last part of a path that says something, without numbers: `bn` of `layer1.0.bn2`."""
    parts = re.split(r"[./]", _NUMBER.sub("", base_name(name)))
    return next((part for part in reversed(parts) if part), "")


def path(name: str) -> str:
    return ".".join(_WORD_OR_NUMBER.findall(name.casefold()))


def scopes(name: str) -> Iterator[str]:
    """The `path` of each module that a node may lie in, also without that of a wrapper."""
    parts = [path(part) for part in re.split(r"[./]", name) if part]
    for start in 0, 1:
        yield from (".".join(parts[start:stop]) for stop in range(start + 1, len(parts)))


def lies_within(name: str, module: str) -> bool:
    """Whether a name holds all of another, as an exporter names the nodes of a module."""
    ours, theirs = (" ".join(_WORD_OR_NUMBER.findall(base_name(n))) for n in (name, module))
    return f" {theirs} ".casefold() in f" {ours} ".casefold()


def crosswise(a: tuple[str, ...], b: tuple[str, ...]) -> bool:
    """Whether two pairs have each other's test names, as in `k_proj` with `Vcur`."""
    (ref_a, ref_b), (test_a, test_b) = _telling(a[0], b[0]), _telling(a[1], b[1])

    def alike(ours: frozenset[str], theirs: frozenset[str]) -> bool:
        initial = len(ours) == len(theirs) == 1 and bool(ours & {min(theirs)[:1]})
        return initial or bool(ours & theirs)

    def related(ours: frozenset[str], theirs: frozenset[str]) -> bool:
        return alike(ours, theirs) or alike(theirs, ours)

    crossed = related(ref_a, test_b) and related(ref_b, test_a)
    return crossed and not (related(ref_a, test_a) or related(ref_b, test_b))


def _telling(a: str, b: str) -> tuple[frozenset[str], frozenset[str]]:
    """The words that tell two names apart. Of `Kcur` and `Vcur` these are `k` and `v`."""
    ours, theirs = words(a) - words(b), words(b) - words(a)
    if len(ours) == len(theirs) == 1:
        [x], [y] = ours, theirs
        letters = [(c, d) for c, d in zip(x, y, strict=False) if c != d]
        if len(x) == len(y) and len(letters) == 1:
            return frozenset(letters[0][0]), frozenset(letters[0][1])
    return ours, theirs
