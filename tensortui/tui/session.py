"""The explorer without its screen: the state, the latest snapshot, and the jobs that feed them."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from tensortui.api.sides import open_sides
from tensortui.comparison import Comparison
from tensortui.core.boxes import Box, Index
from tensortui.core.errors import TensortuiError, UsageError
from tensortui.core.settings import Settings
from tensortui.core.tensor import Tensor
from tensortui.formats.sides import with_recorded_precision
from tensortui.judge.outcome import Outcome
from tensortui.judge.verdict import Judged
from tensortui.match.pair import Pair
from tensortui.measure.search import Search, next_nonfinite
from tensortui.render.changes import changes
from tensortui.render.tree_rows import judged_of, lone_fault
from tensortui.tui.jobs import Job, Jobs, Post
from tensortui.tui.loading import Loader, measure, settings_for
from tensortui.tui.navigation import Start, at_index, at_token, followed, started_at
from tensortui.tui.prompt import Prompt
from tensortui.tui.reruns import watch
from tensortui.tui.scene import Scene
from tensortui.tui.snapshot import Snapshot, dumps_as_read
from tensortui.tui.state import State
from tensortui.tui.subject import Subject, start_correction, start_findings
from tensortui.tui.unpaired_faults import UnpairedFault


@dataclass(frozen=True)
class ExploreRequest:
    sides: list[object]  # one or two paths, as `str`, or what is in memory
    settings: Settings
    start: Start = Start()  # noqa: RUF009 (a tuple)
    config: str | None = None  # the file that the settings came from
    saves_config: bool = False  # the caller saves it, so quitting need not offer to


class Display(Protocol):
    """What a session needs of the terminal."""

    def exit(self) -> None: ...
    def copy_to_clipboard(self, text: str) -> None: ...
    def redraw(self) -> None: ...
    def stop_until_resumed(self) -> None: ...


class Session:
    """Used on the interface's thread only, where it reads no file."""

    def __init__(self, request: ExploreRequest, display: Display, post: Post) -> None:
        self.request = request
        self.display = display
        self.state = State(by_files=len(request.sides) == 1)
        self.snapshot = Snapshot()
        self.size = 80, 24
        self.prompt: Prompt | None = None
        self.settings = request.settings  # with the user's changes
        self.undoable: list[Settings] = []
        self.unpaired_faults: list[UnpairedFault] = []
        self.quitting = False  # once the export is written
        self.closed = False
        self.saved_config: str | None = None
        self.failure: TensortuiError | None = None  # why the explorer could not open
        self.jobs = Jobs(post, self.complain)
        self._scene = Scene(
            self.state, self.snapshot, self.size, self.jobs, len(request.sides) == 2
        )
        self._opened_ns = time.time_ns()
        self._has_loaded = False
        self._before_rerun: Outcome | None = None

    @property
    def scene(self) -> Scene:
        scene = self._scene
        if (scene.state, scene.snapshot, scene.size) != (self.state, self.snapshot, self.size):
            return self.fresh_scene()
        return scene

    def fresh_scene(self) -> Scene:
        """With the results that have come in."""
        self._scene = replace(self._scene, state=self.state, snapshot=self.snapshot, size=self.size)
        return self._scene

    def perform(self, command: Callable[["Session"], object]) -> None:
        """For whatever the user does. An error meant for them becomes a message."""
        self.state = replace(self.state, message=None)
        try:
            command(self)
        except TensortuiError as error:
            self.complain(error)

    def say(self, text: str, style: str = "") -> None:
        self.state = self.state.saying(text, style)

    def complain(self, error: TensortuiError) -> None:
        self.state = self.state.refusing(str(error))

    def ask(self, prompt: Prompt) -> None:
        self.prompt, self.state = prompt, replace(self.state, following=False)

    def close(self) -> None:
        self.closed = True
        self.jobs.close()
        self.display.exit()

    # The work that the selected tensor needs

    def start_work(self) -> None:
        """After every change. Work that is under way or done is not started again."""
        scene, outcome = self.scene, self.snapshot.outcome
        judged = judged_of(scene.entry, outcome)
        if self.closed:
            return
        if judged is None and scene.entry and scene.entry.pair and not self.state.following:
            self._measure_out_of_turn(scene.entry.pair)
        if self.state.to_mismatch and scene.entry and lone_fault(scene.entry, outcome):
            self._go_to_nonfinite()
        if not (judged and outcome and (subject := scene.subject)):
            return
        if self._is_suspect(judged):
            start_findings(judged, outcome, self.jobs)
        if self.state.corrected and subject.finding and subject.finding.corrected:
            start_correction(judged.aligned.ref, subject.finding.corrected, self.jobs)
        if self.state.to_mismatch and scene.has_values:
            self._go_to_mismatch(subject, judged)

    def _is_suspect(self, judged: Judged) -> bool:
        return judged.differs or judged is self.snapshot.assumed_from

    def _measure_out_of_turn(self, pair: Pair) -> None:
        """The scan's next snapshot has the result."""
        comparison = self.snapshot.comparison
        if comparison and pair is not self.snapshot.measuring:
            self.jobs.ask("selected pair", pair, lambda job: measure(comparison, pair, job))

    def _go_to_nonfinite(self) -> None:
        if (subject := self.scene.subject) is None or not self.scene.has_values:
            return
        find = partial(_first_nonfinite, subject.tensor)
        if found := self.jobs.ask("first mismatch", subject.tensor, find).value:
            self.state = replace(at_index(self.scene, *found), following=self.state.following)

    def _go_to_mismatch(self, subject: Subject, judged: Judged) -> None:
        """Within the token that the user has chosen, or else within the first wrong one."""
        token, search = self.state.token, subject.search
        box = subject.token_box(judged.position if token is None else token)
        found: list[Index] | None = []
        if search and self._is_suspect(judged):
            find = partial(_clearest, search, box, token is None)
            found = self.jobs.ask("first mismatch", (search, box, token), find).value
        if found:
            state = at_index(self.scene, *found)
            self.state = replace(state, following=self.state.following, token=token)
        elif found is not None and token is not None:
            self.state = at_token(self.scene, token)

    # Loading

    def load(self) -> None:
        """Open the sides, for the first time or again."""
        earlier = self.snapshot
        self._load(lambda loader: loader.opened(self.request.sides, earlier), self._tell_changes)

    def change_settings(self, settings: Settings) -> None:
        """Pairs again only if it must. A scan that is under way sees a new precision by itself."""
        before, self.settings, comparison = self.settings, settings, self.snapshot.comparison
        assert comparison
        if pairing(before) != pairing(settings):
            ref, test = dumps_as_read(comparison)
            sides = ref, test, with_recorded_precision(ref, test, settings)
            self._load(lambda loader: loader.compared(*sides, comparison), self._rebase)
        elif "load" not in self.jobs.running:
            self._load(lambda loader: loader.scanned(comparison), self._rebase)

    def edited_comparison(self) -> Comparison | None:
        """With the user's latest settings. It reads files."""
        shown = self.snapshot.comparison
        return shown and Comparison(*open_sides(*dumps_as_read(shown), self.settings))

    def _load(self, work: Callable[[Loader], Snapshot], then: Callable[[], None]) -> None:
        def done(snapshot: Snapshot) -> None:
            self._show(snapshot)
            then()
            self._has_loaded = True
            comparison, outcome = snapshot.comparison, snapshot.outcome
            if (
                comparison
                and outcome
                and outcome.settings != settings_for(comparison, self.settings)
            ):
                self.change_settings(self.settings)

        def run(job: Job) -> Snapshot:
            return work(Loader(job, lambda: self.settings, self._show, tuple(self.unpaired_faults)))

        self.jobs.start("load", run, done, self._failed)

    def _show(self, snapshot: Snapshot) -> None:
        if self.state.selected is None and not self.state.following and self.scene.entry:
            self.state = replace(self.state, selected=self.scene.entry.key)  # it may not stay first
        opening, self.snapshot = snapshot.complete and not self.snapshot.complete, snapshot
        if opening:
            try:
                self.state = started_at(self.scene, self.request.start)
            except TensortuiError as error:
                self._give_up(error)
            self._watch()
        self.state = followed(self.scene)

    def _tell_changes(self) -> None:
        before, after = self._before_rerun, self.snapshot.outcome
        if before and after and (news := changes(before, after)):
            self.say(*news)
        elif self._has_loaded and not self._has_unread_news():
            self.say("reloaded: no verdict changed" if before and after else "reloaded")
        # A rerun may begin by emptying its folder. What counts is its end against the run before.
        if not (before and after and len(after.judged) < len(before.judged)):
            self._rebase()
        self.state = replace(self.state, following=self.state.following and not self.snapshot.first)

    def _has_unread_news(self) -> bool:
        """One rerun can cause two reloads, and the second must not hide what the first found."""
        message = self.state.message
        return bool(message and message.text.startswith("reloaded: ") and self.snapshot.headline)

    def _rebase(self) -> None:
        self._before_rerun = self.snapshot.outcome

    def _watch(self) -> None:
        sides = zip(self.request.sides, self.snapshot.dumps.values(), strict=True)
        local = [dump for side, dump in sides if isinstance(side, str) and "://" not in dump.label]
        if local:
            self.jobs.start(
                "watch", lambda job: watch(local, self._opened_ns, job, self.load), lambda _: None
            )

    def _failed(self, error: TensortuiError) -> None:
        if isinstance(error, UsageError) and not self._has_loaded:
            self._give_up(error)
        else:
            # What is on the screen may be a pass of an earlier run, and a message would not last.
            self.snapshot = replace(self.snapshot, headline=f"{error} (r retries)", in_doubt=True)
            self.state = self.state.refusing(self.snapshot.headline)

    def _give_up(self, error: TensortuiError) -> None:
        self.failure = error
        self.close()


def _clearest(search: Search, box: Box | None, elsewhere: bool, job: Job) -> list[Index]:
    """In the box, or anywhere if `elsewhere`. A list, since None means that the job still runs."""
    index = None if box is None else search.worst_in([box], job)
    if index is None and (elsewhere or box is None):
        index = search.clearest(job) or search.threshold.metrics.max_abs_index
    return [] if index is None else [index]


def _first_nonfinite(tensor: Tensor, job: Job) -> list[Index]:
    index = next_nonfinite([tensor], None, job)
    return [] if index is None else [index]


def pairing(settings: Settings) -> object:
    """What `P`, `U` and `A` change."""
    return settings.pairs, settings.unpaired, settings.layouts
