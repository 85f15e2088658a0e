"""Whatever is typed, on whatever tensor, the explorer carries on. RANDOM_KEYS sets how many."""

import os
import random

import ml_dtypes
import numpy as np
import pytest

from tensortui.tui.keys import ACTIONS
from tests.helpers import SAMPLE_DUMPS, normal
from tests.tui.driving import exploring, in_loop
from tests.tui.test_tokens import sides as generation

COUNT = int(os.environ.get("RANDOM_KEYS", "120"))
KEYS = [key for key in ACTIONS if key not in ("q", "ctrl+c", ":", "ctrl+p")] + ["]", "[", "tab"] * 4
ANSWERS = [
    "",
    "0",
    "-1",
    "1,0",
    "::-2",
    "..., 1:1",
    "None",
    "0,::3",
    "7",
    "3x2",
    "9" * 30,
    "[/",
    "漢",
]
ANSWERS += ["out.npz", "out.csv", "y", "auto", "reshape", "rank8", "-1, 2", "> 0", "@3"]
SIZES = [(30, 8), (80, 24), (160, 50), (64, 20), (10, 3)]


def odd_pair():
    ref = {
        "scalar": np.float32(2.5),
        "empty": np.zeros((3, 0, 2)),
        "rank8": normal(2, 1, 3, 2, 1, 2, 2, 3),
        "nan": np.full((4, 5), np.nan),
        "ids": np.array([2**63 - 1, -(2**63), 0]),
        "mask": normal(3, 70) > 0,
        "bf16": normal(5, 40).astype(ml_dtypes.bfloat16),
        "extremes": np.array([1e308, -1e-320, np.inf, -np.inf, -0.0]),
        "turned": normal(5, 9),
        "longer": normal(6, 16),
        "misfit": normal(7, 3, 2),
        "a/[b]\x1b": normal(300),
    }
    changed = {
        "scalar": np.float16(3),
        "rank8": 2 * ref["rank8"],
        "ids": -ref["ids"],
        "mask": ~ref["mask"],
        "bf16": normal(5, 40),
        "extremes": -ref["extremes"],
        "turned": ref["turned"].T,
        "longer": ref["longer"][:5],
        "misfit": normal(11),
        "lone": np.zeros(0, np.int8),
    }
    return ref, ref | changed


LOGS = SAMPLE_DUMPS / "logs"
INPUTS = {
    "odd pairs": odd_pair(),
    "one side": odd_pair()[:1],
    "partial logs": (LOGS / "debug_cpu.log", LOGS / "debug_gpu.log"),
    "a generation": generation(),
    "ops": (LOGS / "hexagon_good.log", LOGS / "hexagon_bad.log"),
}


@pytest.mark.parametrize("name", INPUTS)
@in_loop
async def test_random_keys(name):
    chance = random.Random(name)
    async with exploring(*INPUTS[name]) as user:
        for _ in range(COUNT):
            if chance.random() < 0.03:
                await user.pilot.resize_terminal(*chance.choice(SIZES))
            asked = user.session.prompt
            for key in [*chance.choice(ANSWERS), "enter"] if asked else [chance.choice(KEYS)]:
                user.send(key)
            await (user.settle() if chance.random() < 0.7 else user.pilot.pause(0))
            assert user.app.is_running
            assert "internal error" not in user.text()
