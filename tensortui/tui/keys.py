"""Every key. The screen obeys this table; help, command search and the manual's test read it.

A command gets the session; `pure` wraps one that only changes the state.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from tensortui.core.errors import UsageError
from tensortui.tui.commands import (
    cursor,
    exporting,
    leaving,
    looks,
    moving,
    pairs,
    pictures,
    seeking,
    tokens,
    tree,
)
from tensortui.tui.prompt import Prompt
from tensortui.tui.session import Session
from tensortui.tui.state import Picture, State

Action = Callable[[Session], object]

_SPELLINGS = {"pageup": "PgUp", "pagedown": "PgDn", "escape": "Esc", "space": "Space"}
_SPELLINGS |= {"up": "↑", "down": "↓", "left": "←", "right": "→"}


class Command(NamedTuple):
    keys: str  # with spaces between; each a character, or else its name in Textual
    name: str
    action: Action

    @property
    def label(self) -> str:
        spelled = (
            _SPELLINGS.get(key, key.title() if key[1:] else key) for key in self.keys.split()
        )
        return " ".join(spelled)


class HelpRow(NamedTuple):
    text: str
    commands: list[Command]


def pure(change: Callable[..., State], *args: Any) -> Action:
    def action(session: Session) -> None:
        session.state = change(session.scene, *args)

    return action


def _one(keys: str, name: str, action: Action) -> HelpRow:
    return HelpRow(name, [Command(keys, name, action)])


def _two(keys: tuple[str, str], name: str, forth: Action, back: Action) -> HelpRow:
    """`Next|Previous tensor` names two commands."""
    one, other, rest = name.replace("|", " ").split(maxsplit=2)
    commands = [Command(keys[0], f"{one} {rest}", forth), Command(keys[1], f"{other} {rest}", back)]
    return HelpRow(f"{one}, {other.lower()} {rest}", commands)


def _steps(forth: str, back: str, name: str, change: Callable[..., State]) -> HelpRow:
    return _two((forth, back), name, pure(change, 1), pure(change, -1))


def _picture(key: str, name: str, picture: Picture) -> HelpRow:
    return _one(key, name, pure(pictures.toggled, picture))


def _reload(session: Session) -> None:
    session.jobs.forget_results()
    session.load()


def _search_commands(session: Session) -> None:
    width = max(len(command.name) for command in COMMANDS)
    by_line = {f"{command.name:<{width}}  {command.label}": command for command in COMMANDS}

    def accept(line: str) -> None:
        if line not in by_line:
            raise UsageError(f"no command is named {line!r}; ? lists the keys")
        key = by_line[line].keys.split()[0]
        # In a picture `q` goes back, but the command of that name quits.
        action = None if key == "q" else command_for(session.state, key)
        (action or by_line[line].action)(session)

    session.ask(Prompt("Command", accept, choices=tuple(by_line), menu=True))


SECTIONS = {
    "Find": [
        _two(
            ("n", "N"),
            "Next|Previous mismatch",
            partial(seeking.mismatch, step=1),
            partial(seeking.mismatch, step=-1),
        ),
        _one("w", "Worst element", seeking.worst),
        _one("!", "Next NaN or infinity", seeking.nonfinite),
        _one("=", "Find a value", seeking.ask_value),
        _one("g", "Go to an index", cursor.ask_index),
    ],
    "Tensors": [
        _one("f", "First divergence", pure(tree.first_divergence)),
        _steps(".", ",", "Next|Previous fault", tree.next_fault),
        _steps("]", "[", "Next|Previous tensor", tree.next_tensor),
        _steps("J", "K", "Next|Previous layer", tree.next_layer),
        _steps(")", "(", "Next|Previous token", tokens.next_token),
        _one("/", "Filter the tree", tree.ask_filter),
        _one("d", "Show only what differs", pure(tree.only_differing)),
        _one("F", "Tree by files or by layers", pure(tree.by_files)),
        _two(("i", "I"), "To|From an op's input", tree.to_input, pure(tree.from_input)),
    ],
    "Pictures": [
        _picture("E", "Explain, with all details", Picture.DETAILS),
        _picture("m", "Mismatch map", Picture.MAP),
        _picture("a", "Error along each axis", Picture.AXES),
        _picture("H", "Histograms", Picture.HISTOGRAMS),
        _picture("o", "Overview of the run", Picture.OVERVIEW),
        _picture("L", "Top tokens of both sides", Picture.TOKENS),
    ],
    "Take": [
        _one("v", "Select a block", pure(cursor.block)),
        _one("e", "Export block, slice or tensor", exporting.ask_file),
        _one("y", "Copy to the clipboard", exporting.copy),
        _one("b", "Write a bundle to hand over", exporting.ask_bundle),
    ],
    "Show": [
        _one("s", "Slice", cursor.ask_slice),
        _one("V", "View as another shape", cursor.ask_shape),
        _one("x", "Choose the two axes shown", cursor.ask_axes),
        _one("t", "Switch side: reference or test", pure(looks.other_side)),
        _one("%", "Percent or plain differences", pure(looks.relative)),
        _one("W", "Wrap or scroll long rows", pure(looks.wrap)),
        _one("S", "Brackets, flat lines or tiles", pure(looks.next_arrangement)),
        _one("T", "Set the step or the tile size", looks.ask_spacing),
        _one("#", "Fixed, scientific or hex", pure(looks.next_notation)),
        _steps(">", "<", "More|Fewer digits", looks.more_digits),
    ],
    "Compare": [
        _steps("+", "-", "Loosen|Tighten the threshold", looks.loosened),
        _one("p", "Next precision", pairs.next_precision),
        _one("c", "Apply the finding's correction", pure(looks.corrected)),
        _two(("P", "U"), "Pair|Unpair this tensor", pairs.ask_partner, pairs.unpair),
        _one("A", "Choose the alignment", pairs.ask_layout),
        _one("u", "Undo pair, alignment, precision", pairs.undo),
        _one("B", "Show the baseline run", pure(looks.baseline)),
        _one("R", "Raw or aligned view", pure(looks.raw)),
    ],
    "Move": [
        _steps("down j", "up k", "Down|Up a line", moving.down),
        _steps("right l", "left h", "Right|Left a column", moving.right),
        _steps("pagedown", "pageup", "Next|Previous page", moving.page),
        _steps("end", "home", "End|Start of all", moving.end),
        _steps("$", "0", "End|Start of the row", cursor.along_row),
        _steps("}", "{", "Next|Previous matrix", cursor.outer),
        _steps("tab", "shift+tab", "Next|Previous pane", moving.next_pane),
        _one("enter space", "Open or close a group", pure(moving.enter)),
    ],
    "Explorer": [
        _one(": ctrl+p", "Search all commands", _search_commands),
        _one("escape", "Back; clear filter or block", pure(moving.back)),
        _one("z", "Zoom the pane", pure(moving.zoom)),
        _one("r", "Reload, or retry a read", _reload),
        _one("ctrl+l", "Redraw", lambda session: session.display.redraw()),
        _one("ctrl+z", "Suspend", lambda session: session.display.stop_until_resumed()),
        _picture("?", "Help", Picture.HELP),
        _one("q", "Quit", leaving.leave),
        _one("ctrl+c", "Quit at once", Session.close),
    ],
}
COMMANDS = [command for rows in SECTIONS.values() for row in rows for command in row.commands]
ACTIONS = {key: command.action for command in COMMANDS for key in command.keys.split()}

_FAR = 1 << 30
_PICTURE_MOVES = {
    "up k": (-1, 0),
    "down j space": (1, 0),
    "left h": (0, -1),
    "right l": (0, 1),
    "pageup": (-7, 0),
    "pagedown": (7, 0),
    "home": (-_FAR, -_FAR),
    "end": (_FAR, _FAR),
    "0": (0, -_FAR),
    "$": (0, _FAR),
}
_IN_THE_HELP: dict[str, Action] = {
    **{
        key: pure(pictures.moved, *move)
        for keys, move in _PICTURE_MOVES.items()
        for key in keys.split()
    },
    **{key: ACTIONS[key] for key in ("?", "ctrl+l", "ctrl+z")},
    **dict.fromkeys(["q", "enter", "escape"], pure(pictures.closed)),
}
IN_A_PICTURE: dict[str, Action] = {
    **_IN_THE_HELP,
    **{key: ACTIONS[key] for key in [*"EmaHoL][JK)(.,fnNw!=g+-pucRtVbr/d:", "ctrl+p"]},
    "tab": pure(pictures.other_overview),
    "z": pure(pictures.zoomed, True),
    "Z": pure(pictures.zoomed, False),
    "enter": pictures.go_there,
}


def command_for(state: State, key: str | None) -> Action | None:
    """A key that concerns the panes brings them back, if a picture covers them."""
    own = _IN_THE_HELP if state.picture is Picture.HELP else IN_A_PICTURE
    if state.picture and key in own:
        return own[key]
    action = ACTIONS.get(key or "")
    return partial(pictures.close_then, action) if state.picture and action else action
