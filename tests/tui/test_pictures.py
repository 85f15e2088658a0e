import random
import threading
from dataclasses import replace

import numpy as np
import pytest
from rich.console import Console

from tensortui.core.arrays import from_array
from tensortui.core.source import ArraySource
from tensortui.tui.keys import IN_A_PICTURE
from tests.helpers import noisy, normal
from tests.pairs import partly_known
from tests.tui.driving import exploring, in_loop

A, BIG = normal(4, 64), normal(6, 300, 200, seed=2)
ONE_WRONG = BIG.copy()
ONE_WRONG[4, 213, 77] = 50
REF, TEST = {"a": A, "big": BIG, "c": -A}, {"a": noisy(A, 1e-4), "big": ONE_WRONG, "c": -A}


@in_loop
async def test_the_map_leads_to_the_one_bad_element():
    async with exploring(REF, TEST) as user:
        await user.press("m", "w", "l")
        await user.sees("agrees   1 of")
        await user.press("h")
        await user.sees("× the threshold")
        assert user.index != (4, 213, 77)
        await user.press("enter")
        assert (user.index, user.session.state.picture) == ((4, 213, 77), None)


@in_loop
async def test_zooming_in_and_out():
    async with exploring(REF, TEST) as user:
        await user.press("m", "w")
        await user.sees("× the threshold")
        whole = user.text()
        await user.press(*"z" * 5)
        await user.sees("one element already")
        assert "[4, 213, 77]" in user.text()
        await user.press(*"Z" * 5)
        assert user.text() == whole


@in_loop
async def test_a_picture_follows_the_tensor_and_the_threshold():
    async with exploring(REF, TEST) as user:
        await user.press("m", "[")
        await user.sees(" 0 of 256 cells mismatch")
        await user.press(*"-" * 10)
        assert " 0 of 256 cells" not in user.text()


@pytest.mark.parametrize(
    ("key", "says"), [("m", "agrees"), ("a", "at 213"), ("H", "more in test"), ("o", "▲ first")]
)
@in_loop
async def test_each_opens_and_closes(key, says):
    async with exploring(REF, TEST, size=(80, 24)) as user:
        for closing in key, "escape", "q", "tab":
            await user.press(key)
            await user.sees(says)
            await user.press(closing)
            await user.sees("Layers")


@in_loop
async def test_the_overview_leads_to_a_pair():
    async with exploring(REF, TEST) as user:
        await user.press("o", "left", "left")
        await user.sees(" a   close ")
        await user.press("end", "enter")
        assert (user.name, user.session.state.picture) == ("c", None)


@in_loop
async def test_one_side_shows_its_values():
    async with exploring(ONE_WRONG) as user:
        await user.press("m", "w")
        await user.sees("largest magnitude 50")
        await user.press("o")
        await user.sees("no other side")


@in_loop
async def test_closing_cancels_a_slow_read():
    class Slow(ArraySource):
        def read(self, box):
            if threading.current_thread().name.endswith("picture"):
                reads.append(box)
                released.wait(30)
            return super().read(box)

    reads, released = [], threading.Event()
    async with exploring(replace(from_array("t", BIG), source=Slow(BIG))) as user:
        user.send("a")
        await user.sees("reading")
        job = user.session.jobs.running["picture"]
        await user.press("a")
        released.set()
        await user.until(job.ended.is_set)
        assert (user.session.state.picture, len(reads)) == (None, 1)


@pytest.mark.parametrize("error", [0.04, 1.0])
@in_loop
async def test_the_busiest_map_is_under_30_kb(error):
    ref = normal(44, 152)
    async with exploring(ref, noisy(ref, error), size=(160, 50)) as user:
        await user.press("m")
        await user.sees("cells mismatch")
        console, canvas = Console(force_terminal=True), user.app.main.canvas
        lines = [canvas.render_line(y).render(console) for y in range(canvas.size.height)]
        assert 10_000 < len("".join(lines).encode()) < 29_000


@in_loop
async def test_a_bundle_of_the_current_pair_reopens_at_its_view(tmp_path):
    async with exploring(REF, TEST | {"c": A}) as user:
        await user.press("b", "enter", "]", "b", "enter")
        await user.sees("wrote bundle-c")
        await user.press("b", "enter")
        await user.sees("no empty folder")
    assert (tmp_path / "bundle-c/test/order.txt").read_text() == "big\nc\n"

    folder = tmp_path / "bundle-big"
    at = (folder / "README.md").read_text().partition("--at=")[2].split()[0]
    async with exploring(folder / "ref", folder / "test", start=("big", None, at)) as user:
        await user.sees("test 50")


@pytest.mark.parametrize("size", [(30, 8), (100, 30)])
@in_loop
async def test_random_keys_on_odd_tensors(size):
    ref = {
        "scalar": np.float32(1.5),
        "empty": normal(3, 0),
        "rank 8": normal(2, 3, 2, 3, 2, 3, 2, 5),
        "nan": np.full((3, 70), np.nan),
        "log": normal(9, 70),
        "misfit": normal(5, 7),
    }
    changed = {"log": partly_known(-normal(9, 70), np.eye(9, 70)), "misfit": normal(2, 3, 4)}
    test = ref | changed | {"rank 8": -ref["rank 8"], "more": normal(11)}
    keys = [*sorted(IN_A_PICTURE.keys() - set("?gbr")), *("maHo][" * 3)]
    async with exploring(ref, test, size=size) as user:
        for key in random.Random(0).choices(keys, k=40):
            await user.press(key)
            assert "internal error" not in user.text()
