"""Infinities and the largest values of a type get a verdict, and no warning from NumPy."""

import numpy as np
import pytest

import tensortui


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16])
@pytest.mark.parametrize("seed", range(16))
def test_the_largest_value_with_the_wrong_sign_fails(seed, dtype):
    rng, limits = np.random.default_rng(seed), np.finfo(dtype)
    ref = rng.standard_normal([(5,), (300,), (16, 128), (2, 9, 64)][seed % 4]).astype(dtype)
    ref.flat[:2] = rng.choice([np.inf, -np.inf, limits.smallest_subnormal, 0], 2)
    ref.flat[2] = limits.max
    test = ref.copy()
    test.flat[2] = -limits.max
    precision = str(rng.choice(["auto", "f32", "f16", "q4"]))
    report = tensortui.compare({"x": ref}, {"x": test}, precision=precision, kernel=seed >= 8)
    assert report.result == "diverged"


def test_a_lost_value_shows_in_a_row_that_is_partly_masked():
    rng = np.random.default_rng(0)
    ref = rng.standard_normal((512, 512)).astype(np.float32)
    ref[5, 9], ref[:, 200:210] = 8, -np.inf
    test = ref + np.float32(0.015) * rng.standard_normal(ref.shape, np.float32)
    assert tensortui.compare({"x": ref}, {"x": test}, precision="q8").result != "diverged"
    test[5, 9] = 0
    assert "element [5, 9]" in str(tensortui.compare({"x": ref}, {"x": test}, precision="q8"))


@pytest.mark.parametrize("others", [1.0, 1e300, 2e307])
@pytest.mark.parametrize("gain", [-1.0, 0.5])
def test_a_wrong_gain_fails_where_the_differences_overflow(others, gain):
    ref = others * np.random.default_rng(0).standard_normal((16, 128))
    ref[0, :32:2], ref[0, 1:32:2] = np.finfo(np.float64).max, np.finfo(np.float64).min
    report = tensortui.compare({"x": ref}, {"x": gain * ref}, precision="f32")
    assert report.result == "diverged"


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_mask_that_hides_one_element_too_many_fails(dtype):
    ref = 3 * np.random.default_rng(0).standard_normal((16, 128)).astype(dtype)
    ref[[0, 7], 0], ref[3, 3] = np.finfo(dtype).min, np.inf
    test = ref * dtype(1 - 1e-7)
    test[7, 7] = np.finfo(dtype).min
    assert tensortui.compare({"x": ref}, {"x": test}, precision="f32").result == "diverged"
