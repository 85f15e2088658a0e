"""Every format, in the order in which they are tried."""

from collections.abc import Callable

from tensortui.core.errors import FormatError, ReadError
from tensortui.formats import ggml_dump, npy
from tensortui.formats.contents import Contents
from tensortui.storage.files import File

# Gets the file, its name without the extension and its first bytes. Returns None for a file of
# another format, and raises FormatError for a damaged one of its own.
Reader = Callable[[File, str, bytes], Contents | None]

HEAD_BYTES = 512

READERS: tuple[Reader, ...] = (
    ggml_dump.read,
    npy.read,
    ggml_dump.read_truncated,
)


def read_file(file: File, name: str) -> Contents | None:
    """The headers of one file, or None if it holds no tensors. Raises ReadError."""
    head = file.read(0, HEAD_BYTES)
    try:
        for reader in READERS:
            if (contents := reader(file, name, head)) is not None:
                return contents
    except FormatError as error:
        raise ReadError(file.path, str(error)) from None
    return None
