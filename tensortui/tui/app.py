"""The Textual app. It joins a session to its screen, and holds no logic."""

from tensortui.tui.screens.main import Arrived, MainScreen
from tensortui.tui.session import Request, Session
from tensortui.tui.terminal import TerminalApp


class Explorer(TerminalApp):
    CSS_PATH = "explorer.tcss"

    def __init__(self, request: Request) -> None:
        super().__init__()
        self.session = Session(
            request, self, lambda action: self.main.post_message(Arrived(action))
        )

    def get_default_screen(self) -> MainScreen:
        self.main = MainScreen(self.session)
        return self.main

    def on_unmount(self) -> None:
        self.session.jobs.close()
