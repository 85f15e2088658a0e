"""The layer number in a tensor's name. No model's names are built in."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from tensortui.core.names import base_name

_NUMBER = re.compile(r"([0-9]{1,18})")


class Template(NamedTuple):
    """A name with its layer number taken out: `ffn_out-{n}` and 1."""

    pattern: str
    layer: int | None


def templates(names: Iterable[str]) -> dict[str, Template]:
    """The layer number of each name is the one that takes most values after the same prefix."""
    slots = {name: list(_NUMBER.finditer(base_name(name))) for name in names}
    values: defaultdict[str, set[str]] = defaultdict(set)
    for name, numbers in slots.items():
        for number in numbers:
            values[name[: number.start()]].add(number[0])

    def template(name: str) -> Template:
        counts = [len(values[name[: number.start()]]) for number in slots[name]]
        if max(counts, default=0) < 2:
            return Template(name, None)
        number = slots[name][counts.index(max(counts))]
        return Template(f"{name[: number.start()]}{{n}}{name[number.end() :]}", int(number[0]))

    return {name: template(name) for name in slots}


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
    }
    named, steps = None, 0
    for name, template in found.items():
        steps += 1
        if template.pattern not in counters:
            named, steps = template, 0
        elif named is None or named.layer is None:
            found[name] = Template(name, None)
        else:
            found[name] = Template(f"{named.pattern} + {steps}", named.layer)
    return found
