"""Users' text on its way to a terminal or a report."""

from unicodedata import east_asian_width

# For an encoding that lacks the characters that we draw with.
STAND_INS = dict(
    zip(
        "╭╮╰╯┌┐└┘├┤┬┴┼─│━╸▸▾◀▶▲▼✗↔→←↑↓Δ×·…−±≈≤≥●○•▁▂▃▄▅▆▇█░▒▓↳",
        "+++++++++++++-|=->v<>^vx~><^vdx.~-+~<>*o*_.,-=+*#:=%>",
        strict=True,
    )
)


def visible(text: str) -> str:
    """Spell out control characters and undecodable bytes, so that they stay text."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else _spelled(char) for char in text)


def _spelled(char: str) -> str:
    undecodable = "\udc80" <= char <= "\udcff"  # how Python holds such a byte of a file name
    return f"\\x{ord(char) - 0xDC00:02x}" if undecodable else ascii(char)[1:-1]


def padded(text: str, width: int) -> str:
    return text + " " * (width - columns(text))


def columns(text: str) -> int:
    """In a terminal. Rich's `cell_len` is exact, but takes long to import."""
    return len(text) + sum(east_asian_width(char) in "WF" for char in text if char > "\u10ff")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
