"""What can be read from tensor names: repeats and order."""

import re
from collections.abc import Iterable

_NUMBER = re.compile(r"([0-9]{1,18})")
_REPEAT = re.compile(r"__[0-9]{1,18}$")


class Namer:
    """Hands out `NAME`, `NAME__2`, `NAME__3` as a name repeats."""

    def __init__(self) -> None:
        self._repeats: dict[str, int] = {}
        self._taken: set[str] = set()

    def unique(self, name: str) -> str:
        candidate = name
        while candidate in self._taken:
            self._repeats[name] = self._repeats.get(name, 1) + 1
            candidate = f"{name}__{self._repeats[name]}"
        self._taken.add(candidate)
        return candidate


def base_name(name: str) -> str:
    """Without the mark of a repeat."""
    return _REPEAT.sub("", name) if "__" in name else name


def natural_key(name: str) -> list[str | int]:
    """Sorts `l2` before `l10`."""
    parts = _NUMBER.split(name)
    parts[1::2] = map(int, parts[1::2])
    return parts


def suggestion(typed: str, choices: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing."""
    from difflib import get_close_matches

    by_lower = {choice.lower(): choice for choice in choices}
    close = get_close_matches(typed.lower(), by_lower, n=1)
    return f"; did you mean {by_lower[close[0]]!r}?" if close else ""
