"""A generation: each tensor once, and moving by token."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np

from tensortui.core.arrays import from_array
from tensortui.core.dump import Dump
from tensortui.core.names import Namer
from tensortui.core.replay import Replay
from tests.helpers import normal
from tests.tui.driving import exploring, in_loop

IDS = (3, 1, 4, 1, 5, 9, 2, 6)
WORDS = {number: f" w{number}" for number in range(300)} | {9: "\x1b[31m"}
NAMES = [f"{kind}-{n}" for n in range(3) for kind in ("q", "attn", "out")]
PASS = {name: normal(8, 64, seed=seed) for seed, name in enumerate(NAMES)}
PASS["logits"] = normal(8, 300, seed=99)


def run(label, values, cuts):
    namer, steps = Namer(), list(pairwise(cuts))
    tensors = [
        replace(from_array(namer.unique(name), rows[start:stop]), step=step)
        for step, (start, stop) in enumerate(steps)
        for name, rows in values.items()
    ]
    fed = tuple(IDS[start:stop] for start, stop in steps)
    return Dump(label, {t.name: t for t in tensors}, tokens=fed, vocabulary=lambda: WORDS)


def sides():
    """`attn-1` goes wrong at token 5, and more so later. At token 6 the choice changes."""
    wrong = {name: rows.copy() for name, rows in PASS.items()}
    for name in list(PASS)[NAMES.index("attn-1") :]:
        wrong[name][[5, 6, 7], [10, 20, 30]] -= [5, 50, 5]
    wrong["logits"][6, 42] = 20
    return run("ref", PASS, [0, 8]), run("test", wrong, [0, 4, 5, 6, 7, 8])


@in_loop
async def test_it_opens_on_the_first_wrong_token_and_moves_by_token():
    async with exploring(*sides()) as user:
        assert user.text("tree").count("attn-1") == 1
        assert (user.name, user.index) == ("attn-1", (5, 10))
        assert 'token 5 "\\x1b[31m"' in user.text("status") and "5 steps joined" in user.text()
        await user.press(")", ")", ")")
        assert user.index == (7, 10) and "the last token" in user.text("status")
        await user.press("K", "J")
        assert user.index == (7, 30)
        await user.press("f")
        assert user.index == (5, 10)


@in_loop
async def test_the_overview_is_of_layers_against_tokens():
    async with exploring(*sides(), size=(80, 12)) as user:
        await user.press("o", "home", "k")
        assert re.search(r"layer 0 +\+ +(· +){7}", user.text())
        assert re.search(r"layer 1 +(· +){5}✗{12}", user.text())
        await user.press(*"l" * 6, "j", "enter")
        assert (user.name, user.index) == ("attn-1", (6, 20))
        await user.press("o", "tab")
        assert "10% ┤" in user.text()


@in_loop
async def test_the_top_tokens_of_both_sides():
    best = int(PASS["logits"][6].argmax())
    async with exploring(*sides()) as user:
        await user.press("L", "down")
        assert re.search(rf'✗ +6 " w2" +" w{best}" +" w42"', user.text())
        assert re.search(r'" w42" +\d\.\d% .* 100\.0%◀', user.text())


@in_loop
async def test_a_replay_lists_the_choices_of_the_whole_models():
    ref, test = sides()
    ref = replace(ref, replay=Replay((), {}, ((6, 7, 42, 0.5, 0.1, 0),)))
    async with exploring(ref, test) as user:
        await user.press("L")
        assert re.search(r'✗ +6 " w2" +" w7" +" w42"', user.text()) and "%" not in user.text()


@in_loop
async def test_a_row_of_several_layers_names_its_first_and_last():
    async with exploring(*sides(), size=(80, 7)) as user:
        await user.press("o")
        assert "layer 0 to 1" in user.text() and "layer 2 to logits" in user.text()


@in_loop
async def test_unpairing_keeps_the_steps_joined_and_files_show_single_steps():
    async with exploring(*sides()) as user:
        await user.press("U", "u", "f")
        assert "token 5" in user.text("answer")
        await user.press("F", "]")
        assert user.session.scene.subject.tensor.shape == (4, 64)
        assert "This file has one step" in user.text("diff")
        await user.press("f")
        assert (user.name, user.index) == ("attn-1", (5, 10))


@in_loop
async def test_one_run_shows_one_step_at_a_time():
    async with exploring(sides()[1]) as user:
        await user.press("F", "J", ")", ")", "(")
        assert user.name == "q-1__2" and "Step 1" in user.text("tree")
        assert np.array_equal(user.session.scene.subject.tensor, PASS["q-1"][4:5])


@in_loop
async def test_a_pair_that_cannot_be_aligned_fills_its_row_of_the_overview():
    ref, test = run("ref", PASS, [0, 8]), run("test", PASS, [0, 4, 5, 6, 7, 8])
    for dump, shape in (ref, (3, 33)), (test, (5, 7, 2)):
        dump.tensors["table"] = from_array("table", normal(*shape))
    async with exploring(ref, test) as user:
        await user.press("o")
        assert re.search(r"table +[× ]*✗{28}", user.text())


@in_loop
async def test_a_short_loop_shows_each_tensor_once():
    loop = run("test", {name: PASS[name] for name in NAMES[:2]}, [0, 2, 4, 6])
    async with exploring(loop) as user:
        await user.press("F", ")")
        assert user.name == "q-0__2" and user.text("tree").count("q-0") == 1
