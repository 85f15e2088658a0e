"""GGUF, the model files of ggml. Quantised weights are decoded as they are read."""

from dataclasses import replace
from functools import partial
from math import prod

from tensortui.core.boxes import Shape, checked_shape, row_major_strides
from tensortui.core.dtypes import named_dtype
from tensortui.core.errors import FormatError, missing_extra
from tensortui.core.strided import Strided
from tensortui.core.tensor import Tensor
from tensortui.formats.checkpoints import as_weights
from tensortui.formats.contents import Contents, Kind, container, truncation
from tensortui.formats.gguf_header import Entry, Header, read_header
from tensortui.formats.shard_sets import gguf_shards
from tensortui.storage.elements import FileElements
from tensortui.storage.files import File
from tensortui.storage.quantised import QuantisedElements, block_sizes, can_dequantise


class GgufWeight(Strided):
    architecture: str  # says how the weights of the original model were renamed


def read(file: File, name: str, head: bytes) -> Contents | None:
    if not head.startswith(b"GGUF"):
        return None
    try:
        import gguf  # noqa: F401
    except ImportError:
        raise FormatError(missing_extra("reading GGUF", "gguf")) from None
    header = read_header(file)
    entries = ((entry.name, partial(_tensor, file, header, entry)) for entry in header.entries)
    contents = as_weights(container(entries))
    if header.shards > 1:
        contents.shards = gguf_shards(file.path, header.shard, header.shards)
        if not contents.shards and header.shard == 0:
            contents.problems.append(
                f"is the first of {header.shards} shards, and the others are found only if its "
                f"name ends in -00001-of-{header.shards:05}.gguf"
            )
    return contents


def _tensor(file: File, header: Header, entry: Entry) -> Contents:
    shape, label = checked_shape(entry.extents[::-1]), _type_name(entry.type_code)
    elements = _elements(file, header.data + entry.offset, entry.type_code, label, shape)
    source = GgufWeight(elements, row_major_strides(shape))
    source.architecture = header.architecture
    tensor = Tensor(entry.name, label, shape, source, path=file.path)
    if elements.complete:
        return Contents(Kind.TENSOR, [tensor])
    problem = truncation(elements.available, tensor.size, shape, label)
    return Contents(Kind.TENSOR, [replace(tensor, notes=(problem,))], [problem])


def _type_name(code: int) -> str:
    """As ggml spells it: `f16`, `q8_0`, `q4_K`."""
    import gguf

    try:
        return gguf.GGMLQuantizationType(code).name.lower().replace("_k", "_K")
    except ValueError:
        raise FormatError(f"the installed gguf package does not know type {code}") from None


def _elements(
    file: File, start: int, code: int, label: str, shape: Shape
) -> FileElements | QuantisedElements:
    if (dtype := named_dtype(label)) is not None:
        return FileElements(file, start, dtype, prod(shape))
    if not can_dequantise(code):
        raise FormatError(f"the installed gguf package cannot decode {label}")
    if not shape or shape[-1] % block_sizes(code)[0]:
        raise FormatError(f"damaged: its rows are not whole blocks of {label}")
    return QuantisedElements(file, start, code, prod(shape))
