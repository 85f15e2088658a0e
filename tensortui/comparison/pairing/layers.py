"""Templates for pairing, in which a number is a layer's and never a mere counter."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from tensortui.core.names import Template, templates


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
