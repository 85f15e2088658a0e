import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from tensortui.core import views
from tensortui.core.arrays import from_array
from tensortui.core.boxes import box_size, flat_span, span_boxes, split, whole
from tensortui.core.errors import UsageError
from tensortui.core.selection import index_in_tensor, parse_selection, resolve, selection_text
from tensortui.core.strided import Strided
from tensortui.core.tensor import Tensor
from tests.pairs import SparseElements

shapes = hnp.array_shapes(min_dims=0, max_dims=4, min_side=1, max_side=6)


def counting(shape):
    return np.arange(np.prod(shape, dtype=int)).reshape(shape)


def keys_for(data, shape):
    key = data.draw(hnp.basic_indices(shape, allow_newaxis=True))
    return key if isinstance(key, tuple) else (key,)


@given(shapes, st.data())
def test_a_slice_has_numpys_values_offset_and_strides(shape, data):
    array, keys = counting(shape), keys_for(data, shape)
    selection = resolve(keys, shape)
    view = views.select(from_array("x", array), selection)
    np.testing.assert_array_equal(np.asarray(view), array[keys], strict=True)
    for index in np.ndindex(view.shape):
        position = view.offset + int(np.dot(index, view.strides))
        assert position == array[keys][index] == array[index_in_tensor(selection, index)]
    assert parse_selection(selection_text(selection, shape), shape) == selection


@given(shapes, st.data())
def test_views_compose_like_numpy(shape, data):
    array = counting(shape)
    axes = tuple(data.draw(st.permutations(range(len(shape)))))
    new_shape = (1, *data.draw(st.permutations(shape)))
    view = views.reshape(views.transpose(from_array("x", array), axes), new_shape)
    keys = keys_for(data, new_shape)
    np.testing.assert_array_equal(view[keys], array.transpose(axes).reshape(new_shape)[keys])


@given(shapes, st.integers(1, 40), st.data())
def test_blocks_and_spans_cover_their_positions_in_order(shape, limit, data):
    size = int(np.prod(shape))
    blocks = list(split(whole(shape), limit))
    assert [at for box in blocks for at in flat_span(box, shape)] == list(range(size))
    assert max(map(box_size, blocks)) <= limit
    start = data.draw(st.integers(0, size))
    stop = data.draw(st.integers(start, size))
    covered = [at for box in span_boxes(shape, start, stop) for at in flat_span(box, shape)]
    assert covered == list(range(start, stop))


def test_interleaving_turns_halves_into_pairs_and_back():
    halves = from_array("x", np.arange(16).reshape(2, 8))
    pairs = views.interleave(halves, 1, 4)
    assert pairs[0].tolist() == [0, 2, 1, 3, 4, 6, 5, 7]
    assert views.interleave(halves, 1, 8)[0].tolist() == [0, 4, 1, 5, 2, 6, 3, 7]
    np.testing.assert_array_equal(views.deinterleave(pairs, 1, 4), halves)


def test_scans_of_a_huge_sparse_tensor_visit_only_what_is_known():
    elements = SparseElements(np.array([3, 2**50 - 1]), np.array([1.5, 2.5]))
    tensor = Tensor("x", "f64", (2**25, 2**25), Strided(elements, (2**25, 1)))
    assert views.transpose(tensor, (1, 0))[3, 0] == 1.5
    assert len(list(tensor.known_boxes())) == 2
    np.testing.assert_array_equal(tensor[-1, -2:], [np.nan, 2.5])


@pytest.mark.parametrize(
    "text", ["a", "1 2", "::0", "0,0,0", "9", "..., ...", "__import__('os')", "1.5", ",,"]
)
def test_bad_slices_are_usage_errors(text):
    with pytest.raises(UsageError):
        parse_selection(text, (3, 4))
