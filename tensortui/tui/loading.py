"""From paths to verdicts, off the interface's thread, showing each step as it is reached."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from tensortui.api.sides import open_side, open_sides
from tensortui.comparison import Comparison
from tensortui.core.dump import Dump
from tensortui.core.errors import UsageError
from tensortui.core.progress import Progress
from tensortui.core.settings import Settings
from tensortui.match.pair import Pair
from tensortui.tui.glimpse import glimpse
from tensortui.tui.jobs import LARGE, MOMENT, Job
from tensortui.tui.snapshot import Snapshot, browsing, judged, paired

_LONG = 1 << 28  # elements; such a pair waits for the others
_SHOWING_SHARE = 0.2  # of a scan's time, at most, goes into judging what it has so far


@dataclass
class Wishes:
    """Written by the interface, and read by a running scan."""

    settings: Settings
    pair: Pair | None = None

    def applied_to(self, run: Comparison) -> Settings:
        """The run has settings of its own too: the rules that pair converted weights."""
        return replace(self.settings, pairs=run.settings.pairs)


class Loader:
    def __init__(self, job: Job, wishes: Wishes, show: Callable[[Snapshot], object]) -> None:
        self.job = job
        self.wishes = wishes
        self._show = show

    def show(self, snapshot: Snapshot) -> None:
        self.job.tell(partial(self._show, snapshot))

    def opened(self, sides: list[object], earlier: Snapshot) -> Snapshot:
        """Open one side or two, and compare them. `earlier` stays on screen meanwhile."""
        settings, first_time = self.wishes.settings, not earlier.complete
        self.job.begin("opening", 0)
        if first_time and isinstance(sides[0], str) and (part := glimpse(sides[0], settings)):
            self.show(browsing(part, complete=False))
            self.job.let_the_screen_draw()
        ref = self._side(sides[0], "ref", first_time)
        if len(sides) == 1:
            return browsing(ref, complete=True)
        if first_time:
            self.show(browsing(ref, complete=False))
        test = self._side(sides[1], "test", first_time)
        return self.compared(*open_sides(ref, test, settings), earlier.run)

    def _side(self, side: object, label: str, first_time: bool) -> Dump:
        dump = open_side(side, label, self.wishes.settings, self.job)
        # An empty folder is worth waiting for, and a mistyped path is not.
        if first_time and not dump and not os.path.isdir(dump.label):
            raise UsageError(str(next(iter(dump.problems), f"{dump.label}: holds no tensors")))
        return dump

    def compared(
        self, ref: Dump, test: Dump, settings: Settings, earlier: Comparison | None
    ) -> Snapshot:
        self.job.begin("pairing", 0)
        run = Comparison(ref, test, settings, self.job)
        if earlier:
            run.reuse(earlier)
        return self.scanned(run, show_at_once=earlier is None)

    def scanned(self, run: Comparison, show_at_once: bool = False) -> Snapshot:
        snapshot = paired(run)
        if show_at_once:
            self.show(snapshot)
        return _Scan(self, run, snapshot).finished()


class _GiveWay(Exception):
    """The user has left the pair that was being measured for them."""


class _Scan(Progress):
    """Measures every pair. The selected one is measured in the middle of whichever is under way."""

    def __init__(self, loader: Loader, run: Comparison, snapshot: Snapshot) -> None:
        self.loader = loader
        self.run = run
        self.snapshot = snapshot
        self._own = set(run.plan.pairs)
        self._under_way: list[Pair] = []  # the scan's own, and then perhaps the user's
        self._due = time.monotonic() + 2 * MOMENT

    def finished(self) -> Snapshot:
        pending = [pair for pair in self.run.plan.pairs if pair not in self.run.measured]
        size = sum(min(pair.ref.size, pair.test.size) for pair in pending)
        self.loader.job.begin("comparing", size)
        if size > _LONG:
            self.loader.job.let_the_screen_draw()
        for pair in sorted(pending, key=lambda pair: pair.ref.size > _LONG):
            self._measure(pair)
        return self._judged()

    def advance(self, amount: int) -> None:
        self.loader.job.advance(amount)
        wanted = self.loader.wishes.pair
        if len(self._under_way) == 2:
            if wanted is not self._under_way[-1]:
                raise _GiveWay
        elif wanted and wanted in self._own and wanted not in self._under_way:
            self._measure_first(wanted)
        if time.monotonic() > self._due:
            self._show()

    def _measure_first(self, pair: Pair) -> None:
        if pair in self.run.measured:
            return
        try:
            self._measure(pair)
        except _GiveWay:
            return
        self._show()

    def _measure(self, pair: Pair) -> None:
        self._under_way.append(pair)
        try:
            # A large pair takes one core only, so that a key can pause it.
            self.run.measure(pair, self, map if pair.ref.size > LARGE else None)
        finally:
            self._under_way.pop()

    def _show(self) -> None:
        start, shown = time.monotonic(), self.snapshot.outcome
        settings = self.loader.wishes.applied_to(self.run)
        if not shown or len(shown.judged) < len(self.run.measured) or shown.settings != settings:
            self.snapshot = self._judged()
            self.loader.show(self.snapshot)
        self._due = time.monotonic() + max(3 * MOMENT, (time.monotonic() - start) / _SHOWING_SHARE)

    def _judged(self) -> Snapshot:
        settings = self.loader.wishes.applied_to(self.run)
        return judged(self.snapshot, self.run.outcome(settings, self.loader.job))
