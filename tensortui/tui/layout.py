"""Where the panes lie on a terminal of some size."""

from typing import NamedTuple

from tensortui.tui.state import Pane, State

BORDER = 3  # columns of a pane that hold no content: its two edges and a margin on the left
_NARROW, _LOW = 64, 18  # columns and lines that all three panes need
_TWO_SIDES, _TWO_SIDES_ZOOMED = 82, 76  # columns from which both sides stand next to each other
_ROOMY, _TALL = 28, 44  # lines, from which there is a second line of each caption, and a third
_SIDEBAR = 38  # columns beside the diff's numbers, for the charts
SENTENCE = 2  # lines of the diff that say what is wrong
_TITLED = 10  # lines, from which a picture has a title


class Rect(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @property
    def inside(self) -> tuple[int, int]:
        return max(0, self.width - BORDER), max(0, self.height - 2)

    def holds(self, x: int, y: int) -> bool:
        return 0 <= x - self.x < self.width and 0 <= y - self.y < self.height


class ScreenLayout(NamedTuple):
    panes: dict[Pane, Rect]  # those that show
    top: int  # lines above them
    status: int  # lines below
    caption: int  # lines above the values
    sides: int  # panes of values
    has_sidebar: bool
    grid: tuple[int, int]  # for numbers and their ruler: the width of all sides, and the lines
    picture: tuple[int, int]
    titled: bool


def lay_out(
    state: State, size: tuple[int, int], top: int, tree: int, sides: int, has_diff: bool
) -> ScreenLayout:
    """`tree` is the width that the tree would like, or 0, and `sides` how many there are."""
    width, height = size
    status = 2 if height >= _ROOMY and not state.picture else 1
    top = top if height >= _LOW else 1
    body = max(0, height - top - status)
    shown = _shown_panes(state, width, height, has_diff)
    if not tree and state.focus is not Pane.TREE:
        shown -= {Pane.TREE}
    most = width * (42 if state.by_files else 32 if width > 130 else 26) // 100
    left = (
        width if shown == {Pane.TREE} else min(max(tree, 22), max(most, 26)) * (Pane.TREE in shown)
    )
    right = width - left
    wide = right >= (_TWO_SIDES_ZOOMED if state.zoomed else _TWO_SIDES)
    across = 2 if sides == 2 and wide and Pane.VALUES in shown else 1
    has_sidebar = sides == 2 and wide
    both = {Pane.VALUES, Pane.DIFF} <= shown
    caption = 1 + (height >= _ROOMY) + (height >= _TALL) if both else min(3, 1 + height // 10)
    above_values, above_diff = 2 + caption, 2 + SENTENCE + (not has_sidebar)
    if not both:
        lines = body - (above_diff if Pane.DIFF in shown else above_values)
    elif sides == 2:
        lines = (body - above_values - above_diff) // 2
    else:
        lines = body - above_values - 2 - SENTENCE
    upper = above_values + lines if both else body * (Pane.VALUES in shown)
    rects = {
        Pane.TREE: Rect(0, top, left, body),
        Pane.VALUES: Rect(left, top, right, upper),
        Pane.DIFF: Rect(left, top + upper, right, body - upper),
    }
    numbers = right - across * BORDER - _SIDEBAR * (has_sidebar and Pane.VALUES not in shown)
    titled = height >= _TITLED
    return ScreenLayout(
        {pane: rect for pane, rect in rects.items() if pane in shown},
        top,
        status,
        caption,
        across,
        has_sidebar,
        (max(1, numbers), max(1, lines)),
        (max(1, width - 2), max(1, height - 1 - titled)),
        titled,
    )


def _shown_panes(state: State, width: int, height: int, has_diff: bool) -> set[Pane]:
    if state.zoomed or width < _NARROW:
        return {state.focus}
    if height < _LOW or not has_diff:
        return {Pane.TREE, Pane.VALUES if state.focus is Pane.TREE else state.focus}
    return set(Pane)
