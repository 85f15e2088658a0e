"""Lines, pages and places, against NumPy."""

import ast
import re

import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, basic_indices

from tensortui.core.arrays import from_array
from tensortui.core.boxes import whole
from tensortui.core.selection import resolve
from tensortui.core.views import select
from tensortui.render.brackets import page_lines, printed
from tensortui.render.elements import elements, read_page
from tensortui.render.geometry import Grid
from tensortui.render.numbers import Notation, NumberFormat
from tensortui.render.sheet import Highlight, Sheet
from tensortui.render.spans import plain
from tensortui.tui.viewport import Viewport

shapes = array_shapes(min_dims=0, max_dims=4, max_side=6)
grids = st.builds(Grid, shapes, st.integers(1, 7), st.booleans())
heights = st.integers(1, 5)


def counting(shape):
    return np.arange(np.prod(shape, dtype=int)).reshape(shape)


@given(grids, heights)
def test_turning_pages_shows_every_element(grid, height):
    array, position, seen = counting(grid.shape), 0, []
    records, page = elements({"ref": from_array("", array)}), grid.page(0, height)
    _, count = grid.number_of(page)
    for number in range(1, count + 1):
        assert grid.number_of(page) == (number, count)
        assert grid.page(position, height, page.corner) == page
        lines = [line["ref"].tolist() for line in read_page(records, grid, page)]
        assert lines == [list(grid.positions(line, page.left)) for line in page.lines]
        seen += [element for line in lines for element in line]
        page, position = grid.turned(page, position, 1)
    assert sorted(set(seen)) == array.ravel().tolist()


@given(grids, st.data())
def test_down_keeps_to_its_column_on_the_screen(grid, data):
    position = data.draw(st.integers(0, grid.rows * grid.columns - 1))
    below = grid.down(position, 1)
    assert grid.line_of(below) == min(grid.lines - 1, grid.line_of(position) + 1)
    column, new = (at % grid.columns % grid.per_line for at in (position, below))
    assert new == column or (new < column and (below + 1) % grid.columns == 0)


def test_nothing_wraps_round_in_a_huge_grid():
    grid = Grid((2**30, 2**30), 10, wrap=True)
    (box,) = grid.boxes(grid.page(2**60 - 1, 1))
    assert box == (range(2**30 - 1, 2**30), range(2**30 - 4, 2**30))


@given(shapes, st.integers(40, 120))
def test_printed_brackets_read_back(shape, width):
    _, *lines = printed(from_array("x", counting(shape)), width)
    body = "".join(re.sub(r"^ *[\d,]+ (?=.)", "", line) for line in lines)
    assert ast.literal_eval(body.strip()) == counting(shape).tolist()
    assert max(len(line.rstrip()) for line in lines) <= width


@given(shapes, st.integers(24, 60), heights, st.booleans(), st.data())
def test_brackets_open_and_close_on_every_page(shape, width, height, wrap, data):
    array, numbers = counting(shape), NumberFormat(Notation.FIXED, 3, True, 4)
    sheet = Sheet(Grid(shape, 1, wrap), whole(shape), numbers).fitted(width)
    page = sheet.grid.page(data.draw(st.integers(0, array.size - 1)), height)
    read = read_page(elements({"ref": from_array("", array)}), sheet.grid, page)
    cells = [sheet.value_cells(line, "ref") for line in read]
    lines = [plain(line).rstrip() for line in page_lines(sheet, page, cells, Highlight())]
    depths = np.cumsum([(char == "[") - (char == "]") for char in "".join(lines)])
    assert (depths.min(), depths.max(), depths[-1]) == (0, len(shape), 0)
    assert ("…" in "".join(lines)) == (sum(map(len, cells)) < array.size)
    assert max(map(len, lines)) <= width


@given(shapes, st.data())
def test_a_viewport_shows_what_numpy_would(shape, data):
    array, tensor = counting(shape), from_array("", counting(shape))
    keys = data.draw(basic_indices(shape, allow_newaxis=True))
    part = np.asarray(array[keys])
    assume(part.size)
    viewport = Viewport.start(shape).sliced(
        resolve(keys if isinstance(keys, tuple) else (keys,), shape)
    )
    if part.ndim > 1:
        viewport = viewport.showing(*data.draw(st.permutations(range(part.ndim)))[:2])
    shown = np.asarray(viewport.shown(tensor))
    assert np.array_equal(shown, part.transpose(viewport.axes))
    corner, viewport = map(
        viewport.moved, data.draw(st.tuples(*[st.integers(0, part.size - 1)] * 2))
    )
    assert array[viewport.index] == shown[viewport.at]
    assert corner.holding(viewport.index) == viewport
    block = Viewport(shape, viewport.selection, viewport.axes, viewport.at, corner.at)
    expected = shown[tuple(slice(r.start, r.stop) for r in block.block)]
    assert np.array_equal(
        np.asarray(select(tensor, block.chosen)).transpose(viewport.axes), expected
    )
