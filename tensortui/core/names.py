"""What can be read from tensor names: repeats and order."""

import re
from collections import Counter
from collections.abc import Iterable

_NUMBER = re.compile(r"([0-9]{1,18})")
_REPEAT = re.compile(r"__[0-9]{1,18}$")


class Namer:
    """Hands out `NAME`, `NAME__2`, `NAME__3` as a name repeats."""

    def __init__(self) -> None:
        self._seen: Counter[str] = Counter()
        self._taken: set[str] = set()

    def unique(self, name: str) -> str:
        while True:
            self._seen[name] += 1
            candidate = name if self._seen[name] == 1 else f"{name}__{self._seen[name]}"
            if candidate not in self._taken:
                self._taken.add(candidate)
                return candidate


def base_name(name: str) -> str:
    """Without the mark of a repeat."""
    return _REPEAT.sub("", name)


def natural_key(name: str) -> list[str | int]:
    """Sorts `l2` before `l10`."""
    return [int(part) if i % 2 else part for i, part in enumerate(_NUMBER.split(name))]


def suggestion(typed: str, choices: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing."""
    from difflib import get_close_matches

    by_lower = {choice.lower(): choice for choice in choices}
    close = get_close_matches(typed.lower(), by_lower, n=1)
    return f"; did you mean {by_lower[close[0]]!r}?" if close else ""
