"""The explorer without a terminal, through Textual's Pilot."""

import asyncio
import functools
import time
from contextlib import asynccontextmanager
from pathlib import Path

from textual import events

from tensortui.api.sides import open_side
from tensortui.core.settings import Settings
from tensortui.render.spans import plain
from tensortui.tui.app import Explorer
from tensortui.tui.navigation import Start
from tensortui.tui.session import ExploreRequest

_PATIENCE = 30


def in_loop(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        asyncio.run(test(*args, **kwargs))

    return run


class User:
    def __init__(self, pilot):
        self.pilot = pilot
        self.app = pilot.app
        self.session = pilot.app.session

    def send(self, key):
        """`Pilot.press` waits for an idle processor, which a background job never leaves."""
        self.app.post_message(events.Key(key, key if len(key) == 1 else None))

    async def press(self, *keys):
        for key in keys:
            self.send(key)
            await self.settle()

    async def answer(self, key, text):
        await self.press(key)
        for character in text:
            self.send(character)
        await self.press("enter")

    async def settle(self):
        def idle():
            return (
                set(self.session.jobs.running) <= {"watch"} and not self.app.main.keyboard.waiting
            )

        for _ in range(2):
            await self.pilot.pause(0)
            await self.until(idle)

    async def until(self, condition):
        deadline = time.monotonic() + _PATIENCE
        while not condition():
            if self.app._exception:
                raise self.app._exception
            assert time.monotonic() < deadline, self.text()
            await asyncio.sleep(0.002)

    async def sees(self, text):
        await self.until(lambda: text in self.text())

    def text(self, part=None):
        """The screen, or `answer`, `status` or a pane of it."""
        lines, layout = self.app.main.canvas.lines, self.session.scene.layout
        texts = [plain(line) for line in lines]
        if part in ("answer", "status"):
            texts = texts[: layout.top] if part == "answer" else texts[-layout.status :]
        elif part:
            x, y, width, height = layout.panes.get(part, (0, 0, 0, 0))
            texts = [text[x : x + width] for text in texts[y : y + height]]
        return "\n".join(texts)

    def styles(self, text):
        """Of the pieces of the screen that are exactly this text."""
        lines = self.app.main.canvas.lines
        return [span.style.split() for line in lines for span in line if span.text == text]

    @property
    def index(self):
        return self.session.scene.viewport.index

    @property
    def name(self):
        return self.session.scene.subject.tensor.name


@asynccontextmanager
async def exploring(*sides, size=(140, 44), start=(), settled=True, **options):
    settings = Settings(**options)
    ready = [
        str(side) if isinstance(side, Path) else open_side(side, label, settings)
        for side, label in zip(sides, ("ref", "test"), strict=False)
    ]
    async with Explorer(ExploreRequest(ready, settings, Start(*start))).run_test(
        size=size
    ) as pilot:
        user = User(pilot)
        if settled:
            await user.settle()
        yield user
