"""What one side of a comparison tells about how to read the other."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tensortui.core.dtypes import DType, named_dtype, numpy_dtype
from tensortui.core.dump import Dump, Problem
from tensortui.core.settings import Settings, coarsest, name_matches
from tensortui.core.tensor import Tensor
from tensortui.formats.contents import EMPTY_CELLS
from tensortui.formats.headerless import Unproven, bare_values
from tensortui.formats.stray_text import with_wanted_text
from tensortui.formats.weight_names import gguf_names
from tensortui.storage.files import File

_F32 = np.dtype(np.float32)
_HALVES_HINT = "has no header, and two bytes for each value: try --raw f16 or --raw bf16"


def reconciled(ref: Dump, test: Dump, settings: Settings) -> tuple[Dump, Dump, Settings]:
    """Headerless files and prints get a shape, converted weights their pair rules, and
    recorded models their precision."""
    ref, test = with_wanted_text(ref, test), with_wanted_text(test, ref)
    ref, test = _with_adopted(ref, test), _with_adopted(test, ref)
    settings = _as_replayed(ref, with_recorded_precision(ref, test, settings))
    if any(not tensor.source.complete for side in (ref, test) for tensor in side.tensors.values()):
        from tensortui.formats.unsized import with_shapes  # slow to import

        ref, test = with_shapes(ref, test), with_shapes(test, ref)
        ref, test = _with_doubtful_cells(ref, test), _with_doubtful_cells(test, ref)
    settings = replace(settings, pairs=_without_stray_spaces(settings.pairs, ref, test))
    rules = gguf_names(ref, test) or {new: name for name, new in gguf_names(test, ref).items()}
    unruled = {name: new for name, new in rules.items() if name not in settings.pairs}
    return ref, test, replace(settings, pairs={**settings.pairs, **unruled})


def _with_doubtful_cells(dump: Dump, other: Dump) -> Dump:
    """Our export leaves a cell empty where a log has a gap, and pandas where there is a NaN."""
    if not all(t.source.complete or EMPTY_CELLS in t.notes for t in other.values()):
        return dump
    cause = "has empty cells, which may be NaN; from pandas, save with na_rep='nan'"
    found = (Problem(t.path, cause) for t in dump.values() if EMPTY_CELLS in t.notes)
    return replace(dump, problems=(*dump.problems, *found))


def _as_replayed(ref: Dump, settings: Settings) -> Settings:
    """A replay's own pairs and layouts, so that what it handed on is judged however wrong."""
    points = ref.replay.points.items() if ref.replay else ()
    pairs = {name: point.handed for name, point in points if point.handed and not point.sliced}
    pairs = {name: new for name, new in pairs.items() if not settings.leaves_unpaired(name, new)}
    layouts = {name: point.layout for name, point in points if point.layout}
    layouts = {name: layout for name, layout in layouts.items() if name not in settings.layouts}
    return replace(
        settings, pairs={**pairs, **settings.pairs}, layouts={**settings.layouts, **layouts}
    )


def _without_stray_spaces(rules: Mapping[str, str], ref: Dump, test: Dump) -> dict[str, str]:
    """A space around a rule is a slip, unless a name has it: ggml writes ` (view)`."""

    def meant(rule: str, dump: Dump) -> str:
        is_spaced = rule != rule.strip() and any(name_matches(name, rule) for name in dump)
        return rule if is_spaced else rule.strip()

    return {meant(ours, ref): meant(theirs, test) for ours, theirs in rules.items()}


def with_recorded_precision(ref: Dump, test: Dump, settings: Settings) -> Settings:
    if settings.precision == "auto" and test.precision:
        return replace(settings, precision=coarsest([test.precision, ref.precision or "f32"]))
    return settings


def _with_adopted(dump: Dump, other: Dump) -> Dump:
    guessed = {name: t.source for name, t in dump.tensors.items() if isinstance(t.source, Unproven)}
    if not guessed:
        return dump
    proven = {n: t for n, t in other.tensors.items() if not isinstance(t.source, Unproven)}
    by_size = defaultdict(list)
    for candidate in proven.values():
        by_size[candidate.size].append(candidate)
    adopted, hints = {}, []
    for name, source in guessed.items():
        twin = (
            next(iter(proven.values()), None) if dump.single and other.single else proven.get(name)
        )
        if twin is not None:
            tensor = _adopted(dump[name], source, twin)
            if tensor is None and _looks_like_halves(source, twin):
                hints.append(f"{source.file.path} {_HALVES_HINT}")
        else:
            tensor = _adopted_by_size(dump[name], source, by_size)
        if tensor is not None:
            adopted[name] = tensor
    settled = {t.path for t in adopted.values()}
    problems = tuple(problem for problem in dump.problems if problem.path not in settled)
    return replace(
        dump, tensors=dump.tensors | adopted, problems=problems, notes=(*dump.notes, *hints[:1])
    )


def _adopted(tensor: Tensor, source: Unproven, twin: Tensor) -> Tensor | None:
    """Read like its twin, if it holds as many values."""
    if source.has_header and tensor.size == twin.size:  # the header is real; the file's size is off
        return None
    dtypes = [_dtype_of(twin), _F32] if source.known_dtype is None else [source.known_dtype]
    dtype = next((d for d in dtypes if twin.size * d.itemsize == source.file.size), None)
    if dtype is None:
        return None
    if source.known_dtype is None and dtype == _F32 and _holds_small_integers(source.file):
        dtype = numpy_dtype("i32")
    note = f"no header: read as its size and {twin.name} of the other side suggest"
    return bare_values(source.file, tensor.name, dtype, twin.shape, note).tensors[0]


def _adopted_by_size(
    tensor: Tensor, source: Unproven, by_size: dict[int, list[Tensor]]
) -> Tensor | None:
    """Without a twin by name, all the tensors of its size must be of one type and shape."""
    if source.has_header:
        return None
    widths = (1, 2, 4, 8) if source.known_dtype is None else (source.known_dtype.itemsize,)
    twins = {
        (twin.dtype, twin.shape): twin
        for width in widths
        for twin in by_size.get(source.file.size // width, ())
        if source.known_dtype is not None or _dtype_of(twin).itemsize == width
    }
    return _adopted(tensor, source, *twins.values()) if len(twins) == 1 else None


def _looks_like_halves(source: Unproven, twin: Tensor) -> bool:
    """The size cannot tell f16 from bf16, or from half of an f32 tensor."""
    unknown = not source.has_header and source.known_dtype is None
    return unknown and source.file.size == 2 * twin.size


def _dtype_of(tensor: Tensor) -> DType:
    dtype = named_dtype(tensor.dtype)
    return _F32 if dtype is None else dtype


def _holds_small_integers(file: File) -> bool:
    """Token ids, which as f32 would all be denormal. Many dumpers store their twin as f32."""
    words = np.frombuffer(file.read(0, 4096), "<u4")
    return bool(words.any() and (words < 1 << 23).all())
