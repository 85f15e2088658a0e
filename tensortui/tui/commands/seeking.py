"""Finding an element anywhere in the tensor, in the background."""

import operator
import re
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal

import numpy as np

from tensortui.core.boxes import Index, flat_span, point, unravel
from tensortui.core.dtypes import Floats, Mask, widen
from tensortui.core.errors import UsageError
from tensortui.core.progress import Progress
from tensortui.core.tensor import Tensor
from tensortui.measure.search import Search, next_nonfinite, next_value
from tensortui.tui.commands.looks import NO_PAIR
from tensortui.tui.navigation import at_index
from tensortui.tui.prompt import Prompt
from tensortui.tui.scene import Scene
from tensortui.tui.session import Session
from tensortui.tui.subject import Subject

Find = Callable[[Index | None, Progress], Index | None]

_TESTS = {
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
}
_QUERY = re.compile(
    r"(abs)?\s*(<=|>=|!=|<|>|=?=?)\s*(nan|[-+]?inf|[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,3})?)",
    re.ASCII,
)


def mismatch(session: Session, step: int) -> None:
    backwards = step < 0
    search = _subject(session.scene).search
    if search is None:
        raise UsageError(why_unmarked(session.scene))
    _seek(session, "mismatch", lambda at, progress: search.next_mismatch(at, backwards, progress))


def nonfinite(session: Session) -> None:
    subject = _subject(session.scene)
    sides = list(subject.sides.values())
    if subject.metrics and subject.metrics.finite == subject.tensor.size:
        session.say("no NaN or infinity in this tensor")
    else:
        _seek(session, "NaN or infinity", lambda at, progress: next_nonfinite(sides, at, progress))


def ask_value(session: Session) -> None:
    def accept(text: str) -> None:
        if text := text.strip():
            wanted, sides = value_test(text), list(_subject(session.scene).sides.values())
            session.state = replace(session.state, sought=text)
            _seek(session, f"value {text}", lambda at, job: next_value(sides, wanted, at, job))

    _subject(session.scene)
    hint = "0.125, > 100, abs < 1e-6, != 0 or nan; Enter alone finds the next"
    session.ask(Prompt("Find value", accept, session.state.sought, hint))


def value_test(text: str) -> Callable[[Floats], Mask]:
    """A number with a point stands for all that round to it, as on the screen; others are exact."""
    if not (query := _QUERY.fullmatch(text.lower().replace("−", "-"))):
        raise UsageError(f"{text!r} is no value; write something like 0.125 or > 100")
    magnitude, relation, number = query.groups()
    value, last_digit = float(number), Decimal(number).as_tuple().exponent
    slack = float(f"0.5e{last_digit}") if "." in number else 0.0

    def test(values: Floats) -> Mask:
        values = np.abs(values) if magnitude else values
        if number == "nan":
            return np.asarray(np.isnan(values) ^ (relation == "!="))
        if relation in _TESTS:
            return np.asarray(_TESTS[relation](values, np.float64(value)))
        return np.asarray(np.isclose(values, np.float64(value), rtol=2.0**-24, atol=slack))

    return test


def worst(session: Session) -> None:
    """To the largest difference, or to a NaN if that is noise. One side: to the largest value."""
    subject = _subject(session.scene)
    metrics, search = subject.metrics, subject.search
    if len(subject.sides) == 1:
        _seek(session, "finite value", lambda _, progress: _largest(subject.tensor, progress))
    elif metrics is None or search is None:
        raise UsageError(why_unmarked(session.scene))
    elif not metrics.max_abs or (index := metrics.max_abs_index) is None:
        mismatch(session, 1)
    elif metrics.nonfinite_mismatches(search.threshold.equal_nan):
        _seek(session, "mismatch", lambda _, progress: _unless_it_agrees(search, index, progress))
    else:
        session.state = at_index(session.scene, index)


def why_unmarked(scene: Scene) -> str:
    subject = _subject(scene)
    if not (scene.entry and scene.entry.pair):
        return NO_PAIR
    if subject.raw:
        return "the raw view is not compared; R aligns again"
    return subject.judged.reason if subject.judged else "this pair is still being compared"


def _subject(scene: Scene) -> Subject:
    if scene.subject is None or scene.subject.described_only or not scene.subject.tensor.size:
        raise UsageError("there are no values here")
    return scene.subject


def _seek(session: Session, what: str, find: Find) -> None:
    """From the cursor on, and then once more from the other end."""
    scene = session.scene
    cursor, sides = scene.viewport.index if scene.viewport.size else None, _subject(scene).sides
    session.state = scene.state.placed(scene.viewport)

    def work(progress: Progress) -> tuple[Index | None, bool]:
        progress.begin("searching", _subject(scene).tensor.size)
        found = find(cursor, progress)
        return (found, False) if found is not None else (find(None, progress), True)

    def done(result: tuple[Index | None, bool]) -> None:
        (found, went_round), now = result, session.scene
        if now.subject is None or now.subject.sides != sides:
            return
        if found is None:
            session.say(f"no {what} in this tensor")
            return
        session.state = at_index(now, found)
        if went_round:
            session.say(f"the only {what}" if found == cursor else "went on from the other end")

    session.jobs.start("seek", work, done)


def _unless_it_agrees(search: Search, index: Index, progress: Progress) -> Index | None:
    """The index, or the first mismatch if the element there agrees."""
    excess = search.excess(point(index))
    return index if excess.item() > 1 else search.next_mismatch(None, False, progress)


def _largest(tensor: Tensor, progress: Progress) -> Index | None:
    found, largest = None, -1.0
    for box in tensor.known_boxes():
        block = tensor.read(box)
        progress.advance(block.values.size)
        sizes = np.abs(widen(block.values))
        sizes = np.where(np.isfinite(sizes) & block.known_mask(), sizes, -1.0)
        if sizes.max() > largest:
            position = flat_span(box, tensor.shape).start + int(sizes.argmax())
            found, largest = unravel(position, tensor.shape), float(sizes.max())
    return found
