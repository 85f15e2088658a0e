"""The Textual app. It hands keys to a session, and shows the session's scene on a canvas."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from textual import events
from textual.app import ComposeResult
from textual.message import Message
from textual.screen import Screen
from textual.timer import Timer

from tensortui.tui.canvas import Canvas
from tensortui.tui.commands import moving
from tensortui.tui.draw.screen import Painter
from tensortui.tui.jobs import MOMENT
from tensortui.tui.keyboard import Keyboard
from tensortui.tui.keys import pure
from tensortui.tui.session import ExploreRequest, Session
from tensortui.tui.terminal import TerminalApp


@dataclass
class Arrived(Message, bubble=False):
    """From a job's thread."""

    action: Callable[[], object]


class MainScreen(Screen[None]):
    AUTO_FOCUS = ""  # the focus is part of the state
    DEFAULT_CSS = "MainScreen { overflow: hidden; }"

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.keyboard = Keyboard(session)
        self.painter = Painter()
        self.canvas = Canvas()
        self._later: Timer | None = None

    def compose(self) -> ComposeResult:
        yield self.canvas

    def on_mount(self) -> None:
        self.screen_layout_refresh_signal.subscribe(self, lambda _: self.update(), immediate=True)
        self.session.load()

    def on_arrived(self, message: Arrived) -> None:
        message.action()
        self.session.fresh_scene()
        self.update()

    def on_key(self, event: events.Key) -> None:
        event.stop()
        event.prevent_default()
        self._type(event.key, event.character)

    def on_paste(self, event: events.Paste) -> None:
        self._type("paste", event.text.strip())

    def on_mouse_scroll_down(self) -> None:
        self._type("down", None)

    def on_mouse_scroll_up(self) -> None:
        self._type("up", None)

    def on_click(self, event: events.Click) -> None:
        if not self.session.prompt:
            spot = event.screen_x, event.screen_y, self.painter.tree_top
            self.session.perform(pure(moving.clicked, *spot))
            self.update()

    def _type(self, key: str, character: str | None) -> None:
        with self.session.jobs.paused():
            self.keyboard.type(key, character)
            self.update()

    def update(self, overdue: bool = False) -> None:
        """Draw, unless a result is about to come in: drawing twice flickers, and costs bytes."""
        session = self.session
        session.size = self.app.size
        self.keyboard.work_off()
        if session.closed:
            return
        lines = self.painter.lines(session)
        patient = not overdue and session.jobs.results_are_near()
        if self._later and not patient:
            self._later.stop()
            self._later = None
        if (patient or self.keyboard.waiting) and not self._later:
            self._later = self.set_timer(MOMENT, partial(self.update, overdue=True))
        if not patient:
            self.canvas.show(lines)


class Explorer(TerminalApp):
    def __init__(self, request: ExploreRequest) -> None:
        super().__init__()
        self.session = Session(
            request, self, lambda action: self.main.post_message(Arrived(action))
        )

    def get_default_screen(self) -> MainScreen:
        self.main = MainScreen(self.session)
        return self.main

    def on_unmount(self) -> None:
        self.session.jobs.join()
