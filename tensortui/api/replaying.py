"""A replay: one pass to pair the model with its port, and one on the port's tensors."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from tensortui.api.sides import open_side, open_sides
from tensortui.core.dump import ORDER_FILE, Dump
from tensortui.core.errors import ReadError, UsageError
from tensortui.core.precision import PRECISION
from tensortui.core.progress import SILENT
from tensortui.core.replay import Replay
from tensortui.core.settings import Settings
from tensortui.core.tensor import Tensor
from tensortui.formats.replay_entries import BEGUN, entries_of
from tensortui.formats.weight_names import weight_parts
from tensortui.match.handover import (
    Handover,
    better_pairs,
    handovers,
    improved,
    joined_names,
    pairs_by_place,
)
from tensortui.match.plan import Plan
from tensortui.match.steps.planning import plan_runs
from tensortui.recording import hooks
from tensortui.recording.folder import Folder
from tensortui.recording.replay.noise import cache_unit
from tensortui.recording.replay.probing import likes
from tensortui.recording.replay.recorder import Port, Recorder
from tensortui.recording.replay.weights import PortWeights


def record_replay(
    model: Any,
    run: Callable[[], object],
    test: Dump,
    folder: Path,
    settings: Settings,
    weights: str | None,
    modules: Settings,
    cache: bool = False,
) -> None:
    """Calls `run` two to four times. `modules` says which of them are dumped into the folder."""
    hooks.chosen_modules(model, modules)
    settings = replace(settings, baseline=None, trusted=None)  # only the final verdict uses them
    if os.path.exists(test.label) and folder.exists() and folder.samefile(test.label):
        raise UsageError(f"{folder} holds the port's run; the replay needs a folder of its own")
    inner = getattr(model, "_orig_mod", model)  # within torch.compile
    stored = _by_parameter(inner, weights) if weights else {}

    def one_pass(port: Port | None) -> Recorder:
        into = Folder(folder, "capture")
        into.remove_stale()
        if port:
            into.append(BEGUN)
        recorder = Recorder(model, into, port)
        recorder.record(run, modules, cache)
        if not (folder / ORDER_FILE).exists() or not (folder / ORDER_FILE).stat().st_size:
            raise UsageError("`run` did not call the model, so there is nothing to replay")
        return recorder

    def handing(found: dict[str, Handover], plan: Plan) -> Port:
        names = joined_names(plan)
        weights = PortWeights(stored, inner, keep=len(names) > len(set(names.values())))
        forks = plan.generation is not None and plan.generation.fork is not None
        return Port(found, names, weights, cache_unit(test), forks)

    def paired(rules: dict[str, str]) -> Plan:
        ruled = replace(settings, pairs={**rules, **settings.pairs})
        ours, theirs, ruled = open_sides(folder, test, ruled)
        return plan_runs(replace(ours, replay=so_far), theirs, ruled, SILENT)

    def corrected(plan: Plan, by_place: dict[str, str]) -> tuple[Plan, dict[str, Handover]]:
        found = handovers(plan)
        rules = better_pairs(plan, found, probed)
        rules = {a: b for a, b in by_place.items() if b not in rules.values()} | rules
        rules = {a: b for a, b in rules.items() if not settings.leaves_unpaired(a, b)}
        sure = {(name, handover.test) for name, handover in found.items() if handover.sure}
        if rules.items() <= sure:
            return plan, found
        return (plan := paired(rules)), handovers(plan)

    so_far: Replay | None = None
    recorder = one_pass(None)
    plan = paired({})
    logits = plan.generation and plan.generation.logits
    choices = logits.choices if logits else []
    tie = plan.generation and plan.generation.near_tie
    if stored and 2 * len(plan.pairs) < len(recorder.trace.operations):
        # In a sparse dump few neighbours vouch for a pair, and the noise of quantised weights
        # is larger than what tells one residual sum from the next. So it is paired without that.
        one_pass(handing({}, plan))
        plan = paired({})
    probed = list(likes(recorder.calls, joined_names(plan), *plan.runs))
    plan, found = corrected(plan, {})

    # A wrong pair would spoil all that follows it, so this pass is handed only the sure ones.
    handed = {name: handover for name, handover in found.items() if handover.sure}
    recorder, names = one_pass(handing(handed, plan)), joined_names(plan)
    floor = PRECISION[open_sides(folder, test, settings)[2].precision].floor
    needless = {name for name, (error, _) in recorder.after.items() if error <= floor}

    # Without the noise and the faults from upstream, a tensor may find a partner, or a better one.
    so_far = Replay((), {name: point for name, (_, point) in recorder.points.items()})
    plan = paired({})
    plan, anew = corrected(plan, pairs_by_place(plan, handed, recorder.missed(floor)))
    better = {
        name: new
        for name, new in improved(found, anew).items()
        if new.sure or names.get(name, name) not in needless
    }
    if any(name not in handed or handed[name][:2] != new[:2] for name, new in better.items()):
        recorder = one_pass(handing(better, plan))
    for entry in entries_of(
        recorder.trace.operations, recorder.points, choices, tie.position if tie else None
    ):
        recorder.folder.append(entry)


def _by_parameter(model: Any, path: str) -> dict[str, list[Tensor]]:
    """The port's weights, under the names of the reference's."""
    port = open_side(path, "", Settings())
    if port.problems and not port:
        raise ReadError(*port.problems[0])
    own = dict(model.named_parameters(remove_duplicate=False))
    found = weight_parts(own, port)
    tied = {id(own[name]): parts for name, parts in found.items()}
    return {name: found.get(name) or tied[id(p)] for name, p in own.items() if id(p) in tied}
