import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensortui.render.numbers import DIGITS, Notation, Numbers, in_full, ulps
from tensortui.render.spans import abridged, fitted, plain, said, shortened, width_of


@given(st.floats(), st.sampled_from(list(Notation)), st.sampled_from(DIGITS))
def test_any_value_fits_its_column_and_never_passes_for_zero(value, notation, digits):
    numbers = Numbers.fitting([np.dtype(float)], notation, digits)
    (text,) = numbers.texts(np.array([value]))
    assert max(len(text), len(numbers.difference(value))) <= numbers.width
    if notation is not Notation.HEX and 0 < abs(value) < 1e308:
        assert float(text) == pytest.approx(value, rel=0.5, abs=0)


def test_whole_numbers_are_exact():
    numbers = Numbers.fitting([np.dtype(np.int64)], Notation.FIXED, 5)
    assert numbers.texts(np.array([2**63 - 1, -3])) == ["9223372036854775807", "-3"]
    ids = Numbers.fitting([np.dtype(np.float32)], Notation.FIXED, 5, whole_up_to=50256)
    assert ids.texts(np.float32([50256, np.nan])) == ["50256", "nan"]
    assert ids.difference(-7.0) == "-7"


def test_hex_shows_the_bits_of_the_stored_type():
    values = np.array([1, -2], ml_dtypes.bfloat16)
    assert Numbers.fitting([values.dtype], Notation.HEX, 5).texts(values) == ["3f80", "c000"]
    assert in_full(values[1, ...]) == "-2.0"


def test_ulps_count_in_the_coarser_type_and_across_zero():
    one, tiny = np.array(1, np.float32), np.array(1e-45, np.float32)
    assert ulps(one, np.array(1 + 3 * 2**-23, np.float32)) == 3
    assert ulps(one, np.array(1 + 2**-7, ml_dtypes.bfloat16)) == 1
    assert ulps(tiny, np.asarray(-tiny)) == 2
    assert ulps(one, np.array(np.nan)) is None


@given(st.text("a漢\x1b\u0301[", max_size=12), st.integers(0, 10))
def test_text_is_cut_to_cells(text, width):
    assert width_of(fitted(said(text), width)) == width
    assert width_of(said(shortened(text, width))) <= width


def test_a_short_caption_has_a_line_of_each_paragraph():
    paragraphs = [[said(f"{name}{line}") for line in (1, 2)] for name in "abc"]
    assert list(map(plain, abridged(paragraphs, 4))) == ["a1", "a2", "b1 …", "c1 …"]
    assert len(abridged(paragraphs, 9)) == 6
