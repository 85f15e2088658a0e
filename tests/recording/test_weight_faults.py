"""A port's weight, held to what rounding the reference's to its type costs."""

from dataclasses import replace

import numpy as np
import pytest

from tensortui.core.arrays import from_array

torch = pytest.importorskip("torch", reason="needs the transformers extra")
gguf = pytest.importorskip("gguf", reason="needs the gguf extra")
RANDOM = np.random.default_rng(0)
WEIGHT = (0.05 * RANDOM.standard_t(6, (256, 512))).astype(np.float32)
NOISE = (WEIGHT.std() * RANDOM.uniform(-(3**0.5), 3**0.5, WEIGHT.shape)).astype(np.float32)


def rounded(weight, dtype):
    kind = gguf.GGMLQuantizationType[dtype.upper()]
    return gguf.dequantize(gguf.quantize(weight, kind), kind)


def fault(values, dtype, own=WEIGHT):
    from tensortui.recording.replay.weight_faults import fault_of

    stored = replace(from_array("w", values), dtype=dtype)
    return fault_of(torch.from_numpy(own), torch.from_numpy(values), stored)


@pytest.mark.parametrize("dtype", ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0"])
@pytest.mark.parametrize("own", [WEIGHT, NOISE, WEIGHT**3, WEIGHT * 1e-5, WEIGHT[:2, :64].copy()])
def test_a_rounded_weight_passes(dtype, own):
    assert fault(rounded(own, dtype), dtype, own) is None


@pytest.mark.parametrize(("dtype", "noise"), [("q4_0", 0.1), ("q5_0", 0.05), ("q8_0", 0.007)])
def test_noise_as_large_as_the_rounding_is_a_fault(dtype, noise):
    assert f"rounding it to {dtype} costs" in fault(rounded(WEIGHT + noise * NOISE, dtype), dtype)


def test_a_lost_row_and_a_lost_column_are_faults():
    row, column = rounded(WEIGHT, "q4_0"), rounded(WEIGHT, "q4_0")
    row[3] = column[:, 3] = 0
    assert fault(row, "q4_0") == "is wrong in 1 of its 256 rows"
    assert fault(column, "q4_0").endswith("of its 131,072 values")


def test_a_scale_that_was_fitted_to_an_important_column_is_no_fault():
    values = rounded(WEIGHT, "q4_0")
    values[:, :32] *= np.clip(WEIGHT[:, :1] / (values[:, :1] + 1e-9), 0.6, 1.4)
    assert fault(values, "q4_0") is None
