"""From what the user gave to dumps and settings: the steps that every entry point shares."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from tensortui.core.arrays import from_array
from tensortui.core.dump import Dump
from tensortui.core.errors import UsageError
from tensortui.core.names import Namer
from tensortui.core.progress import SILENT, Progress
from tensortui.core.settings import Settings, as_globs
from tensortui.formats.order_file import with_given_order
from tensortui.formats.scan import open_dump
from tensortui.formats.sides import reconciled
from tensortui.formats.vocabulary import read_vocabulary


def make_settings(config: str | os.PathLike[str] | None = None, **given: Any) -> Settings:
    """The config file's settings, overridden by each of `given` that is not None."""
    settings = Settings()
    if config is not None:
        from tensortui.formats.config import read_config

        settings = read_config(os.fspath(config))
    given = {key: value for key, value in given.items() if value is not None}
    for key in given.keys() & {"include", "exclude"}:
        given[key] = as_globs(given[key])
    for key in given.keys() & {"order", "tokenizer"}:
        given[key] = os.fspath(given[key])
    if "precision" in given or given.get(
        "kernel"
    ):  # or the file's tolerance would silently outrank the flag
        settings = replace(settings, rtol=None, atol=None)
    return replace(settings, **given)


def open_side(side: object, label: str, settings: Settings, progress: Progress = SILENT) -> Dump:
    """A path, an array, a PyTorch tensor or a nest of them; `label` is for those in memory."""
    if isinstance(side, Dump):
        return side
    if isinstance(side, str | os.PathLike):
        return open_dump(os.fspath(side), settings, progress)
    if not _is_collection(side):
        return Dump(label, {"tensor": from_array("tensor", side)}, single=True)
    namer = Namer()
    tensors = [from_array(namer.unique(name), value) for name, value in _leaves(side, "")]
    return with_given_order(Dump(label, {t.name: t for t in tensors}), settings.order)


def _is_collection(value: object) -> bool:
    """A list of arrays is several tensors, as a model returns them; a list of numbers is one."""
    if isinstance(value, list | tuple):
        return any(getattr(part, "ndim", 0) or _is_collection(part) for part in value)
    return isinstance(value, Mapping)


def _leaves(collection: Any, prefix: str) -> Iterator[tuple[str, object]]:
    parts = collection.items() if isinstance(collection, Mapping) else enumerate(collection)
    for key, value in parts:
        if _is_collection(value):
            yield from _leaves(value, f"{prefix}{key}.")
        elif value is not None:
            yield f"{prefix}{key}", value


def open_sides(
    ref: object, test: object, settings: Settings, progress: Progress = SILENT
) -> tuple[Dump, Dump, Settings]:
    """Both dumps, and the settings to compare them with."""
    if all(isinstance(side, str) and side == "-" for side in (ref, test)):
        raise UsageError("standard input can be only one of the sides; use <(...) for the other")
    ref_dump = open_side(ref, "ref", settings, progress)
    test_dump = open_side(test, "test", settings, progress)
    if settings.tokenizer:
        vocabulary = read_vocabulary(settings.tokenizer)
        ref_dump = replace(ref_dump, vocabulary=lambda: vocabulary)
    return reconciled(ref_dump, test_dump, settings)
