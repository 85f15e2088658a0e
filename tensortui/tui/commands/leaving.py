"""Quitting, without losing an export or the user's changes to the pairs."""

import os
from itertools import count

from tensortui.tui.prompt import Prompt
from tensortui.tui.session import Session, pairing


def leave(session: Session) -> None:
    session.quitting = "export" in session.jobs.running
    changed = session.undoable and pairing(session.undoable[0]) != pairing(session.settings)
    if session.quitting:
        session.say("finishing the export; Ctrl+C abandons it")
    elif changed and not session.request.saves_config:
        _offer_to_save(session)
    else:
        session.close()


def _offer_to_save(session: Session) -> None:
    """To a new file, since one that the user wrote would lose its comments."""
    names = (f"tensortui{f'-{number}' * (number > 1)}.toml" for number in count(1))
    path = next(name for name in names if not os.path.lexists(name))

    def save(_: object) -> None:
        from tensortui.api.saving import save_config  # it would slow the first screen

        if comparison := session.edited_comparison():
            save_config(path, comparison)

    def saved(_: None) -> None:
        session.saved_config = path
        session.close()

    def accept(key: str) -> None:
        if key in ("y", "Y"):
            session.jobs.start("export", save, saved)
        elif key in ("n", "N", "q"):
            session.close()

    hint = "y saves and quits, n quits, Esc stays"
    session.ask(Prompt(f"Save your pairs to {path}? y/n", accept, hint=hint, one_key=True))
