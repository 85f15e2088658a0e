"""Dump folders also hold timings, a training log, or a dump once more for people to read.

Numbers as text are set aside there, and count only where the other side has such a tensor.
"""

import os
from dataclasses import replace

from tensortui.core.dump import Dump, Problem
from tensortui.core.source import NoValues
from tensortui.core.tensor import Tensor
from tensortui.formats.contents import UNREAD_PRINT, Contents
from tensortui.storage.files import File, Listing

_WHY = "numbers as text beside dumps; they count where the other side has a dump of that name"


def set_aside(
    found: dict[str, Contents], listing: Listing, order: File | None
) -> dict[str, Tensor]:
    """Moves text tensors out of `found`, unless the folder's order lists them."""
    if not any(each.is_text or each.prints or each.problems for each in found.values()):
        return {}
    texts = [t for each in found.values() if each.is_text for t in each.tensors]
    dumps = [
        tensor
        for each in found.values()
        for tensor in each.tensors
        if not (each.is_text or tensor.name in each.prints or isinstance(tensor.source, NoValues))
    ]
    if not dumps:
        return {}
    # A run that is dumped as text may have its input beside it.
    mostly_text = len(texts) > len(dumps) and _size(texts) > _size(dumps)
    lines = order.read(0, order.size).decode("utf-8-sig", "replace").splitlines() if order else []
    listed = {name for line in lines for name in (line.strip(), os.path.splitext(line)[0])}
    dumped, aside = {tensor.name for tensor in dumps}, dict[str, Tensor]()
    for name, contents in list(found.items()):
        if contents.is_text:
            [tensor] = contents.tensors
            is_dump = tensor.name in listed or (mostly_text and tensor.size > 1)
            stray = set() if is_dump and tensor.name not in dumped else {tensor.name}
        else:
            stray = set(contents.prints).difference(listed)
        for problem in contents.problems:
            if UNREAD_PRINT in problem:
                listing.problems.remove(Problem(listing.files[name].path, problem))
        if stray:
            aside |= {t.name: t for t in contents.tensors if t.name in stray and not t.nameless}
            contents.tensors = [t for t in contents.tensors if t.name not in stray]
            if not contents.tensors:
                listing.skipped.append(Problem(name, _WHY))
                if not contents.broke_off:
                    del found[name]
    return {name: tensor for name, tensor in aside.items() if name not in dumped}


def _size(tensors: list[Tensor]) -> int:
    return sum(tensor.size for tensor in tensors)


def with_wanted_text(dump: Dump, other: Dump) -> Dump:
    """Brings back the set-aside tensors that the other side has, in that side's order."""
    if shared := [name for name in dump.aside if name in other.aside]:
        files = ", ".join(
            [*dict.fromkeys(os.path.basename(dump.aside[n].path) for n in shared)][:3]
        )
        note = f"not compared, as text beside dumps: {files}. Give such a file's own path"
        dump = replace(dump, notes=(*dump.notes, note))
    if not any(name in other for name in dump.aside):
        return dump
    after: dict[str | None, list[str]] = {}
    last = None
    for name in other:
        if name in dump:
            last = name
        elif name in dump.aside:
            after.setdefault(last, []).append(name)
    names = [*after.get(None, ()), *(n for name in dump for n in (name, *after.get(name, ())))]
    tensors = {name: dump[name] if name in dump else dump.aside[name] for name in names}
    used = {tensors[name].path for names in after.values() for name in names}
    skipped = tuple(s for s in dump.skipped if not any(p.endswith(f"/{s.path}") for p in used))
    return replace(dump, tensors=tensors, skipped=skipped)
