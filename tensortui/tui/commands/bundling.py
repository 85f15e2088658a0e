"""A reproduction to hand over, of the current pair or else of the first divergence."""

import os
from typing import TYPE_CHECKING

from tensortui.core.errors import UsageError
from tensortui.core.progress import Progress
from tensortui.render.spans import GOOD
from tensortui.render.tree_rows import judged_of
from tensortui.tui.state import Prompt

if TYPE_CHECKING:
    from tensortui.tui.session import Session


def ask_folder(session: "Session") -> None:
    from tensortui.api.bundle import write_bundle  # these would slow the first screen
    from tensortui.explain.analysis import Analysis
    from tensortui.export.paths import suggested_name

    scene, outcome = session.scene, session.snapshot.outcome
    if not scene.comparing:
        raise UsageError("there is no other side to compare with")
    if not (outcome and outcome.finished):
        raise UsageError("a bundle holds the report, so it must wait for the comparison")
    if not outcome.first_divergence:
        raise UsageError("nothing diverges, so there is nothing to put in a bundle")
    current = scene.entry and judged_of(scene.entry, outcome)
    judged = current if current and current.differs else None
    ref, test = judged.pair.names if judged else outcome.first_divergence
    name = test or ref or ""

    def accept(session: "Session", typed: str) -> None:
        if "export" in session.jobs.running:
            raise UsageError("the last export is still being written")
        path = os.path.expanduser(typed.strip())

        def work(progress: Progress) -> None:
            write_bundle(Analysis(outcome, progress=progress), path, judged, progress)

        session.jobs.start(
            "export", work, lambda _: session.say(f"wrote {path}; see its README.md", GOOD)
        )

    hint = "a new folder, for both sides, the report and the commands"
    prompt = Prompt(f"Bundle {name} in", accept, f"bundle-{suggested_name(name)}", hint)
    session.view = session.view.asking(prompt)
