"""What Tab offers in a shell that has run `tensortui --completion SHELL`."""

import argparse
import os

from argcomplete import autocomplete
from argcomplete.completers import FilesCompleter

from tensortui.cli.arguments import BUILDERS, COMMANDS


def offer() -> None:
    """Answers the shell, and ends the process."""
    typed = os.environ["COMP_LINE"][: int(os.environ["COMP_POINT"])]
    finished = f"{typed}.".split()[1:-1]  # without the program and the word at the cursor
    command = finished[0] if finished and finished[0] in COMMANDS else "explore"
    parser = argparse.ArgumentParser()
    if command != "explore":
        parser.add_argument("command")
    BUILDERS[command](parser)
    parser.add_argument("words", nargs="*")  # those of the user's own command, after `--`

    def files_and_commands(prefix: str, **_: object) -> list[str]:
        return [*([] if finished else COMMANDS), *FilesCompleter()(prefix)]

    autocomplete(parser, always_complete_options=False, default_completer=files_and_commands)  # type: ignore[arg-type]
