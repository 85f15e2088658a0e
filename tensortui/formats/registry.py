"""Every format, in the order in which they are tried."""

from collections.abc import Callable

from tensortui.core.errors import FormatError, ReadError
from tensortui.core.progress import SILENT, Progress
from tensortui.formats import (
    ggml_dump,
    gguf_file,
    hdf5,
    headerless,
    npy,
    onnx_file,
    safetensors,
    shard_sets,
)
from tensortui.formats.contents import Contents, NoTensors
from tensortui.formats.raw_spec import RawSpec
from tensortui.storage.files import HEAD_BYTES, File

# Gets the file, its name without the extension and its first bytes. Returns None for a file of
# another format, and raises FormatError for a damaged one of its own.
Reader = Callable[[File, str, bytes], Contents | None]


def _read_legacy_torch(file: File, name: str, head: bytes) -> Contents | None:
    if not head.startswith(b"\x80"):  # a pickle
        return None
    from tensortui.formats import torch_save  # slow to import

    return torch_save.read_legacy(file, name, head)


def _read_archive(file: File, name: str, head: bytes, raw: RawSpec | None) -> Contents | None:
    if not head.startswith(b"PK"):
        return None
    from tensortui.formats import zip_archive  # slow to import

    return zip_archive.read(file, name, head, raw)


READERS: tuple[Reader, ...] = (
    gguf_file.read,
    safetensors.read,
    _read_legacy_torch,
    hdf5.read,
    onnx_file.read,
    shard_sets.read_index,
    ggml_dump.read,
)


def read_file(
    file: File, name: str, raw: RawSpec | None = None, progress: Progress = SILENT
) -> Contents | None:
    """The headers of one file, or None if it holds no tensors. Raises ReadError, NoTensors."""
    head = file.read(0, HEAD_BYTES)
    try:
        # NumPy's header cannot name every type, so .npy and .npz also get `--raw`.
        if contents := npy.read(file, name, head, raw) or _read_archive(file, name, head, raw):
            return contents
        for reader in READERS:
            if reader is ggml_dump.read and raw and raw.fits_exactly(file.size):
                continue  # `--raw` wins over a guessed header
            if (contents := reader(file, name, head)) is not None:
                return contents
        from tensortui.formats.text_files import read_text  # slow to import

        try:
            contents = read_text(file, name, head, progress)
        except NoTensors:
            if contents := headerless.read(file, name, head, raw):
                return contents
            raise
        return contents or headerless.read(file, name, head, raw)
    except FormatError as error:
        raise ReadError(file.path, str(error)) from None
    except MemoryError:
        raise ReadError(file.path, "there is not enough memory to list its tensors") from None
