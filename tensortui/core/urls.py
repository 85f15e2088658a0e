"""Paths that are URLs, and their secrets."""

import os
import re

_SCHEME = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+://")
_AS_IN_SCP = re.compile(r"((?:[\w.-]+@)?\w[\w.-]+):(/(?!/).*|~|~/.*)", re.DOTALL)
_PASSWORD = re.compile(r"(://[^:/\[\s]*):(?![0-9]+(?:/|[:.]?\s))(.*)@")  # not `host:22/a@b`
_QUERY = re.compile(r"(https?://[^?\s]*)\?\S*")  # a signed link has its token there


def is_url(path: str) -> bool:
    return bool(_SCHEME.match(path))


def as_url(path: str) -> str:
    """`box:/path` and `box:~/path` as SSH URLs, unless such a folder is here."""
    found = _AS_IN_SCP.fullmatch(path)
    if not found or os.path.lexists(f"{found[1]}:") or os.path.lexists(path):
        return path
    return f"ssh://{found[1]}/{found[2].removeprefix('/')}"


def password_of(url: str) -> str | None:
    found = _PASSWORD.search(url)
    return found[2] if found else None


def without_secrets(text: str) -> str:
    return _QUERY.sub(r"\1", _PASSWORD.sub(r"\1@", text))
