"""How much rounding changes the result of one operation, worked out from its operands."""

import math
import re
from typing import Any

import torch

from tensortui.core.dump import Dump
from tensortui.core.precision import BF16_UNIT, F16_UNIT, F32_UNIT

_SAMPLE = 128  # rows of each operand
_BLOCK = 32  # values that share a scale, in the finest of the usual schemes
_STRONG = 7 / 8  # as in the metrics: no row's scale is below that of a row this strong
_CODES = 256
_SIGMAS = 4
_VARIED = 16  # fewer distinct values, such as 0, 0.5 and 1, fit into any type


def apart(ours: Any, theirs: Any) -> float:
    """A relative error in which each row counts alike, near enough to that of a verdict."""
    ours, theirs = _rows(ours), _rows(theirs)
    return _relative((theirs - ours).square().mean(1), ours)


def gain(ours: Any, theirs: Any) -> tuple[float, float]:
    """The port's gain, and how far from 1 the rounding of each channel may take it by chance.

    In logits, the rounding of the input moves either a row's mean or the rest. A gain moves both.
    """
    ours, theirs = _rows(ours), _rows(theirs)
    centred = (rows - rows.mean(1, keepdim=True) for rows in (ours, theirs))
    return min(_gain(ours, theirs), _gain(*centred), key=lambda found: abs(found[0] - 1) - found[1])


def _gain(ours: Any, theirs: Any) -> tuple[float, float]:
    """By signs and not by squares, so that a few huge values do not decide it."""
    scale = _scale(ours)[:, None]
    # Values under one step of a grid mostly round to 0, which is no gain.
    step = 2 * (ours.abs() * (theirs == 0)).amax(1, keepdim=True)
    ours = ours * (ours.abs() >= step)
    own, port = (ours.abs() / scale).sum(0), (theirs * ours.sign() / scale).sum(0)
    found = float(port.sum() / own.sum())
    chance = _SIGMAS * float((port - found * own).norm() / own.sum())
    return (found, chance) if math.isfinite(found + chance) and len(own) >= _VARIED else (1.0, 0.0)


def cache_unit(port: Dump) -> float:
    """The rounding unit of the port's KV cache, if its operations show a quantised one; else 0."""
    ops = filter(None, (tensor.op for tensor in port.values()))
    types = {each.type or "" for op in ops for each in op.src if each.name.startswith("cache")}
    bits = (re.match(r"i?q(\d)", name) for name in types)
    return max((2.0 ** -int(found[1]) for found in bits if found), default=0.0)


def grid_unit(values: Any) -> float:
    """The rounding unit of the coarsest type or table of codes that holds all the values."""
    sample = _some(values.flatten(), 16 * _CODES).float()
    distinct = sample.unique()
    if len(distinct) < _VARIED:
        return F32_UNIT
    if len(distinct) <= min(_CODES, len(sample) // 8):
        steps = distinct.diff() / distinct.diff().min()
        if (steps - steps.round()).abs().max() < 0.01:
            return float(distinct.diff().min() / 2 / _scale(_rows(values)).mean())
    for dtype, unit in (torch.bfloat16, BF16_UNIT), (torch.float16, F16_UNIT):
        if torch.equal(distinct.to(dtype).float(), distinct):
            return unit
    return F32_UNIT


def of_projection(inputs: Any, weight: Any, original: Any, result: Any) -> dict[str, Any]:
    """Fields of an `Operation`. The weight has a row for each output.

    Roundings are independent, so the variances of a sum's terms add up.
    """
    x, y, w = (_some(_rows(each), _SAMPLE) for each in (inputs, result, _some(weight, _SAMPLE)))
    x2, w2 = x.square(), w.square().mean(0)
    of_x, of_w = _largest(x, inputs), _largest(w, weight)
    changed = x @ (w - _rows(_some(original, _SAMPLE))).T
    return {
        "growth": _relative(x2 @ w2, y),
        "by_inputs": tuple(_relative(top.square() @ w2 / 12, y) for top in of_x),
        "by_weights": tuple(_relative(x2 @ top.square().mean(0) / 12, y) for top in of_w),
        "weight_error": _relative(changed.square().mean(1), y),
        "rows": result.numel() // result.shape[-1],
    }


def of_embedding(weight: Any, result: Any, original_result: Any) -> dict[str, Any]:
    y = _some(_rows(result), _SAMPLE)
    return {
        "by_weights": tuple(_relative(top.square().mean(1) / 12, y) for top in _largest(y, weight)),
        "weight_error": apart(original_result, result),
        "rows": result.numel() // result.shape[-1],
    }


def _largest(rows: Any, tensor: Any) -> list[Any]:
    """For each value, the largest of its block, of its row and of the whole tensor."""
    size, width = rows.abs(), rows.shape[1]
    blocks = torch.nn.functional.max_pool1d(size[:, None], _BLOCK, ceil_mode=True)[:, 0]
    overall = max(float(tensor.max()), -float(tensor.min()))
    return [
        blocks.repeat_interleave(_BLOCK, 1)[:, :width],
        size.amax(1, keepdim=True).expand_as(size),
        torch.full_like(size, overall),
    ]


def _rows(tensor: Any) -> Any:
    return tensor.detach().reshape(-1, tensor.shape[-1] if tensor.ndim else 1).cpu().float()


def _some(rows: Any, count: int) -> Any:
    return rows[:: -(-len(rows) // count)]


def _scale(rows: Any) -> Any:
    rms = rows.square().mean(1).sqrt()
    return rms.clamp(min=max(1e-30, float(rms.sort().values[int((len(rms) - 1) * _STRONG)])))


def _relative(variance: Any, rows: Any) -> float:
    found = float((variance.sqrt() / _scale(rows)).square().mean().sqrt())
    return found if math.isfinite(found) else math.inf
