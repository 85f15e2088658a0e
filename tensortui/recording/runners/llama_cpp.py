"""A GGUF file, run by the user's llama.cpp programs."""

import os
import shlex
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from tensortui.core.errors import UsageError, WriteError
from tensortui.core.text import visible
from tensortui.recording.runners.ggml import GgmlCommand
from tensortui.recording.runners.request import Recorded, Request

_LOG_LINES = 12  # shown if it fails


class GgufModel:
    def __init__(self, path: str, programs: str | None, is_encoder: bool) -> None:
        self.label = self.files = path
        self.input_names = {"input_ids"}
        self.is_encoder = is_encoder
        # Older builds have no llama-completion; their llama-cli does its work.
        names = ["llama-embedding"] if is_encoder else ["llama-completion", "llama-cli"]
        self.program = _program(names, programs)

    def record(self, path: Path, request: Request) -> Recorded:
        if "input_ids" in request.arrays and not request.fed:
            ids = tuple(map(int, request.arrays["input_ids"].flat))
            request = replace(request, fed=(ids,))
        command = GgmlCommand(self._words(request))
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            command.stdout = command.stderr = log.fileno()
            failed = True
            try:
                recorded = command.record(path, request)
                failed = recorded.status != 0
                return recorded
            except (KeyboardInterrupt, SystemExit, WriteError):  # no fault of llama.cpp's
                failed = False
                raise
            finally:
                if failed:  # with the command, since llama.cpp may exit before it has logged why
                    log.seek(0)
                    for line in [f"$ {shlex.join(command.words)}", *log.readlines()[-_LOG_LINES:]]:
                        print(visible(line.rstrip()), file=sys.stderr)

    def _words(self, request: Request) -> list[str]:
        # Where it is fed, the recorder replaces each token, and ends the program after the last.
        more = sum(map(len, request.fed)) + request.generate
        context = len(os.fsencode(request.text)) + more + 8  # the model's own may take gigabytes
        words = [self.program, "-m", self.label, "-p", request.text, "--no-escape", "--no-warmup"]
        if self.is_encoder:
            return [*words, "--pooling", "none"]  # the reference would not pool in the same way
        steps = ["-n", str(more + 1)]  # the last token that it chooses is not fed
        return [*words, *steps, "-c", str(context), "-no-cnv", "--temp", "0", "--ignore-eos"]


def _program(names: list[str], folder: str | None) -> str:
    inside = ("", "bin", "build/bin")
    search = folder and os.pathsep.join(os.path.join(folder, below) for below in inside)
    if found := next(filter(None, (shutil.which(name, path=search) for name in names)), None):
        return found
    where = f"in {folder}" if folder else "on PATH"
    raise UsageError(
        f"a GGUF is run by llama.cpp, and {names[0]} is not {where}. "
        "Name the folder of its programs with --llama-cpp DIR"
    )
