"""Element types, under the short names that ggml and MLIR use."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensortui.core.errors import FormatError

Array = NDArray[Any]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
DType = np.dtype[Any]

_NUMPY = {
    "bool": "bool",
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    "f128": "float128",
}
_ML_DTYPES = {
    "bf16": "bfloat16",
    "f8e4m3fn": "float8_e4m3fn",
    "f8e4m3fnuz": "float8_e4m3fnuz",
    "f8e5m2": "float8_e5m2",
    "f8e5m2fnuz": "float8_e5m2fnuz",
    "f8e8m0fnu": "float8_e8m0fnu",
    "f4e2m1fn": "float4_e2m1fn",  # one to a byte in memory; most files pack two
}
NAMES = (*_NUMPY, *_ML_DTYPES)
_SHORT = {long: short for short, long in (_NUMPY | _ML_DTYPES).items()}


@cache
def numpy_dtype(name: str) -> DType:
    """The NumPy type for one of NAMES."""
    if name in _NUMPY:
        return np.dtype(_NUMPY[name])
    import ml_dtypes

    dtype: DType = np.dtype(getattr(ml_dtypes, _ML_DTYPES[name]))
    return dtype


@cache
def dtype_name(dtype: DType) -> str:
    if dtype.name not in _SHORT:
        raise FormatError(f"elements of type {dtype} are not numbers")
    return _SHORT[dtype.name]


def named_dtype(name: str) -> DType | None:
    """The type with this short name, or with this name in NumPy and PyTorch."""
    short = _SHORT.get(name, name)
    return numpy_dtype(short) if short in NAMES else None


def numpy_has(name: str) -> bool:
    """Whether a `.npy` header can name the type with this short name."""
    return name not in _ML_DTYPES


def unpack_fp4(packed: Array) -> Array:
    """Each byte holds two values, the first in its low half. The last axis doubles."""
    halves = np.stack([packed & 15, packed >> 4], axis=-1)
    shape = (*packed.shape[:-1], 2 * packed.shape[-1]) if packed.ndim else (2,)
    return halves.reshape(shape).view(numpy_dtype("f4e2m1fn"))


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "iub"


@cache
def significant_bits(dtype: DType) -> int:
    """A float type holds every whole number up to two to this power."""
    if issubclass(dtype.type, np.floating):
        return int(np.finfo(dtype).nmant) + 1
    import ml_dtypes

    return int(ml_dtypes.finfo(dtype).nmant) + 1  # type: ignore[no-untyped-call]


def widen(values: Array) -> Floats:
    """As f64. Dumps hold signalling NaNs, which a cast would warn about."""
    with np.errstate(invalid="ignore", over="ignore"):
        return values.astype(np.float64, copy=False)


def difference(ref: Array, test: Array) -> Floats:
    """`test - ref` in f64, right even for 64-bit integers that f64 cannot hold."""
    (ref_high, ref_low), (test_high, test_low) = _exact_parts(ref), _exact_parts(test)
    with np.errstate(invalid="ignore", over="ignore"):
        high = np.asarray(test_high - ref_high)
        if ref_low is None and test_low is None:
            return high
        low = (0 if test_low is None else test_low) - (0 if ref_low is None else ref_low)
        return np.asarray(high + low)


def _exact_parts(values: Array) -> tuple[Floats, Floats | None]:
    if not is_integer(values.dtype) or values.dtype.itemsize < 8:
        return widen(values), None
    low = values & 2047  # what remains has at most 53 significant bits
    return widen(values - low), widen(low)
