"""Commands that a user can paste into a shell."""

import os
import shlex
from collections.abc import Iterable


def command_line(arguments: Iterable[str]) -> str:
    return " ".join(["tensortui", *map(_quoted, arguments)])


def _quoted(word: str) -> str:
    """Control characters and undecodable bytes are spelled out, in the shell's `$'...'`."""
    if word.isprintable():
        return shlex.quote(word)
    return "$'" + "".join(map(_escaped, os.fsencode(word))) + "'"


def _escaped(byte: int) -> str:
    return chr(byte) if 32 <= byte < 127 and chr(byte) not in "'\\" else f"\\{byte:03o}"
