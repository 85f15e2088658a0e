"""Choosing a tensor."""

from dataclasses import replace

from tensortui.core.errors import UsageError
from tensortui.core.ops import input_names
from tensortui.render.geometry import clamped
from tensortui.render.outline import Group, TreeEntry
from tensortui.render.tree_rows import TreeFilter, judged_of, lone_fault
from tensortui.tui.navigation import selecting
from tensortui.tui.prompt import Prompt
from tensortui.tui.scene import Scene
from tensortui.tui.session import Session
from tensortui.tui.state import Pane, State


def next_tensor(scene: Scene, step: int) -> State:
    entries, tree_filter = scene.outline.entries, scene.tree_filter
    if scene.entry is None:
        return scene.state
    ahead = entries[entries.index(scene.entry) :: step][1:]
    found = next((entry for entry in ahead if entry.sides and tree_filter.keeps(entry)), None)
    if found is None:
        return scene.state.saying(f"this is the {'last' if step > 0 else 'first'} tensor")
    return selecting(scene, found)


def next_layer(scene: Scene, step: int) -> State:
    entry = scene.entry
    if entry is None or not (alike := scene.outline.across_layers(entry)):
        return scene.state.refusing("this tensor is in no layer")
    if (at := alike.index(entry) + step) not in range(len(alike)):
        return scene.state.saying(f"no {'later' if step > 0 else 'earlier'} layer has this tensor")
    return _revealing(scene, alike[at])


def by_files(scene: Scene) -> State:
    state, entry, subject = scene.state, scene.entry, scene.subject
    selected = (subject.side, entry.sides[subject.side].name) if entry and subject else None
    selected = (entry and entry.joined_as) or selected
    return replace(
        state, by_files=not state.by_files, selected=selected, group=None, following=False
    )


def first_divergence(scene: Scene) -> State:
    snapshot = scene.snapshot
    if (first := scene.find(snapshot.start)) and first.joined_as:  # one step's file has no pair
        return first_divergence(replace(scene, state=replace(scene.state, by_files=False)))
    if first:
        return replace(_revealing(scene, first), to_mismatch=True, token=None)
    if "load" in scene.jobs.running:
        return replace(scene.state, following=True).refusing("none so far; it is shown when found")
    if problem := next((e for e in scene.outline.entries if e.key[0] == "problems"), None):
        return _revealing(scene, problem)
    return scene.state.saying(snapshot.headline or "there is no other side to compare with")


def next_fault(scene: Scene, step: int) -> State:
    """In the order of the run; after the last comes the first."""
    if scene.state.by_files:
        scene = replace(scene, state=by_files(scene))
    entries, outcome = scene.outline.entries, scene.snapshot.outcome
    origins = set(outcome.one_per_fault if outcome else ())
    faults = [e for e in entries if judged_of(e, outcome) in origins or lone_fault(e, outcome)]
    if not (faults and scene.entry):
        return scene.state.saying("no fault is known")
    at = entries.index(scene.entry)
    around = [*entries[at + 1 :], *entries[:at]][::step]
    found = next((entry for entry in around if entry in faults), faults[0])
    state = replace(_revealing(scene, found), to_mismatch=True, token=None)
    return state.saying(f"fault {faults.index(found) + 1:,} of {len(faults):,}")


def _revealing(scene: Scene, entry: TreeEntry) -> State:
    state = selecting(scene, entry)
    return (
        state if scene.tree_filter.keeps(entry) else replace(state, filter="", only_differing=False)
    )


def on_row(scene: Scene, number: int) -> State:
    rows = scene.rows.rows
    if not rows:
        return scene.state
    # The groups that are open only for the selected tensor stay open, or rows would jump.
    state = replace(scene.state, folds=scene.folds, following=False)
    item = rows[clamped(number, len(rows))].item
    if isinstance(item, Group):
        return replace(state, group=item.key)
    return selecting(replace(scene, state=state), item)


def down(scene: Scene, count: int) -> State:
    return on_row(scene, 0 if scene.row is None else scene.row + count)


def folded(scene: Scene, is_open: bool | None = None) -> State:
    """Open, close or toggle a group. On a tensor, open goes to its values, close to its group."""
    if scene.row is None:
        return scene.state
    item, _, depth, was_open = scene.rows.rows[scene.row]
    if isinstance(item, Group) and is_open != was_open:
        folds = dict(scene.state.folds) | {item.key: not was_open}
        return replace(scene.state, group=item.key, folds=frozenset(folds.items()), following=False)
    if is_open is False:
        parents = scene.outline.parents[item if isinstance(item, TreeEntry) else item.entries[0]]
        above = parents[:depth]
        return on_row(scene, scene.rows.numbers[above[-1].key]) if above else scene.state
    return down(scene, 1) if isinstance(item, Group) else replace(scene.state, focus=Pane.VALUES)


def ask_filter(session: Session) -> None:
    def preview(text: str) -> None:
        session.state = replace(session.state, filter=text.strip(), folds=frozenset(), group=None)

    def accept(text: str) -> None:
        preview(text)
        session.state = _on_a_match(session.scene)

    preview("")
    hint = "part of a name, or a glob; leave it empty for all"
    session.ask(Prompt("Filter", accept, hint=hint, preview=preview))


def only_differing(scene: Scene) -> State:
    if scene.snapshot.comparison is None:
        return scene.state.refusing("there is no other side to compare with")
    wanted = not scene.state.only_differing
    state = replace(scene.state, only_differing=wanted, folds=frozenset(), group=None)
    return _on_a_match(replace(scene, state=state))


def _on_a_match(scene: Scene) -> State:
    tree_filter = scene.tree_filter
    if scene.entry is None or tree_filter.keeps(scene.entry):
        return scene.state
    kept, outcome = list(filter(tree_filter.keeps, scene.outline.entries)), scene.snapshot.outcome
    differing = filter(TreeFilter(differing_in=outcome).keeps, kept)
    found = next(differing, kept[0] if kept else None)
    return selecting(scene, found) if found else scene.state.refusing("no tensor is left to show")


def to_input(session: Session) -> None:
    entry, subject = session.scene.entry, session.scene.subject
    sides = sorted(entry.sides, key=lambda side: side != subject.side) if entry and subject else []
    side = next((side for side in sides if entry and entry.sides[side].op), None)
    if entry is None or side is None:
        raise UsageError("no op log says what this tensor was made from")
    own = entry.sides[side].name
    inputs = [name for name in input_names(session.snapshot.dumps[side], own) if name is not None]
    if not inputs:
        raise UsageError("none of its inputs was dumped")

    def go(name: str) -> None:
        scene = session.scene
        if name not in inputs or (found := scene.outline.find((side, name))) is None:
            raise UsageError(f"{name!r} is not among the inputs in the tree")
        state = replace(_revealing(scene, found), trail=(*scene.state.trail, entry.key))
        session.state = state.saying(f"an input of {own}; I goes back")

    if len(choices := tuple(dict.fromkeys(inputs))) == 1:
        go(*choices)
    else:
        session.ask(Prompt("Input", go, choices[0], choices=choices))


def from_input(scene: Scene) -> State:
    trail = scene.state.trail
    entry = scene.outline.find(trail[-1] if trail else None)
    state = _revealing(scene, entry) if entry else scene.state.refusing("i has not been used")
    return replace(state, trail=trail[:-1])


def clicked(scene: Scene, number: int) -> State:
    if number not in range(len(scene.rows.rows)):
        return scene.state
    state = on_row(scene, number)
    return folded(replace(scene, state=state)) if state.group else state
