"""Any program that uses ggml as a shared library, unchanged: `ggml_preload.c` records it."""

import json
import os
import shlex
import struct
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import numpy as np

from tensortui.core.dump import JOURNAL_FILE, ORDER_FILE
from tensortui.core.errors import TensortuiError, UsageError, WriteError
from tensortui.core.settings import coarsest
from tensortui.recording.folder import emptied_folder
from tensortui.recording.runners.process import ending, run_to_end
from tensortui.recording.runners.request import (
    Prompt,
    Recorded,
    Request,
    Tokens,
    no_room,
    prompt_of,
)

_BY_HEADER = "add tensortui_dump.h to the program (see 'tensortui header')"
_OTHERS = "graphs that another process or thread of the command computed were not recorded"
_UNFUSED = (
    "recording keeps ggml from fusing kernels, such as {}. To test those, record fewer nodes, "
    "as with --include 'l_out-*'"
)


class GgmlCommand:
    def __init__(self, words: Sequence[str], stdout: int | None = None) -> None:
        self.words = list(words)
        self.label = os.path.basename(words[0])
        self.input_names: set[str] = set()
        self.stdout = stdout
        self.stderr: int | None = None

    @property
    def files(self) -> str | None:
        """Its model, and not an adapter or a draft. Within a script it is not known."""
        named = {
            word: before in ("-m", "--model")
            for before, word in pairwise(self.words)
            if word.lower().endswith(".gguf") and os.path.isfile(word)
        }
        return max(named, key=named.__getitem__, default=None)

    def record(self, path: Path, request: Request) -> Recorded:
        if sys.platform != "linux":
            raise UsageError(f"recording a ggml program needs Linux; elsewhere, {_BY_HEADER}")
        folder = emptied_folder(path, "header")
        if (path / ORDER_FILE).exists():
            raise UsageError(f"{path / ORDER_FILE} lists dumps of your own; use another folder")
        with folder.recording(), tempfile.TemporaryDirectory(prefix="tensortui-") as name:
            scratch = Path(name)
            try:
                environment = _environment(path, scratch, request)
                status = run_to_end(self.words, environment, self.stdout, self.stderr)
            finally:
                (path / ".tensortui-partial").unlink(missing_ok=True)
                _end_last_line(path / JOURNAL_FILE)
            left = {file.name: file.read_bytes() for file in scratch.iterdir() if file.suffix == ""}
            if refusal := _refusal(path, left):
                raise refusal
        if not (path / ORDER_FILE).exists() or not (path / ORDER_FILE).stat().st_size:
            raise UsageError(f"nothing was recorded: {self._why_not(status, left)}")
        if status:
            folder.report_problem(f"the run is incomplete: {self._ending(status)}")
        if "others" in left:
            folder.note(_OTHERS)
        types = [name.removeprefix("type-") for name in left if name.startswith("type-")]
        fed = _token_ids(path / JOURNAL_FILE)
        return Recorded(
            coarsest(map(_precision, types)),
            fed,
            _prompt(left.get("prompts", b""), sum(fed, ()), request),
            status if status >= 0 else 128 - status,
            _UNFUSED.format(left["unfused"].decode()) if "unfused" in left else None,
        )

    def _ending(self, status: int) -> str:
        return f"{self.label} {ending(status)}"

    def _why_not(self, status: int, left: dict[str, bytes]) -> str:
        if status:
            return self._ending(status)
        if "claimed" in left:
            return "--include and --exclude leave none of the graph's nodes"
        if "linked" in left:
            return f"{self.label} computed no ggml graph"
        return (
            f"{self.label} did not use ggml as a shared library. If it is a static build, "
            f"configure it with -DBUILD_SHARED_LIBS=ON, or {_BY_HEADER}"
        )


def _environment(folder: Path, scratch: Path, request: Request) -> dict[str, str]:
    options = {
        "FOLDER": str(folder.resolve()),
        "SCRATCH": str(scratch),
        "INCLUDE": "\n".join(request.filters.include).replace("{n}", "[0-9]*"),
        "EXCLUDE": "\n".join(request.filters.exclude).replace("{n}", "[0-9]*"),
        "CACHE": request.cache,
        "OUTPUTS_ONLY": request.outputs_only,
        "SIDES": request.sides,
        "MORE_TOKENS": request.generate,
    }
    if request.fed:
        np.concatenate(request.fed).astype(np.int32).tofile(scratch / "feed")
        options["FEED"] = str(scratch / "feed")
        options["PROMPT_TOKENS"] = len(prompt_of(request.fed))
        options["ALL_TOKENS"] = sum(map(len, request.fed)) + request.generate
    environment = dict(os.environ)
    environment |= {f"TENSORTUI_RECORD_{key}": str(v) for key, v in options.items() if v}
    # After the user's, since a sanitiser must come first.
    environment["LD_PRELOAD"] = f"{os.environ.get('LD_PRELOAD', '')} {_library(scratch)}".strip()
    return environment


def _library(scratch: Path) -> Path:
    """In the scratch folder, since LD_PRELOAD cannot spell a path with a space or a colon."""
    library = scratch / "recorder.so"
    if {" ", ":"} & set(str(library)):
        raise UsageError(f"LD_PRELOAD cannot name {library}; set TMPDIR to a path without ' ', ':'")
    if (built := find_spec(f"{__package__}._ggml_preload")) and built.origin:
        library.symlink_to(built.origin)
        return library
    source = str(Path(__file__).with_name("ggml_preload.c"))
    compiler = shlex.split(os.environ.get("CC") or "cc")
    command = [*compiler, "-O1", "-shared", "-fPIC", "-pthread", f"-o{library}", source, "-ldl"]
    with suppress(OSError):
        subprocess.run(command, capture_output=True, check=False)
    if not library.exists():
        raise UsageError(
            "the recorder of ggml programs is a small C library, and no working C compiler was "
            f"found to build it. Install one, such as gcc, or name it in CC; or {_BY_HEADER}"
        )
    return library


def _refusal(folder: Path, left: dict[str, bytes]) -> TensortuiError | None:
    """Why the recorder stopped the program, if it did."""
    if "no-room" in left:
        return no_room(folder, float(left["no-room"] or 0))
    if "disk-full" in left:
        return no_room(folder)
    if "unwritable" in left:
        return WriteError(str(folder), "cannot write dumps there")
    if "sequences" in left:
        return UsageError(
            "the positions start again at 0 within one batch. Unless that is the bug, the program "
            "runs several sequences at once, and check follows one. For llama-perplexity, give -b "
            "the value of -c"
        )
    if "unknown-ggml" in left:
        return UsageError(
            f"this ggml is not one that the recorder knows: its {left['unknown-ggml'].decode()} "
            f"differs or is missing. Update ggml, or {_BY_HEADER}"
        )
    return None


def _end_last_line(journal: Path) -> None:
    """A crash may have cut it off, and what we append would then be damaged too."""
    with suppress(FileNotFoundError):
        os.truncate(journal, journal.read_bytes().rfind(b"\n") + 1)


def _token_ids(journal: Path) -> tuple[Tokens, ...]:
    lines = (line for line in journal.read_bytes().splitlines() if line.startswith(b'{"tokens'))
    return tuple(tuple(json.loads(line)["tokens"]) for line in lines)


def _prompt(log: bytes, fed: Tokens, request: Request) -> Prompt | None:
    """Of the texts that llama.cpp cut into tokens, the one that the run began with."""
    found, at = [], 0
    with suppress(struct.error):  # the log ends
        while True:
            length, count, adds, parses = struct.unpack_from("4i", log, at)
            text, *ids = struct.unpack_from(f"={length}s{count}i", log, at + 16)
            at += 16 + length + 4 * count
            prompt = Prompt(text.decode(errors="replace"), tuple(ids), bool(adds), bool(parses))
            began = fed and fed[:count] == prompt.ids[: len(fed)]
            if prompt.text == request.text if request.fed else began:
                found.append(prompt)
    return max(found, key=lambda prompt: len(prompt.ids), default=None)


def _precision(ggml_type: str) -> str:
    if ggml_type in ("f16", "bf16"):
        return ggml_type
    if ggml_type.startswith("q8"):
        return "q8"
    return "f32" if ggml_type[1:].isdigit() else "q4"  # f64 and the integers are exact
