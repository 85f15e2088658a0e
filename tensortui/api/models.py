"""From what the user named to runners and their request, and from those to recorded runs."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tensortui.core.dtypes import Array
from tensortui.core.errors import FormatError, ReadError, UsageError
from tensortui.core.names import suggestion
from tensortui.core.settings import Settings
from tensortui.formats.gguf_header import read_header
from tensortui.formats.scan import open_dump
from tensortui.recording.folder import Folder
from tensortui.recording.runners.llama_cpp import GgufModel
from tensortui.recording.runners.request import Recorded, Request, Runner
from tensortui.storage.listing import list_files

_MEDIA = ("image", "audio")
_MEDIA_FILES = (".wav", ".mp3", ".flac", ".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".ppm")


class Backends(NamedTuple):
    """How each kind of model is run."""

    llama_cpp: str | None = None
    provider: str | None = None
    dtype: str | None = None
    device: str | None = None
    trust_remote_code: bool = False


def kind_of(model: str) -> str:
    """`gguf`, `onnx` or `transformers`"""
    extension = os.path.splitext(model)[1].lower()[1:]
    is_file = extension in ("gguf", "onnx") and not os.path.isdir(model)
    return extension if is_file else "transformers"


def runner_for(model: str, backends: Backends) -> Runner:
    kind = kind_of(model)
    if (kind != "transformers" or model.startswith((".", "/"))) and not os.path.exists(model):
        raise ReadError(model, "no such file or directory")
    if kind == "gguf":
        return GgufModel(model, backends.llama_cpp, "bert" in _architecture(model))
    if kind == "onnx":
        from tensortui.recording.runners.onnx_runtime import OnnxModel

        return OnnxModel(model, backends.provider)
    if os.path.isfile(model):
        raise ReadError(model, "is no .gguf or .onnx file; for transformers, name the folder")
    if os.path.isdir(model) and not os.path.exists(os.path.join(model, "config.json")):
        raise ReadError(model, "has no config.json, so it is no model; for dumps, use 'compare'")
    from tensortui.recording.runners.transformers_model import TransformersModel

    return TransformersModel(model, backends.dtype, backends.device, backends.trust_remote_code)


def with_inputs(request: Request, inputs: Iterable[str], runners: Sequence[Runner]) -> Request:
    """Each input is `NAME=FILE`."""
    arrays, media = {}, {}
    for text in inputs:
        name, _, path = text.partition("=")
        if not name or not path:
            raise UsageError(f"--input takes NAME=FILE, not {text!r}")
        if name in arrays or name in media:
            raise UsageError(f"--input {name} is given twice")
        known = {name for runner in runners for name in runner.input_names}
        if name not in known:
            labels = " or ".join(runner.label for runner in runners)
            few = f"; there is {', '.join(sorted(known))}" if 0 < len(known) <= 8 else ""
            raise UsageError(f"{name!r} is no input of {labels}{suggestion(name, known) or few}")
        if name in _MEDIA and any(isinstance(runner, GgufModel) for runner in runners):
            raise UsageError(f"a .gguf is run on text only; for {name}, put its command after --")
        path = os.path.expanduser(path)  # a shell leaves the ~ in NAME=~/FILE
        if name in _MEDIA and path.lower().endswith(_MEDIA_FILES):
            media[name] = Path(path)
        else:
            arrays[name] = _array(path)
    return replace(request, arrays=arrays, media=media)


def record(runner: Runner, path: Path, request: Request, precision: str | None = None) -> Recorded:
    """The folder keeps the precision, so that it is judged alike wherever it is opened."""
    recorded = runner.record(path, request)
    files = runner.files and os.path.abspath(runner.files)
    Folder(path, "capture").describe_model(precision or recorded.precision, files)
    return recorded


def _array(path: str) -> Array:
    dump = open_dump(path, Settings())
    if dump.problems:
        raise ReadError(*dump.problems[0])
    if len(dump) != 1:
        raise ReadError(path, f"holds {len(dump)} tensors; an input is one, as in a .npy file")
    return np.asarray(next(iter(dump.values())))


def _architecture(path: str) -> str:
    [file] = list_files(path).files.values()
    try:
        if file.read(0, 4) != b"GGUF":
            raise FormatError("is no GGUF file")
        return read_header(file).architecture
    except FormatError as error:
        raise ReadError(path, str(error)) from None
