"""A loop whose steps are no tokens: each tensor once, and moving by step."""

import re
from dataclasses import replace
from itertools import pairwise

from tensortui.core.arrays import from_array
from tensortui.core.dump import Dump
from tensortui.core.names import Namer
from tests.helpers import normal
from tests.tui.driving import exploring, in_loop
from tests.tui.test_tokens import PASS, run

NAMES = [f"block.{n}.{kind}" for n in range(2) for kind in ("norm", "conv")]


def loop(wrong_from=9, steps=6):
    """Nothing marks the steps. `text` comes before them, and `image` after."""
    namer, tensors = Namer(), []
    calls = [("text", 0), *((name, at) for at in range(steps) for name in NAMES), ("image", 0)]
    for seed, (name, step) in enumerate(calls):
        gain = 1.5 if name == "block.1.conv" and step >= wrong_from else 1
        tensors.append(from_array(namer.unique(name), gain * normal(2, 4, 8, 8, seed=seed)))
    return Dump("", {tensor.name: tensor for tensor in tensors})


@in_loop
async def test_it_opens_on_the_first_wrong_step_with_each_tensor_once():
    async with exploring(loop(), loop(3)) as user:
        tree = user.text("tree")
        assert user.name == "block.1.conv__4" and "Step 3" in tree and "✗ conv" in tree
        assert [tree.count(name) for name in ("text", "norm", "conv", "image")] == [1, 2, 2, 1]
        assert "1 fault" in user.text("answer")
        assert "its error in each step" in user.text("diff")
        await user.press("(")
        assert user.name == "block.1.conv__3" and "✗" not in user.text("tree")
        await user.press("o")
        assert re.search(r"step 0 +step 1 +step 2", user.text())


@in_loop
async def test_the_step_holds_while_the_cursor_passes_a_tensor_outside_the_loop():
    async with exploring(loop(), loop(3)) as user:
        await user.press("home")
        assert user.name == "text" and "Step 3" in user.text("tree")
        await user.press("down", "down")
        assert user.name == "block.0.norm__4"


@in_loop
async def test_a_closed_layer_shows_the_verdict_of_the_step():
    async with exploring(loop(), loop(3)) as user:
        await user.press("left", "left")
        assert re.search(r"▸ layer 1 +✗", user.text("tree"))
        await user.press("K", "(")
        assert "▸ layer 1" in user.text("tree") and "✗" not in user.text("tree")


@in_loop
async def test_one_run_has_its_steps_inferred_and_files_stay_reachable():
    async with exploring(loop()) as user:
        await user.press("F", "]", ")", ")")
        assert user.name == "block.0.norm__3" and user.text("tree").count("norm") == 2


@in_loop
async def test_a_row_names_its_step_if_it_lacks_the_one_shown():
    async with exploring(loop(steps=6), loop(steps=4)) as user:
        await user.answer("/", "block.0.norm")
        assert re.search(r"norm +0 ", user.text("tree")) and "(step 4)" in user.text("tree")


@in_loop
async def test_attention_weights_of_a_generation_have_one_row():
    cuts = [0, 4, 5, 6, 7, 8]
    sides = run("ref", PASS, cuts), run("test", PASS, cuts)
    for dump in sides:
        namer = Namer()
        for step, (start, stop) in enumerate(pairwise(cuts)):
            weights = from_array(namer.unique("weights"), normal(1, 2, stop - start, stop))
            dump.tensors[weights.name] = replace(weights, step=step)
    async with exploring(*sides) as user:
        await user.press("end", ")", ")")
        assert user.name == "weights__3" and user.text("tree").count("weights") == 1
        assert "weights (step 2)" in user.text("tree")
