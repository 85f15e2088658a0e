"""Two models to two recorded runs: the port first, then the reference on the port's tokens."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from tensortui.api.fusion import check_fused
from tensortui.api.models import kind_of, record
from tensortui.api.sides import open_side
from tensortui.core.errors import UsageError
from tensortui.recording.folder import Folder, emptied_folder
from tensortui.recording.runners.ggml import GgmlCommand
from tensortui.recording.runners.llama_cpp import GgufModel
from tensortui.recording.runners.request import Recorded, Request, Runner, prompt_of, require_room
from tensortui.recording.runners.tokenizers import disagreement, disagreement_of_ids, prompt_among

_CODES_UNSEEN = (
    "not replayed, so small bugs may pass: --include hides how the other nodes round their results"
)


def record_both(
    ref: Runner,
    test: Runner,
    folder: Path,
    request: Request,
    say: Callable[[str], None],
    replays: bool,
) -> str | None:
    """Writes `folder/ref` and `folder/test`. Returns how the tokenizers disagree, if they do."""
    hub_model: Any = ref if hasattr(ref, "arrays_for") else None  # isinstance would import PyTorch
    is_decoder = _is_graph(test) and "encoder_hidden_states" in test.input_names
    if hub_model and hub_model.config.is_encoder_decoder and is_decoder:
        raise UsageError(  # its input_ids are the decoder's, and the reference's the encoder's
            f"{test.label} is only the decoder of {ref.label}. Check it against another ONNX "
            "decoder, or export the whole model with the input decoder_input_ids"
        )
    tokenizes = isinstance(test, GgmlCommand | GgufModel) or hasattr(test, "arrays_for")
    if hub_model and not (tokenizes and hub_model.reads_text):
        request = replace(request, arrays=hub_model.arrays_for(request), media={})
    precision = None if request.filters.precision == "auto" else request.filters.precision

    say(f"running {test.label}")
    _forget(folder / "ref")
    port = record(test, folder / "test", replace(request, sides=2), precision)
    journal = Folder(folder / "test", "capture")
    if port.unfused and (port.status or isinstance(test, GgmlCommand)):  # not ours to run twice
        journal.note(port.unfused)
    elif port.unfused:
        check_fused(test, folder / "test", request, port)

    quantised_graph = port.precision in ("q8", "q4") and _is_graph(ref) and _is_graph(test)
    if hub_model and replays:
        say(f"replaying {ref.label} on the port's tensors")
        ref = _Replayed(hub_model, folder / "test", test.files)
    elif replays and quantised_graph and not request.filters.include:
        from tensortui.api.onnx_replaying import ReplayedGraph  # it imports ONNX Runtime

        say(f"replaying {ref.label} on the port's tensors")
        ref = ReplayedGraph(cast(Any, ref), folder / "test")
    else:
        if replays and quantised_graph:
            journal.note(_CODES_UNSEEN)
        say(f"running {ref.label}")
    reference = record(ref, folder / "ref", _following(port, request), precision)

    if not port.fed or "input_ids" in request.arrays or (hub_model and not hub_model.reads_text):
        return None
    prompt, tokenizer = port.prompt, hub_model and hub_model.tokenizer
    if tokenizer and not prompt and isinstance(test, GgmlCommand):
        prompt = prompt_among(test.words, tokenizer, prompt_of(port.fed))
    found = None
    if prompt and tokenizer:
        found = disagreement(tokenizer, prompt)
    elif prompt and reference.prompt and prompt[2:] == reference.prompt[2:]:
        found = disagreement_of_ids(reference.prompt.ids, prompt.ids)
    else:
        journal.note("its tokenizer was not checked, for want of its prompt or of the reference's")
    if found:  # the tensors may agree, but given a text the port does not compute the same
        journal.report_problem(found)
    return found


def _is_graph(runner: Runner) -> bool:
    return hasattr(runner, "graph")


def _forget(path: Path) -> None:
    """If this check ends early, an earlier one's reference must not be left beside its port."""
    if path.is_dir():
        emptied_folder(path, "capture")


class _Replayed:
    """A Hugging Face model as a runner that is handed the tensors of a recorded port."""

    def __init__(self, hub_model: Any, port: Path, port_files: str | None) -> None:
        self._hub_model, self._port = hub_model, port
        self._weights = port_files if port_files and kind_of(port_files) == "gguf" else None
        self.label, self.input_names = hub_model.label, hub_model.input_names
        self.files = hub_model.files

    def record(self, path: Path, request: Request) -> Recorded:
        from tensortui.api.replaying import record_replay  # it imports PyTorch

        prepared = model, run = self._hub_model.prepare(request)
        modules = request.filters_for(name or "output" for name, _ in model.named_modules())
        emptied_folder(path, "capture")
        if request.filters.include or request.filters.exclude:  # else checked when the port ran
            require_room(path, prepared.size(modules))
        port = open_side(self._port, "", request.filters)
        record_replay(
            model, run, port, path, request.filters, self._weights, modules, request.cache
        )
        return Recorded(self._hub_model.precision)


def _following(port: Recorded, request: Request) -> Request:
    """The reference's request: the port's tokens, call by call, in place of any others."""
    arrays = dict(request.arrays)
    if port.fed and "input_ids" in arrays and arrays["input_ids"].size != len(port.fed[0]):
        del arrays["input_ids"]  # the port has cut them into chunks
    prompt = port.prompt.text if port.prompt and "input_ids" not in request.arrays else None
    return replace(request, prompt=prompt, generate=0, arrays=arrays, sides=1, fed=port.fed)
