"""The three panes. It hands keys to the session, and draws the session's scene."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.message import Message
from textual.screen import Screen
from textual.timer import Timer

from tensortui.render.spans import Spans
from tensortui.tui.commands import moving
from tensortui.tui.jobs import MOMENT
from tensortui.tui.keyboard import Keyboard
from tensortui.tui.keys import pure
from tensortui.tui.layout import shown_panes, tree_width
from tensortui.tui.scene import Scene
from tensortui.tui.session import Session
from tensortui.tui.state import Pane, Room
from tensortui.tui.widgets.bars import AnswerBar, StatusBar
from tensortui.tui.widgets.canvas import Canvas
from tensortui.tui.widgets.numbers import DiffPane, ValuesPane
from tensortui.tui.widgets.tree import TreePane

_TITLED = 10  # lines, from which a picture has a title


@dataclass
class Arrived(Message, bubble=False):
    """From a job's thread."""

    action: Callable[[], object]


class PictureCanvas(Canvas):
    def drawn(self, scene: Scene) -> list[Spans]:
        if scene.view.picture is None:
            scene.jobs.cancel("picture")
            return []
        from tensortui.tui.widgets.pictures import picture_lines  # the first screen needs none

        return picture_lines(scene)


class MainScreen(Screen[None]):
    AUTO_FOCUS = ""  # the focus is part of the view

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.keyboard = Keyboard(session)
        self.dumps, self.values, self.diff = self.panes = TreePane(), ValuesPane(), DiffPane()
        self.answer, self.status = AnswerBar("answer"), StatusBar("status")
        self.numbers = Vertical(self.values, self.diff, id="numbers")
        self.body, self.picture = Horizontal(self.dumps, self.numbers), PictureCanvas("picture")
        self._later: Timer | None = None

    def compose(self) -> ComposeResult:
        yield self.answer
        yield self.body
        yield self.picture
        yield self.status

    def on_mount(self) -> None:
        self._show_panes()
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
        pane = next((pane for pane in self.panes if pane is event.widget), None)
        if pane is not None:
            row = self.dumps.top + event.screen_y - pane.region.y - 1
            self.session.perform(pure(moving.clicked, pane.pane, row))
            self.update()

    def _type(self, key: str, character: str | None) -> None:
        self.keyboard.type(key, character)
        self.update()

    def update(self, overdue: bool = False) -> None:
        """Draw, unless an answer is about to come in: drawing twice flickers, and costs bytes."""
        self.keyboard.work_off()
        self._show_panes()
        self.session.room = self._room()
        scene = self.session.fresh_scene()
        parts = *self.panes, self.picture, self.answer, self.status
        drawn = [(part, part.drawn(scene)) for part in parts]
        patient = not overdue and self.session.jobs.answers_are_near()
        if self._later and not patient:
            self._later.stop()
            self._later = None
        if (patient or self.keyboard.waiting) and not self._later:
            self._later = self.set_timer(MOMENT, partial(self.update, overdue=True))
        if not patient and scene.view.picture and not self.picture.display:
            self.picture.display = True  # only now, or the layout would send a blank screen first
            self._show_panes()
        elif not patient:
            for part, lines in drawn:
                part.show(lines)

    def _room(self) -> Room:
        """A picture's is known before it is laid out, for keys that are typed ahead."""
        width, height = self.app.size
        titled = height >= _TITLED
        dumps, values, diff = (pane.inside for pane in self.panes)
        picture = max(1, width - 2), max(1, height - 1 - titled)
        return Room(max(values[0], diff[0]), dumps[1], values[1], diff[1], picture, titled)

    def _show_panes(self) -> None:
        scene, (width, height) = self.session.scene, self.app.size
        wanted = shown_panes(scene, width, height)
        covered = self.picture.display = self.picture.display and bool(scene.view.picture)
        self.answer.display = self.body.display = not covered
        self.status.set_class(covered, "short")
        for pane in self.panes:
            pane.display = pane.pane in wanted and not covered
        self.numbers.display = wanted != {Pane.TREE}
        self.dumps.styles.width = tree_width(scene, width) if self.numbers.display else width
        self.values.set_class(wanted == set(Pane), "shared")
