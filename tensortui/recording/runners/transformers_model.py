"""A Hugging Face model, run by transformers under `capture`."""

import atexit
import inspect
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tensortui.core.dtypes import Array
from tensortui.core.errors import UsageError, missing_extra
from tensortui.core.settings import Settings
from tensortui.recording.folder import emptied_folder
from tensortui.recording.hooks import capture, chosen_modules
from tensortui.recording.runners.request import (
    Prompt,
    Recorded,
    Request,
    Tokens,
    failing_as,
    require_room,
)

try:
    import torch
    import transformers

    from tensortui.recording.runners.transformers_calls import Calls
except ImportError:
    raise UsageError(missing_extra("running a Hugging Face model", "transformers")) from None


@atexit.register
def _remove_empty_cache() -> None:
    """Loading a model makes this temporary folder, although nothing is compiled."""
    if "torchinductor_" in (folder := os.environ.get("TORCHINDUCTOR_CACHE_DIR", "")):
        with suppress(OSError):
            os.rmdir(folder)


_DTYPES = {"f32": "float32", "f16": "float16", "bf16": "bfloat16"}
_EXAMPLES = {
    "pixel_values": "--input image=FILE",
    "input_features": "--input audio=FILE.wav",
    "input_values": "--input audio=FILE.wav",
}


class Prepared(NamedTuple):
    """A loaded model, and a function that runs it on the request. It may be called again."""

    model: Any
    run: Callable[[], tuple[Tokens, ...]]  # gives the token ids of each call

    def size(self, filters: Settings) -> int:
        """The bytes that its dumps will take, measured by a run that writes nothing."""
        sizes: list[int] = []

        def count(module: Any, args: Any, output: Any) -> None:
            leaves = torch.utils._pytree.tree_leaves(output)
            sizes.extend(leaf.nbytes for leaf in leaves if isinstance(leaf, torch.Tensor))

        with ExitStack() as cleanup:
            for module in chosen_modules(self.model, filters).values():
                cleanup.callback(module.register_forward_hook(count).remove)
            self.run()
        return sum(sizes)


class TransformersModel:
    def __init__(
        self, name: str, precision: str | None, device: str | None, trust_remote_code: bool
    ) -> None:
        self.label = name
        self.precision = precision or "f32"
        self._options = {"trust_remote_code": trust_remote_code}
        if not sys.stderr.isatty():
            transformers.utils.logging.disable_progress_bar()
        with failing_as(self.label, f"cannot use the device {device!r}"):
            self.device = torch.empty(0, device=device or "cpu").device
        missing = "" if os.path.isdir(name) else "is no folder, .gguf or .onnx file, and "
        with failing_as(self.label, f"{missing}transformers cannot load it"):
            self.config = transformers.AutoConfig.from_pretrained(name, **self._options)

    @cached_property
    def model(self) -> Any:
        dtype = getattr(torch, _DTYPES[self.precision])
        with failing_as(self.label, "transformers cannot load it"):
            model = self._class().from_pretrained(self.label, dtype=dtype, **self._options)
            return model.to(self.device).eval()

    @cached_property
    def tokenizer(self) -> Any:
        """None if the model comes without one."""
        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(self.label, **self._options)
        except Exception:  # whoever needs it says so
            return None
        # Without its files, transformers makes one that knows only the special tokens.
        return tokenizer if len(tokenizer) > len(tokenizer.all_special_ids) + 1 else None

    @property
    def files(self) -> str:
        config = transformers.utils.cached_file(self.label, "config.json", local_files_only=True)
        return os.path.dirname(config or "")

    @property
    def input_names(self) -> set[str]:
        return {*inspect.signature(self._forward_owner().forward).parameters, "image", "audio"}

    @property
    def reads_text(self) -> bool:
        return bool(self._forward_owner().main_input_name == "input_ids")

    def arrays_for(self, request: Request) -> dict[str, Array]:
        """The inputs of the first call: the user's arrays, and what text and media become."""
        from tensortui.recording.runners.media import processed

        with failing_as(self.label, "cannot prepare its input"):
            arrays = processed(self.label, request.media, self._options) | dict(request.arrays)
        main = self._forward_owner().main_input_name
        if len(arrays) == 1 and not arrays.keys() <= self.input_names:  # the other side's name
            arrays = {main: next(iter(arrays.values()))}
        if main in arrays or "inputs_embeds" in arrays:
            return arrays
        if not self.reads_text:
            example = f"{_EXAMPLES[main]} or " if main in _EXAMPLES else ""
            raise UsageError(f"{self.label} needs an input: {example}--input {main}=FILE.npy")
        if request.fed:
            return {main: np.array([request.fed[0]]), **arrays}
        if self.tokenizer is None:
            raise UsageError(f"{self.label} has no tokenizer; give --input input_ids=FILE.npy")
        return {**self.tokenizer(request.text, return_tensors="np"), **arrays}

    def prepare(self, request: Request) -> Prepared:
        arrays = self.arrays_for(request)
        calls = Calls(self.model, arrays, request)

        def run() -> tuple[Tokens, ...]:
            with failing_as(self.label, "transformers cannot run it"), torch.no_grad():
                return calls.run()

        return Prepared(self.model, run)

    def record(self, path: Path, request: Request) -> Recorded:
        prepared = model, run = self.prepare(request)
        filters = request.filters_for(name or "output" for name, _ in model.named_modules())
        folder = emptied_folder(path, "capture")
        require_room(path, prepared.size(filters) * max(1, request.sides))
        include, exclude = filters.include, filters.exclude
        hooked = capture(model, path, include=include, exclude=exclude, cache=request.cache)
        with folder.recording(), hooked:
            fed = run()
        cut_itself = fed and self.reads_text and not (request.fed or "input_ids" in request.arrays)
        return Recorded(self.precision, fed, Prompt(request.text, fed[0]) if cut_itself else None)

    def _class(self) -> Any:
        """The class that saved the weights, so that its head is run too."""
        for name in self.config.architectures or ():
            if hasattr(transformers, name):
                return getattr(transformers, name)
        remote = [name for name in getattr(self.config, "auto_map", ()) if "ModelFor" in name]
        return getattr(transformers, remote[0] if remote else "AutoModel")

    def _forward_owner(self) -> Any:
        """The class if it has a `forward`, so that no weights are loaded while the port runs."""
        return self._class() if hasattr(self._class(), "forward") else self.model
