"""Keys in the order typed, each to the prompt or to its command."""

import time
from collections import deque
from functools import partial

from tensortui.tui.commands import prompting
from tensortui.tui.keys import command_for
from tensortui.tui.session import Session

_AWAITED = "seek", "export", "load"
_LONGEST_WAIT = 1.0  # seconds; or a held key would run on long after its release


class Keyboard:
    """Keys that are typed ahead wait a moment for a job whose result they start from."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.waiting: deque[tuple[str, str | None, float]] = deque()

    def type(self, key: str, character: str | None) -> None:
        self.waiting.append((key, character, time.monotonic() + _LONGEST_WAIT))

    def work_off(self) -> None:
        session = self.session
        while self.waiting:
            key, character, deadline = self.waiting[0]
            if time.monotonic() < deadline and any(map(session.jobs.is_young, _AWAITED)):
                return
            self.waiting.popleft()
            if session.view.prompt and key != "ctrl+c":
                session.perform(partial(prompting.press, key=key, character=character))
            elif command := command_for(session.view, key) or command_for(session.view, character):
                session.jobs.cancel("seek")
                session.perform(command)
