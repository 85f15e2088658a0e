"""The comparison of two dumps: planned once, measured once, judged as often as needed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tensortui.core.dump import Dump
from tensortui.core.progress import SILENT, Progress
from tensortui.core.settings import Settings
from tensortui.judge.conventions import Settled, settle_layouts
from tensortui.judge.judge import judge
from tensortui.judge.outcome import Outcome
from tensortui.judge.regression import compared
from tensortui.judge.rules import RULES, Rule
from tensortui.match.pair import Pair
from tensortui.match.ranks import fitted_plan
from tensortui.match.steps.planning import plan_runs
from tensortui.match.strict import as_stored
from tensortui.match.trusted import ref_names
from tensortui.measure.batches import measure_pairs
from tensortui.measure.measured import Measured, measure_pair
from tensortui.measure.stream import Executor
from tensortui.measure.table import fill_table
from tensortui.run.masks import masked_sides


class Comparison:
    def __init__(
        self, ref: Dump, test: Dump, settings: Settings, progress: Progress = SILENT
    ) -> None:
        self.settings = settings
        self.baseline: Comparison | None = None  # of the reference with a known-good run
        if settings.trusted and (run := settings.trusted.run):
            own = replace(settings, trusted=None, baseline=None, pairs=run.rules)
            self.baseline = Comparison(run.ref, run.test, own, progress)
        if settings.kept is not None:
            ref, test = masked_sides(ref, test, settings.kept)
        if settings.kernel:  # its outputs are no steps and no tokens
            self.plan = as_stored(fitted_plan(ref, test, settings, progress)[2])
        else:
            self.plan = plan_runs(ref, test, settings, progress)
        self.ref, self.test = (run.dump for run in self.plan.runs)
        self.measured: dict[Pair, Measured] = {}

    def reuse(self, earlier: "Comparison") -> None:
        """Take over what an earlier run measured of files that have not changed since."""
        if not np.array_equal(self.settings.kept, earlier.settings.kept):  # type: ignore[arg-type]
            return
        if self.baseline and earlier.baseline:
            self.baseline.reuse(earlier.baseline)
        known = {earlier._identity(pair): found for pair, found in earlier.measured.items()}
        for pair in self.plan.pairs:
            identity = self._identity(pair)
            if None not in identity[:2] and identity in known and not known[identity].problem:
                self.measured[pair] = known[identity]

    def _identity(self, pair: Pair) -> tuple[object, ...]:
        stamps = self.ref.stamps.get(pair.ref.path), self.test.stamps.get(pair.test.path)
        if pair.recipe or pair.of_steps:  # it may be another slice, or be made of more files
            return None, None
        return *stamps, pair.names, pair.layout, pair.ref.shape, pair.test.shape

    def measure(
        self, pair: Pair, progress: Progress = SILENT, executor: Executor | None = None
    ) -> None:
        if pair not in self.measured:
            self.measured[pair] = measure_pair(pair, progress, executor)

    def measure_all(self, progress: Progress = SILENT) -> None:
        progress.begin("comparing", sum(min(p.ref.size, p.test.size) for p in self.plan.pairs))
        waiting = [pair for pair in self.plan.pairs if pair not in self.measured]
        self.measured.update(measure_pairs(waiting, progress))

    def outcome(
        self,
        settings: Settings | None = None,
        progress: Progress = SILENT,
        rules: Sequence[Rule] = RULES,
    ) -> Outcome:
        """Judge what has been measured. Other settings may change the precision or tolerances.

        An explicit tolerance reads the suspect rows again, and the noise rule a few samples, once.
        """
        settings = settings or self.settings
        trusted, of_baseline = self.settings.trusted, self._of_baseline(settings, progress)
        if trusted and of_baseline:
            trusted = compared(trusted, of_baseline.plan, of_baseline.judged)
        measured = [(p, self.measured[p]) for p in self.plan.pairs if p in self.measured]
        if settings.kernel:
            settled = [Settled(pair, found, None) for pair, found in measured]
        else:
            settled = settle_layouts(measured, self.plan.runs[0])
        table = fill_table(settled, self.plan, settings, progress, trusted)
        judged = judge(table, settings, rules)
        return Outcome(self.ref, self.test, settings, self.plan, judged, trusted, of_baseline)

    def _of_baseline(self, settings: Settings, progress: Progress) -> Outcome | None:
        """The baseline run's own outcome, measured for the tensors that this run has measured."""
        if self.baseline is None:
            return None
        names = {name for pair in self.measured for name in ref_names(pair)}
        for pair in self.baseline.plan.pairs:
            if not names.isdisjoint(ref_names(pair)):
                self.baseline.measure(pair, progress)
        return self.baseline.outcome(settings, progress)
