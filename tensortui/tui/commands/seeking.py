"""Finding an element anywhere in the tensor, in the background."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from tensortui.core.boxes import Index, flat_span, unravel
from tensortui.core.dtypes import widen
from tensortui.core.errors import UsageError
from tensortui.core.progress import Progress
from tensortui.core.tensor import Tensor
from tensortui.measure.search import Search, next_nonfinite
from tensortui.tui.commands.cursor import at_index
from tensortui.tui.commands.looks import NO_PAIR
from tensortui.tui.scene import Scene
from tensortui.tui.subject import Subject

if TYPE_CHECKING:
    from tensortui.tui.session import Session

Find = Callable[[Index | None, Progress], Index | None]


def mismatch(session: "Session", backwards: bool) -> None:
    search = _subject(session.scene).search
    if search is None:
        raise UsageError(why_unmarked(session.scene))
    _seek(session, "mismatch", lambda at, progress: search.next_mismatch(at, backwards, progress))


def nonfinite(session: "Session") -> None:
    subject = _subject(session.scene)
    sides = list(subject.sides.values())
    if subject.metrics and subject.metrics.finite == subject.tensor.size:
        session.say("no NaN or infinity in this tensor")
    else:
        _seek(session, "NaN or infinity", lambda at, progress: next_nonfinite(sides, at, progress))


def worst(session: "Session") -> None:
    """The largest difference, or a NaN if that is within the noise; alone, the largest value."""
    subject = _subject(session.scene)
    metrics, search = subject.metrics, subject.search
    if len(subject.sides) == 1:
        _seek(session, "finite value", lambda _, progress: _largest(subject.tensor, progress))
    elif metrics is None or search is None:
        raise UsageError(why_unmarked(session.scene))
    elif not metrics.max_abs or (index := metrics.max_abs_index) is None:
        mismatch(session, backwards=False)
    elif metrics.nonfinite_mismatches(search.threshold.equal_nan):
        _seek(session, "mismatch", lambda _, progress: _unless_it_agrees(search, index, progress))
    else:
        session.view = at_index(session.scene, index)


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


def _seek(session: "Session", what: str, find: Find) -> None:
    """From the cursor on, and then once more from the other end."""
    scene = session.scene
    cursor, sides = scene.place.index if scene.place.size else None, _subject(scene).sides
    session.view = scene.view.placed(scene.place)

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
        session.view = at_index(now, found)
        if went_round:
            session.say(f"the only {what}" if found == cursor else "went on from the other end")

    session.jobs.start("seek", work, done)


def _unless_it_agrees(search: Search, index: Index, progress: Progress) -> Index | None:
    """Then the first mismatch."""
    excess = search.excess(tuple(range(at, at + 1) for at in index))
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
