"""Files that no other reader recognises: bare values, or a dump that is cut off."""

import codecs
import os
import re
from dataclasses import replace
from math import prod

from tensortui.core.boxes import Shape, row_major_strides, shape_text
from tensortui.core.dtypes import DType, dtype_name, is_integer, numpy_dtype
from tensortui.core.errors import FormatError
from tensortui.core.strided import Strided
from tensortui.core.tensor import Tensor
from tensortui.formats import ggml_dump
from tensortui.formats.contents import Contents, Kind
from tensortui.formats.raw_spec import RawSpec
from tensortui.storage.elements import FileElements
from tensortui.storage.files import File

_EXTENSIONS = (".bin", ".raw")
_CONTAINERS = (".safetensors", ".gguf", ".npz", ".pt", ".pth")
_LLAMA_FILE = re.compile(r"(llamacpp|pytorch)-.*\.bin")
_CONTROL = re.compile(r"[\x00-\x06\x0e-\x1a\x1c-\x1f]")


class Unproven(Strided):
    """Values that are read on a guess, which the other side of a comparison may correct."""

    def __init__(self, base: Strided, file: File, known_dtype: DType | None, has_header: bool):
        super().__init__(base.elements, base.strides)
        self.file = file
        self.known_dtype = known_dtype
        self.has_header = has_header


def read(file: File, name: str, head: bytes, raw: RawSpec | None) -> Contents | None:
    if not _may_hold_values(file, head, raw):
        return None
    # No float data starts like a header: it would be a run of denormal numbers. Integers may.
    claims = ggml_dump.likely_claims(head)
    if raw and file.size and (not claims or is_integer(raw.dtype) or raw.fits_exactly(file.size)):
        return _as_given(file, name, raw)
    if raw is None and file.size and file.path.endswith("-tokens.bin"):
        return _flat(file, name, numpy_dtype("i32"), "no header: i32, as llama.cpp writes tokens")
    if ggml_dump.ends_within_header(head):
        raise FormatError(f"truncated: the file ends within its header, after {file.size} bytes")
    if claims:
        return _misfit(file, name, claims, raw)
    if _LLAMA_FILE.fullmatch(os.path.basename(file.path)):
        return _flat(file, name, numpy_dtype("f32"), "no header: f32, as llama.cpp writes logits")
    return _flat(file, name, None, "no header: flat f32 is a guess; --raw DTYPE[:SHAPE] sets it")


def _as_given(file: File, name: str, raw: RawSpec) -> Contents:
    if raw.extents == (-1,):
        return _flat(file, name, raw.dtype, "no header: the type is from --raw")
    return bare_values(file, name, raw.dtype, raw.shape_for(file.size), "no header: read by --raw")


def bare_values(file: File, name: str, dtype: DType, shape: Shape, note: str) -> Contents:
    elements, label = FileElements(file, 0, dtype, prod(shape)), dtype_name(dtype)
    needed, problems = prod(shape) * dtype.itemsize, []
    if file.size != needed:
        problems.append(
            f"{'truncated' if file.size < needed else 'too long'}: it has {file.size:,} bytes, and "
            f"{shape_text(shape)} {label} takes {needed:,}. Is --raw DTYPE[:SHAPE] right for it?"
        )
    source = Strided(elements, row_major_strides(shape))
    tensor = Tensor(name, label, shape, source, path=file.path, notes=(note, *problems))
    return Contents(Kind.TENSOR, [tensor], problems)


def _flat(file: File, name: str, dtype: DType | None, note: str) -> Contents:
    spec = RawSpec(numpy_dtype("f32") if dtype is None else dtype)
    contents = bare_values(file, name, spec.dtype, spec.shape_for(file.size), note)
    return _unproven(contents, file, dtype, has_header=False)


def _misfit(file: File, name: str, claims: list[ggml_dump.Claim], raw: RawSpec | None) -> Contents:
    """A header that says another size than the file has."""
    claim = min(claims, key=lambda each: (each.file_size < file.size, each.file_size))
    contents = claim.contents(file, name)
    excess = f"too long: {file.size - claim.file_size:,} bytes follow the {claim} of its header."
    cause = contents.problems[0] if contents.problems else excess
    contents.problems = [f"{cause} If it has no header, give --raw."]
    return _unproven(contents, file, raw.dtype if raw else None, has_header=True)


def _unproven(contents: Contents, file: File, dtype: DType | None, has_header: bool) -> Contents:
    [tensor] = contents.tensors
    assert isinstance(tensor.source, Strided)
    source = Unproven(tensor.source, file, dtype, has_header)
    return replace(contents, tensors=[replace(tensor, source=source)])


def _may_hold_values(file: File, head: bytes, raw: RawSpec | None) -> bool:
    extension = os.path.splitext(file.path)[1].lower()
    if extension in _EXTENSIONS + _CONTAINERS and head.startswith(b"version https://git-lfs"):
        raise FormatError("is only a Git LFS pointer; run git lfs pull")
    if extension in _CONTAINERS and not (extension == ".pth" and _is_text(head)):
        cause = "truncated" if file.size < 32 else "damaged, or misnamed"
        raise FormatError(f"{cause}: its {file.size:,} bytes do not start as {extension} files do")
    if extension in _EXTENSIONS:
        return raw is not None or not _is_text(head)
    if not extension and ggml_dump.likely_claims(head):
        return True  # a dump that is cut off, from a pipe
    if raw is None or not head or _is_text(head):
        return False
    from mimetypes import types_map

    return extension not in types_map and extension not in (".flac", ".ogg", ".gz", ".onnx")


def _is_text(head: bytes) -> bool:
    try:
        text = codecs.utf_8_decode(head, "strict", False)[0]
    except UnicodeDecodeError:
        return False
    return ("\n" in text or " " in text) and not _CONTROL.search(text)
