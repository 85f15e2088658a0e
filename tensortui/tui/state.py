"""All that the user has chosen to see, as one frozen value."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import TYPE_CHECKING, Any, NamedTuple

from tensortui.core.boxes import Box, Shape
from tensortui.render.numbers import Notation
from tensortui.render.outline import NodeKey
from tensortui.render.sheet import Style
from tensortui.render.spans import DOUBT
from tensortui.tui.place import Place

if TYPE_CHECKING:
    from tensortui.tui.scene import Scene
    from tensortui.tui.session import Session


class Pane(StrEnum):
    TREE = "tree"
    VALUES = "values"
    DIFF = "diff"


class Picture(StrEnum):
    MAP = "mismatch map"
    AXES = "along each axis"
    HISTOGRAMS = "histograms"
    OVERVIEW = "overview"
    HELP = "keys"


class Room(NamedTuple):
    """The cells inside the panes' borders. A hidden pane has no lines."""

    width: int = 0  # of the values and the diff
    tree: int = 0
    values: int = 0
    diff: int = 0
    picture: tuple[int, int] = (1, 1)  # width and height
    titled: bool = False  # there is a line for a picture's title


class Message(NamedTuple):
    text: str
    style: str = ""


@dataclass(frozen=True)
class Prompt:
    question: str
    accept: Callable[["Session", str], object]
    suggestion: str = ""  # the answer if nothing is typed
    hint: str = ""
    choices: tuple[str, ...] = ()  # Tab offers those that contain what was typed
    preview: Callable[["View", str], "View"] | None = None  # applied as the user types
    one_key: bool = False  # needs no Enter
    typed: str = ""
    offered: int | None = None

    @staticmethod
    def pure(
        question: str, accept: Callable[["Scene", str], "View"], *args: Any, **kwargs: Any
    ) -> "Prompt":
        """For an answer that changes only the view."""

        def apply(session: "Session", text: str) -> None:
            session.view = accept(session.scene, text)

        return Prompt(question, apply, *args, **kwargs)

    @property
    def matches(self) -> list[str]:
        return [choice for choice in self.choices if self.typed.casefold() in choice.casefold()]

    @property
    def text(self) -> str:
        return self.typed if self.offered is None else self.matches[self.offered]


@dataclass(frozen=True)
class View:
    # The tree
    selected: NodeKey | None = None
    group: NodeKey | None = None  # the tree's cursor, while it rests on a group
    folds: frozenset[tuple[NodeKey, bool]] = frozenset()  # groups that were opened or closed
    filter: str = ""
    only_differing: bool = False
    following: bool = True  # the first divergence, until the user moves
    trail: tuple[NodeKey, ...] = ()  # the way back from a tensor's inputs

    # The selected tensor
    place: Place | None = None  # counts for any tensor of its shape
    side: str = "test"
    raw: bool = False
    corrected: bool = False
    looseness: int = 0  # doublings of the threshold

    # How values are set out
    style: Style = Style.BRACKETS
    wrap: bool | None = None  # None: if the pane would stay mostly empty
    step: int = 1
    tile: Shape = (4, 4)
    notation: Notation = Notation.FIXED
    digits: int = 5

    # A picture in place of the panes
    picture: Picture | None = None
    zooms: tuple[Box, ...] = ()  # of the map, from the whole tensor inwards
    scrolled: int = 0  # pages

    # The screen
    focus: Pane = Pane.TREE
    zoomed: bool = False
    message: Message | None = None
    prompt: Prompt | None = None

    def saying(self, text: str, style: str = "") -> "View":
        return replace(self, message=Message(text, style))

    def refusing(self, text: str) -> "View":
        return self.saying(text, DOUBT)

    def placed(self, place: Place) -> "View":
        return replace(self, place=place, following=False)

    def asking(self, prompt: Prompt) -> "View":
        return replace(self, prompt=prompt, following=False)
