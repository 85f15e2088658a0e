"""The command that opens a failed assertion in the explorer. Arrays in memory are saved for it."""

import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from tensortui.api.options import Options
from tensortui.core.dump import Dump
from tensortui.core.errors import TensortuiError
from tensortui.core.progress import SILENT
from tensortui.core.settings import as_globs
from tensortui.export.excerpts import worst_element
from tensortui.judge.outcome import Outcome
from tensortui.recording.folder import Folder, file_name
from tensortui.render.shell import command_line

_WHOLE_RUN = 16 << 20  # bytes; of a larger side, only the failing tensor is saved
_INSTEAD = "to look closer, call tensortui.explore with the same arguments"


class _Budget:
    """A test suite with thousands of failures must not fill the disk."""

    left = 512 << 20  # bytes, for this process
    least = 1 << 20  # that each failure counts for


def how_to_open(
    given: Sequence[object], dumps: Sequence[Dump], outcome: Outcome, options: Options
) -> list[str]:
    """`given` are the caller's two sides, and `dumps` what was made of them."""
    first = outcome.first_divergence
    if first is None:
        return []
    try:
        folder, arguments = _Scratch(), []
        for label, side, dump, name in zip(("ref", "test"), given, dumps, first, strict=True):
            arguments.append(_path(side) if _is_path(side) else folder.side(label, dump, name))
        arguments += _flags(options, given[0], outcome, folder)
    except (OSError, TensortuiError):
        return [_INSTEAD]
    at = int(first.ref is None)
    if (name := first[at]) and name in dumps[at] and not dumps[at].single:
        arguments.append(f"--tensor={name if _is_path(given[at]) else file_name(name)}")
    judged = outcome.first
    if judged and judged.pair.names == first and judged.metrics and judged.aligned.ref.ndim:
        arguments.append(f"--at={','.join(map(str, worst_element(judged, SILENT)))}")
    return ["open it in the explorer:", f"  {command_line(arguments)}"]


class _Scratch:
    """A temporary folder that outlives the process. It is made when it is first needed."""

    def __init__(self) -> None:
        self._path: Path | None = None

    def place(self, name: str, size: int) -> Path:
        size = max(size, _Budget.least)
        if size > _Budget.left:
            raise OSError("too much has been saved")
        _Budget.left -= size
        self._path = self._path or Path(tempfile.mkdtemp(prefix="tensortui-failed-"))
        return self._path / name

    def side(self, label: str, dump: Dump, failing: str | None) -> str:
        sizes = {name: t.size * t.source.dtype.itemsize for name, t in dump.tensors.items()}
        if sum(sizes.values()) > _WHOLE_RUN:
            sizes = {name: size for name, size in sizes.items() if name == failing}
        folder = Folder(self.place(label, sum(sizes.values())), "save")
        files = [folder.write(name, np.asarray(dump[name])) for name in sizes]
        return str(files[0] if dump.single and files else folder.path)


def _flags(options: Options, ref: object, outcome: Outcome, folder: _Scratch) -> Iterator[str]:
    for key, value in options.items():
        flag = f"--{key.replace('_', '-')}"
        if value is None or value is False:
            continue
        if value is True:
            yield flag
        elif key in ("include", "exclude"):
            yield from (f"{flag}={glob}" for glob in as_globs(getattr(outcome.settings, key)))
        elif key in ("precision", "raw", "rtol", "atol"):
            yield f"{flag}={value}"
        elif _is_path(value):
            yield f"{flag}={_path(value)}"
        elif key == "mask" and (kept := outcome.settings.kept) is not None:
            np.save(path := folder.place("mask.npy", kept.size), kept)
            yield f"{flag}={path}"
        elif key == "baseline" and outcome.baseline:
            named = str if _is_path(ref) else file_name
            pairs = [p._replace(ref=named(p.ref))._asdict() for p in outcome.baseline.pairs]
            report = json.dumps({"pairs": pairs, "replay": outcome.baseline.replayed})
            (path := folder.place("baseline.json", 0)).write_text(report)
            yield f"{flag}={path}"


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _path(value: object) -> str:
    """A test may have changed the working directory."""
    path = str(os.fspath(value)) if isinstance(value, os.PathLike) else str(value)
    return os.path.abspath(path) if os.path.exists(path) else path
