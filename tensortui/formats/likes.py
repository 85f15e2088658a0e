"""Most files of a run have the size and the header of an earlier one, and need no parsing."""

import re
from collections.abc import Iterator, Sequence

from tensortui.core.stamp import STAMP_BYTES, parse_stamp
from tensortui.core.strided import Strided
from tensortui.core.tensor import Tensor
from tensortui.core.threads import in_batches
from tensortui.formats.contents import Contents, Kind
from tensortui.storage.elements import FileElements
from tensortui.storage.files import File, read_ends

_HEAD = 128  # bytes: the usual header of a `.npy`
_TENSOR = Kind.TENSOR  # an enum member is slow to look up


def ends_of(files: Sequence[File]) -> Iterator[bytes]:
    """What `Likes` needs of each file, read on every core."""
    return in_batches(lambda batch: read_ends(batch, _HEAD, STAMP_BYTES), files)


class Likes:
    def __init__(self) -> None:
        self._lengths: dict[tuple[int, str], int] = {}  # of the header, by size and extension
        self._models: dict[
            tuple[int, str, bytes], tuple[Tensor, Strided, FileElements, re.Pattern[bytes] | None]
        ] = {}

    def add(self, file: File, extension: str, ends: bytes, contents: Contents) -> None:
        if not (ends and contents.by_header) or contents.problems or len(contents.tensors) > 1:
            return
        [tensor] = contents.tensors
        source = None if tensor.notes else tensor.source
        if type(source) is Strided and type(stored := source.elements) is FileElements:
            stamped = stored.start + stored.available * stored.stored.itemsize < file.size
            stamp = parse_stamp(ends[_HEAD:]) if stamped else None
            if stored.start <= _HEAD:
                self._lengths[file.size, extension] = stored.start
                key = file.size, extension, ends[: stored.start]
                ending = stamp.under_any_name() if stamp else None
                self._models[key] = tensor, source, stored, ending

    def like(self, file: File, name: str, extension: str, ends: bytes) -> Contents | None:
        header = ends[: self._lengths.get((file.size, extension), 0)]
        if not (found := self._models.get((file.size, extension, header))):
            return None
        model, source, stored, ending = found
        if ending and not ending.search(ends, _HEAD):
            return None
        elements = FileElements(file, stored.start, stored.stored, stored.available)
        source = Strided(elements, source.strides)
        tensor = Tensor(name, model.dtype, model.shape, source, model.layout, 0, file.path)
        return Contents(_TENSOR, [tensor], [], [])
