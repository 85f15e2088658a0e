"""The block, the slice or the tensor to a file or the clipboard, and a bundle to hand over."""

import os
from collections.abc import Callable
from dataclasses import replace

from tensortui.core.boxes import shape_text, whole
from tensortui.core.errors import TensortuiError, UsageError
from tensortui.core.progress import Progress
from tensortui.core.tensor import Tensor
from tensortui.core.text import counted
from tensortui.core.views import select
from tensortui.explain.analysis import Analysis
from tensortui.render.spans import DOUBT, GOOD
from tensortui.render.tree_rows import judged_of
from tensortui.tui.commands.leaving import leave
from tensortui.tui.commands.seeking import why_unmarked
from tensortui.tui.prompt import Prompt
from tensortui.tui.scene import Scene
from tensortui.tui.session import Session

# `tensortui.export` is imported on use: it would slow the first screen.


def ask_file(session: Session) -> None:
    scene, viewport = session.scene, session.scene.viewport
    what = "block" if viewport.block is not None else "slice" if viewport.is_sliced else "tensor"
    prompt = Prompt(
        f"Export the {shape_text(_chosen(scene).shape)} {what} to",
        lambda path: _export(session, scene, os.path.expanduser(path.strip()), force=False),
        _suggested_file(scene),
        ".npy .bin .csv .json .txt .mlir; .npz has both sides",
    )
    session.state = replace(session.state, to_mismatch=False)
    session.ask(prompt)


def _suggested_file(scene: Scene) -> str:
    """`ffn_out-1_ggml_0_1-3_all.npy` for the slice `[0, 1:3, :]` of the side `ggml`."""
    from tensortui.export.paths import suggested_name

    def part(key: int | range, extent: int) -> str:
        if isinstance(key, int) or len(key) == 1:
            return str(key if isinstance(key, int) else key[0])
        step = f"by{key.step}" * (key.step != 1)
        return "all" if key == range(extent) else f"{key.start}-{max(0, key.stop)}{step}"

    assert scene.subject
    subject, chosen, shape = scene.subject, scene.viewport.chosen, scene.viewport.shape
    words = [scene.names[subject.side]] * scene.comparing
    words += ["corrected"] * (subject.corrected and subject.side == "test")
    if chosen != whole(shape):
        words += map(part, (key for key in chosen if key is not None), shape)
    names = [subject.tensor.name, *["_".join(words)] * bool(words)]
    return "_".join(map(suggested_name, names)) + ".npy"


def copy(session: Session) -> None:
    from tensortui.export.slices import CLIPBOARD_ELEMENTS, clipboard_text

    tensor = _chosen(session.scene)
    if session.scene.viewport.block is None and tensor.size > CLIPBOARD_ELEMENTS:
        raise UsageError(f"{tensor.size:,} elements are too many to copy; v selects a block")

    def send(text: str) -> None:
        session.display.copy_to_clipboard(text)
        session.say(f"sent {counted(tensor.size, 'value')} to the terminal's clipboard", GOOD)

    session.jobs.start("seek", lambda _: clipboard_text(tensor), send)


def _chosen(scene: Scene, tensor: Tensor | None = None) -> Tensor:
    if scene.subject is None:
        raise UsageError("there are no values here")
    tensor, chosen = tensor or scene.subject.tensor, scene.viewport.chosen
    return tensor if chosen == whole(tensor.shape) else select(tensor, chosen)


def _both_sides(scene: Scene) -> list[Tensor]:
    from tensortui.export.derived import pair_tensors

    subject = scene.subject
    if subject is None or len(subject.sides) == 1:
        return [_chosen(scene)]
    if subject.search is None:
        raise UsageError(why_unmarked(scene))
    return [_chosen(scene, tensor) for tensor in pair_tensors(subject.search)]


def _export(session: Session, scene: Scene, path: str, force: bool) -> None:
    from tensortui.export.atomic import AlreadyExists
    from tensortui.export.paths import input_files
    from tensortui.export.slices import ARCHIVE, export, extension_of

    tensors = _both_sides(scene) if extension_of(path) == ARCHIVE else [_chosen(scene)]
    inputs = input_files(session.settings, *scene.snapshot.dumps.values())
    inputs += filter(None, [session.request.config])

    def confirmed(key: str) -> None:
        if key in ("y", "Y"):
            _export(session, scene, path, force=True)
        else:
            session.say("nothing was written")

    def failed(error: TensortuiError) -> None:
        if isinstance(error, AlreadyExists):
            session.ask(Prompt(f"{path} exists. Replace it? y/n", confirmed, one_key=True))
        else:
            session.complain(error)

    def work(progress: Progress) -> list[str]:
        return export(tensors, path, force=force, inputs=inputs, progress=progress)

    _write(session, work, f"wrote {path}", failed)


def ask_bundle(session: Session) -> None:
    """Of the current pair, or else of the first divergence."""
    from tensortui.api.bundle import write_bundle
    from tensortui.export.paths import suggested_name

    scene, outcome = session.scene, session.snapshot.outcome
    if not scene.comparing:
        raise UsageError("there is no other side to compare with")
    if not (outcome and outcome.finished):
        raise UsageError("a bundle holds the report, so it must wait for the comparison")
    if not (first := outcome.first_divergence):
        raise UsageError("nothing diverges, so there is nothing to put in a bundle")
    current = judged_of(scene.entry, outcome)
    judged = current if current and current.differs else None
    name = judged.pair.test.name if judged else first.test or first.ref or ""

    def accept(typed: str) -> None:
        path = os.path.expanduser(typed.strip())

        def work(progress: Progress) -> list[str]:
            write_bundle(Analysis(outcome, progress=progress), path, judged, progress)
            return []

        _write(session, work, f"wrote {path}; see its README.md", session.complain)

    hint = "a new folder, for both sides, the report and the commands"
    session.ask(Prompt(f"Bundle {name} in", accept, f"bundle-{suggested_name(name)}", hint))


def _write(
    session: Session,
    work: Callable[[Progress], list[str]],
    success: str,
    failed: Callable[[TensortuiError], object],
) -> None:
    """`work` gives warnings. A user who has pressed `q` stays to read those, or a failure."""
    if "export" in session.jobs.running:
        raise UsageError("the last export is still being written")

    def done(warnings: list[str]) -> None:
        session.say("; ".join([success, *warnings]), DOUBT if warnings else GOOD)
        if session.quitting and not warnings:
            leave(session)

    session.quitting = False
    session.jobs.start("export", work, done, failed)
