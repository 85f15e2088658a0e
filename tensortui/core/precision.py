"""How much error each precision explains."""

import re

from tensortui.core.tensor import Tensor

# Errors below these are noise even with nothing upstream. `auto` never assumes less than 8 bits.
FLOORS = {"f32": 5e-5, "f16": 2.5e-3, "bf16": 0.02, "q8": 0.03, "auto": 0.03, "q4": 0.25}
_BITS = re.compile(r"(?:q|fp)(\d)|f8e\dm(\d)")


def explaining_precision(error: float) -> str | None:
    """The highest precision under which a jump to this error would be noise."""
    return next((name for name, floor in FLOORS.items() if error <= floor), None)


def storage_floor(tensor: Tensor) -> float:
    """What storing a weight in its type may cost: about four steps of the type's grid."""
    if bits := _BITS.search(tensor.dtype.lower()):
        return min(0.9, max(FLOORS["q8"], 4 / 2 ** (int(bits[1]) if bits[1] else int(bits[2]) + 1)))
    return FLOORS.get(tensor.dtype, FLOORS["f32"])
