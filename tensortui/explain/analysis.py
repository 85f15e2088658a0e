"""Findings, notes and counts for an outcome. They read the tensors again, so they are lazy."""

from contextlib import suppress
from functools import cached_property

from tensortui.core.dtypes import Array
from tensortui.core.errors import ReadError
from tensortui.core.precision import FLOORS
from tensortui.core.progress import SILENT, Progress
from tensortui.explain.finding import Finding
from tensortui.explain.tokens import cache_note, position_in_one_pass
from tensortui.judge.outcome import Outcome
from tensortui.judge.verdict import Judged, Role, Verdict
from tensortui.run.logits import Choice

_EXPLAINED_ORIGINS = 5
_EXPLAINED_FAULTS = 20


class Analysis:
    def __init__(self, outcome: Outcome, every: bool = False, progress: Progress = SILENT) -> None:
        """With `every`, each differing pair is explained, and not only where errors begin."""
        self.outcome = outcome
        self.every = every
        self._progress = progress
        self._findings: dict[Judged, list[Finding]] = {}
        self._notes: dict[Judged, list[str]] = {}
        self._positions: dict[Judged, int | None] = {}

    @cached_property
    def inexact(self) -> Judged | None:
        """The first pair that agrees with more than f32 noise, if nothing differs before it."""
        outcome = self.outcome
        for judged in () if outcome.ref.replay or outcome.baseline else outcome.judged:
            if judged.differs or (judged.agrees and judged.error > FLOORS["f32"]):
                return judged if judged.agrees else None
        return None

    @cached_property
    def _first_origins(self) -> set[Judged]:
        """The first few origins, and in a replay also the first of each fault."""
        firsts = [group[0] for group in self.outcome.faults[:_EXPLAINED_FAULTS]]
        firsts += list(self.outcome.recurring)[:_EXPLAINED_ORIGINS]
        return {*self.outcome.origins[:_EXPLAINED_ORIGINS], *firsts}

    def _explains(self, judged: Judged) -> bool:
        early = judged.role is Role.ORIGIN and judged in self._first_origins
        forked = judged.rule == "fork" and judged.position  # its cause is known
        return not forked and (early or (judged.differs and self.every))

    def notes(self, judged: Judged) -> list[str]:
        """Sentences to show after the findings."""
        if not self._explains(judged):
            return []
        if judged not in self._notes:
            from tensortui.explain.notes import notes  # importing it would slow every start

            found = self.findings(judged)
            try:
                said = notes(judged, self.outcome, found, self._progress)
                self._notes[judged] = [*cache_note(judged, self.outcome), *said]
            except ReadError:
                self._notes[judged] = []
        return self._notes[judged]

    def findings(self, judged: Judged) -> list[Finding]:
        if not (self._explains(judged) or judged is self.inexact):
            return []
        if judged not in self._findings:
            from tensortui.explain.explain import explain  # importing it would slow every start

            try:
                self._findings[judged] = explain(judged, self.outcome, self._progress)
            except ReadError:  # the verdict stands: it was reached before the file changed
                self._findings[judged] = []
        return self._findings[judged]

    def mismatches(self, judged: Judged) -> int | None:
        """None where it would take a second pass that no verdict depends on."""
        if judged.verdict is Verdict.EQUAL:
            return 0
        search = judged.search
        if search is None or not (judged.differs or (judged.agrees and not search.threshold.level)):
            return None
        try:
            return search.count(self._progress)
        except ReadError:
            return None

    def mismatches_by_token(self, judged: Judged) -> Array | None:
        search, tokens = judged.search, judged.measured.by_token
        with suppress(ReadError):
            if search and tokens:
                return judged.measured.mismatches_by_token(
                    search.threshold, tokens.axis, self._progress
                )
        return None

    def position(self, judged: Judged) -> int | None:
        """The first wrong token. In a run of one pass, only explained pairs are read for it."""
        tokens, metrics = judged.pair.tokens, judged.metrics
        if judged.pair.of_steps or not (tokens and metrics and self._explains(judged)):
            return judged.position
        if judged not in self._positions:
            try:
                self._positions[judged] = position_in_one_pass(judged, tokens, self._progress)
            except ReadError:
                self._positions[judged] = None
        return self._positions[judged]

    @cached_property
    def choices(self) -> list[Choice]:
        """Each side's next token, wherever both have logits."""
        generation = self.outcome.plan.generation
        if replay := self.outcome.ref.replay:  # its logits show the head alone
            return [Choice(*choice) for choice in replay.choices]
        try:
            return generation.logits.choices if generation and generation.logits else []
        except ReadError:
            return []
