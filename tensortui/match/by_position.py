"""Nameless prints pair by position and shape; an extra print on one side shifts nothing."""

from tensortui.core.progress import Progress
from tensortui.core.tensor import Tensor
from tensortui.match.likeness import derived, disagreement
from tensortui.match.pair import Pool
from tensortui.match.sequences import best_path

_WINDOW = 32  # prints that are matched at once, where the two sides are out of step
_SLACK = 2  # extra prints on each side that the counts do not show
_SAME_SIZE, _SAME_VALUES, _OTHER_LENGTH = 1.0, 2.0, 0.1


def pair_by_position(pool: Pool, progress: Progress) -> None:
    refs, tests = list(pool.free_ref.values()), list(pool.free_test.values())
    if any(t.nameless for t in refs) and any(t.nameless for t in tests):
        refs, tests = ([t for t in side if t.nameless] for side in (refs, tests))
    elif not (all(t.nameless for t in refs) or all(t.nameless for t in tests)):
        return
    progress.begin("pairing", len(refs))
    i = j = 0
    while i < len(refs) and j < len(tests):
        extra = (len(tests) - j) - (len(refs) - i)
        steps, (di, dj) = _next_pairs(refs[i : i + 2 * _WINDOW], tests[j : j + 2 * _WINDOW], extra)
        for a, b in steps:
            pool.take(refs[i + a].name, tests[j + b].name, "position", "the same place in the logs")
        i, j = i + di, j + dj
        progress.advance(di)


def _next_pairs(
    refs: list[Tensor], tests: list[Tensor], extra: int
) -> tuple[list[tuple[int, int]], tuple[int, int]]:
    """The pairs at the start of two lists, and how far they reach. The test has `extra` more."""
    if _worth(refs[0], tests[0]) > _SAME_SIZE + 0.9 * _SAME_VALUES:
        return [(0, 0)], (1, 1)
    spare = max(-_WINDOW, min(_WINDOW, extra))
    band = range(min(0, spare) - _SLACK, max(0, spare) + _SLACK + 1)
    worth = _worth_among_extras if extra else _worth
    path = best_path(len(refs), len(tests), lambda a, b: worth(refs[a], tests[b]), band)
    path = path[:_WINDOW]  # the rest has not seen what follows it
    if not path:
        return [], (int(extra <= 0), int(extra >= 0))
    return path, (path[-1][0] + 1, path[-1][1] + 1)


def _worth(ref: Tensor, test: Tensor) -> float:
    if ref.size != test.size:
        return _OTHER_LENGTH if ref.nameless and test.nameless and ref.ndim == test.ndim else 0.0
    return _SAME_SIZE + _SAME_VALUES * max(0.0, 1 - 2 * disagreement(ref, test))


def _worth_among_extras(ref: Tensor, test: Tensor) -> float:
    """A print with a wrong sign or scale is still a better match than an extra one."""
    worth = _worth(ref, test)
    return worth + _SAME_VALUES / 2 if worth == _SAME_SIZE and derived(ref, test) else worth
