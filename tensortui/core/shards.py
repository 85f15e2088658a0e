"""One lazy tensor out of the shares of several ranks."""

from dataclasses import replace

import numpy as np

from tensortui.core.boxes import Box, Shape
from tensortui.core.dtypes import widen
from tensortui.core.errors import ReadError, UsageError
from tensortui.core.joins import REPLICATED, STACK, SUM, Join
from tensortui.core.source import Block, NoValues, Source, known_on_both
from tensortui.core.tensor import Rounding, Tensor
from tensortui.core.text import counted
from tensortui.core.views import common_dtype, concatenate, read_as, reshape

Shares = dict[str, Tensor]  # by the rank's folder, in the order of the ranks


def possible_joins(shares: Shares) -> list[Join]:
    """What the shapes allow. The first needs no guess, and loses nothing."""
    shapes = {share.shape for share in shares.values()}
    if len(set(map(len, shapes))) > 1:
        return []
    uneven = [len(set(extents)) > 1 for extents in zip(*shapes, strict=True)]
    if any(uneven):
        return [Join("concat", uneven.index(True))] if sum(uneven) == 1 else []
    if len(shares) == 1:
        return [REPLICATED, *(Join("concat", axis) for axis in range(len(uneven)))]
    return [STACK, REPLICATED, SUM, *(Join("concat", axis) for axis in range(len(uneven)))]


def checked_join(shares: Shares, join: Join) -> Join:
    """A join that the user declared, with its axis counted from the front."""
    first = next(iter(shares.values()))
    if len(shares) == 1 and join in (SUM, STACK):
        return REPLICATED
    wanted = join._replace(axis=join.axis + first.ndim) if join.axis < 0 else join
    if wanted not in (possible := possible_joins(shares)):
        raise UsageError(
            f'the join "{join}" does not fit {first.name}, whose shares are {shapes_text(shares)}; '
            f"these do: {', '.join(map(str, possible))}"
        )
    return wanted


def shapes_text(shares: Shares) -> str:
    return ", ".join(dict.fromkeys(str(list(share.shape)) for share in shares.values()))


def join_shares(shares: Shares, join: Join, why: str = "", replica: str | None = None) -> Tensor:
    """With `replica`, replicas are read from that rank; else from all, which must be equal."""
    parts, source = list(shares.values()), _SOURCES[join.kind](shares, join, why, replica)
    terms = len(parts) if join == SUM else 1
    notes = (note for part in parts for note in part.notes)
    return replace(
        parts[0],
        shape=source.shape,
        source=source,
        layout=None,
        offset=0,
        path=source.path,
        line=None,
        notes=(source.description, *dict.fromkeys(notes)),
        rounding=Rounding(
            *(terms * max(r) for r in zip(*(p.rounding for p in parts), strict=True))
        ),
        printed_sum=shares[replica].printed_sum if replica and join == REPLICATED else None,
    )


def unjoinable(tensor: Tensor, shape: Shape, path: str, why: str) -> Tensor:
    """Holds the place of a tensor that lacks a share, with no element known."""
    source = Unjoinable(tensor.source.dtype)
    return Tensor(tensor.name, tensor.dtype, shape, source, path=path, notes=(why,))


class Unjoinable(NoValues):
    """Unlike a tensor that a log only describes, it has no shape of its own."""


class Joined(Source):
    def __init__(self, shares: Shares, join: Join, why: str, replica: str | None) -> None:
        self.shares, self.join, self.why, self.replica = shares, join, why, replica
        self.parts = list(shares.values())
        self.shape = self.parts[0].shape
        sources = [part.source for part in self.parts]
        self.dtype = common_dtype([source.dtype for source in sources], wide=join == SUM)
        self.complete = all(source.complete for source in sources)
        self.scattered = any(source.scattered for source in sources)
        self.sequential = any(source.sequential for source in sources)

    @property
    def path(self) -> str:
        """With `*` for the rank's number, so that no one rank's file is taken for the whole."""
        first = next(iter(self.shares))
        before, found, after = self.parts[0].path.rpartition(f"{first}/")
        return f"{before}{first.rstrip('0123456789')}*/{after}" if found else ""

    @property
    def description(self) -> str:
        ranks = counted(len(self.parts), "rank")
        what = {
            "replicated": f"replicated on {ranks}",
            "sum": f"the sum of {ranks}",
            "stack": f"{ranks} stacked along a new first axis",
            "concat": f"{ranks} concatenated along axis {self.join.axis}",
        }[self.join.kind]
        return f"{what} ({self.why})" if self.why else what

    def _read(self, part: Tensor, box: Box) -> Block:
        return read_as(part, box, self.dtype)


class _Replicated(Joined):
    def read(self, box: Box) -> Block:
        if self.replica:
            return self._read(self.shares[self.replica], box)
        first, *others = (self._read(part, box) for part in self.parts)
        for part, other in zip(self.parts[1:], others, strict=True):
            if not np.array_equal(widen(first.filled()), widen(other.filled()), equal_nan=True):
                cause = f"is declared a replica of {self.parts[0].path}, but differs from it"
                raise ReadError(part.path, cause)
        return first

    def may_know(self, box: Box) -> bool:
        return any(part.source.may_know(box) for part in self.parts)


class _Summed(Joined):
    def read(self, box: Box) -> Block:
        total = self._read(self.parts[0], box)
        for part in self.parts[1:]:
            term = self._read(part, box)
            with np.errstate(all="ignore"):
                total = Block(np.asarray(total.values + term.values), known_on_both(total, term))
        return total

    def may_know(self, box: Box) -> bool:
        return all(part.source.may_know(box) for part in self.parts)


class _Concatenated(Joined):
    def __init__(self, shares: Shares, join: Join, why: str, replica: str | None) -> None:
        super().__init__(shares, join, why, replica)
        if join == STACK:
            self.parts = [reshape(part, (1, *part.shape)) for part in self.parts]
        self._whole = concatenate(self.parts, join.axis)
        self.shape = self._whole.shape

    def read(self, box: Box) -> Block:
        return self._whole.read(box)

    def may_know(self, box: Box) -> bool:
        return self._whole.source.may_know(box)


_SOURCES: dict[str, type[_Replicated | _Summed | _Concatenated]] = {
    "replicated": _Replicated,
    "sum": _Summed,
    "stack": _Concatenated,
    "concat": _Concatenated,
}


def joined_source(tensor: Tensor) -> Joined | None:
    return tensor.source if isinstance(tensor.source, Joined) else None


def join_of(tensor: Tensor) -> str | None:
    """As the config spells it."""
    return str(tensor.source.join) if isinstance(tensor.source, Joined) else None
