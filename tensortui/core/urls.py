"""Paths that are URLs, and their secrets."""

import re

_SCHEME = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+://")
_PASSWORD = re.compile(r"(://[^:/\[\s]*):(?![0-9]+(?:/|[:.]?\s))(.*)@")  # not `host:22/a@b`
_QUERY = re.compile(r"(https?://[^?\s]*)\?\S*")  # a signed link has its token there


def is_url(path: str) -> bool:
    return bool(_SCHEME.match(path))


def password_of(url: str) -> str | None:
    found = _PASSWORD.search(url)
    return found[2] if found else None


def without_secrets(text: str) -> str:
    return _QUERY.sub(r"\1", _PASSWORD.sub(r"\1@", text))
