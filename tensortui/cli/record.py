"""`tensortui record`"""

from argparse import Namespace
from pathlib import Path

from tensortui.api.models import Backends, kind_of, record, runner_for, with_inputs
from tensortui.cli.inputs import opened, settings_of
from tensortui.cli.terminal import complain
from tensortui.core.errors import UsageError
from tensortui.core.settings import Settings
from tensortui.core.text import counted
from tensortui.recording.folder import Folder
from tensortui.recording.runners.ggml import GgmlCommand
from tensortui.recording.runners.request import Request, Runner

_FOR_KIND = {
    "llama_cpp": "gguf",
    "provider": "onnx",
    "dtype": "transformers",
    "device": "transformers",
}


def run(args: Namespace) -> int:
    backends = backends_of(args, args.model, [args.model])
    runner: Runner = GgmlCommand(args.words) if args.words else runner_for(args.model, backends)
    path = Path(args.folder)
    recorded = record(runner, path, request_of(args, [runner], args.generate or 0))
    if recorded.unfused:
        Folder(path, "capture").note(recorded.unfused)
    if args.generate and len(recorded.fed) <= args.generate and not recorded.status:
        complain(f"{runner.label} took no decode steps: that needs a decoder, and one sequence")
    dump = opened(args.folder, Settings())
    summary = f"recorded {counted(len(dump), 'tensor')} in {args.folder}"
    for message in [*dump.notes, summary, *dump.problems]:
        complain(str(message))
    return recorded.status or (2 if dump.problems else 0)


def backends_of(args: Namespace, test: str | None, models: list[str | None]) -> Backends:
    """An option that would do nothing is a mistake."""
    if (test is None) == (not args.words):
        raise UsageError("name one thing to run: a model, or -- and a command")
    if args.words and (args.prompt is not None or args.generate is not None):
        raise UsageError("--prompt and --generate are for a model; a command has its own options")
    if args.prompt == "":
        raise UsageError("the prompt is empty")
    kinds = {kind_of(model) for model in models if model}
    for key, kind in _FOR_KIND.items():
        if getattr(args, key) is not None and kind not in kinds:
            raise UsageError(f"--{key.replace('_', '-')} is for a {kind} model, and none is named")
    if args.prompt is not None and kinds == {"onnx"}:
        raise UsageError("an ONNX model has no tokenizer; give --input input_ids=FILE.npy")
    return Backends(*(getattr(args, key) for key in Backends._fields))


def request_of(args: Namespace, runners: list[Runner], generate: int) -> Request:
    request = Request(args.prompt, generate, filters=settings_of(args), cache=args.cache)
    request = with_inputs(request, args.input or (), runners)
    if args.prompt is not None and "input_ids" in request.arrays:
        raise UsageError("give --prompt or --input input_ids, not both")
    if args.words and "input_ids" in request.arrays:
        raise UsageError("a command makes its own tokens, so --input input_ids cannot be given")
    return request
