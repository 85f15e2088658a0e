"""From what the user gave to dumps and settings: the steps that every entry point shares."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from tensortui.core.arrays import from_array
from tensortui.core.dump import Dump
from tensortui.core.errors import ReadError, UsageError
from tensortui.core.names import Namer
from tensortui.core.progress import SILENT, Progress
from tensortui.core.settings import Settings
from tensortui.formats.scan import open_dump
from tensortui.formats.sides import reconciled


def make_settings(config: str | os.PathLike[str] | None = None, **given: Any) -> Settings:
    """The config file's settings, overridden by each of `given` that is not None."""
    settings = Settings()
    if config is not None:
        from tensortui.formats.config import read_config

        settings = read_config(os.fspath(config))
    given = {key: value for key, value in given.items() if value is not None}
    for key in given.keys() & {"include", "exclude"}:
        given[key] = (given[key],) if isinstance(given[key], str) else tuple(given[key])
    if "order" in given:
        given["order"] = os.fspath(given["order"])
    if "precision" in given:  # or the file's tolerance would silently outrank the flag
        settings = replace(settings, rtol=None, atol=None)
    return replace(settings, **given)


def open_side(side: object, label: str, settings: Settings, progress: Progress = SILENT) -> Dump:
    """A path, an array, a PyTorch tensor or a mapping of arrays; `label` is for those in memory."""
    if isinstance(side, Dump):
        return side
    if isinstance(side, str | os.PathLike):
        try:
            return open_dump(os.fspath(side), settings, progress)
        except ReadError as error:  # of the order file: a dump's own become its problems
            raise UsageError(str(error)) from None
    if not isinstance(side, Mapping):
        return Dump(label, {"tensor": from_array("tensor", side)}, single=True)
    namer = Namer()
    tensors = [from_array(namer.unique(name), value) for name, value in _leaves(side, "")]
    return Dump(label, {tensor.name: tensor for tensor in tensors})


def _leaves(mapping: Mapping[object, object], prefix: str) -> Iterator[tuple[str, object]]:
    for key, value in mapping.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        elif value is not None:
            yield f"{prefix}{key}", value


def open_sides(
    ref: object, test: object, settings: Settings, progress: Progress = SILENT
) -> tuple[Dump, Dump, Settings]:
    """Both dumps, and the settings to compare them with."""
    ref_dump = open_side(ref, "ref", settings, progress)
    test_dump = open_side(test, "test", settings, progress)
    return reconciled(ref_dump, test_dump, settings)
