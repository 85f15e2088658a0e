"""The port's own weights: whether each is the reference's, rounded as its type rounds."""

import math
import re
from collections.abc import Mapping, Sequence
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
_NUMBER = re.compile(r"\d+")
_SUBNORMAL = 2.0**-24  # the smallest f16, which is also what ggml's scales are stored in


class PortWeight(NamedTuple):
    values: Any  # laid out like the reference's
    stored: Tensor
    fault: str | None  # how it is more than a rounding of the reference's


class PortWeights:
    def __init__(self, stored: Mapping[str, Sequence[Tensor]], model: Any, keep: bool) -> None:
        """`stored` is by the name of the reference's parameter, whose rows its parts share."""
        self._stored = stored
        self._room = _KEPT_BYTES if keep else 0
        self._kept: dict[str, PortWeight] = {}
        self._faults: dict[str, tuple[Tensor, str | None]] = {}
        shapes = {
            name: tuple(p.shape) for name, p in model.named_parameters(remove_duplicate=False)
        }
        turned: dict[type, list[bool]] = {}
        for name, (tensor, *_) in stored.items():
            if tensor.ndim == len(set(tensor.shape)) == 2:
                owner = type(model.get_submodule(name.rpartition(".")[0]))
                turned.setdefault(owner, []).append(tensor.shape == shapes[name][::-1])
        # A square matrix's shape cannot show a transpose, so the others of its module type decide.
        self._transposed = {owner for owner, votes in turned.items() if 2 * sum(votes) > len(votes)}

    def get(self, name: str, own: Any, module: Any) -> PortWeight | None:
        if name in self._kept:
            return self._kept[name]
        if not (parts := self._stored.get(name)):
            return None
        values = torch.empty_like(own)
        shares = (each.chunk(len(parts), -2) if parts[1:] else [each] for each in (own, values))
        faults = []
        for stored, ours, theirs in zip(parts, *shares, strict=True):
            if (laid_out := self._laid_out(stored, ours, module)) is None:
                return None
            theirs.copy_(torch.from_numpy(np.asarray(laid_out, np.float32)))
            if name not in self._faults:
                turned = theirs.ndim == 2 and type(module) in self._transposed
                sides = (ours.T, theirs.T) if turned else (ours, theirs)
                faults.append((stored, _fault_in_any(*sides, stored)))
        if faults:
            self._faults[name] = max(faults, key=lambda fault: bool(fault[1]))
        found = PortWeight(values, *self._faults[name])
        if values.nbytes <= self._room:
            self._room -= values.nbytes
            self._kept[name] = found
        return found

    def is_right_elsewhere(self, name: str) -> bool:
        """A converter that changes a weight on purpose does so in every layer."""
        right = (other for other, (_, fault) in self._faults.items() if not fault)
        return _NUMBER.sub("", name) in {_NUMBER.sub("", other) for other in right}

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


def _fault_in_any(own: Any, values: Any, stored: Tensor) -> str | None:
    """In a stack of experts, the noise of all would hide that one of them is wrong."""
    if own.ndim != 3 or stored.dtype in _UNITS:
        return _fault(own, values, stored)
    faults = (_fault(*sides, stored) for sides in zip(own, values, strict=True))
    wrong = [f"at index {at} {fault}" for at, fault in enumerate(faults) if fault]
    others = f", and {len(wrong) - 1} more of its {len(own)} matrices are wrong" * (len(wrong) > 1)
    return wrong[0] + others if wrong else None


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
