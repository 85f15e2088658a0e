"""Two models to two recorded runs: the port first, then the reference on the port's tokens."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from tensortui.api.models import kind_of, record
from tensortui.api.sides import open_side
from tensortui.recording.folder import Folder, emptied_folder
from tensortui.recording.runners.ggml import GgmlCommand
from tensortui.recording.runners.llama_cpp import GgufModel
from tensortui.recording.runners.request import Recorded, Request, Runner
from tensortui.recording.runners.tokenizers import disagreement, disagreement_of_ids, prompt_of


def record_both(
    ref: Runner,
    test: Runner,
    folder: Path,
    request: Request,
    say: Callable[[str], None],
    replays: bool,
) -> str | None:
    """Into `ref` and `test` within the folder. Returns how the tokenizers disagree, if they do."""
    hub_model: Any = ref if hasattr(ref, "arrays_for") else None  # its module imports PyTorch
    tokenizes = isinstance(test, GgmlCommand | GgufModel) or hasattr(test, "arrays_for")
    if hub_model and not (tokenizes and hub_model.reads_text):
        request = replace(request, arrays=hub_model.arrays_for(request), media={})
    precision = None if request.filters.precision == "auto" else request.filters.precision

    say(f"running {test.label}")
    port = record(test, folder / "test", replace(request, sides=2), precision)
    prompt = test.prompt if isinstance(test, GgmlCommand) else request.text
    prompt = None if "input_ids" in request.arrays else prompt

    following = _following(port, ref, request, prompt)
    if hub_model and replays:
        say(f"replaying {ref.label} on the port's tensors")
        ref = _Replayed(hub_model, folder / "test", test.files)
    else:
        say(f"running {ref.label}")
    reference = record(ref, folder / "ref", following, precision)

    found = None
    if port.fed and "input_ids" not in request.arrays:
        if hub_model and hub_model.reads_text and hub_model.tokenizer is not None:
            found = disagreement(hub_model.tokenizer, prompt, port.fed)
        elif reference.replaced and isinstance(test, GgufModel):  # a command may add a template
            found = disagreement_of_ids(prompt_of(reference.replaced), port.fed)
    if found:
        Folder(folder / "test", "capture").note(found)
    return found


class _Replayed:
    """A Hugging Face model as a runner that is handed the tensors of a recorded port."""

    def __init__(self, hub_model: Any, port: Path, port_files: str | None) -> None:
        self._hub_model, self._port = hub_model, port
        self._weights = port_files if port_files and kind_of(port_files) == "gguf" else None
        self.label, self.input_names = hub_model.label, hub_model.input_names
        self.files = hub_model.files

    def record(self, path: Path, request: Request) -> Recorded:
        from tensortui.api.replaying import record_replay  # it imports PyTorch

        model, run = self._hub_model.prepare(request)
        modules = request.filters_for(name or "output" for name, _ in model.named_modules())
        emptied_folder(path, "capture")
        port = open_side(self._port, "", request.filters)
        record_replay(
            model, run, port, path, request.filters, self._weights, modules, request.cache
        )
        return Recorded(self._hub_model.precision)


def _following(port: Recorded, ref: Runner, request: Request, prompt: str | None) -> Request:
    """The reference's request: the port's tokens, call by call, in place of any others."""
    arrays = dict(request.arrays)
    if port.fed and "input_ids" in arrays and arrays["input_ids"].size != len(port.fed[0]):
        del arrays["input_ids"]  # the port has cut them into chunks
    if port.fed and prompt is None and isinstance(ref, GgufModel):
        prompt = ref.placeholder(len(port.fed[0]))
    return replace(request, prompt=prompt, generate=0, arrays=arrays, sides=1, fed=port.fed)
