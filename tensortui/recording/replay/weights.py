"""The port's own weights: whether each is the reference's, rounded as its type rounds."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from tensortui.core.arrays import from_array
from tensortui.core.precision import BF16_UNIT, F16_UNIT, F32_UNIT, storage_floor
from tensortui.core.tensor import Tensor
from tensortui.core.views import reshape, squeezed, transpose
from tensortui.match import rotary
from tensortui.match.alignment import sample_distance
from tensortui.match.layouts import Aligned
from tensortui.match.likeness import ALIKE
from tensortui.recording.replay.noise import grid_unit

_KEPT_BYTES = 1 << 30  # of decoded weights, for the next step
_CHUNK = 1 << 20  # values that are checked at a time
_UNITS = {"f64": F32_UNIT, "f32": F32_UNIT, "f16": F16_UNIT, "bf16": BF16_UNIT}
_SUBNORMAL = 2.0**-24  # the smallest f16, which is also what ggml's scales are stored in


class PortWeight(NamedTuple):
    values: Any  # laid out like the reference's
    stored: Tensor
    fault: str | None  # how it is more than a rounding of the reference's


class PortWeights:
    def __init__(self, stored: Mapping[str, Tensor], model: Any, keep: bool) -> None:
        """`stored` is by the name of the reference's parameter."""
        self._stored = stored
        self._room = _KEPT_BYTES if keep else 0
        self._kept: dict[str, PortWeight] = {}
        self._faults: dict[str, str | None] = {}
        shapes = {
            name: tuple(p.shape) for name, p in model.named_parameters(remove_duplicate=False)
        }
        turned: dict[type, list[bool]] = {}
        for name, tensor in stored.items():
            if tensor.ndim == len(set(tensor.shape)) == 2:
                owner = type(model.get_submodule(name.rpartition(".")[0]))
                turned.setdefault(owner, []).append(tensor.shape == shapes[name][::-1])
        # A square matrix does not show that the port stores its like transposed, but the others do.
        self._transposed = {owner for owner, votes in turned.items() if 2 * sum(votes) > len(votes)}

    def get(self, name: str, own: Any, module: Any) -> PortWeight | None:
        if name in self._kept:
            return self._kept[name]
        stored = self._stored.get(name)
        laid_out = stored and self._laid_out(stored, own, module)
        if stored is None or laid_out is None:
            return None
        values = torch.empty_like(own).copy_(torch.from_numpy(np.asarray(laid_out, np.float32)))
        if name not in self._faults:
            turned = values.ndim == 2 and type(module) in self._transposed
            sides = (own.T, values.T) if turned else (own, values)
            self._faults[name] = _fault(*sides, stored)
        found = PortWeight(values, stored, self._faults[name])
        if values.nbytes <= self._room:
            self._room -= values.nbytes
            self._kept[name] = found
        return found

    def _laid_out(self, stored: Tensor, own: Any, module: Any) -> Tensor | None:
        shape = tuple(own.shape)
        if not (own.is_floating_point() and stored.source.complete and stored.size):
            return None
        if stored.source.dtype.kind in "iub":  # codes, whose scales are elsewhere
            return None
        if stored.ndim == 2 and type(module) in self._transposed:
            stored = transpose(stored, (1, 0))
        if squeezed(stored.shape) != squeezed(shape):
            return None
        aligned = Aligned(from_array("", own), reshape(stored, shape))
        other = rotary.detected(aligned) if sample_distance(aligned) > ALIKE else None
        return (other or aligned).test


def _fault(own: Any, values: Any, stored: Tensor) -> str | None:
    """The port's weight is used only if it passes, so every value is held to the type's step."""
    if stored.dtype in _UNITS:
        unit = max(_UNITS[stored.dtype], min(BF16_UNIT, grid_unit(values)))
        most = max(2 * unit, torch.finfo(own.dtype).eps)
    else:
        most = storage_floor(stored)
    sums, strays = torch.zeros(3, dtype=torch.float64), 0
    rows = [side.detach().reshape(len(side) if side.ndim > 1 else 1, -1) for side in (own, values)]
    count = max(1, _CHUNK // rows[0].shape[1])
    for chunks in zip(*(side.split(count) for side in rows), strict=True):
        ours, theirs = (chunk.cpu().float() for chunk in chunks)
        gap = theirs - ours
        size = ours.abs() if stored.dtype in _UNITS else ours.abs().amax(1, keepdim=True)
        allowed = most * size + _SUBNORMAL * (1 if stored.dtype in _UNITS else 256)
        strays += gap.numel() - int((gap.abs() <= allowed).sum())
        sums += torch.stack([(ours * ours).sum(), (ours * gap).sum(), (gap * gap).sum()])
    power, along, gaps = (sums / max(float(sums[0]), 1e-60)).tolist()
    error, left = math.sqrt(gaps), math.sqrt(max(0.0, gaps - along * along * power))
    # Rounding shrinks a weight by about the square of its error, and a few values by chance.
    scaled = abs(along) > 2 * left * left + 5 * left / math.sqrt(own.numel()) + min(most, BF16_UNIT)
    if scaled and left <= most * abs(1 + along):
        return f"is {1 + along:.3g} × the reference's"
    if error > most:
        return f"is off by {error:.2g}, and {stored.dtype} explains up to {most:.2g}"
    return f"is wrong in {strays:,} of its {own.numel():,} values" if strays else None
