import os
import struct

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from tensortui.core.errors import ReadError
from tests.helpers import dump_bytes, normal, opened, write_run


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (7,), (2, 3, 1, 2, 2)])
def test_ggml_dumps_of_any_rank(tmp_path, shape):
    array = normal(*shape)
    dump = opened(write_run(tmp_path, {"blk.0.q (view)": array}))
    np.testing.assert_array_equal(np.asarray(dump["blk.0.q (view)"]), array, strict=True)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["?", "i1", "u1", ">i2", "<u4", ">i8", "u8", ">f2", "f4", ">f8"])
def test_npy_types_and_orders(tmp_path, dtype, order):
    array = np.arange(24).reshape(2, 3, 4).astype(dtype, order=order)
    np.save(tmp_path / "x.npy", array)
    tensor = opened(tmp_path)["x"]
    np.testing.assert_array_equal(tensor[:, ::-1, 1:], array[:, ::-1, 1:])
    assert tensor.strides == tuple(stride // array.itemsize for stride in array.strides)


def test_bf16_is_a_marked_guess_and_complex_gains_an_axis(tmp_path):
    np.save(tmp_path / "b.npy", np.array([1.5, -2], ml_dtypes.bfloat16))
    np.save(tmp_path / "c.npy", np.asfortranarray([[1 + 2j, 3j], [4, 5]], dtype=">c8"))
    dump = opened(tmp_path)
    assert (dump["b"].dtype, dump["b"][:].tolist()) == ("bf16", [1.5, -2])
    assert "guess" in dump["b"].notes[0]
    assert dump["c"][0].tolist() == [[1, 2], [0, 3]]


@given(st.sampled_from("CF"), st.data())
def test_boxes_with_wide_gaps(tmp_path_factory, order, data):
    path = tmp_path_factory.getbasetemp() / f"wide_{order}.npy"
    array = np.arange(3 * 200 * 1500, dtype=np.int32).reshape(3, 200, 1500).copy(order)
    if not path.exists():
        np.save(path, array)
    key = data.draw(hnp.basic_indices(array.shape))
    np.testing.assert_array_equal(opened(path)[path.stem][key], array[key])


def test_a_truncated_dump_keeps_the_values_it_has(tmp_path):
    write_run(tmp_path, {"good": [1, 2]})
    (tmp_path / "cut.bin").write_bytes(dump_bytes(np.arange(24).reshape(4, 6))[: 12 + 38])
    (tmp_path / "notes.md").write_text("# Notes\n")
    dump = opened(tmp_path)
    [problem] = dump.problems
    assert problem.path.endswith("cut.bin")
    assert problem.message.startswith("truncated: 9 of 24 values")
    np.testing.assert_array_equal(dump["cut"][1, 1:5], [7, 8, np.nan, np.nan])
    assert dump["good"][1] == 2
    assert [skipped.path for skipped in dump.skipped] == ["notes.md"]


def test_positions_past_2_to_the_31(tmp_path):
    with open(tmp_path / "huge.bin", "wb") as file:
        file.write(struct.pack("<3i", 2, 2**17, 2**16))
        file.seek(12 + 4 * (2**33 - 1))
        file.write(struct.pack("<f", 7.5))
    assert opened(tmp_path)["huge"][-2:, -1].tolist() == [0, 7.5]


def test_a_file_replaced_after_opening_is_an_error(tmp_path):
    tensor = opened(write_run(tmp_path, {"x": [1, 2]}))["x"]
    write_run(tmp_path, {"x": [3, 4]})
    os.utime(tmp_path / "x.bin", (1, 1))
    with pytest.raises(ReadError, match=r"x\.bin: changed"):
        tensor[0]


def test_pickled_objects_are_refused(tmp_path):
    np.save(tmp_path / "x.npy", np.array([{}], object))
    assert "pickled" in opened(tmp_path).problems[0].message
