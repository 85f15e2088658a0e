"""Choosing a tensor."""

from dataclasses import replace

from tensortui.core.errors import UsageError
from tensortui.core.ops import input_names
from tensortui.render.geometry import clamped
from tensortui.render.outline import Entry, Group
from tensortui.tui.scene import Scene
from tensortui.tui.state import Pane, Prompt, View


def selecting(scene: Scene, entry: Entry) -> View:
    """The cursor and the axes stay for a tensor of the same shape; a slice and a block do not."""
    view, around = scene.view, {group.key for group in scene.snapshot.outline.parents[entry]}
    folds = view.folds - {(key, False) for key in around}
    view = replace(view, selected=entry.key, group=None, folds=folds, following=False)
    if entry is scene.entry:
        return view
    place = view.place
    place = place and (place.sliced(None) if place.is_sliced else replace(place, anchor=None))
    return replace(view, place=place, corrected=False)


def next_tensor(scene: Scene, step: int) -> View:
    entries, sieve = scene.snapshot.outline.entries, scene.sieve
    if scene.entry is None:
        return scene.view
    ahead = entries[entries.index(scene.entry) :: step][1:]
    found = next((entry for entry in ahead if entry.sides and sieve.keeps(entry)), None)
    if found is None:
        return scene.view.saying(f"this is the {'last' if step > 0 else 'first'} tensor")
    return selecting(scene, found)


def first_divergence(scene: Scene) -> View:
    snapshot = scene.snapshot
    if snapshot.first:
        return _revealing(scene, snapshot.first)
    if "load" in scene.jobs.running:
        return replace(scene.view, following=True).refusing("none so far; it is shown when found")
    return scene.view.saying(snapshot.answer or "there is no other side to compare with")


def _revealing(scene: Scene, entry: Entry) -> View:
    view = selecting(scene, entry)
    return view if scene.sieve.keeps(entry) else replace(view, filter="", only_differing=False)


def on_row(scene: Scene, number: int) -> View:
    rows = scene.rows.rows
    if not rows:
        return scene.view
    # The groups that are open only for the selected tensor stay open, or rows would jump.
    parents = scene.snapshot.outline.parents[scene.entry] if scene.entry else ()
    folds = {group.key: True for group in parents} | dict(scene.view.folds)
    view = replace(scene.view, folds=frozenset(folds.items()), following=False)
    node = rows[clamped(number, len(rows))].node
    if isinstance(node, Group):
        return replace(view, group=node.key)
    return selecting(replace(scene, view=view), node)


def down(scene: Scene, count: int) -> View:
    return on_row(scene, 0 if scene.row is None else scene.row + count)


def folded(scene: Scene, is_open: bool | None = None) -> View:
    """Open, close or toggle the group under the cursor. A tensor has its pane or its group."""
    if scene.row is None:
        return scene.view
    node, _, was_open = scene.rows.rows[scene.row]
    if isinstance(node, Group) and is_open != was_open:
        folds = dict(scene.view.folds) | {node.key: not was_open}
        return replace(scene.view, group=node.key, folds=frozenset(folds.items()), following=False)
    if is_open is False:
        parents = scene.snapshot.outline.parents[
            node if isinstance(node, Entry) else node.entries[0]
        ]
        above = parents[: scene.rows.rows[scene.row].depth]
        return on_row(scene, scene.rows.numbers[above[-1].key]) if above else scene.view
    return down(scene, 1) if isinstance(node, Group) else replace(scene.view, focus=Pane.VALUES)


def ask_filter(scene: Scene) -> View:
    def preview(view: View, text: str) -> View:
        return replace(view, filter=text.strip(), folds=frozenset(), group=None)

    def accept(scene: Scene, text: str) -> View:
        return _on_a_match(replace(scene, view=preview(scene.view, text)))

    hint = "part of a name, or a glob; nothing shows all"
    return preview(scene.view, "").asking(Prompt.pure("Filter", accept, hint=hint, preview=preview))


def only_differing(scene: Scene) -> View:
    if scene.snapshot.run is None:
        return scene.view.refusing("there is no other side to compare with")
    wanted = not scene.view.only_differing
    view = replace(scene.view, only_differing=wanted, folds=frozenset(), group=None)
    return _on_a_match(replace(scene, view=view))


def _on_a_match(scene: Scene) -> View:
    sieve = scene.sieve
    if scene.entry is None or sieve.keeps(scene.entry):
        return scene.view
    found = next(filter(sieve.keeps, scene.snapshot.outline.entries), None)
    return selecting(scene, found) if found else scene.view.refusing("no tensor is left to show")


def to_input(scene: Scene) -> View:
    entry, subject = scene.entry, scene.subject
    sides = sorted(entry.sides, key=lambda side: side != subject.side) if entry and subject else []
    side = next((side for side in sides if entry and entry.sides[side].op), None)
    if entry is None or side is None:
        return scene.view.refusing("no op log says what this tensor was made from")
    names = input_names(scene.snapshot.dumps[side], entry.sides[side].name)
    inputs = {name: (side, name) for name in names if name is not None}
    if not inputs:
        return scene.view.refusing("none of its inputs was dumped")

    def go(scene: Scene, name: str) -> View:
        if (found := scene.snapshot.outline.find(inputs.get(name))) is None:
            raise UsageError(f"{name!r} is not among the inputs in the tree")
        view = replace(_revealing(scene, found), trail=(*scene.view.trail, entry.key))
        return view.saying(f"an input of {entry.sides[side].name}; I goes back")

    first, *others = inputs
    if not others:
        return go(scene, first)
    return scene.view.asking(Prompt.pure("Input", go, suggestion=first, choices=tuple(inputs)))


def back(scene: Scene) -> View:
    trail = scene.view.trail
    entry = scene.snapshot.outline.find(trail[-1] if trail else None)
    view = _revealing(scene, entry) if entry else scene.view.refusing("i has not been used")
    return replace(view, trail=trail[:-1])


def clicked(scene: Scene, number: int) -> View:
    if number not in range(len(scene.rows.rows)):
        return scene.view
    view = on_row(scene, number)
    return folded(replace(scene, view=view)) if view.group else view
