"""Typing into a prompt. It is part of the view, so keys that are typed ahead land in order."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from tensortui.tui.state import Prompt, View

if TYPE_CHECKING:
    from tensortui.tui.session import Session

_OFFERS = {"tab": 1, "down": 1, "shift+tab": -1, "up": -1}


def press(session: "Session", key: str, character: str | None) -> None:
    prompt = session.view.prompt
    assert prompt
    if key == "enter" or prompt.one_key:
        session.view = replace(session.view, prompt=None)
        prompt.accept(session, key if prompt.one_key else prompt.text or prompt.suggestion)
    elif key in ("escape", "ctrl+g") or (key == "backspace" and not prompt.text):
        session.view = replace(_showing(session.view, _with_text(prompt, "")), prompt=None)
    else:
        session.view = _showing(session.view, _edited(prompt, key, character))


def _edited(prompt: Prompt, key: str, character: str | None) -> Prompt:
    if key in _OFFERS and (count := len(prompt.matches)):
        step = _OFFERS[key]
        start = min(0, step) if prompt.offered is None else prompt.offered + step
        return replace(prompt, offered=start % count)
    if key in ("tab", "right", "end"):
        return _with_text(prompt, prompt.text or prompt.suggestion)
    if key == "backspace":
        return _with_text(prompt, prompt.text[:-1])
    if key == "ctrl+w":
        return _with_text(prompt, re.sub(r"\w*\W*$", "", prompt.text, count=1))
    if key == "ctrl+u":
        return _with_text(prompt, "")
    return (
        _with_text(prompt, prompt.text + character)
        if character and character.isprintable()
        else prompt
    )


def _with_text(prompt: Prompt, text: str) -> Prompt:
    return replace(prompt, typed=text, offered=None)


def _showing(view: View, prompt: Prompt) -> View:
    return replace(prompt.preview(view, prompt.text) if prompt.preview else view, prompt=prompt)
