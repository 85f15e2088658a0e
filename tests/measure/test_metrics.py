import math
from dataclasses import replace
from math import fsum

import numpy as np
import pytest
from hypothesis import given, settings

from tensortui.core.arrays import from_array
from tensortui.core.progress import Progress
from tensortui.core.tensor import Rounding
from tensortui.core.views import transpose
from tensortui.measure.metrics import measure
from tensortui.measure.rows import MAX_ROWS, Rows
from tensortui.measure.stream import local_executor
from tests.helpers import noisy, normal, opened, write_run
from tests.measure.pairs_of_arrays import pairs, small_blocks


def measured(ref, test):
    return measure(from_array("ref", ref), from_array("test", test))


def close(value):
    return pytest.approx(value, rel=1e-9, abs=0)


@settings(max_examples=250)
@given(pairs())
def test_metrics_are_those_of_the_definitions(pair):
    ref, test = pair
    with small_blocks():
        found = measure(ref.tensor, test.tensor)
    known = ref.known & test.known
    r, t = ref.values[known], test.values[known]
    kinds = [np.isnan(r), np.isnan(t), np.isnan(r) & np.isnan(t), np.isinf(r), np.isinf(t)]
    assert found.totals[:7] == (len(r), *map(np.sum, kinds), np.sum(np.isinf(r) & (r == t)))

    finite = known & np.isfinite(ref.values) & np.isfinite(test.values)
    r, t, places = ref.values[finite], test.values[finite], np.flatnonzero(finite)
    assert found.finite == len(r)
    if not len(r):
        assert found.max_abs is found.max_abs_index is found.mean_abs is None
        assert found.rel_l2 is found.cosine is None
        return
    size = np.abs(t - r)
    ref_norm, test_norm, diff_norm = (math.hypot(*values) for values in (r, t, size))
    assert found.max_abs == size.max()
    assert found.max_abs_index == np.unravel_index(places[size.argmax()], ref.tensor.shape)
    assert found.mean_abs == close(fsum(size) / len(r))
    assert found.rel_l2 == (close(diff_norm / ref_norm) if ref_norm else None if diff_norm else 0)
    if ref_norm and test_norm:
        assert found.cosine == pytest.approx(fsum(r * t) / ref_norm / test_norm, abs=1e-12)
    else:
        assert found.cosine is None
    assert found.totals.fractional == any(value % 1 for value in (*r, *t))
    assert (found.error > 0) == bool(diff_norm)

    peaks = np.zeros(found.rows.number)
    np.maximum.at(peaks, places // found.rows.length, size)
    assert found.row_peak.tolist() == peaks.tolist()


@given(pairs())
def test_the_error_does_not_depend_on_storage_or_on_blocks(pair):
    known = pair[0].known & pair[1].known
    plain = [np.where(known, side.values, np.nan).reshape(side.tensor.shape) for side in pair]
    with small_blocks():
        found, wanted = measure(*(side.tensor for side in pair)), measured(*plain)
    assert found.error == pytest.approx(wanted.error, rel=1e-6)
    assert found.row_scale == close(wanted.row_scale)


def test_noise_gives_an_error_of_its_size():
    ref = normal(64, 256)
    assert measured(ref, noisy(ref, 1e-3)).error == pytest.approx(1e-3, rel=0.1)


def test_a_huge_row_hides_no_other():
    ref = normal(64, 256)
    ref[0] *= 1e4
    test = np.concatenate([ref[:1], noisy(ref[1:], 0.2)])
    found = measured(ref, test)
    assert found.rel_l2 < 1e-3
    assert found.error == pytest.approx(0.2, rel=0.15)


@pytest.mark.parametrize("exponent", [-1000, -600, -300, 300, 600, 1020])
def test_f64_of_any_size_gives_the_same_ratios(exponent):
    ref = normal(8, 1000).astype(np.float64)
    test = noisy(ref, 0.01).astype(np.float64)
    with small_blocks():
        wanted, found = measured(ref, test), measured(ref * 2.0**exponent, test * 2.0**exponent)
    for name in "rel_l2", "cosine", "error":
        assert getattr(found, name) == close(getattr(wanted, name))
    for name in "max_abs", "mean_abs", "row_scale", "row_peak":
        assert getattr(found, name) == close(getattr(wanted, name) * 2.0**exponent)


def test_a_difference_beyond_f64_is_infinite_and_in_the_right_place():
    found = measured(np.array([1e308, 1.7e308, 1]), np.array([-1e308, -1.7e308, 1]))
    assert (found.max_abs, found.max_abs_index, found.rel_l2) == (math.inf, (1,), close(2))


@pytest.mark.parametrize("tiny", [1e-80, 1e-160, 1e-200])
def test_an_error_among_vanishing_rows_is_not_lost(tiny):
    ref = normal(32, 64).astype(np.float64)
    ref[1:] *= tiny
    test = ref.copy()
    test[0] *= 2
    assert 0.1 < measured(ref, test).error < math.inf


@pytest.mark.parametrize("garbage", [1e40, 1e70, 1e90, 1e300])
def test_garbage_over_a_small_reference_is_a_large_error(garbage):
    ref, test = normal(2, 4, 64).astype(np.float64)
    assert 0.5 < measured(ref * 1e-80, test * garbage).error < math.inf


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_integers_that_f64_cannot_tell_apart(dtype):
    ref = np.full(5, np.iinfo(dtype).max - 1, dtype)
    found = measured(ref, ref + np.array([0, 0, 0, 1, 0], dtype))
    assert (found.max_abs, found.max_abs_index, found.whole_numbers) == (1, (3,), True)


def test_large_floats_are_not_taken_for_whole_numbers():
    assert measured(*[np.float16([3, 2048])] * 2).whole_numbers
    assert not measured(*[np.float16([3, 4096])] * 2).whole_numbers


def test_print_rounding_is_no_error():
    ref = normal(8, 64) / 100
    printed = replace(from_array("test", ref.round(4)), rounding=Rounding(5e-5))
    found = measure(from_array("ref", ref), printed)
    assert found.error == 0 < found.max_abs


class Summing(Progress):
    total = 0

    def advance(self, amount):
        self.total += amount


@pytest.mark.parametrize("turned", [False, True])
def test_files_of_several_real_tasks(tmp_path, turned):
    ref = np.resize(normal(9973), (2101, 2053))
    test = ref.copy()
    test[1050, 1], test[2100, 2052], test[0, 5] = 50, -60, np.nan
    dump = opened(write_run(tmp_path, {"ref": ref, "test": test.T if turned else test}))
    progress = Summing()
    found = measure(dump["ref"], transpose(dump["test"], (1, 0) if turned else (0, 1)), progress)
    assert (found.max_abs_index, found.finite) == ((2100, 2052), ref.size - 1)
    assert np.flatnonzero(found.row_peak).tolist() == [1050, 2100]
    assert np.flatnonzero(found.row_nonfinite).tolist() == [0]
    assert progress.total == ref.size


def test_a_truncated_file_is_compared_as_far_as_it_goes(tmp_path):
    values = normal(100, 999)
    np.save(tmp_path / "x.npy", values)
    (tmp_path / "x.npy").write_bytes((tmp_path / "x.npy").read_bytes()[: -4 * 30_000])
    found = measure(from_array("ref", values), opened(tmp_path)["x"])
    assert (found.compared, found.max_abs) == (values.size - 30_000, 0)


def test_compressed_members_are_read_in_order(tmp_path):
    np.savez_compressed(tmp_path / "x.npz", x=normal(4, 4))
    packed = transpose(opened(tmp_path / "x.npz")["x"], (1, 0)).source
    plain = from_array("x", normal(4, 4)).source
    assert local_executor(plain, packed) is map
    assert local_executor(plain, plain) is not map


@pytest.mark.parametrize("shape", [(), (0, 5), (3, 2), (9, 65), (2**40,), (2**30, 2**30)])
def test_rows_cover_a_tensor_and_stay_few(shape):
    rows = Rows.of(shape)
    assert rows.number <= MAX_ROWS
    assert (rows.number - 1) * rows.length < math.prod(shape) <= rows.number * rows.length


@pytest.mark.parametrize("length", [5, 10, 7, 23])
@pytest.mark.parametrize("key", [np.s_[:, :], np.s_[2:5, :], np.s_[3:4, 1:4], np.s_[::2, 1::3]])
def test_each_element_finds_its_row(length, key):
    wanted = (np.arange(30).reshape(6, 5) // length)[key]
    rows = Rows((6, 5), length, -(-30 // length), 30)
    found = rows.of_elements((range(6)[key[0]], range(5)[key[1]]))
    assert np.array_equal(np.broadcast_to(found, wanted.shape), wanted)
