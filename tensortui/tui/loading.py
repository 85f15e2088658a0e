"""From paths to verdicts, off the interface's thread. It posts a snapshot of each stage."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from tensortui.api.sides import open_side, open_sides
from tensortui.comparison import Comparison
from tensortui.core.dump import Dump
from tensortui.core.errors import UsageError
from tensortui.core.progress import Progress
from tensortui.core.settings import Settings
from tensortui.formats.sides import with_recorded_precision
from tensortui.judge.rules import RULES
from tensortui.match.pair import Pair
from tensortui.tui.jobs import LARGE, MOMENT, Job
from tensortui.tui.preview import first_tensors
from tensortui.tui.snapshot import Snapshot, of_one_side, of_plan, with_outcome
from tensortui.tui.unpaired_faults import UnpairedFault, rule_for

_LONG = 1 << 28  # elements; such a pair waits for the others
_POSTING_SHARE = 0.2  # of a scan's time, at most, goes into judging what it has so far


def settings_for(comparison: Comparison, chosen: Settings) -> Settings:
    """The user's settings, plus the dumps' recorded precision and rules for converted weights."""
    chosen = with_recorded_precision(comparison.ref, comparison.test, chosen)
    return replace(chosen, pairs=comparison.settings.pairs)


def measure(comparison: Comparison, pair: Pair, progress: Progress) -> None:
    """A large pair takes one core only, so that a key can pause it."""
    comparison.measure(pair, progress, map if pair.ref.size > LARGE else None)


@dataclass(frozen=True)
class Loader:
    job: Job
    settings: Callable[[], Settings]  # the user may choose another precision during a scan
    show: Callable[[Snapshot], object]
    unpaired_faults: Sequence[UnpairedFault] = ()

    def post(self, snapshot: Snapshot) -> None:
        self.job.tell(partial(self.show, snapshot))

    def opened(self, sides: list[object], earlier: Snapshot) -> Snapshot:
        """Open one side or two, and compare them. `earlier` stays on screen meanwhile."""
        settings, first_time = self.settings(), not earlier.complete
        self.job.begin("opening", 0)
        if first_time and isinstance(sides[0], str) and (part := first_tensors(sides[0], settings)):
            self.post(of_one_side(part, complete=False))
            self.job.let_the_screen_draw()
        ref = self._side(sides[0], "ref", first_time)
        if len(sides) == 1:
            return of_one_side(ref, complete=True)
        if first_time:
            self.post(of_one_side(ref, complete=False))
        test = self._side(sides[1], "test", first_time)
        return self.compared(*open_sides(ref, test, settings), earlier.comparison)

    def _side(self, side: object, label: str, first_time: bool) -> Dump:
        dump = open_side(side, label, self.settings(), self.job)
        # An empty folder is worth waiting for, and a mistyped path is not.
        if first_time and not dump and not os.path.isdir(dump.label):
            raise UsageError(str(next(iter(dump.problems), f"{dump.label}: holds no tensors")))
        return dump

    def compared(
        self, ref: Dump, test: Dump, settings: Settings, earlier: Comparison | None
    ) -> Snapshot:
        self.job.begin("pairing", 0)
        comparison = Comparison(ref, test, settings, self.job)
        if earlier:
            comparison.reuse(earlier)
        return self.scanned(comparison, post_at_once=earlier is None)

    def scanned(self, comparison: Comparison, post_at_once: bool = False) -> Snapshot:
        pending = [pair for pair in comparison.plan.pairs if pair not in comparison.measured]
        pending.sort(key=lambda pair: pair.ref.size > _LONG)
        snapshot = replace(of_plan(comparison), measuring=next(iter(pending), None))
        if post_at_once:
            self.post(snapshot)
        size = sum(min(pair.ref.size, pair.test.size) for pair in pending)
        self.job.begin("comparing", size)
        if size > _LONG:
            self.job.let_the_screen_draw()
        scan = _ScanProgress(self, comparison, snapshot)
        for pair in pending:
            scan.measuring = pair
            measure(comparison, pair, scan)
        scan.measuring = None
        return scan.judged()


class _ScanProgress(Progress):
    """Now and then it posts the verdicts so far."""

    def __init__(self, loader: Loader, comparison: Comparison, planned: Snapshot) -> None:
        self.loader = loader
        self.comparison = comparison
        self.planned = planned
        self.measuring: Pair | None = None
        self._posted: object = None
        self._due = time.monotonic() + 2 * MOMENT

    def advance(self, amount: int) -> None:
        self.loader.job.advance(amount)
        if (start := time.monotonic()) > self._due:
            news = len(self.comparison.measured), self.measuring, self.loader.settings()
            if news != self._posted:
                self._posted = news
                self.loader.post(self.judged())
            spent = time.monotonic() - start
            self._due = start + max(3 * MOMENT, spent / _POSTING_SHARE)

    def judged(self) -> Snapshot:
        settings = settings_for(self.comparison, self.loader.settings())
        lone = self.comparison.plan.only_test
        faults = [fault for fault in self.loader.unpaired_faults if fault.name in lone]
        rules = (*RULES, rule_for(faults)) if faults else RULES
        outcome = self.comparison.outcome(settings, self.loader.job, rules)
        snapshot = with_outcome(self.planned, outcome, [fault.name for fault in faults])
        return replace(snapshot, measuring=self.measuring)
