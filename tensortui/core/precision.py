"""How much error each precision explains. All figures are relative."""

import re
from functools import cache
from typing import NamedTuple

from tensortui.core.tensor import Tensor


class Precision(NamedTuple):
    name: str
    unit: float  # the most that rounding a result or a constant changes it
    parameters: float  # the same for a bias or a norm's weight
    floor: float  # up to this an error is noise, even if the inputs are exact
    ceiling: float  # noise does not add up to more, however deep the model

    @property
    def typical(self) -> float:
        """What one operation usually stays under."""
        return self.floor / 2


F32_UNIT, F16_UNIT, BF16_UNIT = 2.0**-24, 2.0**-11, 2.0**-8
# From fine to coarse. Quantised ports keep their scales and constants in 16 bits or more.
_PRECISIONS = (
    Precision("f32", F32_UNIT, F32_UNIT, 5e-5, 2e-3),
    Precision("f16", F16_UNIT, F16_UNIT, 2.5e-3, 0.08),
    Precision("tf32", F16_UNIT, F16_UNIT, 2.5e-3, 0.08),
    Precision("bf16", BF16_UNIT, BF16_UNIT, 0.02, 0.3),
    Precision("q8", F16_UNIT, 0.016, 0.04, 0.4),  # even with one scale for a whole tensor
    Precision("auto", F32_UNIT, BF16_UNIT, 0.03, 0.4),  # perhaps 8 bits, but no rounded constants
    Precision("fp8", BF16_UNIT, 0.06, 0.12, 0.7),
    Precision("q4", F16_UNIT, 0.016, 0.25, 1.2),
)
PRECISION = {precision.name: precision for precision in _PRECISIONS}
FLOORS = {name: precision.floor for name, precision in PRECISION.items()}
F32 = PRECISION["f32"]
_BITS = re.compile(r"(?:q|fp)(\d)|f\de\dm(\d)")


def explaining_precision(error: float) -> str | None:
    """The highest precision under which a jump to this error would be noise."""
    return next((name for name, floor in FLOORS.items() if error <= floor), None)


def storage_floor(tensor: Tensor) -> float:
    """What storing a weight in its type may cost: about four steps of the type's grid."""
    if bits := _BITS.search(tensor.dtype.lower()):
        return min(
            0.9, max(FLOORS["auto"], 4 / 2 ** (int(bits[1]) if bits[1] else int(bits[2]) + 1))
        )
    return FLOORS.get(tensor.dtype, F32.floor)


def stored_precision(*tensors: Tensor) -> Precision:
    """The precision of the coarsest floating-point type in which these are stored."""
    return precision_of_types(tuple(tensor.dtype for tensor in tensors))


@cache
def precision_of_types(types: tuple[str, ...]) -> Precision:
    if any(name.startswith("f8") for name in types):
        return PRECISION["fp8"]
    return PRECISION["bf16" if "bf16" in types else "f16" if "f16" in types else "f32"]
