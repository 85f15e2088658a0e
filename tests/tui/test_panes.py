"""Moving about, and what the panes then show."""

import os
import re

import numpy as np
import pytest

import tensortui
from tests.helpers import SAMPLE_DUMPS, dump_bytes, noisy, normal, write_run
from tests.tui.driving import exploring, in_loop

CUBE = np.arange(2 * 30 * 40, dtype=np.float32).reshape(2, 30, 40) + 0.5


def with_errors(array, *indices, by=1000):
    copy = array.copy()
    for index in indices:
        copy[index] += by
    return copy


@pytest.mark.parametrize("size", [(80, 24), (160, 50)])
@in_loop
async def test_the_samples_open_on_the_first_divergence(size):
    async with exploring(SAMPLE_DUMPS / "ref", SAMPLE_DUMPS / "ggml", size=size) as user:
        assert "first divergence: model.layers.1.mlp.down_proj ↔ ffn_out-1" in user.text("answer")
        assert "✗ ffn_out-1" in user.text("tree")
        assert user.index == (0, 0, 507)
        assert "173.041*" in user.text("values") and "+23%*" in user.text("diff")
        assert "5x576xf32  strides [576, 1]" in user.text("values")
        assert ("140.371," in user.text("values")) == (size[0] > 80)  # the reference beside it
        marked = user.session.scene.mismatches.total
        assert marked > 2400 and f"* {marked:,} of 2,880 mismatch" in user.text("diff")
        report = tensortui.compare(SAMPLE_DUMPS / "ref", SAMPLE_DUMPS / "ggml")
        assert f"{marked:,} of 2,880 mismatch" in str(report)
        assert "scale: test is 1.24" in user.text("diff")
        await user.press("c")
        assert "within the noise" in user.text("diff")
        assert user.session.scene.mismatches.total < 30


@in_loop
async def test_searches_cross_pages_and_go_round():
    test = with_errors(with_errors(CUBE, (0, 2, 3), (1, 29, 39)), (1, 0, 7), by=5000)
    test[0, 20, 20] = np.nan
    async with exploring(CUBE, test, atol=1.0) as user:
        assert user.index == (0, 20, 20)  # it opens on the NaN
        await user.answer("g", "0,0,0")
        visited = []
        for key in "nnnnnNw!":
            await user.press(key)
            visited.append(user.index)
        wrong = [(0, 2, 3), (0, 20, 20), (1, 0, 7), (1, 29, 39)]
        assert visited == [*wrong, wrong[0], wrong[3], wrong[2], wrong[1]]
        await user.press("N")
        assert "1083.50*" in user.text("values")
        assert "13×*" in user.text("diff")
        assert "[0, 2, 3]  ref 83.5  test 1083.5  Δ +1000  ULP" in user.text("status")
        await user.press("%")
        assert "+1.0e3*" in user.text("diff")


@in_loop
async def test_the_worst_element_is_a_nan_where_the_others_agree():
    test = with_errors(CUBE, (0, 2, 3), by=0.5)
    test[1, 20, 20] = np.nan
    async with exploring(CUBE, test, atol=1.0) as user:
        await user.press("tab", "home", "w")
        assert user.index == (1, 20, 20)


@in_loop
async def test_small_terminals_keep_the_answer_and_the_values():
    ref, test = {f"model.{'long.' * 20}q": CUBE}, {"Qcur": -CUBE}
    async with exploring(ref, test, size=(30, 8), pairs={next(iter(ref)): "Qcur"}) as user:
        assert "first: Qcur" in user.text("answer")
        await user.pilot.resize_terminal(100, 14)
        await user.sees("strides")
        assert "Qcur" in user.text("values")


@in_loop
async def test_a_file_that_was_cut_short_is_not_marked_equal(tmp_path):
    ref, test = (write_run(tmp_path / side, {"whole": CUBE, "cut": CUBE}) for side in "ab")
    os.truncate(test / "cut.bin", 400)
    async with exploring(ref, test) as user:
        assert "= whole" in user.text("tree") and "! cut.bin" in user.text("tree")


@in_loop
async def test_the_threshold_moves_and_the_verdict_stays():
    async with exploring(CUBE, with_errors(CUBE, (0, 0, 1), by=3), atol=2.0) as user:
        assert "1 of 2,400 mismatch" in user.text("diff")
        await user.press("+")
        assert "0 of 2,400 mismatch" in user.text("diff")
        assert "|Δ| > 4 " in user.text("diff")
        assert "first divergence" in user.text("answer")


@in_loop
async def test_another_precision_judges_again():
    ref = normal(16, 256)
    async with exploring(ref, noisy(ref, 5e-3)) as user:
        assert "no divergence" in user.text("answer")
        await user.press("p")
        assert "first divergence" in user.text("answer")
        assert "precision f32" in user.text("answer")


@in_loop
async def test_slices_axes_and_going_to_an_index():
    async with exploring(CUBE) as user:
        assert not user.text("diff")
        await user.answer("s", "1, 2:8:2, ::-10")
        assert "offset = 1319 sizes = [3, 4] strides = [80, -10]" in user.text("values")
        assert "1,2 [[1319.500, 1309.500, 1299.500, 1289.500]," in user.text("values")
        await user.press("tab", "j", "l")
        assert user.index == (1, 4, 29)
        await user.answer("x", "")
        assert "1,:,39 [[1319.500, 1399.500, 1479.500]," in user.text("values")
        assert user.index == (1, 4, 29)
        await user.answer("g", "1,:,39")
        assert user.index == (1, 4, 39)
        await user.answer("g", "0 -1 5")
        assert user.index == (0, 29, 5)
        assert "outside the slice" in user.text("status")
        await user.answer("g", "1201")
        assert user.index == (1, 0, 1)
        await user.answer("g", "0, 30, 0")
        assert "index 30 is outside axis 1" in user.text("status")


@in_loop
async def test_each_style_marks_mismatches():
    async with exploring(CUBE, with_errors(CUBE, (0, 0, 3), by=0.25), atol=0.0) as user:
        await user.press("S")
        await user.answer("T", "3")
        assert "0.5000    3.7500*   6.5000" in user.text("values")
        await user.press("S")
        await user.answer("T", "2x2")
        assert "0.5000    1.5000 │  2.5000    3.7500*│" in user.text("values")
        await user.press(">", "#")
        assert "3.75000e+00*" in user.text("values")
        await user.press("#")
        assert "40700000*" in user.text("values") and "40600000" in user.text("values")


@in_loop
async def test_the_tree_folds_filters_and_tells_origins():
    ref = {f"{kind}-{n}": normal(8, 64, seed=n) for n in range(40) for kind in ("in", "out")}
    test = ref | {"out-37": ref["out-37"] * 2, "in-38": ref["in-38"] * 2}
    async with exploring(ref, test) as user:
        assert "✗ out-37" in user.text("tree")
        await user.press("]")
        assert "↳ inherited" in user.text("diff") and "↳ in-38" in user.text("tree")
        await user.press("h", "h")
        assert "▸ layer 38" in user.text("tree")
        await user.press("d")
        assert "layer 36" not in user.text("tree")
        await user.press("d")
        await user.answer("/", "OUT-1?")
        await user.press("]")
        assert user.name == "out-11"
        await user.press("f")
        assert user.name == "out-37"
        assert "✗ out-37" in user.text("tree")


@in_loop
async def test_what_was_not_compared_is_listed_with_its_reason(tmp_path):
    ref = write_run(tmp_path / "ref", {"cut": CUBE[0, :2, :3], "lone": [1.0]})
    port = write_run(tmp_path / "port", {})
    (port / "cut.bin").write_bytes(dump_bytes(CUBE[0, :2, :3])[:-8])
    (port / "sound.wav").write_bytes(b"RIFF")
    async with exploring(ref, port) as user:
        assert "truncated: 4 of 6 values" in user.text("values")
        assert re.search(r"\[ *40.50+, +·, +·]]", user.text("values"))
        assert all(group in user.text("tree") for group in ("only in ref (1)", "problems"))
        await user.answer("/", "sound")
        assert "skipped:" in user.text("values") and "sound.wav" in user.text("tree")


@in_loop
async def test_indices_past_two_to_the_31(tmp_path):
    with (tmp_path / "huge.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (2**33 + 5,)}
        np.lib.format.write_array_header_1_0(file, header)
        file.seek(4 * (2**33 + 4), 1)
        file.write(np.float32(7.25).tobytes())
    async with exploring(tmp_path / "huge.npy", settled=False) as user:
        await user.sees("0.0000")
        for key in "tab", "end":
            user.send(key)
        await user.sees("[8589934596]  = 7.25")
        assert "7.2500]" in user.text("values")


@in_loop
async def test_it_opens_where_it_is_told_to():
    sides = {"x": CUBE, "a.b": CUBE}, {"x": -CUBE, "A_B": CUBE}
    async with exploring(*sides, start=("A_B", "1, 10:", "1,12,3")) as user:
        assert (user.name, user.index) == ("A_B", (1, 12, 3))
        assert "20x40xf32  strides [40, 1]  offset 1600" in user.text("values")


@in_loop
async def test_hostile_names_stay_text():
    names = ["a[/x]b[bold]", "e\x1b[31m\n", "漢字" * 40, "bad\udcff"]
    async with exploring(dict.fromkeys(names, CUBE), dict.fromkeys(names, -CUBE)) as user:
        for shown in "a[/x]b[bold]", "e\\x1b[31m\\n", "漢字漢字", "bad\\xff":
            assert shown in user.text("tree") and shown in user.text("values")
            assert user.text().replace("\n", "").isprintable()
            await user.press("]")


@in_loop
async def test_an_op_leads_to_its_inputs_and_back(tmp_path):
    folder = write_run(tmp_path / "run", {"a": CUBE[0], "b": CUBE[1], "sum": CUBE[0] + CUBE[1]})
    (folder / "ops.log").write_text(
        "ggml-hex: HTP0 execute-op ADD|a x b -> sum|40:30 x 40:30 -> 40:30|"
        "f32 x f32 -> f32|4:160 x 4:160 -> 4:160|HTP0 x HTP0 -> HTP0|----|flags 0x0\n"
    )
    async with exploring(folder, start=("sum",)) as user:
        assert "ADD a x b -> sum  ne 40:30 x 40:30 -> 40:30" in user.text("values")
        await user.answer("i", "b")
        assert user.name == "b"
        await user.press("I")
        assert user.name == "sum"


@in_loop
async def test_logs_show_only_what_they_know():
    logs = SAMPLE_DUMPS / "logs"
    async with exploring(logs / "debug_cpu.log", logs / "debug_gpu.log") as user:
        assert "known 4 of 36" in user.text("values")
        assert "debug_gpu.log:6" in user.text("values")
        assert "ULP" not in user.text("status")
        await user.answer("g", "1, 0")
        assert "ref unknown  test unknown" in user.text("status")
    async with exploring(logs / "hexagon_good.log", logs / "hexagon_bad.log") as user:
        assert user.text().count("MUL_MAT") == 2


@in_loop
async def test_zoom_help_and_the_mouse():
    async with exploring({"a": CUBE, "b": CUBE}, {"a": CUBE, "b": CUBE}, size=(80, 24)) as user:
        await user.pilot.click(offset=(5, 3))
        assert user.name == "b"
        await user.press("shift+tab", "z")
        assert (
            "Diff" in user.text() and "Layers" not in user.text() and "strides" not in user.text()
        )
        await user.press("?")
        await user.sees("Worst element")
        assert "page 1 of" in user.text() and "…" not in user.text()
        await user.press("q")
        assert "Diff" in user.text()
