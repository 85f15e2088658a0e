"""How the values are shown."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from tensortui.core.errors import UsageError
from tensortui.render.geometry import clamped
from tensortui.render.numbers import DIGITS, USUAL_DIGITS, Notation
from tensortui.render.sheet import Arrangement
from tensortui.tui.prompt import Prompt
from tensortui.tui.scene import Scene
from tensortui.tui.session import Session
from tensortui.tui.state import State

T = TypeVar("T")

NO_PAIR = "this tensor has no counterpart"
_LOOSENESS = 40


def after(choices: Sequence[T], current: T) -> T:
    return choices[(choices.index(current) + 1) % len(choices)]


def other_side(scene: Scene) -> State:
    if not (scene.entry and scene.entry.pair):
        return scene.state.refusing(NO_PAIR)
    return replace(scene.state, side=after(["ref", "test"], scene.state.side))


def raw(scene: Scene) -> State:
    if not (scene.state.raw or (scene.entry and scene.entry.pair)):
        return scene.state.refusing(NO_PAIR)
    return replace(scene.state, raw=not scene.state.raw, corrected=False)


def corrected(scene: Scene) -> State:
    finding = scene.subject and scene.subject.finding
    if not (scene.state.corrected or (finding and finding.corrected)):
        return scene.state.refusing("there is no finding here that can be undone")
    return replace(
        scene.state, corrected=not scene.state.corrected, raw=False, baseline=False, following=False
    )


def baseline(scene: Scene) -> State:
    if not (scene.state.baseline or (scene.subject and scene.subject.baseline)):
        return scene.state.refusing("no run that was given as --baseline has this tensor")
    state = replace(scene.state, baseline=not scene.state.baseline, corrected=False)
    return replace(state, side="test", following=False)


def loosened(scene: Scene, step: int) -> State:
    search = scene.subject.search if scene.subject else None
    if search is None:
        return scene.state.refusing("nothing is highlighted here")
    if search.threshold.exact and step < 0:
        return scene.state.saying("every difference is highlighted already")
    looseness = max(-_LOOSENESS, min(_LOOSENESS, scene.state.looseness + step))
    text = f"highlighting at {2.0**looseness:g} × the threshold; verdicts stay as they are"
    return replace(scene.state, looseness=looseness).saying(text)


def next_notation(scene: Scene) -> State:
    notation = after(list(Notation), scene.state.notation)
    return replace(scene.state, notation=notation).saying(f"{notation} numbers")


def more_digits(scene: Scene, step: int) -> State:
    now = scene.number_format.digits if scene.has_values else scene.state.digits or USUAL_DIGITS
    digits = DIGITS[clamped(DIGITS.index(now) + step, len(DIGITS))]
    return replace(scene.state, digits=digits).saying(f"digits after the point: {digits}")


def relative(scene: Scene) -> State:
    state = replace(scene.state, relative=not scene.state.relative)
    return state.saying("differences in percent" if state.relative else "plain differences")


def wrap(scene: Scene) -> State:
    wraps = not (scene.sheet.grid.wrap if scene.has_values else scene.state.wrap)
    return replace(scene.state, wrap=wraps).saying(f"long rows {'wrap' if wraps else 'scroll'}")


def next_arrangement(scene: Scene) -> State:
    chosen = after(list(Arrangement), scene.state.arrangement)
    texts = {
        Arrangement.FLAT: "flat lines; T sets the step",
        Arrangement.TILES: "tiles; T sets their size",
    }
    return replace(scene.state, arrangement=chosen).saying(texts.get(chosen, chosen))


def ask_spacing(session: Session) -> None:
    """The step of flat lines, or else the size of tiles."""

    def set_step(text: str) -> None:
        if not re.fullmatch(r"\s*0*[1-9]\d{0,17}\s*", text):
            raise UsageError("the step is a whole number above 0")
        session.state = replace(session.state, step=int(text))

    def set_tile(text: str) -> None:
        if not (size := re.fullmatch(r"\s*([1-9]\d{0,8})(?:[\sx×,]+([1-9]\d{0,8}))?\s*", text)):
            raise UsageError("write a tile's size as 8 or 16x8")
        tile = int(size[1]), int(size[2] or size[1])
        session.state = replace(session.state, tile=tile, arrangement=Arrangement.TILES)

    state = session.state
    if state.arrangement is Arrangement.FLAT:
        session.ask(Prompt("Step", set_step, str(state.step), "every Nth element"))
    else:
        session.ask(Prompt("Tile", set_tile, "{}x{}".format(*state.tile), "rows x columns"))
