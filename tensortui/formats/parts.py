"""`FILE#PART`: one side, out of a file that holds both."""

import os
from dataclasses import replace

from tensortui.core.dump import Dump, Problem
from tensortui.core.urls import is_url


def split_part(path: str) -> tuple[str, str]:
    """A file that really has `#` in its name is left as it is."""
    whole, _, part = path.rpartition("#")
    if is_url(path) or os.path.lexists(path) or not os.path.isfile(whole):
        return path, ""
    return whole, part.strip("/")


def part_of(dump: Dump, part: str) -> Dump:
    """The tensors named `PART/NAME`, as `NAME`."""
    names = {name.removeprefix(f"{part}/"): name for name in dump if name.startswith(f"{part}/")}
    tensors = {short: replace(dump[name], name=short) for short, name in names.items()}
    problems = dump.problems
    if not tensors:
        parts = list(dict.fromkeys(name.partition("/")[0] for name in dump if "/" in name))
        cause = f"has no part {part!r}; it has {', '.join(parts[:10]) or 'none'}"
        problems += (Problem(dump.label, cause),)
    label = f"{dump.label}#{part}"
    return replace(dump, label=label, tensors=tensors, single=len(tensors) == 1, problems=problems)
