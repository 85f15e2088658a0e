"""The spacing of floating-point types, and the type in which a kernel is taken to compute."""

from functools import cache
from typing import NamedTuple

import numpy as np

from tensortui.core.dtypes import DType, Floats, is_integer, named_dtype
from tensortui.core.tensor import Tensor

_EXPONENT, _LARGEST = 0x7FF << 52, 2.0**1023  # of f64


class FloatType(NamedTuple):
    name: str
    bits: int  # significant ones
    smallest: int  # the exponent of the step between its subnormal values

    @property
    def unit(self) -> float:
        """The most that rounding changes a normal value, relative to it."""
        return 2.0**-self.bits

    @property
    def underflow(self) -> float:
        """The most that rounding changes a subnormal. Kernels may flush f32 and bf16 ones to 0."""
        return 2.0 ** (self.smallest + (self.bits if self.smallest < -126 else -1))

    def step(self, values: Floats) -> Floats:
        """One ULP: the distance from each value to the next larger one of the type."""
        powers = (values.view(np.int64) & _EXPONENT).view(np.float64)  # quicker than frexp
        return np.asarray(np.clip(powers * 2.0 ** (1 - self.bits), 2.0**self.smallest, _LARGEST))


FLOAT_TYPES = {
    found.name: found
    for found in (
        FloatType("f32", 24, -149),
        FloatType("f16", 11, -24),
        FloatType("tf32", 11, -136),
        FloatType("bf16", 8, -133),
        FloatType("fp8", 4, -136),  # e4m3 under a scale, which leaves no subnormals to speak of
    )
}


def stored_type(tensor: Tensor) -> FloatType:
    """f32 for integers and quantised blocks, which are read as that."""
    dtype = named_dtype(tensor.dtype)
    return FLOAT_TYPES["f32"] if dtype is None or is_integer(dtype) else _of(tensor.dtype, dtype)


@cache
def _of(name: str, dtype: DType) -> FloatType:
    if name in FLOAT_TYPES:
        return FLOAT_TYPES[name]
    if issubclass(dtype.type, np.floating):
        return FloatType("f64", 53, -1074)  # values are compared in no wider type
    import ml_dtypes

    info = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    return FloatType(name, int(info.nmant) + 1, int(info.minexp - info.nmant))


def kernel_type(ref: Tensor, test: Tensor, precision: str) -> FloatType:
    """The type that `precision` names, or else the coarser stored one. Integers step by 1."""
    rounded_off = test.source.dtype.kind in "iu" and not is_integer(ref.source.dtype)
    if rounded_off and precision in ("auto", "f32"):
        return FloatType(test.dtype, 24, 0)
    stored = min(stored_type(test), stored_type(ref), key=lambda found: found.bits)
    return FLOAT_TYPES.get(precision, stored)
