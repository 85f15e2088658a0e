"""What is known of the tokens of two runs: the rows of each pair, the logits, the fork."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tensortui.core.dtypes import Array
from tensortui.core.dump import Dump
from tensortui.run.logits import Choice, Logits
from tensortui.run.series import Series
from tensortui.run.timeline import Timelines


class TokenAxis(NamedTuple):
    """Of the reference's tensor in a pair."""

    axis: int
    positions: Array  # of its rows, ascending
    series: tuple[Series, Series] | None = None  # the reference's and the test's, if joined


@dataclass(frozen=True, eq=False)
class Generation:
    length: int  # positions up to the last that was compared
    timelines: Timelines | None = None  # None where each side is one pass, compared as it is
    logits: Logits | None = None
    ids: Array | None = None  # that the reference was fed, if recorded
    fork: int | None = None
    near_tie: Choice | None = None  # just before the fork, if that explains it
    shows_fork: tuple[str, str] | None = None  # or else the pair that diverges at it
    dumps: tuple[Dump, ...] = ()  # as they were read, where their steps were joined
    left_out: tuple[Mapping[str, str], ...] = ()  # of those, what was not compared, and why
    unit: str = "token"  # or "step", for the states of a loop against all of them in one tensor

    def decode_step(self, position: int) -> int | None:
        """The test's, or else the reference's."""
        sides = (self.timelines.test, self.timelines.ref) if self.timelines else ()
        return next(filter(None, (side.decode_step(position) for side in sides)), None)
