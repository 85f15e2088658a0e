import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensortui.core.arrays import from_array
from tensortui.core.boxes import BLOCK, flat_span, ravel, unravel, whole
from tensortui.core.source import ArraySource
from tensortui.core.tensor import Rounding
from tensortui.measure.metrics import measure
from tensortui.measure.search import Search, next_nonfinite
from tensortui.measure.threshold import Threshold
from tests.helpers import normal, opened
from tests.measure.pairs_of_arrays import pairs, small_blocks

RULES = st.sampled_from([{}, {"atol": 0.02}, {"rtol": 0.01}, {"level": 0.3, "rtol": 0.3}])


def search(ref, test, **rule):
    ref, test = from_array("ref", ref), from_array("test", test)
    return Search(ref, test, Threshold(measure(ref, test), **rule))


def mismatched(r, t, scale, threshold):
    if math.isfinite(r) and math.isfinite(t):
        return abs(t - r) > threshold.rtol * abs(r) + (threshold.level * scale + threshold.atol)
    return r != t and not (threshold.equal_nan and math.isnan(r) and math.isnan(t))


def assert_steps_through(step, places, shape, backwards=False):
    """From the end, and from a few places between."""
    size = math.prod(shape)
    for after in [None, *range(size)[:: size // 4 + 1], *places[:2], *places[-2:]]:
        rest = [at for at in places if after is None or (at < after if backwards else at > after)]
        wanted = unravel(rest[-1 if backwards else 0], shape) if rest else None
        assert step(None if after is None else unravel(after, shape)) == wanted


@settings(max_examples=120)
@given(pairs(), RULES, st.booleans())
def test_search_finds_what_brute_force_finds(pair, rule, equal_nan):
    ref, test = pair
    shape = ref.tensor.shape
    with small_blocks():
        metrics = measure(ref.tensor, test.tensor)
        threshold = Threshold(metrics, **rule, equal_nan=equal_nan)
        scale = metrics.row_scale.repeat(metrics.rows.length)
        places = [
            at
            for at in np.flatnonzero(ref.known & test.known).tolist()
            if mismatched(ref.values[at], test.values[at], scale[at], threshold)
        ]
        found = Search(ref.tensor, test.tensor, threshold)
        assert np.flatnonzero(found.excess(whole(shape)) > 1).tolist() == places
        assert_steps_through(found.next_mismatch, places, shape)
        assert found.count() == found.count() == len(places)
        assert_steps_through(lambda at: found.next_mismatch(at, True), places, shape, True)


@given(pairs())
def test_next_nonfinite_finds_what_brute_force_finds(pair):
    places = np.flatnonzero(np.any([s.known & ~np.isfinite(s.values) for s in pair], 0)).tolist()
    sides = [side.tensor for side in pair]
    with small_blocks():
        assert_steps_through(lambda at: next_nonfinite(sides, at), places, sides[0].shape)


class Counting(ArraySource):
    def __init__(self, array):
        super().__init__(array)
        self.boxes = []

    def read(self, box):
        self.boxes.append(box)
        return super().read(box)


def counted_search(ref, test, **rule):
    found, source = search(ref, test, **rule), Counting(ref)
    return Search(replace(found.ref, source=source), found.test, found.threshold), source.boxes


def test_blocks_that_the_metrics_show_to_be_clean_are_never_read():
    ref = normal(8, BLOCK // 512, 512)
    test = ref + np.float32(1e-4)
    test[6, 3, 4] += 1
    found, reads = counted_search(ref, test, atol=1e-3)
    assert found.next_mismatch(None) == (6, 3, 4)
    assert found.count() == 1
    assert [box[0] for box in reads] == [range(6, 7)]


def test_a_block_that_was_found_clean_is_not_read_again():
    ref = normal(8, BLOCK // 512, 512)
    test = ref * np.float32(1.0001)  # only reading shows that this is within rtol
    test[6, 3, 4] += 1
    found, reads = counted_search(ref, test, rtol=1e-3)
    assert found.next_mismatch(None) == (6, 3, 4)
    assert found.next_mismatch((6, 3, 4)) is None
    assert {box[0].start for box in reads} == set(range(8))
    reads.clear()
    assert found.next_mismatch(None) == found.next_mismatch(None, backwards=True) == (6, 3, 4)
    assert [box[0] for box in reads] == [range(6, 7)] * 2


def sparse_npy(path, shape, values):
    """A file of f32 zeros that takes no space, but for `values` by flat position."""
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        start = file.tell()
        file.truncate(start + 4 * math.prod(shape))
        for position, value in values.items():
            file.seek(start + 4 * position)
            file.write(np.float32(value).tobytes())


@pytest.mark.parametrize("shape", [(2**33 + 5,), (3, 2**16 + 1, 2**16 - 1)])
def test_indices_past_two_to_the_32(tmp_path, shape):
    places = [2**31 + 1, 2**32 + 7, math.prod(shape) - 1]
    sparse_npy(tmp_path / "ref.npy", shape, {})
    sparse_npy(tmp_path / "test.npy", shape, dict(zip(places, [1, 3, np.nan], strict=True)))
    ref, test = (opened(tmp_path)[name] for name in ("ref", "test"))

    def skipping_zeros(task, boxes):
        return (task(box) for box in boxes if any(at in flat_span(box, shape) for at in places))

    metrics = measure(ref, test, executor=skipping_zeros)
    assert metrics.max_abs_index == unravel(places[1], shape)
    found, at = Search(ref, test, Threshold(metrics)), None
    for place in places:
        at = found.next_mismatch(at)
        assert ravel(at, shape) == place
    assert found.count() == 3
    assert next_nonfinite([ref, test], unravel(places[2] - 9, shape)) == at


def test_the_limit_itself_is_no_mismatch():
    assert search([4.0, 4.0], [5.5, 5.5 + 1e-15], rtol=0.25, atol=0.5).count() == 1


def test_integers_that_f64_cannot_tell_apart():
    assert search(np.array([2**62] * 2), np.array([2**62, 2**62 + 1])).next_mismatch(None) == (1,)


def test_a_difference_beyond_f64_is_a_mismatch():
    assert search([1e308, 1.0], [-1e308, 1.0], level=0.5, rtol=0.5).count() == 1


def test_a_difference_that_vanishes_beside_a_huge_value_is_a_mismatch():
    assert search([1e300, 1e-300], [1e300, 2e-300]).count() == 1


def test_print_rounding_is_no_mismatch():
    printed = replace(from_array("x", [0.1235, 0.1237]), rounding=Rounding(5e-5))
    found = search([0.12345, 0.12345], printed)
    assert (found.count(), found.next_mismatch(None)) == (1, (1,))


def test_loosening_and_tightening():
    exact = search([1, 2], [1, 3]).threshold
    assert (exact.scaled(0.5).exact, exact.scaled(2).atol) == (True, 1)
    loose = replace(exact, level=1, rtol=2, atol=3).scaled(2)
    assert (loose.level, loose.rtol, loose.atol) == (2, 4, 6)
