"""The port's own weights, laid out like the reference's."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from tensortui.core.arrays import from_array
from tensortui.core.tensor import Tensor
from tensortui.core.views import reshape, squeezed, transpose
from tensortui.match import rotary
from tensortui.match.alignment import sample_distance
from tensortui.match.layouts import Aligned
from tensortui.match.likeness import ALIKE
from tensortui.recording.replay.weight_faults import fault_of

_KEPT_BYTES = 1 << 30  # of decoded weights, for the next step
_NUMBER = re.compile(r"\d+")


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
                faults.append((stored, fault_of(*sides, stored)))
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
