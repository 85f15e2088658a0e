"""A question on the last line, and the editing of its answer."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

_OFFERS = {"tab": 1, "down": 1, "shift+tab": -1, "up": -1}


@dataclass(frozen=True)
class Prompt:
    question: str
    accept: Callable[[str], object]
    suggestion: str = ""  # the answer if nothing is typed
    hint: str = ""
    choices: tuple[str, ...] = ()  # those that have every word typed are offered
    preview: Callable[[str], object] | None = None  # called as the user types
    one_key: bool = False  # needs no Enter
    menu: bool = False  # the answer is a choice: the first offer, unless another is picked
    typed: str = ""
    picked: int | None = None

    @cached_property
    def offers(self) -> list[str]:
        """A menu has first those in which an early word starts as typed."""
        words = self.typed.casefold().split()
        found = [choice for choice in self.choices if all(w in choice.casefold() for w in words)]
        if self.menu:
            found.sort(key=lambda choice: [_word_start(word, choice) for word in words])
        return found

    @property
    def marked(self) -> int | None:
        """The offer that Enter would take."""
        return 0 if self.picked is None and self.menu and self.offers else self.picked

    @property
    def text(self) -> str:
        return self.typed if self.picked is None or self.menu else self.offers[self.picked]

    @property
    def answer(self) -> str:
        return self.text or self.suggestion if self.marked is None else self.offers[self.marked]

    def edited(self, key: str, character: str | None) -> "Prompt":
        if key in _OFFERS and self.offers:
            step = _OFFERS[key]
            picked = min(0, step) if self.marked is None else self.marked + step
            return replace(self, picked=picked % len(self.offers))
        if key in ("tab", "right", "end"):
            text = self.text or self.suggestion
        elif key == "backspace":
            text = self.text[:-1]
        elif key == "ctrl+w":
            text = re.sub(r"\w*\W*$", "", self.text, count=1)
        elif key == "ctrl+u":
            text = ""
        elif character and character.isprintable():
            text = self.text + character
        else:
            return self
        return replace(self, typed=text, picked=None)


def _word_start(word: str, choice: str) -> int:
    return f" {choice.casefold()} {word}".index(f" {word}")
