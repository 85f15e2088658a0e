"""Keys in the order typed, each to the prompt or to its command.

A key that is typed ahead waits for the result that it acts on, so that it does the same as when
typed slowly. Long work must not block the keys, so a key that comes after a pause, when the user
has seen the screen, ends the wait for long work.
"""

import time
from collections import deque
from dataclasses import dataclass
from functools import partial

from tensortui.tui.jobs import Job
from tensortui.tui.keys import command_for
from tensortui.tui.prompt import Prompt
from tensortui.tui.session import Session

_AWAITED = "seek", "export", "correction", "first mismatch", "load"
_AWAITED_BY = {"q": ("seek",), "ctrl+c": ("seek", "export")}  # `q` itself waits for an export
_EVEN_IN_A_PROMPT = "ctrl+c", "ctrl+l", "ctrl+z"
_PATIENCE = 10.0  # seconds that a key waits at most
_BRIEF = 2.0  # seconds that keys wait for work that looks short, even after a pause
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
        self.session.start_work()
        while self.waiting and not self.session.closed:
            key, asked = self.waiting[0], self.session.prompt
            patient = key.typed >= max(self._looked, time.monotonic() - _PATIENCE)
            if not asked and self._must_wait(key, patient):
                return
            self._press(key)
            self.session.start_work()
            if not asked and patient and self._came_too_early():
                return  # it is pressed again
            self.waiting.popleft()

    def _must_wait(self, key: _Key, patient: bool) -> bool:
        session = self.session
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
        message, running = self.session.state.message, self.session.jobs.running
        return bool(message and message.refusal and running.keys() & {"load", "findings"})

    def _press(self, key: _Key) -> None:
        session, state = self.session, self.session.state
        if session.prompt and key.name not in _EVEN_IN_A_PROMPT:
            session.perform(partial(_answer, session.prompt, key))
        elif command := command_for(state, key.name) or command_for(state, key.character):
            session.jobs.cancel("seek")
            session.perform(command)


def _answer(prompt: Prompt, key: _Key, session: Session) -> None:
    session.prompt = None
    cancels = key.name in ("escape", "ctrl+g") or (key.name == "backspace" and not prompt.text)
    if prompt.one_key and not cancels:
        prompt.accept(key.name)
    elif key.name == "enter":
        prompt.accept(prompt.answer)
    else:
        session.prompt = None if cancels else prompt.edited(key.name, key.character)
        if prompt.preview:
            prompt.preview(session.prompt.text if session.prompt else "")
