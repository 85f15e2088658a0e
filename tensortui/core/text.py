"""Users' text on its way to a terminal or a report."""


def visible(text: str) -> str:
    """Spell out control characters and undecodable bytes, so that they stay text."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else _spelled(char) for char in text)


def _spelled(char: str) -> str:
    undecodable = "\udc80" <= char <= "\udcff"  # how Python holds such a byte of a file name
    return f"\\x{ord(char) - 0xDC00:02x}" if undecodable else ascii(char)[1:-1]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
