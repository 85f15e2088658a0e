"""A generation on several ranks. The first rank shows the steps, and each is joined like it."""

from dataclasses import dataclass, replace

from tensortui.core.boxes import Shape
from tensortui.core.dtypes import Array
from tensortui.core.dump import Dump
from tensortui.core.shards import Joined, Shares, join_shares, joined_source
from tensortui.core.tensor import Tensor
from tensortui.run.series import Holds, Piece, Series


@dataclass(frozen=True, eq=False, kw_only=True)
class ShardedSeries(Series):
    """Its own pieces and row are the first rank's."""

    ranks: dict[str, Series]
    like: Joined  # the shares are joined as this one's are

    def whole(self) -> Tensor:
        return self._joined({rank: one.whole() for rank, one in self.ranks.items()})

    def at(self, positions: Array) -> Tensor:
        return self._joined({rank: one.at(positions) for rank, one in self.ranks.items()})

    def _joined(self, shares: Shares) -> Tensor:
        return join_shares(shares, self.like.join, self.like.why, self.like.replica)


def first_rank(dump: Dump) -> Dump:
    sources = {name: joined_source(tensor) for name, tensor in dump.tensors.items()}
    shares = {name: next(iter(s.shares.values())) for name, s in sources.items() if s}
    return replace(dump, tensors=dump.tensors | shares) if shares else dump


def over_ranks(series: Series, dump: Dump) -> Series:
    """From the first rank's series, and the dump that has all shares."""
    sources = [joined_source(dump[piece.tensor.name]) for piece in series.pieces]
    joined = [source for source in sources if source]
    if len(joined) < len(sources):
        return series
    like = max(joined, key=lambda source: len(source.shape))
    ranks = {}
    for rank, share in like.shares.items():
        found = zip(joined, series.pieces, strict=True)
        pieces = [Piece(s.shares[rank], p.positions) for s, p in found if rank in s.shares]
        ranks[rank] = replace(series, pieces=pieces, row=_row(series, like, share))
    return ShardedSeries(
        series.name, series.pieces, series.holds, series.row, series.axis, ranks=ranks, like=like
    )


def _row(series: Series, like: Joined, share: Tensor) -> Shape:
    """Ranks may hold unequal parts of an axis."""
    first, row = next(iter(like.shares.values())), list(series.row)
    if series.holds is not Holds.NO_TOKENS and share.size != first.size:
        axis = like.join.axis - share.ndim
        row[axis] = row[axis] * share.size // first.size
    return tuple(row)


def joined_like(series: Series, tensor: Tensor | None) -> Series:
    source = joined_source(tensor) if tensor else None
    return replace(series, like=source) if source and isinstance(series, ShardedSeries) else series
