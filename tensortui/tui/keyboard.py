"""Keys in the order typed, each to the prompt or to its command.

A key that is typed ahead does what it would have done after a look at the screen: it waits for
the result that it starts from. Long work must not block the keys, so a key that comes after a
pause, from someone who has had that look, ends the waiting for it.
"""

import time
from collections import deque
from dataclasses import dataclass
from functools import partial

from tensortui.render.spans import DOUBT
from tensortui.tui.commands import prompting
from tensortui.tui.jobs import Job
from tensortui.tui.keys import command_for
from tensortui.tui.session import Session

_AWAITED = "seek", "export", "correction", "load"
_AWAITED_BY = {"q": ("seek",), "ctrl+c": ("seek", "export")}  # `q` sees to an export itself
_PATIENCE = 10.0  # seconds that a key waits at most
_BRIEF = 2.0  # seconds that work which does not look long is given, pause or not
_PAUSE = 0.25  # seconds


@dataclass
class _Key:
    name: str
    character: str | None
    typed: float
    blind: bool  # the screen had nothing to show yet


class Keyboard:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.waiting: deque[_Key] = deque()
        self._looked = 0.0  # when the last pause ended

    def type(self, name: str, character: str | None) -> None:
        key = _Key(name, character, time.monotonic(), not self.session.snapshot.dumps)
        if self.waiting and not key.blind and key.typed > self.waiting[-1].typed + _PAUSE:
            self._looked = key.typed
        self.waiting.append(key)

    def work_off(self) -> None:
        while self.waiting:
            key, asked = self.waiting[0], self.session.view.prompt
            patient = key.typed >= max(self._looked, time.monotonic() - _PATIENCE)
            if not asked and self._must_wait(key, patient):
                return
            self._press(key)
            if not asked and patient and self._came_too_early():
                return  # it is pressed again
            self.waiting.popleft()

    def _must_wait(self, key: _Key, patient: bool) -> bool:
        session = self.session
        if session.view.corrected:
            _ = session.scene.subject  # which starts the correction
        unanswered = key.blind and not session.snapshot.first
        now = time.monotonic()

        def holds_it_up(job: Job) -> bool:
            due = job.started + (0 if job.is_long else _BRIEF)
            if patient:
                return unanswered or key.typed < due
            return now < min(due, key.typed + _PATIENCE)

        names = _AWAITED_BY.get(key.name, _AWAITED)
        return any(holds_it_up(job) for name, job in session.jobs.running.items() if name in names)

    def _came_too_early(self) -> bool:
        message, running = self.session.view.message, self.session.jobs.running
        return bool(message and message.style == DOUBT and running.keys() & {"load", "findings"})

    def _press(self, key: _Key) -> None:
        session, view = self.session, self.session.view
        if view.prompt and key.name != "ctrl+c":
            session.perform(partial(prompting.press, key=key.name, character=key.character))
        elif command := command_for(view, key.name) or command_for(view, key.character):
            session.jobs.cancel("seek")
            session.perform(command)
