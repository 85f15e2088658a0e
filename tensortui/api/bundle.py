"""A folder to hand over: a small reproduction, the report, and the commands that reopen it.

Users keep bundles, so the layout holds for every later release: `.npy` files and `order.txt`.
"""

import os
from collections.abc import Iterator
from pathlib import Path

from tensortui.core.arrays import from_array
from tensortui.core.boxes import Index
from tensortui.core.dump import ORDER_FILE, Dump
from tensortui.core.errors import UsageError
from tensortui.core.progress import SILENT, Progress
from tensortui.core.selection import selection_text
from tensortui.core.settings import Settings
from tensortui.explain.analysis import Analysis
from tensortui.export import excerpts, reproduction
from tensortui.export.atomic import new_folder
from tensortui.export.binary import write_npy
from tensortui.export.reproduction import Reproduction
from tensortui.export.values import Values
from tensortui.formats.config import config_text
from tensortui.judge.verdict import Judged
from tensortui.render.markdown import code_block, code_span, markdown_report
from tensortui.render.shell import command_line
from tensortui.render.summary import pair_name

_CONFIG, _ORIGINAL_CONFIG = "config.toml", "original.toml"


def write_bundle(
    analysis: Analysis, path: str, judged: Judged | None = None, progress: Progress = SILENT
) -> None:
    """Bundles `judged`, a pair that differs, or by default the first divergence."""
    outcome, first = analysis.outcome, analysis.outcome.first_divergence
    if judged is None and outcome.first and first == outcome.first.pair.names:
        judged = outcome.first
    if judged:
        worst = excerpts.worst_element(judged, progress)
        found = reproduction.of_pair(outcome, judged, worst, progress)
        view = _original_view(judged, worst)
    elif first:
        found, view = reproduction.of_unpaired(outcome, first), [f"--tensor={first[0] or first[1]}"]
    else:
        raise UsageError("nothing diverges, so there is nothing to put in a bundle")

    original = [_location(outcome.ref), _location(outcome.test), *view]
    texts = {
        _CONFIG: config_text(found.settings, _CONFIG),
        "report.md": markdown_report(analysis),
    }
    if outcome.settings != Settings():
        beside = os.path.join(os.path.realpath(path), _ORIGINAL_CONFIG)
        texts[_ORIGINAL_CONFIG] = config_text(outcome.settings, beside)
        original += ["--config", _ORIGINAL_CONFIG]
    texts["README.md"] = "\n\n".join(_readme(found, original)) + "\n"
    with new_folder(path) as folder:
        for side in "ref", "test":
            _write_side(folder / side, found)
        for name, text in texts.items():
            (folder / name).write_text(text, "utf-8", "replace")


def _write_side(folder: Path, found: Reproduction) -> None:
    arrays = {part.name: getattr(part.excerpt, folder.name) for part in found.parts}
    arrays = {name: array for name, array in arrays.items() if array is not None}
    folder.mkdir()
    for name, array in arrays.items():
        with (folder / f"{name}.npy").open("wb") as file:
            write_npy(file, Values(from_array(name, array), SILENT))
    (folder / ORDER_FILE).write_text("".join(f"{name}\n" for name in arrays), "utf-8")


def _readme(found: Reproduction, original: list[str]) -> Iterator[str]:
    failing, sides = found.parts[-1], ["ref", "test", "--config", _CONFIG]
    view = [f"--tensor={failing.name}", *_at(failing.excerpt.at)]
    yield f"# A reproduction of {code_span(pair_name(*failing.names))}"
    yield "`report.md` covers the whole run. `ref/` and `test/` hold these parts of it:"
    yield code_block(
        f"{part.name}.npy: {pair_name(*part.names)}: {part.excerpt.about}" for part in found.parts
    )
    if found.tuned:
        yield (
            f"Cut out of the run, {' and '.join(map(code_span, found.tuned))} would be judged "
            f"otherwise. A tolerance in `{_CONFIG}` restores the run's verdict."
        )
    yield "From this folder, compare them, or open them at the worst element:"
    yield code_block([command_line(["compare", *sides]), command_line([*sides, *view])], "sh")
    if all(original):
        yield "Open the same place in the original dumps:"
        yield code_block([command_line(original)], "sh")


def _original_view(judged: Judged, worst: Index) -> list[str]:
    """The explorer counts indices in the aligned tensors."""
    aligned, view = judged.aligned, [f"--tensor={judged.pair.ref.name}"]
    if aligned.misfit == "shape" or not aligned.ref.size:
        return view
    if aligned.ref.size > excerpts.ELEMENTS:
        box = excerpts.window(aligned.ref.shape, worst)
        view.append(f"--slice={selection_text(box, aligned.ref.shape).replace(' ', '')}")
    return view + _at(worst)


def _at(index: Index) -> list[str]:
    return [f"--at={','.join(map(str, index))}"] if index else []


def _location(dump: Dump) -> str:
    """Empty for arrays in memory and for a pipe, which cannot be opened again."""
    if "://" in dump.label:
        return dump.label
    lasting = dump.stamps and (os.path.isfile(dump.label) or os.path.isdir(dump.label))
    return os.path.abspath(dump.label) if lasting else ""
