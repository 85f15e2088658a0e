"""A folder of `rank0/`, `rank1/`, ... as one run. Only headers are read."""

import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from tensortui.core.dump import BY_NAME, BY_TIME, ORDER_FILE, Dump, Problem
from tensortui.core.joins import RANK_FOLDER, REPLICATED
from tensortui.core.settings import Settings
from tensortui.core.shards import (
    Shares,
    checked_join,
    join_shares,
    possible_joins,
    shapes_text,
    unjoinable,
)
from tensortui.core.tensor import Tensor
from tensortui.core.text import counted
from tensortui.formats.lost_files import LISTS, lost_files
from tensortui.storage.files import Listing

_LISTED = 3


def rank_folders(listing: Listing) -> dict[str, int]:
    """The ranks' numbers by their folders, in order. Empty for an ordinary folder."""
    below = (name for name in listing.files if "/" in name)
    found = {m[1]: int(m[2]) for name in below if (m := RANK_FOLDER.match(name))}
    if len(set(found.values())) < len(found):  # `rank0` beside `tp0` are two runs
        return {}
    return dict(sorted(found.items(), key=lambda item: item[1]))


def open_ranks(
    label: str, listing: Listing, settings: Settings, read: Callable[[str, Listing], Dump]
) -> Dump:
    numbers = rank_folders(listing)
    listings, outside = _divided(listing, list(numbers))
    ranks = {rank: read(os.path.join(label, rank), own) for rank, own in listings.items()}
    if order := listing.files.get(ORDER_FILE):  # it lists what any rank has, not what each has
        ranks = {rank: _without_problem(dump, order.path) for rank, dump in ranks.items()}
    rest = read(label, outside)
    leader = max(ranks.values(), key=lambda dump: dump.order not in (BY_NAME, BY_TIME))
    run = _Ranks(label, ranks, _gap(numbers), settings)
    names = dict.fromkeys(name for dump in (leader, *ranks.values()) for name in dump)
    tensors = {name: run.tensor(name) for name in names}
    # A log beside the ranks is one of theirs, or all of theirs mixed.
    tensors |= {name: t for name, t in rest.items() if name not in tensors and t.line is None}
    dumps = [*ranks.values(), rest]
    skipped = [
        Problem(f"{rank}/{file.path}", file.message)
        for rank in ranks
        for file in ranks[rank].skipped
    ]
    unused = {t.path for name, t in rest.items() if tensors.get(name) is not t}
    skipped += [
        Problem(n, "beside the ranks") for n, f in outside.files.items() if f.path in unused
    ]
    joined = replace(
        rest,
        tensors=tensors,
        order=leader.order,
        broke_off=next(filter(None, (dump.broke_off for dump in dumps)), None),
        unclosed=any(dump.unclosed for dump in dumps),
        tokens=leader.tokens,
        problems=(*run.problems(), *(problem for dump in dumps for problem in dump.problems)),
        skipped=(*skipped, *rest.skipped),
        notes=tuple(note for dump in dumps for note in dump.notes),
        stamps={path: stamp for dump in dumps for path, stamp in dump.stamps.items()},
    )
    lost = lost_files(order, joined, listing, settings) if order else ()
    return replace(joined, problems=joined.problems + lost)


def _without_problem(dump: Dump, path: str) -> Dump:
    kept = (p for p in dump.problems if p.path != path or not p.message.startswith(LISTS))
    return replace(dump, problems=tuple(kept))


def _divided(listing: Listing, ranks: list[str]) -> tuple[dict[str, Listing], Listing]:
    """Each rank's files, and the others. An order beside the ranks serves those without one."""
    order = {ORDER_FILE: listing.files[ORDER_FILE]} if ORDER_FILE in listing.files else {}
    listings, outside = (
        {rank: Listing(True, {**order}) for rank in ranks},
        replace(listing, files={}),
    )
    for name, file in listing.files.items():
        folder, _, below = name.partition("/")
        if folder in listings:
            listings[folder].files[below] = file
        elif name != ORDER_FILE:
            outside.files[name] = file
    return listings, outside


def _gap(numbers: dict[str, int]) -> str | None:
    first = next((due for due, number in enumerate(numbers.values()) if number != due), None)
    if first is None:
        return None
    return f"rank {first} is missing or empty, though there is {list(numbers)[-1]}"


class _Ranks:
    def __init__(
        self, label: str, ranks: dict[str, Dump], gap: str | None, settings: Settings
    ) -> None:
        self.label, self.ranks, self.gap, self.settings = label, ranks, gap, settings
        self.faults: defaultdict[str, list[str]] = defaultdict(list)

    def tensor(self, name: str) -> Tensor:
        shares = {rank: dump[name] for rank, dump in self.ranks.items() if name in dump}
        declared = self.settings.join_for(name)
        lacking = next((rank for rank in self.ranks if rank not in shares), None)
        if self.gap:
            return self._unjoinable(shares, self.gap)
        if lacking and declared != REPLICATED:
            return self._unjoinable(shares, f"{lacking} lacks its share")
        if not (possible := possible_joins(shares)):
            return self._unjoinable(shares, f"no join fits the shapes {shapes_text(shares)}")
        if declared:
            return join_shares(shares, checked_join(shares, declared), "declared")
        return join_shares(shares, possible[0])

    def _unjoinable(self, shares: Shares, why: str) -> Tensor:
        first = next(iter(shares.values()))
        if self.settings.chooses(first.name):
            self.faults[why].append(first.name)
        return unjoinable(first, first.shape, self.label, why)

    def problems(self) -> list[Problem]:
        if self.gap:
            return [Problem(self.label, f"{self.gap}, so no tensor can be joined")]
        return [
            Problem(
                self.label,
                f"{why}, so {counted(len(names), 'tensor')} cannot be joined: "
                + ", ".join(names[:_LISTED] + ["…"] * (len(names) > _LISTED)),
            )
            for why, names in self.faults.items()
        ]
