"""What our writers record beside their dumps: steps, token ids, outputs, operations, mishaps.

One JSON object a line, appended as the run goes, so that a crash loses at most the last line.
"""

import json
from collections.abc import Iterator
from typing import Any

from tensortui.core.boxes import checked_shape
from tensortui.core.dump import Dump, Problem
from tensortui.core.errors import FormatError, ReadError
from tensortui.core.ops import Op, Operand
from tensortui.core.settings import PRECISIONS
from tensortui.core.slotted import replace
from tensortui.formats.contents import integers
from tensortui.formats.replay_entries import UNFINISHED, replay_of
from tensortui.formats.vocabulary import with_vocabulary
from tensortui.storage.files import File

_MAX_LINE = 1 << 24  # two million token ids
_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, RecursionError, FormatError)


def with_journal(dump: Dump, file: File) -> Dump:
    """A damaged journal is a problem of the dump, whose tensors stay as they are."""
    try:
        return _annotated(dump, file)
    except ReadError as error:
        cause = error.cause
    except _DAMAGE as error:
        cause = f"damaged, so the run's steps are not known: {str(error)[:100]}"
    return replace(dump, problems=(*dump.problems, Problem(file.path, cause)))


def _annotated(dump: Dump, file: File) -> Dump:
    tokens: list[tuple[int, ...]] = []
    named: dict[str, tuple[int, dict[str, Any]]] = {}
    notes, problems = list(dump.notes), list(dump.problems)
    replayed = []
    saved: dict[str, dict[str, Any]] = {}
    for entry in _entries(file):
        if "name" in entry:  # what precedes the first step, such as an encoder, is part of it
            named[entry["name"]] = max(0, len(tokens) - 1), entry
        elif "step" in entry:
            tokens.append(_token_ids(entry.get("tokens", [])))
        elif "tokens" in entry:  # of a step that began before they were known
            tokens[-1] = _token_ids(entry["tokens"])
        elif entry.get("precision") in PRECISIONS:
            dump = replace(dump, precision=entry["precision"])
        elif "vocabulary" in entry:
            dump = with_vocabulary(dump, str(entry["vocabulary"]))
        elif "replay" in entry:
            replayed.append(entry)
        elif "saved" in entry:
            saved[entry["saved"]] = entry
            dump = replace(dump, unclosed=False) if dump.unclosed else dump  # it was run again
        elif "closed" in entry:
            dump = replace(dump, unclosed=not entry["closed"])
        elif "note" in entry:
            notes.append(f"{dump.label}: {entry['note']}")
        elif "problem" in entry:
            problems.append(Problem(dump.label, str(entry["problem"])))
    if replayed:
        dump = replace(dump, replay=replay_of(replayed))
        problems += [] if dump.replay else [Problem(dump.label, UNFINISHED)]
    tensors = dict(dump.tensors)
    for name, (step, entry) in named.items():
        if name in tensors:
            tensors[name] = replace(
                tensors[name],
                step=step if tokens else None,
                output=entry.get("output") is True,
                op=_op(entry) if "op" in entry else tensors[name].op,
            )
    return replace(
        dump,
        tensors=tensors,
        tokens=tuple(tokens) if any(tokens) else (),
        notes=tuple(notes),
        problems=tuple(problems),
        broke_off=dump.broke_off or _left_over(dump, saved),
        saved_again=tuple(name for name, entry in saved.items() if entry.get("again")),
    )


def _left_over(dump: Dump, saved: dict[str, dict[str, Any]]) -> str | None:
    """`save` overwrites one file at a time, so a rerun that dies leaves older files behind."""
    old = [
        name
        for name, entry in saved.items()
        if name in dump and saved.get(entry["first"], entry)["run"] != entry["run"]
    ]
    if not old:
        return None
    names = f"{old[0]} and {len(old) - 1:,} more are" if old[1:] else f"{old[0]} is"
    cause = "the last one stopped early, or saves less. Remove the folder, and run again"
    return f"{names} left from an earlier run: {cause}"


def _entries(file: File) -> Iterator[dict[str, Any]]:
    stream = file.stream()
    while line := stream.readline(_MAX_LINE):
        if len(line) == _MAX_LINE:
            raise FormatError("a line has over 16 MB")
        if line.endswith(b"\n") and line.strip():  # else the writer was cut off within it
            yield dict(json.loads(line.decode("utf-8-sig", "surrogateescape")).items())


def _token_ids(listed: list[Any]) -> tuple[int, ...]:
    if not all(type(token) is int for token in listed):
        raise FormatError("a token id is no integer")
    return tuple(listed)


def _op(entry: dict[str, Any]) -> Op:
    return Op(str(entry["op"]), tuple(map(_operand, entry["src"])), _operand(entry["dst"]))


def _operand(fields: list[Any]) -> Operand:
    name, dtype, shape = fields
    return Operand(str(name), dtype and str(dtype), checked_shape(integers(shape, "a shape")))
