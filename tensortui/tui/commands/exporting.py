"""The block, the slice or the tensor, to a file or the clipboard."""

import os
from typing import TYPE_CHECKING

from tensortui.core.boxes import shape_text
from tensortui.core.errors import TensortuiError, UsageError
from tensortui.core.tensor import Tensor
from tensortui.core.text import counted
from tensortui.render.spans import DOUBT, GOOD
from tensortui.tui.commands.seeking import why_unmarked
from tensortui.tui.scene import Scene
from tensortui.tui.state import Prompt

if TYPE_CHECKING:
    from tensortui.tui.session import Session

# `tensortui.export` is imported on use: it would slow the first screen.


def ask_file(session: "Session") -> None:
    from tensortui.export.paths import suggested_name

    scene, place = session.scene, session.scene.place
    tensor = _chosen(scene)
    what = "block" if place.block is not None else "slice" if place.is_sliced else "tensor"
    prompt = Prompt(
        f"Export the {shape_text(tensor.shape)} {what} to",
        lambda session, path: _export(session, scene, os.path.expanduser(path.strip()), False),
        suggested_name(tensor.name, ".npy"),
        ".npy .bin .csv .json .txt .mlir; .npz has both sides",
    )
    session.view = session.view.asking(prompt)


def copy(session: "Session") -> None:
    from tensortui.export.slices import CLIPBOARD_ELEMENTS, clipboard_text

    place, tensor = session.scene.place, _chosen(session.scene)
    if place.block is None and tensor.size > CLIPBOARD_ELEMENTS:
        raise UsageError(f"{tensor.size:,} elements are too many to copy; v selects a block")

    def send(text: str) -> None:
        session.app.copy_to_clipboard(text)
        session.say(f"sent {counted(tensor.size, 'value')} to the terminal's clipboard", GOOD)

    session.jobs.start("seek", lambda _: clipboard_text(tensor), send)


def _chosen(scene: Scene) -> Tensor:
    if scene.subject is None:
        raise UsageError("there are no values here")
    return scene.place.chosen(scene.subject.tensor)


def _both_sides(scene: Scene) -> list[Tensor]:
    from tensortui.export.derived import pair_tensors

    subject = scene.subject
    if subject is None or len(subject.sides) == 1:
        return [_chosen(scene)]
    if subject.search is None:
        raise UsageError(why_unmarked(scene))
    return [scene.place.chosen(tensor) for tensor in pair_tensors(subject.search)]


def _export(session: "Session", scene: Scene, path: str, force: bool) -> None:
    from tensortui.export.atomic import AlreadyExists
    from tensortui.export.paths import input_files
    from tensortui.export.slices import ARCHIVE, export, extension_of

    if "export" in session.jobs.running:
        raise UsageError("the last export is still being written")
    tensors = _both_sides(scene) if extension_of(path) == ARCHIVE else [_chosen(scene)]
    inputs = input_files(session.wishes.settings, *scene.snapshot.dumps.values())
    inputs += filter(None, [session.request.config])

    def done(warnings: list[str]) -> None:
        session.say("; ".join([f"wrote {path}", *warnings]), DOUBT if warnings else GOOD)

    def confirmed(session: "Session", answer: str) -> None:
        if answer in ("y", "Y"):
            _export(session, scene, path, force=True)
        else:
            session.say("nothing was written")

    def failed(error: TensortuiError) -> None:
        if isinstance(error, AlreadyExists):
            prompt = Prompt(f"{path} exists. Replace it? y/n", confirmed, one_key=True)
            session.view = session.view.asking(prompt)
        else:
            session.complain(error)

    session.jobs.start(
        "export",
        lambda job: export(tensors, path, force=force, inputs=inputs, progress=job),
        done,
        failed,
    )
