"""What `--version` prints."""

from importlib.metadata import version


def version_text() -> str:
    return f"tensortui {version('tensortui')}"
