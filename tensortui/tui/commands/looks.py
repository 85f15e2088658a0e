"""How the values are shown."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from tensortui.core.errors import UsageError
from tensortui.render.geometry import clamped
from tensortui.render.numbers import DIGITS, Notation
from tensortui.render.sheet import Style
from tensortui.tui.scene import Scene
from tensortui.tui.state import Prompt, View

T = TypeVar("T")

NO_PAIR = "this tensor has no counterpart"
_LOOSENESS = 40


def following(choices: Sequence[T], current: T) -> T:
    return choices[(choices.index(current) + 1) % len(choices)]


def other_side(scene: Scene) -> View:
    if not (scene.entry and scene.entry.pair):
        return scene.view.refusing(NO_PAIR)
    return replace(scene.view, side=following(["ref", "test"], scene.view.side))


def raw(scene: Scene) -> View:
    if not (scene.view.raw or (scene.entry and scene.entry.pair)):
        return scene.view.refusing(NO_PAIR)
    return replace(scene.view, raw=not scene.view.raw, corrected=False)


def corrected(scene: Scene) -> View:
    finding = scene.subject and scene.subject.finding
    if not (scene.view.corrected or (finding and finding.corrected)):
        return scene.view.refusing("there is no finding here that can be undone")
    return replace(scene.view, corrected=not scene.view.corrected, raw=False, following=False)


def loosened(scene: Scene, step: int) -> View:
    threshold = scene.subject.threshold if scene.subject else None
    if threshold is None:
        return scene.view.refusing("nothing is highlighted here")
    if threshold.exact and step < 0:
        return scene.view.saying("every difference is highlighted already")
    looseness = max(-_LOOSENESS, min(_LOOSENESS, scene.view.looseness + step))
    text = f"highlighting at {2.0**looseness:g} × the threshold; verdicts stay as they are"
    return replace(scene.view, looseness=looseness).saying(text)


def next_notation(scene: Scene) -> View:
    notation = following(list(Notation), scene.view.notation)
    return replace(scene.view, notation=notation).saying(f"{notation} numbers")


def more_digits(scene: Scene, step: int) -> View:
    digits = DIGITS[clamped(DIGITS.index(scene.view.digits) + step, len(DIGITS))]
    return replace(scene.view, digits=digits).saying(f"digits after the point: {digits}")


def wrap(scene: Scene) -> View:
    wraps = not (scene.sheet.grid.wrap if scene.place.size else scene.view.wrap)
    return replace(scene.view, wrap=wraps).saying(f"long rows {'wrap' if wraps else 'scroll'}")


def next_style(scene: Scene) -> View:
    style = following(list(Style), scene.view.style)
    text = {Style.FLAT: "flat lines; T sets the step", Style.TILES: "tiles; T sets their size"}
    return replace(scene.view, style=style).saying(text.get(style, style))


def ask_spacing(scene: Scene) -> View:
    """The step of flat lines, or else the size of tiles."""
    view = scene.view
    if view.style is Style.FLAT:
        return view.asking(Prompt.pure("Step", _stepped, str(view.step), "every Nth element"))
    return view.asking(Prompt.pure("Tile", _tiled, "{}x{}".format(*view.tile), "rows x columns"))


def _stepped(scene: Scene, text: str) -> View:
    if not re.fullmatch(r"\s*0*[1-9]\d{0,17}\s*", text):
        raise UsageError("the step is a whole number above 0")
    return replace(scene.view, step=int(text))


def _tiled(scene: Scene, text: str) -> View:
    if not (size := re.fullmatch(r"\s*([1-9]\d{0,8})(?:[\sx×,]+([1-9]\d{0,8}))?\s*", text)):
        raise UsageError("write a tile's size as 8 or 16x8")
    return replace(scene.view, tile=(int(size[1]), int(size[2] or size[1])), style=Style.TILES)
