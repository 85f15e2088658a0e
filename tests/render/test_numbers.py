import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensortui.render.numbers import DIGITS, Notation, NumberFormat, in_full, percent, ulps
from tensortui.render.spans import fitted, shortened, styled, width_of


@given(st.floats(), st.sampled_from(list(Notation)), st.sampled_from(DIGITS))
def test_any_value_fits_its_column_and_never_passes_for_zero(value, notation, digits):
    numbers = NumberFormat.fitting([np.dtype(float)], notation, digits)
    (text,) = numbers.texts(np.array([value]))
    assert max(len(text), len(numbers.difference(value))) <= numbers.width
    if notation is not Notation.HEX and 0 < abs(value) < 1e308:
        assert float(text) == pytest.approx(value, rel=0.5, abs=0)


def test_whole_numbers_are_exact():
    numbers = NumberFormat.fitting([np.dtype(np.int64)], Notation.FIXED, 5)
    assert numbers.texts(np.array([2**63 - 1, -3])) == ["9223372036854775807", "-3"]
    ids = NumberFormat.fitting([np.dtype(np.float32)], Notation.FIXED, 5, whole_up_to=50256)
    assert ids.texts(np.float32([50256, np.nan])) == ["50256", "nan"]
    assert ids.difference(-7.0) == "-7"


def test_hex_shows_the_bits_of_the_stored_type():
    values = np.array([1, -2], ml_dtypes.bfloat16)
    assert NumberFormat.fitting([values.dtype], Notation.HEX, 5).texts(values) == ["3f80", "c000"]
    assert in_full(values[1, ...]) == "-2.0"


def test_ulps_count_in_the_coarser_type_and_across_zero():
    one, tiny = np.array(1, np.float32), np.array(1e-45, np.float32)
    assert ulps(one, np.array(1 + 3 * 2**-23, np.float32)) == 3
    assert ulps(one, np.array(1 + 2**-7, ml_dtypes.bfloat16)) == 1
    assert ulps(tiny, np.asarray(-tiny)) == 2
    assert ulps(one, np.array(np.nan)) is None


@given(st.text("a漢\x1b\u0301[", max_size=12), st.integers(0, 10))
def test_text_is_cut_to_cells(text, width):
    assert width_of(fitted(styled(text), width)) == width
    assert width_of(styled(shortened(text, width))) <= width


@given(st.floats(), st.floats())
def test_any_relative_difference_fits_its_column(difference, ref):
    numbers = NumberFormat.fitting([np.dtype(float)], Notation.FIXED, 3, before_point=1)
    assert len(numbers.relative(difference, ref)) <= numbers.width


def test_percentages():
    numbers = NumberFormat.fitting([np.dtype(float)], Notation.FIXED, 3)
    pairs = (-0.5, -2), (-0.031, 1), (2e-4, 1), (3e-7, 1), (40, 1), (0.5, 0), (0, 1)
    texts = [numbers.relative(*pair) for pair in pairs]
    assert texts == ["+25%", "-3.1%", "+0.02%", "+3e-5%", "41×", "+5.0e-1", "0"]
    shares = 0, 3e-7, 3e-4, 0.021, 0.2, np.nan
    assert list(map(percent, shares)) == ["0", "3e-7", "0.03%", "2.1%", "20%", "nan"]
