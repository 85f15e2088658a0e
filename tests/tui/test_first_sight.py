"""What the screen says without a key, and the keys that lead on from there."""

import re
import shutil

import numpy as np
import pytest

from tensortui.core.errors import UsageError
from tensortui.render.spans import QUIET
from tensortui.tui.commands.cursor import parse_shape
from tensortui.tui.commands.seeking import value_test
from tests.helpers import SAMPLE_DUMPS, noisy, normal, write_run
from tests.tui.driving import exploring, in_loop

SAMPLES = SAMPLE_DUMPS / "ref", SAMPLE_DUMPS / "ggml"


def layered(count=4):
    """In each layer from 1 on, `out` is wrong in another element."""
    names = [f"{kind}-{n}" for n in range(count) for kind in ("in", "out")]
    ref = {name: normal(16, 384, seed=seed) for seed, name in enumerate(names)}
    test = {name: values.copy() for name, values in ref.items()}
    for n in range(1, count):
        test[f"out-{n}"][n, 100 * n] = 99
    return ref, test


@pytest.mark.parametrize("size", [(80, 24), (120, 36), (200, 50)])
@in_loop
async def test_a_stale_tail_is_on_the_first_screen(size):
    ref = normal(1, 16, 384)
    test = ref.copy()
    test[..., 380:] += 5
    async with exploring(ref, np.ascontiguousarray(test[0].T), size=size) as user:
        values, diff = user.text("values"), user.text("diff")
        assert "383" in values and values.count("*") >= 15
        assert "384x16xf32  strides [16, 1]" in values
        assert "380:384" in diff and "* 64 of 6,144 mismatch" in diff
        assert re.search("axis 2 .*·····[▁-█]", diff)


@in_loop
async def test_without_a_finding_the_best_guess_is_shown():
    async with exploring(normal(8, 256), normal(8, 256, seed=1), size=(80, 24)) as user:
        assert re.search("off by .*the values are unrelated", user.text("diff"))
    ref = {"a": normal(8, 256), "b": normal(8, 256, seed=1)}
    async with exploring(ref, ref | {"b": noisy(ref["b"], 0.08, 5)}, size=(80, 24)) as user:
        assert re.search(r"✗ off by [\d.]+%; no known pattern", user.text("diff"))


@in_loop
async def test_a_small_tensor_is_one_page_on_a_small_screen():
    ref = normal(2, 3, 4)
    async with exploring(ref, -ref, size=(80, 24)) as user:
        assert user.text("diff").count("-200%") == 24
        assert "page" not in user.text()


@in_loop
async def test_a_correct_run_is_unmarked_and_marks_are_graded():
    ref = normal(4, 64)
    async with exploring(ref, noisy(ref, 5e-3)) as user:
        assert "*" not in user.text("values") and "* 0 of 256 mismatch" in user.text("diff")
    test = ref.copy()
    test[0, :3] *= 1.15, 1.4, 3
    async with exploring(ref, test, rtol=0.1) as user:
        styles = [user.styles(text)[0] for text in ("+15%*", "+40%*", "+200%*")]
        assert styles == [["yellow"], ["red"], ["bold", "red", "reverse"]]


@in_loop
async def test_a_narrow_screen_tells_what_a_pass_assumed():
    ref = normal(16, 256)
    async with exploring(ref, noisy(ref, 5e-3), size=(80, 24)) as user:
        assert " ".join(user.text("answer").split()).count(user.session.snapshot.headline) == 1
        assert user.session.snapshot.outcome.assumed in user.text("answer")


@in_loop
async def test_every_move_to_a_tensor_that_differs_shows_its_mismatch():
    async with exploring(*layered()) as user:
        visited = [(user.name, user.index)]
        for key in "JJJK[f":
            await user.press(key)
            visited.append((user.name, user.index))
        one, two, three = ((f"out-{n}", (n, 100 * n)) for n in (1, 2, 3))
        assert visited == [one, two, three, three, two, ("in-2", (2, 200)), one]


@in_loop
async def test_a_filter_applies_to_groups_and_to_the_overview():
    async with exploring(*layered()) as user:
        await user.answer("/", "in-")
        await user.press("h", "h")
        assert re.search(r"▸ layer 0 +0 ", user.text("tree")) and "✗" not in user.text("tree")
        await user.press("j", "h")
        assert re.search(r"▸ layer 1 +0 ", user.text("tree"))
        await user.press("o")
        assert "✗" not in user.text() and "L3" in user.text()
        await user.press("end", "q")
        assert user.name == "in-3"
        await user.press("escape")
        assert "out-3" in user.text("tree")


@in_loop
async def test_one_path_opens_as_its_files(tmp_path):
    write_run(tmp_path / "all" / "run", {"a": normal(5, 576)})
    np.savez(tmp_path / "all" / "both.npz", x=np.zeros(3, np.int8), y=normal(2, 2))
    shutil.copy(SAMPLE_DUMPS / "logs" / "mlir_cpu.log", tmp_path / "all")
    (tmp_path / "all" / "sound.wav").write_bytes(b"RIFF")
    async with exploring(tmp_path / "all") as user:
        rows = [" ".join(line.strip("│").split()) for line in user.text("tree").splitlines()]
        assert {"▾ run/", "a.bin 5x576xf32 12 KB", "x 3xi8 3 B", "sound.wav"} < set(rows)
        assert "▾ mlir_cpu.log 1.8 KB" in rows
        await user.press("F")
        assert "Layers" in user.text("tree") and user.name == "run/a"


@in_loop
async def test_by_files_both_sides_lead_to_the_pair():
    async with exploring(*SAMPLES) as user:
        await user.press("F", "K")
        assert "✗ ffn_out-1.bin" in user.text("tree") and user.name == "ffn_out-0"
        await user.press("f")
        assert (user.name, user.index) == ("ffn_out-1", (0, 0, 507))


@pytest.mark.parametrize("size", [(80, 24), (200, 50)])
@in_loop
async def test_a_click_on_a_number_goes_there(size):
    async with exploring(*SAMPLES, size=size) as user:
        for text, index in ("13.557*", (0, 2, 507)), ("+29%*", (0, 1, 507)):
            lines = enumerate(user.text().splitlines())
            y, line = next((y, row) for y, row in lines if text in row and f"0,{index[1]}" in row)
            await user.pilot.click(offset=(line.index(text), y))
            assert user.index == index


@in_loop
async def test_another_shape_keeps_the_element_and_its_marks():
    async with exploring(*layered()) as user:
        await user.answer("V", "16, -1, 64")
        assert user.index == (1, 1, 36) and "as 16x6x64" in user.text("values")
        assert "* 1 of 6,144" in user.text("diff") and "164×*" in user.text("diff")
        await user.press("J")
        assert user.index == (2, 3, 8)
        await user.answer("g", "9,4")  # as the row's label has it
        assert user.index == (9, 4, 8) and " 9,4 " in user.text("values")
        await user.answer("V", "")
        assert user.index == (9, 4 * 64 + 8)
        await user.answer("V", "-1")
        await user.press("escape")
        assert user.index == (9, 4 * 64 + 8)


@pytest.mark.parametrize("text", ["7, -1", "-1, -1", "0, -1", "2.5", "a", "1," * 40])
def test_a_shape_that_does_not_fit_is_refused(text):
    with pytest.raises(UsageError):
        parse_shape(text, 64)


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("0.125", [1]),
        ("0.13", [1]),
        ("0", [0]),
        ("> 100", [3, 5]),
        ("abs>=200", [2, 3, 5]),
        ("NaN", [4]),
        ("inf", [5]),
        ("−200", [2]),
        ("1e-9", [6]),
    ],
)
def test_a_value_is_found_as_it_is_typed(text, found):
    values = np.array([0, 0.1251, -200, 200, np.nan, np.inf, 1e-9], np.float32)
    assert np.flatnonzero(value_test(text)(values)).tolist() == found


@in_loop
async def test_commands_are_found_by_name_and_show_their_key():
    async with exploring(*layered()) as user:
        await user.press(":", *"sl")
        assert user.session.prompt.answer.split() == ["Slice", "s"]
        await user.press("ctrl+u", *"find val")
        assert re.search(r"Find a value +=", user.text())
        await user.press("enter", *"< -3", "enter")
        first = user.index
        await user.answer("=", "")
        ref = layered()[0]["out-1"]
        assert first != user.index and max(ref[first], ref[user.index]) < -3
        await user.answer("ctrl+p", "no such thing")
        assert "no command is named" in user.text("status")


@in_loop
async def test_unpairing_a_fault_is_no_pass():
    async with exploring(*SAMPLES) as user:
        await user.press("U")
        assert "no divergence" not in user.text("answer")
    async with exploring(*layered(2)) as user:
        await user.press("U")
        assert "no divergence" not in user.text("answer")
        await user.press("u", "q")  # nothing is left to save
        assert user.session.closed


@in_loop
async def test_a_folder_that_comes_back_fixed_piece_by_piece(tmp_path):
    ref, test = layered(2)
    sides = write_run(tmp_path / "ref", ref), write_run(tmp_path / "port", test)
    async with exploring(*sides) as user:
        shutil.rmtree(sides[1])
        await user.sees("no such file")
        write_run(sides[1], {"in-0": ref["in-0"]})
        await user.sees("out-1 is no longer compared")
        shutil.copytree(sides[0], sides[1], dirs_exist_ok=True)
        await user.sees("out-1 no longer diverges")
        user.session.load()  # as when the watcher reports one rerun twice
        await user.settle()
        assert "out-1 no longer diverges" in user.text("status")


@in_loop
async def test_what_follows_an_unpaired_fault_stays_wrong():
    async with exploring(*SAMPLES) as user:
        differing = user.session.snapshot.outcome.differing
        await user.press("U", "f")
        assert user.name == "l_out-1" and "first divergence" in user.text("answer")
        assert user.session.snapshot.outcome.differing == differing - 1
        await user.press("u", "f")
        assert user.name == "ffn_out-1"


@in_loop
async def test_a_run_that_is_incomplete_says_why_first(tmp_path):
    ref, _ = layered(2)
    write_run(tmp_path / "ref", ref)
    write_run(tmp_path / "test", ref)
    next((tmp_path / "test").glob("out-1.*")).unlink()
    async with exploring(tmp_path / "ref", tmp_path / "test", size=(80, 24)) as user:
        message = user.session.snapshot.outcome.problems[0].message
        answer = " ".join(user.text("answer").split())
        assert answer.startswith("! incomplete: test/order.txt: lists 1 dump that test lacks")
        await user.press("f")
        assert message in user.session.scene.entry.remark


@in_loop
async def test_an_assumed_pass_opens_where_the_error_begins():
    ref, _ = layered(2)
    test = ref | {name: noisy(ref[name], 0.003, 99) for name in ("in-1", "out-1")}
    async with exploring(ref, test) as user:
        assert user.name == "in-1" and "? the error steps up from 0 to 0.003" in user.text("diff")
        await user.press("]", "f")
        assert user.name == "in-1"


@in_loop
async def test_a_masks_fill_is_named_beside_the_agreement():
    ref = np.where(np.tri(8, dtype=bool), normal(8, 8), np.float32(-1e9))
    async with exploring(ref, np.where(ref > -1e8, ref, -np.inf)) as user:
        assert "count as a mask's fill" in user.text("diff")


@in_loop
async def test_only_a_plain_pass_is_green():
    ref, _ = layered(2)
    test = {name: noisy(ref[name], 0.01, seed) for seed, name in enumerate(ref, 100)}
    for options, mark in ({}, "?"), ({"precision": "q8"}, "="):
        async with exploring(ref, test, **options) as user:
            assert user.text("answer").startswith(f" {mark} no divergence")


@in_loop
async def test_nan_in_a_tensor_without_a_pair_looks_like_a_fault():
    ref, _ = layered(2)
    late = normal(16, 500)
    late[12, 400] = np.nan
    async with exploring(ref, ref | {"out-1__2": late}) as user:
        assert user.index == (12, 400) and "✗ it holds NaN" in user.text("diff")
        await user.press("d")
        assert "✗ out-1__2" in user.text("tree") and "1 fault" in user.text("answer")


@in_loop
async def test_large_values_show_how_they_differ():
    ref = 2.17e9 + normal(4, 4).astype(np.float64)
    async with exploring(ref, ref * 1.1) as user:
        assert "2.17e9," in user.text("values") and "2.39e9*" in user.text("values")


@in_loop
async def test_a_single_pair_leaves_the_room_to_its_numbers():
    ref = normal(8, 64)
    async with exploring(ref, -ref, size=(100, 24)) as user:
        assert not user.text("tree") and user.text("values").count("strides") == 2
        await user.answer("g", "0,0")
        await user.press("escape", "right", "down")
        assert user.index == (1, 1)
        await user.press("F")
        assert "Files" in user.text("tree")


@in_loop
async def test_faults_are_a_key_apart():
    async with exploring(*layered(), kernel=True) as user:
        assert "3 faults" in user.text("answer") and ". , fault" in user.text("status")
        visited = []
        for key in "...,F.":
            await user.press(key)
            visited.append((user.name, user.index))
        assert visited == [(f"out-{n}", (n, 100 * n)) for n in (2, 3, 1, 3, 3, 1)]
        assert "fault 1 of 3" in user.text("status")


@in_loop
async def test_a_filter_lands_on_what_differs():
    async with exploring(*SAMPLES) as user:
        await user.answer("/", "l_out")
        assert user.name == "l_out-1" and "inherited from ffn_out-1" in user.text("diff")


@in_loop
async def test_a_loosened_threshold_stays_in_sight():
    async with exploring(*SAMPLES, size=(80, 24)) as user:
        await user.press("+", "+", "+", "]")
        assert "mismatch at 8 × the threshold" in user.text("diff")


@in_loop
async def test_the_reference_keeps_its_digits_beside_nothing_but_nan():
    ref = np.full((4, 4), 0.84697, np.float32)
    async with exploring(ref, ref * np.nan) as user:
        assert user.text("values").count("0.847") >= 16


@in_loop
async def test_a_gross_error_takes_few_digits():
    ref = np.full((4, 4), 0.123456, np.float32)
    async with exploring(ref, 2 * ref, precision="f32", kernel=True) as user:
        assert "0.1235," in user.text("values")


@in_loop
async def test_what_a_print_leaves_out_does_not_look_right(tmp_path):
    ref = normal(8, 200)
    (tmp_path / "ref.log").write_text(f"x: {ref!r}\n")
    async with exploring(tmp_path / "ref.log", {"x": 2 * ref}) as user:
        assert re.search(r"axis 1 +[▁-█]+\?{20}", user.text("diff"))
        await user.answer("g", "4,100")
        assert user.styles(f"{2 * ref[4, 101]:.3f}") == [[QUIET]]
    async with exploring(tmp_path / "ref.log", {"x": ref}, size=(80, 24)) as user:
        assert "; 36 of 1,600 compared" in user.text("diff")


@in_loop
async def test_the_overview_has_the_same_reservation_as_the_top_line():
    async with exploring(*layered(2)) as user:
        await user.press("U", "o")
        assert "out-1 differed, and you unpaired it" in user.text()
        assert "no divergence" not in user.text()


@in_loop
async def test_the_names_can_be_read_when_nothing_pairs():
    async with exploring(
        {"input_layernorm_weight": normal(3, 5)}, {"b": normal(7)} | {"c": normal(9)}
    ) as user:
        assert "input_layernorm_weight" in user.text("tree")
