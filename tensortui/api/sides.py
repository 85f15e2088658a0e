"""From what the user gave to dumps and settings: the steps that every entry point shares."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tensortui.core.arrays import from_array
from tensortui.core.baseline import Baseline, TrustedRun
from tensortui.core.dtypes import Mask, widen
from tensortui.core.dump import Dump
from tensortui.core.errors import ReadError, UsageError
from tensortui.core.names import Namer
from tensortui.core.progress import SILENT, Progress
from tensortui.core.settings import Settings, as_globs
from tensortui.core.tensor import Tensor
from tensortui.core.text import counted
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
    if not isinstance(given.get("mask", ""), str | os.PathLike):
        given["kept"] = _kept(from_array("mask", given.pop("mask")), "the mask")
        settings = replace(settings, mask=None)
    if not isinstance(given.get("baseline", ""), str | os.PathLike):
        given["trusted"] = _trusted(given.pop("baseline"), settings)
        settings = replace(settings, baseline=None)
    for key in given.keys() & {"include", "exclude"}:
        given[key] = as_globs(given[key])
    for key in given.keys() & {"order", "tokenizer", "baseline", "mask"}:
        given[key] = os.fspath(given[key])
    if given.get("kernel") or given.keys() & {"precision", "baseline", "trusted"}:
        settings = replace(settings, rtol=None, atol=None)  # or the file's would outrank the flag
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


def relabelled(dump: Dump, label: str) -> Dump:
    """A report must not name a folder that is gone by the time it is read."""
    return replace(
        dump,
        label=label,
        notes=tuple(note.replace(dump.label, label) for note in dump.notes),
        problems=tuple(p._replace(path=p.path.replace(dump.label, label)) for p in dump.problems),
    )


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
    if ref_dump.stamps and os.path.realpath(ref_dump.label) == os.path.realpath(test_dump.label):
        note = f"both sides are {ref_dump.label}, so nothing can differ"
        test_dump = replace(test_dump, notes=(note, *test_dump.notes))
    if settings.tokenizer:
        vocabulary = read_vocabulary(settings.tokenizer)
        ref_dump = replace(ref_dump, vocabulary=lambda: vocabulary)
    settings = with_files_read(settings, progress)
    if (baseline := settings.trusted) and baseline.replayed != (ref_dump.replay is not None):
        how = (
            "is of a replay, and this is none" if baseline.replayed else "is no report of a replay"
        )
        raise UsageError(f"{baseline.label} {how}, so their errors cannot be compared")
    if baseline and baseline.run:
        ours, theirs, own = reconciled(ref_dump, baseline.run.test, settings)
        run = TrustedRun(ours, theirs, own.pairs)
        settings = replace(settings, trusted=replace(baseline, run=run))
    return reconciled(ref_dump, test_dump, settings)


def with_files_read(settings: Settings, progress: Progress = SILENT) -> Settings:
    """The settings, with the files that `baseline` and `mask` name loaded into them."""
    if settings.baseline is not None and settings.trusted is None:
        settings = replace(settings, trusted=_trusted(settings.baseline, settings, progress))
    if settings.mask is not None and settings.kept is None:
        settings = replace(settings, kept=_kept(_mask_in(settings.mask), settings.mask))
    return settings


def _trusted(given: object, settings: Settings, progress: Progress = SILENT) -> Baseline:
    from tensortui.api.report import Report  # these would slow every start
    from tensortui.formats.saved_report import baseline_of, read_report

    if isinstance(given, Report):
        return baseline_of("the baseline", [vars(pair) for pair in given.pairs], bool(given.replay))
    if isinstance(given, str) and (saved := read_report(given)):
        return saved
    dump = open_side(given, "the baseline", settings, progress)
    if not dump:
        raise UsageError(str(next(iter(dump.problems), f"{dump.label}: holds no tensors")))
    return Baseline(dump.label, run=TrustedRun(dump, dump, {}))  # the reference comes later


def _mask_in(path: str) -> Tensor:
    """A file of a model's inputs may hold more than the mask."""
    dump = open_dump(path, Settings())
    names = list(dump) if len(dump) == 1 else [name for name in dump if "mask" in name.lower()]
    if dump.problems:
        raise ReadError(*dump.problems[0])
    if len(names) != 1:
        raise ReadError(path, f"holds {counted(len(dump), 'tensor')}; a mask is one array")
    return dump[names[0]]


def _kept(mask: Tensor, label: str) -> Mask:
    values = widen(np.asarray(mask)).squeeze()
    if not (values >= 0).all():
        raise UsageError(f"{label} has negative values or NaN; for an additive one, give mask == 0")
    if not (values.ndim and values.any()):
        raise UsageError(f"{label} must be an array that is 0 at the padding, and only there")
    return np.asarray(values != 0)
