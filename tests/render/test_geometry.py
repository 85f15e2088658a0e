"""Lines, pages and places, against NumPy."""

import ast
import re

import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, basic_indices

from tensortui.core.arrays import from_array
from tensortui.core.selection import resolve
from tensortui.render.brackets import printed
from tensortui.render.cells import cells, read_page
from tensortui.render.geometry import Grid
from tensortui.tui.place import Place

shapes = array_shapes(min_dims=0, max_dims=4, max_side=6)
grids = st.builds(Grid, shapes, st.integers(1, 7), st.booleans())
heights = st.integers(1, 5)


def counting(shape):
    return np.arange(np.prod(shape, dtype=int)).reshape(shape)


@given(grids, heights)
def test_turning_pages_shows_every_element_once(grid, height):
    array, position, seen = counting(grid.shape), 0, []
    records, (_, count) = cells({"ref": from_array("", array)}), grid.page(0, height)
    for number in range(1, count + 1):
        assert grid.page(position, height) == (number, count)
        window = grid.window(position, height)
        lines = [line["ref"].tolist() for line in read_page(records, grid, window)]
        assert lines == [list(grid.positions(line, window.left)) for line in window.lines]
        assert position in lines[window.lines.index(grid.line_of(position))]
        seen += [element for line in lines for element in line]
        position = grid.turned(position, 1, height)
    assert sorted(seen) == array.ravel().tolist()


@given(grids, st.data())
def test_down_keeps_to_its_column_on_the_screen(grid, data):
    position = data.draw(st.integers(0, grid.rows * grid.columns - 1))
    below = grid.down(position, 1)
    assert grid.line_of(below) == min(grid.lines - 1, grid.line_of(position) + 1)
    column, new = (at % grid.columns % grid.per_line for at in (position, below))
    assert new == column or (new < column and (below + 1) % grid.columns == 0)


def test_nothing_wraps_round_in_a_huge_grid():
    grid = Grid((2**30, 2**30), 10, wrap=True)
    (box,) = grid.boxes(grid.window(2**60 - 1, 1))
    assert box == (range(2**30 - 1, 2**30), range(2**30 - 4, 2**30))


@given(shapes, st.integers(40, 120))
def test_printed_brackets_read_back(shape, width):
    _, *lines = printed(from_array("x", counting(shape)), width)
    body = "".join(re.sub(r"^ *[\d,]+ (?=.)", "", line) for line in lines)
    assert ast.literal_eval(body.strip()) == counting(shape).tolist()
    assert max(len(line.rstrip()) for line in lines) <= width


@given(shapes, st.data())
def test_a_place_shows_what_numpy_would(shape, data):
    array, tensor = counting(shape), from_array("", counting(shape))
    keys = data.draw(basic_indices(shape, allow_newaxis=True))
    part = np.asarray(array[keys])
    assume(part.size)
    place = Place.start(shape).sliced(resolve(keys if isinstance(keys, tuple) else (keys,), shape))
    if part.ndim > 1:
        place = place.showing(*data.draw(st.permutations(range(part.ndim)))[:2])
    shown = np.asarray(place.shown(tensor))
    assert np.array_equal(shown, part.transpose(place.axes))
    corner, place = map(place.moved, data.draw(st.tuples(*[st.integers(0, part.size - 1)] * 2)))
    assert array[place.index] == shown[place.at]
    assert corner.holding(place.index) == place
    block = Place(shape, place.selection, place.axes, place.at, corner.at)
    expected = shown[tuple(slice(r.start, r.stop) for r in block.block)]
    assert np.array_equal(np.asarray(block.chosen(tensor)).transpose(place.axes), expected)
