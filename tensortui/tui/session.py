"""The explorer without its screen: the view, the latest snapshot, and the jobs that feed them."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from tensortui.api.sides import open_sides
from tensortui.comparison import Comparison
from tensortui.core.errors import TensortuiError, UsageError
from tensortui.core.settings import Settings
from tensortui.judge.outcome import Outcome
from tensortui.render.changes import changes
from tensortui.tui.commands.opening import Start, followed, started_at
from tensortui.tui.jobs import Job, Jobs, Post
from tensortui.tui.loading import Loader, Wishes
from tensortui.tui.reruns import watch
from tensortui.tui.scene import Scene
from tensortui.tui.snapshot import Snapshot
from tensortui.tui.state import Room, View

if TYPE_CHECKING:
    from textual.app import App


@dataclass(frozen=True)
class Request:
    sides: list[object]  # one or two paths, as `str`, or what is in memory
    settings: Settings
    start: Start = Start()  # noqa: RUF009 (a tuple)
    config: str | None = None  # the file that the settings came from


class Session:
    """Used on the interface's thread only, where it reads no file."""

    def __init__(self, request: Request, app: "App[Any]", post: Post) -> None:
        self.request = request
        self.app = app
        self.view = View()
        self.snapshot = Snapshot()
        self.room = Room()
        self.wishes = Wishes(request.settings)
        self.jobs = Jobs(post, self.complain)
        self.failure: TensortuiError | None = None  # why the explorer could not open
        self._scene = Scene(self.view, self.snapshot, self.room, self.jobs, len(request.sides) == 2)
        self._opened_ns = time.time_ns()
        self._has_loaded = False
        self._last_finished: Outcome | None = None

    @property
    def scene(self) -> Scene:
        scene = self._scene
        if (scene.view, scene.snapshot, scene.room) != (self.view, self.snapshot, self.room):
            return self.fresh_scene()
        return scene

    def fresh_scene(self) -> Scene:
        """With the answers that have come in."""
        scene = self._scene = replace(
            self._scene, view=self.view, snapshot=self.snapshot, room=self.room
        )
        self.wishes.pair = scene.entry.pair if scene.entry and not self.view.following else None
        return scene

    def perform(self, command: Callable[["Session"], object]) -> None:
        """For whatever the user does. An error meant for them becomes a message."""
        self.jobs.last_key = time.monotonic()
        self.view = replace(self.view, message=None)
        try:
            command(self)
        except TensortuiError as error:
            self.complain(error)

    def say(self, text: str, style: str = "") -> None:
        self.view = self.view.saying(text, style)

    def complain(self, error: TensortuiError) -> None:
        self.view = self.view.refusing(str(error))

    def load(self) -> None:
        """Open the sides, for the first time or again."""
        earlier = self.snapshot
        self._load(lambda loader: loader.opened(self.request.sides, earlier), self._loaded)

    def pair_again(self, settings: Settings) -> None:
        run, self.wishes.settings = self.snapshot.run, settings
        assert run
        self._load(lambda loader: loader.compared(run.ref, run.test, settings, run))

    def judge_again(self, settings: Settings) -> None:
        """A scan that is under way sees the new settings by itself."""
        run, self.wishes.settings = self.snapshot.run, settings
        if run and "load" not in self.jobs.running:
            self._load(lambda loader: loader.scanned(run))

    def edited_run(self) -> Comparison | None:
        """The run with the user's latest settings. Only for when the explorer has closed."""
        run = self.snapshot.run
        return run and Comparison(*open_sides(run.ref, run.test, self.wishes.settings))

    def _load(
        self, work: Callable[[Loader], Snapshot], then: Callable[[], None] = lambda: None
    ) -> None:
        def run(job: Job) -> Snapshot:
            return work(Loader(job, self.wishes, self._show))

        def done(snapshot: Snapshot) -> None:
            self._show(snapshot)
            then()
            self._has_loaded = True
            outcome = snapshot.outcome
            if outcome and outcome.judged:  # a rerun may begin by emptying its folder
                self._last_finished = outcome
            if (
                snapshot.run
                and outcome
                and outcome.settings != self.wishes.applied_to(snapshot.run)
            ):
                self.judge_again(self.wishes.settings)

        self.jobs.start("load", run, done, self._failed)

    def _show(self, snapshot: Snapshot) -> None:
        if self.view.selected is None and not self.view.following and self.scene.entry:
            self.view = replace(self.view, selected=self.scene.entry.key)  # it may not stay first
        opening, self.snapshot = snapshot.complete and not self.snapshot.complete, snapshot
        if opening:
            try:
                self.view = started_at(self.scene, self.request.start)
            except TensortuiError as error:
                self._give_up(error)
            self._watch()
        self.view = followed(self.scene)

    def _loaded(self) -> None:
        before, after = self._last_finished, self.snapshot.outcome
        if before and after:
            self.say(*changes(before, after))
        elif self._has_loaded:
            self.say("reloaded")
        self.view = replace(self.view, following=self.view.following and not self.snapshot.first)

    def _watch(self) -> None:
        sides = zip(self.request.sides, self.snapshot.dumps.values(), strict=True)
        local = [dump for side, dump in sides if isinstance(side, str) and "://" not in side]
        if local:
            self.jobs.start(
                "watch", lambda job: watch(local, self._opened_ns, job, self.load), lambda _: None
            )

    def _failed(self, error: TensortuiError) -> None:
        if isinstance(error, UsageError) and not self._has_loaded:
            self._give_up(error)
        else:
            self.view = self.view.refusing(f"{error} (r retries)")

    def _give_up(self, error: TensortuiError) -> None:
        self.failure = error
        self.app.exit()
