from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensortui.core.arrays import from_array
from tensortui.core.boxes import box_size, whole
from tensortui.core.progress import SILENT, Progress
from tensortui.render.pictures.along_axes import draw_profiles, measure_profiles
from tensortui.render.pictures.cells import measure_cells, worst_in
from tensortui.render.pictures.histograms import draw_histograms, take_sample
from tensortui.render.pictures.mismatch_map import draw_map, map_grid
from tensortui.render.pictures.overview import draw_overview, survey
from tensortui.render.pictures.pictured import Pictured
from tensortui.render.spans import plain
from tests.helpers import noisy, normal
from tests.pairs import analysed, judged, partly_known

SIZES = [(30, 6), (80, 22), (160, 48)]
shapes = st.lists(st.integers(1, 9), max_size=5).map(tuple)
sizes = st.tuples(st.integers(1, 60), st.integers(1, 20))


def pair(ref, test, **settings):
    found = judged(ref, test, **settings)
    return Pictured(found.aligned.ref, found.search)


def alone(array):
    return Pictured(from_array("t", array))


def spoiled(shape, key, value=50):
    ref = normal(*shape)
    test = ref.copy()
    test[key] = value
    return pair(ref, test)


def cells_of(pictured, size=(80, 22), progress=SILENT):
    return measure_cells(pictured, map_grid(whole(pictured.shape), *size), progress)


def map_text(pictured, size=(80, 22)):
    cells = cells_of(pictured, size)
    return list(map(plain, draw_map(pictured, cells, (0,) * len(pictured.shape), *size)))


@given(shapes, sizes)
def test_each_cell_is_the_largest_of_its_block(shape, size):
    array = np.asarray(normal(*shape))
    cells = cells_of(alone(array), size)
    boxes = list(map(cells.grid.box_of, range(len(cells.heat))))
    assert sum(map(box_size, boxes)) == array.size
    assert cells.heat.tolist() == [np.abs(array[np.ix_(*box)]).max() for box in boxes]
    assert cells.grid.rows <= cells.grid.height and cells.grid.columns <= cells.grid.width


@given(st.lists(st.sampled_from([1, 2, 7, 300, 5000]), max_size=5), sizes, st.randoms())
def test_zooming_in_ends_at_single_elements_and_keeps_the_cursor(shape, size, random):
    cursor, grid = tuple(map(random.randrange, shape)), map_grid(whole(shape), *size)
    for _ in range(20):
        grid = map_grid(grid.zoomed(cursor), *size)
        assert all(at in r for at, r in zip(cursor, grid.box, strict=True))
    assert set(grid.steps) <= {1}


def test_one_bad_element_in_millions_shows_and_little_is_read():
    class Counting(Progress):
        read = 0

        def advance(self, amount):
            self.read += amount

    pictured, progress = spoiled((8, 700, 512), (5, 613, 77)), Counting()
    cells = cells_of(pictured, progress=progress)
    (hot,) = np.flatnonzero(cells.heat > 1)
    assert worst_in(pictured, [cells.grid.box_of(hot)], SILENT) == (5, 613, 77)
    assert 0 < progress.read <= pictured.ref.size / 8


@pytest.mark.parametrize("shape", [(300, 6, 64), (12, 100, 64), (1, 4, 50, 50), (200, 384)])
def test_one_bad_index_of_any_axis_marks_a_part_of_the_map(shape):
    for axis in (axis for axis, extent in enumerate(shape) if extent > 1):
        cells = cells_of(spoiled(shape, (*[slice(None)] * axis, -1)))
        assert 0 < np.mean(cells.heat > 1) <= 1 / 3


def test_the_map_of_a_bad_head():
    assert map_text(spoiled((3, 4, 64), np.s_[:, 2]), (40, 6)) == [
        "   0        1        2        3",
        " 0 +·······│········│████████│········",
        " 1 ········│········│████████│········",
        " 2 ········│········│████████│········",
        "· agrees ░ >1× ▒ >2× ▓ >4× █ >16×   |Δ| > 0.0039 × (|ref| + row RMS)",
        "[0, 0, 0:8]  agrees   24 of 96 cells mismatch",
    ]


def test_nan_unknown_and_a_mismatch_of_whole_numbers_are_distinct():
    ref, test = np.array([1.0, 2, 3, 4]), np.array([np.inf, 2, 9, np.nan])
    pictured = pair(ref, partly_known(test, [1, 0, 1, 1]))
    *_, row, legend, status = map_text(pictured, (10, 5))
    assert row.endswith("! █!") and status.startswith("[0]  NaN or infinite")
    assert "! NaN/Inf" in legend and "unknown" in legend


def test_the_error_along_each_axis():
    ref = np.ones((5, 300_000), np.float32) / 2
    test = ref.copy()
    test[3] += 0.25
    pictured = pair(ref, test)
    rows, columns = profiles = measure_profiles(pictured, SILENT)
    np.testing.assert_allclose(rows.rms, [0, 0, 0, 0.5, 0])
    np.testing.assert_allclose(columns.rms, 0.5 / np.sqrt(5))
    assert rows.mismatches.tolist() == [0, 0, 0, 300_000, 0]
    assert list(map(plain, draw_profiles(pictured, profiles, 19, 8)))[:4] == [
        "axis 0 (5)   largest 5.0e-1 at 3   median 0",
        " 5.0e-1 ┤      ██  ",
        "        └──────**──",
        "         0   2   4",
    ]


def test_histograms_show_which_side_lies_where():
    pictured = pair(normal(50, 100), normal(50, 100) + 8)
    lines = list(map(plain, draw_histograms(pictured, take_sample(pictured, SILENT), 80, 22)))
    lowest = lines[[line.strip()[:1] for line in lines].index("└") - 1]
    assert "-" in lowest[10:40] and "+" not in lowest[10:40] and "+" in lowest[50:]
    assert lines[-1] == "all 5,000 elements"


def test_a_sample_is_spread_and_says_so():
    pictured = alone(np.arange(3_000_000))
    sample = take_sample(pictured, SILENT)
    assert (sample.sides[0][0], sample.sides[0][-1]) == (0, 2_999_999)
    assert plain(draw_histograms(pictured, sample, 80, 22)[-1]).startswith("sampled: 1,048,576 of")


ODD = {
    "rank 0": np.float32(1.5),
    "rank 8": normal(2, 3, 2, 3, 2, 3, 2, 5),
    "NaN": np.full((3, 70), np.nan),
    "zeros": np.zeros((3, 70)),
    "constant": np.full(70, -2.5),
    "huge": np.array([[1.7e308, -1.7e308], [0, np.inf]]),
    "tiny": np.array([5e-324, 0, 1e-323]),
    "adjacent": np.array([1, 1 + 2**-52]),
    "bool": np.eye(5, dtype=bool),
    "i64": np.array([2**63 - 1, -(2**63)]),
    "log": partly_known(normal(9, 70), np.eye(9, 70)),
    "nothing known": partly_known(normal(9, 70), np.zeros((9, 70))),
}


@pytest.mark.parametrize("name", ODD)
def test_odd_tensors_at_every_size(name):
    odd = ODD[name]
    other = np.asarray(normal(*odd.shape))
    cases = [alone(odd), pair(odd, odd), pair(odd, other), pair(other, odd)]
    for pictured, (width, height) in product(cases, SIZES):
        lines = map_text(pictured, (width, height))
        assert len(lines) <= height
        assert max(map(len, lines[height > 11 : -2])) <= width
        assert draw_profiles(pictured, measure_profiles(pictured, SILENT), width, height)
        assert draw_histograms(pictured, take_sample(pictured, SILENT), width, height)


def run_of(errors):
    ref = {f"l{at}-out": normal(2, 64, seed=at) for at in range(len(errors))}
    test = {name: noisy(ref[name], error, 999) for name, error in zip(ref, errors, strict=True)}
    return analysed(ref, test).outcome


def test_the_overview():
    outcome = run_of([0, 1e-3, 1, np.nan])
    lines = draw_overview(
        survey(outcome, {j: n for n, j in enumerate(outcome.judged)}, 23, ""), outcome.first, 13
    )
    assert [plain(line).rstrip() for line in lines[1:-2]] == [
        "      │              ✗",
        " 100% ┤          ✗",
        "  10% ┤",
        "   1% ┤░░░░░░░░",
        "      │░░░░░░░░░░░░",
        " 0.1% ┤░░░░░░●░░░░░",
        "0.01% ┤░░░░░░░░░░░░",
        "    0 ┤░░=░░░░░░░░░",
        "      └──────────▲─────",
        "         L0  L1  L2  L3",
    ]
    assert plain(lines[-1]).startswith("l2-out   differs 88%")


@pytest.mark.parametrize(("width", "height"), SIZES)
def test_the_overview_of_a_long_run_keeps_its_one_bad_pair(width, height):
    outcome = run_of([1e-6] * 200 + [1] + [1e-6] * 99)
    run = survey(outcome, dict.fromkeys(outcome.judged), width, "")
    lines = list(map(plain, draw_overview(run, None, height)))
    (point,) = (line.index("✗") for line in lines if "✗" in line and "fault" not in line)
    assert [line.index("▲") for line in lines if "└" in line] == [point]
    assert point < width and len(lines) <= height
