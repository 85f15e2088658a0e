"""Moving along the tokens of a generation, or the steps of a loop."""

from dataclasses import replace

import numpy as np

from tensortui.render.geometry import clamped
from tensortui.tui.navigation import at_token, selecting
from tensortui.tui.scene import Scene
from tensortui.tui.state import Picture, State


def next_token(scene: Scene, step: int) -> State:
    generation, picture = scene.generation, scene.state.picture
    if generation and picture is Picture.OVERVIEW:
        positions = np.arange(generation.length)
    elif generation and generation.logits and picture is Picture.TOKENS:
        positions = generation.logits.positions
    elif scene.subject and scene.subject.tokens:
        positions = scene.subject.tokens.positions
    else:
        return _next_step(scene, step)
    token = scene.token or 0
    at = int(np.searchsorted(positions, token))  # the next one, if the token is not among them
    at += step - (step > 0 and token not in positions and picture is not Picture.TOKENS)
    state = at_token(scene, int(positions[clamped(at, len(positions))]))
    if picture:  # the panes come back on the token's clearest mismatch
        return replace(state, to_mismatch=True)
    return state if 0 <= at < len(positions) else _at_the_end(state, step, "token")


def _next_step(scene: Scene, step: int) -> State:
    entry = scene.entry
    if entry is None or len(alike := scene.outline.across_steps(entry)) < 2:
        return scene.state.refusing("no axis of tokens is known here, and no other step")
    if (at := alike.index(entry) + step) not in range(len(alike)):
        return _at_the_end(scene.state, step, "step")
    return selecting(scene, alike[at])


def _at_the_end(state: State, step: int, unit: str) -> State:
    return state.saying(f"this is the {'last' if step > 0 else 'first'} {unit}")
