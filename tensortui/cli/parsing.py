"""From words to a command and its arguments, or to a message about what was mistyped."""

import argparse
import os
import re
import sys
from typing import NoReturn

from tensortui.cli.arguments import BUILDERS, COMMANDS, EXAMPLES
from tensortui.core.names import suggestion
from tensortui.core.text import visible
from tensortui.core.urls import without_secrets

_TAKE_NEGATIVES = ("--slice", "--at", "--rtol", "--atol")  # `-1, :4` would look like an option
RUNNING = ("check", "record")  # these take a command after `--`
_NEGATIVE = re.compile(r"-[0-9.]")
_SYNONYMS = {"diff": "compare", "cmp": "compare", "list": "ls", "cat": "show", "print": "show"}
_SYNONYMS |= {"help": "--help", "version": "--version"}


class _Parser(argparse.ArgumentParser):
    def __init__(self, command: str) -> None:
        super().__init__(
            prog="tensortui" if command == "explore" else f"tensortui {command}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            epilog="\n  ".join(["examples:", *EXAMPLES[command]]),
            allow_abbrev=False,  # or a new option could break a script
        )
        BUILDERS[command](self)

    @property
    def options(self) -> list[str]:
        return list(self._option_string_actions)

    def print_help(self, file: object = None) -> None:
        sys.stdout.write(self.format_help())  # argparse would hide a failed write

    def error(self, message: str) -> NoReturn:
        message = without_secrets(message)
        self.exit(2, f"{self.prog}: {visible(message)}\nSee '{self.prog} --help'.\n")


def parse(argv: list[str]) -> argparse.Namespace:
    """The result's `command` names a module of this package."""
    command, *words = argv if argv[0] in BUILDERS else ["explore", *argv]
    parser = _Parser(command)
    if words == argv and not os.path.lexists(argv[0]) and (hint := _command_hint(argv[0])):
        parser.error(f"{argv[0]!r} is no command, file or folder{hint}")
    given = argparse.Namespace(command=command)
    if command in RUNNING:
        end = words.index("--") if "--" in words else len(words)
        words, given.words = words[:end], words[end + 1 :]
    args, extra = parser.parse_known_intermixed_args(_glued(words), given)
    if extra and command in RUNNING and not args.words and not extra[0].startswith("--"):
        parser.error(f"too many arguments: {' '.join(extra)}; a command goes after --")
    if option := next((word.partition("=")[0] for word in extra if word.startswith("-")), None):
        parser.error(f"unknown option {option}{_option_hint(option, parser)}")
    if extra:
        parser.error(f"too many arguments: {' '.join(extra)}")
    return args


def _glued(words: list[str]) -> list[str]:
    glued: list[str] = []
    for word in words:
        if glued and glued[-1] in _TAKE_NEGATIVES and _NEGATIVE.match(word):
            glued[-1] += f"={word}"
        else:
            glued.append(word)
    return glued


def _command_hint(word: str) -> str:
    """Only a bare word can be meant as a command."""
    if word in _SYNONYMS:
        return f"; did you mean {_SYNONYMS[word]!r}?"
    return suggestion(word, COMMANDS) if word.isalpha() else ""


def _option_hint(option: str, parser: _Parser) -> str:
    if owner := next((other for other in COMMANDS if option in _Parser(other).options), None):
        return f"; it goes after 'tensortui {owner}'"
    return suggestion(option, parser.options)
