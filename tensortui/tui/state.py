"""All that the user has chosen to see, as one frozen value."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from tensortui.core.boxes import Box, Shape
from tensortui.render.numbers import Notation
from tensortui.render.outline import ItemKey
from tensortui.render.sheet import Arrangement
from tensortui.render.spans import DOUBT
from tensortui.tui.viewport import Viewport


class Pane(StrEnum):
    TREE = "tree"
    VALUES = "values"
    DIFF = "diff"


class Picture(StrEnum):
    """What can take the place of the panes."""

    MAP = "mismatch map"
    AXES = "along each axis"
    HISTOGRAMS = "histograms"
    OVERVIEW = "overview"
    TOKENS = "top tokens"
    DETAILS = "details"
    HELP = "keys"


class Message(NamedTuple):
    text: str
    style: str = ""
    refusal: bool = False  # the key could not be obeyed


@dataclass(frozen=True)
class State:
    # The tree
    by_files: bool = False
    selected: ItemKey | None = None
    group: ItemKey | None = None  # the tree's cursor, while it rests on a group
    folds: frozenset[tuple[ItemKey, bool]] = frozenset()  # groups that were opened or closed
    loop_step: int | None = None  # the last one shown; it holds for a tensor outside the loop
    filter: str = ""
    only_differing: bool = False
    following: bool = True  # the first divergence, until the user moves
    trail: tuple[ItemKey, ...] = ()  # the way back from a tensor's inputs

    # The selected tensor. A viewport and a reshape count for any tensor of their shape.
    viewport: Viewport | None = None
    reshape: tuple[Shape, Shape] | None = None  # from, to
    to_mismatch: bool = True  # the cursor goes there once it is known, unless the user has moved
    token: int | None = None  # the position that the user has chosen; it holds for every tensor
    side: str = "test"
    raw: bool = False
    corrected: bool = False
    baseline: bool = False  # it stands in the test's place
    looseness: int = 0  # doublings of the threshold
    sought: str = ""  # the value that was last searched for

    # How values are set out
    arrangement: Arrangement = Arrangement.BRACKETS
    wrap: bool | None = None  # None: if there is only one row
    step: int = 1
    tile: Shape = (4, 4)
    notation: Notation = Notation.FIXED
    digits: int | None = None  # None: enough to show a mismatch
    relative: bool = True  # the diff is in percent

    picture: Picture | None = None
    zooms: tuple[Box, ...] = ()  # of the map, from the whole tensor inwards
    by_token: bool = True  # the overview, where there are tokens
    scrolled: int = 0  # pages

    focus: Pane = Pane.TREE
    zoomed: bool = False
    message: Message | None = None

    def saying(self, text: str, style: str = "") -> "State":
        return replace(self, message=Message(text, style))

    def refusing(self, text: str) -> "State":
        return replace(self, message=Message(text, DOUBT, refusal=True))

    def placed(self, viewport: Viewport) -> "State":
        return replace(self, viewport=viewport, following=False, to_mismatch=False, token=None)
