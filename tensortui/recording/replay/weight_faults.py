"""Whether a weight of the port is the reference's, rounded as its type rounds."""

import math
import re
from typing import Any

import torch

from tensortui.core.precision import BF16_UNIT, F16_UNIT, F32_UNIT, storage_floor
from tensortui.core.tensor import Tensor
from tensortui.core.views import squeezed
from tensortui.recording.replay.noise import grid_unit

_CHUNK = 1 << 20  # values that are checked at a time
_UNITS = {"f64": F32_UNIT, "f32": F32_UNIT, "f16": F16_UNIT, "bf16": BF16_UNIT}
_SUBNORMAL = 2.0**-24  # the smallest f16, which is also what ggml's scales are stored in
_LEVELS = re.compile(r"q([2-8])_[01K]|iq(4)_.*")  # ggml's types that round each value by itself
_BLOCK = 32
# Times the error of plain rounding. With an importance matrix, a quantiser fits a block's scale to
# a few of its values. That leaves most blocks as good, but may cost some much more.
_OF_MOST_BLOCKS, _OF_MATRIX, _OF_ROW = 1.25, 2, 5
_MISFIT = 0.5  # of a value, which such a scale may cost it


def fault_of(own: Any, values: Any, stored: Tensor) -> str | None:
    """In a stack of experts, the noise of all would hide that one of them is wrong."""
    if own.ndim != 3 or len(squeezed(stored.shape)) != 3 or stored.dtype in _UNITS:
        return _fault(own, values, stored)
    faults = (_fault(*sides, stored) for sides in zip(own, values, strict=True))
    wrong = [f"at index {at} {fault}" for at, fault in enumerate(faults) if fault]
    others = f", and {len(wrong) - 1} more of its {len(own)} matrices are wrong" * (len(wrong) > 1)
    return wrong[0] + others if wrong else None


def _fault(own: Any, values: Any, stored: Tensor) -> str | None:
    """The port's weight is used only if it passes, so its rows and its values are checked too."""
    if stored.dtype in _UNITS:
        unit = max(_UNITS[stored.dtype], min(BF16_UNIT, grid_unit(values)))
        most = max(2 * unit, torch.finfo(own.dtype).eps)
    else:
        most = storage_floor(stored)
    levels = _LEVELS.fullmatch(stored.dtype)
    # No finer step fits an f16 scale, which some types multiply by a second one.
    least = _SUBNORMAL * (4096 if stored.dtype.endswith(("K", "_xs")) else 256)
    width = stored.shape[-1] if levels else own.numel() // (len(own) if own.ndim > 1 else 1)
    rows = [side.detach().reshape(-1, width) for side in (own, values)]
    sums, strays, wrong_rows, worse_blocks = torch.zeros(4, dtype=torch.float64), 0, 0, 0
    for chunks in zip(*(side.split(max(1, _CHUNK // width)) for side in rows), strict=True):
        ours, theirs = (chunk.cpu().float() for chunk in chunks)
        gap, size = theirs - ours, ours.abs()
        squares, rounding = gap.square(), torch.zeros(1)
        if stored.dtype in _UNITS:
            allowed = most * size + _SUBNORMAL
        else:
            allowed = most * size.amax(1, keepdim=True) + _MISFIT * size + least
        strays += gap.numel() - int((gap.abs() <= allowed).sum())
        if levels:
            rounding = _rounding(size, int(levels[1] or levels[2]), least)
            found = squares.reshape(*rounding.shape, _BLOCK).sum(2)
            worse_blocks += int((found > _OF_MOST_BLOCKS**2 * rounding).sum())
            wrong_rows += int((found.sum(1) > _OF_ROW**2 * rounding.sum(1)).sum())
        sums += torch.stack([each.sum() for each in (ours * ours, ours * gap, squares, rounding)])
    power, along, gaps, rounded = (sums / max(float(sums[0]), 1e-60)).tolist()
    error, left = math.sqrt(gaps), math.sqrt(max(0.0, gaps - along * along * power))
    # Rounding shrinks a weight by about the square of its error, and a few values by chance.
    scaled = abs(along) > 3 * left * left + 5 * left / math.sqrt(own.numel()) + min(most, BF16_UNIT)
    if scaled and left <= max(most, F16_UNIT) * abs(1 + along):
        return f"is {1 + along:.3g} × the reference's"
    if levels and (gaps > _OF_MATRIX**2 * rounded or worse_blocks * _BLOCK > own.numel() / 2):
        return f"is off by {error:.2g}, and rounding it to {stored.dtype} costs {rounded**0.5:.2g}"
    if not levels and error > most:
        return f"is off by {error:.2g}, and {stored.dtype} explains up to {most:.2g}"
    if wrong_rows:
        return f"is wrong in {wrong_rows:,} of its {len(rows[0]):,} rows"
    return f"is wrong in {strays:,} of its {own.numel():,} values" if strays else None


def _rounding(size: Any, bits: int, least: float) -> Any:
    """Each block's squared error, if its levels are spread evenly up to its largest value."""
    steps = 2 * size.reshape(len(size), -1, _BLOCK).amax(2) / 2**bits
    return _BLOCK * steps.clamp(min=least).square() / 12
