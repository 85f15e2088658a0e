"""Fused tensors and tiny values: the screen names and shows what is there."""

import numpy as np

from tests.helpers import normal
from tests.match.test_parts import in_turns
from tests.tui.driving import exploring, in_loop


@in_loop
async def test_each_part_has_its_name_and_the_fused_tensor_its_stored_strides():
    async with exploring(*in_turns([32] * 3, 4, np.negative)) as user:
        assert "✗ k-1" in user.text("tree") and "= v-1" in user.text("tree")
        assert "strides [384, 1]" in user.text("values") and "a part is shown" in user.text()


@in_loop
async def test_joined_parts_are_not_shown_under_the_name_of_the_first():
    apart, whole = in_turns([32] * 3, 4)
    async with exploring(whole, apart | {"k-1": -apart["k-1"]}) as user:
        assert "✗ fused" in user.text("tree") and "q-1 + k-1 + v-1" in user.text("values")
        assert "only the part k-1" in user.text("diff")


@in_loop
async def test_tiny_values_show_the_digits_in_which_they_differ():
    ref = normal(4, 32) * 1e-7
    ref[0, 0] = 1.11e-7
    async with exploring({"x": ref}, {"x": ref * 1.2}) as user:
        await user.answer("g", "0,0")
        assert "1.11e-7" in user.text("values") and "1.33e-7" in user.text("values")
