"""Every key: the screen obeys this table, the help shows it, and the manual is checked against it.

To add a key, add a row. Its command gets the session; `pure` wraps one that only changes the view.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from tensortui.render.spans import GOOD
from tensortui.tui.commands import (
    bundling,
    cursor,
    exporting,
    looks,
    moving,
    pairs,
    pictures,
    seeking,
    tree,
)
from tensortui.tui.session import Session
from tensortui.tui.state import Picture, View

Command = Callable[[Session], object]


class Keys(NamedTuple):
    """A row of the help. A key is its character, or else its name in Textual."""

    label: str
    action: str
    commands: dict[str, Command]


def pure(change: Callable[..., View], *args: Any) -> Command:
    def command(session: Session) -> None:
        session.view = change(session.scene, *args)

    return command


def _one(key: str, action: str, command: Command) -> Keys:
    return Keys(key, action, {key: command})


def _steps(change: Callable[..., View], back: str, forth: str) -> dict[str, Command]:
    """The same change in two directions. Each direction may have several keys."""
    steps = dict.fromkeys(back.split(), -1) | dict.fromkeys(forth.split(), 1)
    return {key: pure(change, step) for key, step in steps.items()}


def _reload(session: Session) -> None:
    session.jobs.forget_answers()
    session.load()


def _quit(session: Session) -> None:
    """An export is finished first. If that ends in a question or a warning, the explorer stays."""

    def leave(_: bool) -> None:
        message = session.view.message
        if not session.view.prompt and message and message.style == GOOD:
            session.app.exit()

    if export := session.jobs.running.get("export"):
        session.say("finishing the export; Ctrl+C abandons it")
        session.jobs.start("leave", lambda _: export.ended.wait(), leave)
    else:
        session.app.exit()


SECTIONS = {
    "Move": [
        Keys(
            "arrows hjkl",
            "Move in the pane",
            _steps(moving.down, "up k", "down j") | _steps(moving.right, "left h", "right l"),
        ),
        Keys("PgUp PgDn", "Turn the page", _steps(moving.page, "pageup", "pagedown")),
        Keys(
            "Home End",
            "Start and end",
            {"home": pure(moving.end, False), "end": pure(moving.end, True)},
        ),
        Keys(
            "0 $",
            "Start, end of the row",
            {"0": pure(cursor.along_row, 0), "$": pure(cursor.along_row, -1)},
        ),
        Keys("{ }", "Previous, next matrix", _steps(cursor.outer, "{", "}")),
        _one("g", "Go to an index", pure(cursor.ask_index)),
        Keys("Tab Shift+Tab", "Next, previous pane", _steps(moving.next_pane, "shift+tab", "tab")),
    ],
    "Tensors": [
        Keys("] [", "Next, previous tensor", _steps(tree.next_tensor, "[", "]")),
        _one("f", "First divergence", pure(tree.first_divergence)),
        Keys(
            "Enter Space",
            "Open or close a group",
            dict.fromkeys(["enter", " "], pure(moving.enter)),
        ),
        _one("/", "Filter the tree", pure(tree.ask_filter)),
        _one("d", "Show only what differs", pure(tree.only_differing)),
        Keys(
            "i I",
            "To an op's input; back",
            {"i": pure(tree.to_input), "I": pure(tree.back)},
        ),
    ],
    "Find": [
        Keys(
            "n N",
            "Next, previous mismatch",
            {
                "n": partial(seeking.mismatch, backwards=False),
                "N": partial(seeking.mismatch, backwards=True),
            },
        ),
        _one("w", "Worst element", seeking.worst),
        _one("!", "Next NaN or infinity", seeking.nonfinite),
    ],
    "Compare": [
        Keys("+ -", "Loosen, tighten highlighting", _steps(looks.loosened, "-", "+")),
        _one("p", "Next precision", pairs.next_precision),
        _one("c", "Apply the finding's correction", pure(looks.corrected)),
        Keys("P U", "Pair and unpair", {"P": pairs.ask_partner, "U": pairs.unpair}),
        _one("A", "Choose the alignment", pairs.ask_layout),
        _one("R", "Raw or aligned view", pure(looks.raw)),
    ],
    "Show": [
        _one("t", "The other side's values", pure(looks.other_side)),
        _one("s", "Slice", pure(cursor.ask_slice)),
        _one("x", "Choose the two axes shown", pure(cursor.ask_axes)),
        _one("W", "Wrap or scroll long rows", pure(looks.wrap)),
        _one("S", "Brackets, flat lines or tiles", pure(looks.next_style)),
        _one("T", "Set the step or the tile size", pure(looks.ask_spacing)),
        _one("#", "Fixed, scientific or hex", pure(looks.next_notation)),
        Keys("< >", "Fewer and more digits", _steps(looks.more_digits, "<", ">")),
    ],
    "Pictures": [
        _one("m", "Mismatch map; z and Z zoom it", pure(pictures.toggled, Picture.MAP)),
        _one("a", "Error along each axis", pure(pictures.toggled, Picture.AXES)),
        _one("H", "Histograms", pure(pictures.toggled, Picture.HISTOGRAMS)),
        _one("o", "Overview of the run", pure(pictures.toggled, Picture.OVERVIEW)),
    ],
    "Take": [
        _one("v", "Select a block, or drop it", pure(cursor.block)),
        _one("e", "Export block, slice or tensor", exporting.ask_file),
        _one("y", "Copy it", exporting.copy),
        _one("b", "Write a bundle to hand over", bundling.ask_folder),
    ],
    "Explorer": [
        _one("z", "Zoom the pane", pure(moving.zoom)),
        _one("r", "Reload, or retry a read", _reload),
        _one("?", "Help", pure(pictures.toggled, Picture.HELP)),
        Keys("q Ctrl+C", "Quit", {"q": _quit, "ctrl+c": lambda session: session.app.exit()}),
    ],
}
COMMANDS = {
    key: command
    for rows in SECTIONS.values()
    for row in rows
    for key, command in row.commands.items()
}

_FAR = 1 << 30
_PICTURE_MOVES = {
    "up k": (-1, 0),
    "down j": (1, 0),
    "left h": (0, -1),
    "right l": (0, 1),
    "pageup": (-7, 0),
    "pagedown": (7, 0),
    "home": (-_FAR, -_FAR),
    "end": (_FAR, _FAR),
    "0": (0, -_FAR),
    "$": (0, _FAR),
}
_SCROLLING = {
    key: pure(pictures.moved, *move)
    for keys, move in _PICTURE_MOVES.items()
    for key in keys.split()
}
_IN_A_PICTURE: dict[str, Command] = {
    **{key: COMMANDS[key] for key in "maHo][fnNw!g+-pcRtbr?"},
    **_SCROLLING,
    "z": pure(pictures.zoomed, True),
    "Z": pure(pictures.zoomed, False),
    "enter": pictures.go_there,
    "escape": pure(pictures.closed),
}
_IN_THE_HELP: dict[str, Command] = {
    **_SCROLLING,
    " ": _SCROLLING["down"],
    **dict.fromkeys(["?", "q", "enter", "escape"], pure(pictures.closed)),
}


def command_for(view: View, key: str | None) -> Command | None:
    """A key that concerns the panes brings them back, if a picture covers them."""
    own = _IN_THE_HELP if view.picture is Picture.HELP else _IN_A_PICTURE
    if view.picture and key in own:
        return own[key]
    command = COMMANDS.get(key or "")
    return partial(pictures.close_then, command) if view.picture and command else command
