"""The ways in which the shares of several ranks make one tensor."""

import re
from typing import NamedTuple

from tensortui.core.errors import UsageError

RANK_FOLDER = re.compile(r"((?:tp[_-]?rank|rank|tp)[_-]?([0-9]{1,6}))/", re.IGNORECASE)
_SPELLING = re.compile(r"(replicated|sum|stack)|concat\s+(-?[0-9]{1,2})")


class Join(NamedTuple):
    kind: str
    axis: int = 0  # of the shares, for `concat`

    def __str__(self) -> str:
        return f"concat {self.axis}" if self.kind == "concat" else self.kind


REPLICATED, SUM, STACK = Join("replicated"), Join("sum"), Join("stack")


def parse_join(text: str) -> Join:
    found = _SPELLING.fullmatch(text.strip().lower())
    if found is None:
        raise UsageError(f'a join is "replicated", "sum", "concat AXIS" or "stack", not {text!r}')
    return Join(found[1]) if found[1] else Join("concat", int(found[2]))


def without_rank(path: str) -> str:
    """`rank0/a.npy` becomes `a.npy`. The path is relative to the run's folder."""
    return path.partition("/")[2] if RANK_FOLDER.match(path) else path
