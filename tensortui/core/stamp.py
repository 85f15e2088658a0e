"""The line that ends every `.npy` file that we record. NumPy ignores what follows the data.

It tells our files from the user's, and holds the types that NumPy's header cannot name.
`tensortui_dump.h` writes the same line.
"""

import re
import zlib
from typing import NamedTuple

STAMP_BYTES = 64  # at most
_LINE = re.compile(rb"\n#tensortui 1 (\w+) (\w+) ([0-9a-f]{8})\n\Z")


class Stamp(NamedTuple):
    dtype: str
    writer: str  # `capture`, `save` or `header`
    name_hash: str  # a copy under another name is the user's file

    def line(self) -> bytes:
        return f"\n#tensortui 1 {self.dtype} {self.writer} {self.name_hash}\n".encode()

    def under_any_name(self) -> re.Pattern[bytes]:
        return re.compile(self._replace(name_hash="[0-9a-f]{8}").line() + rb"\Z")


def name_hash(name: str) -> str:
    return f"{zlib.adler32(name.encode(errors='surrogateescape')):08x}"


def parse_stamp(tail: bytes) -> Stamp | None:
    found = _LINE.search(tail)
    return Stamp(*(part.decode() for part in found.groups())) if found else None
