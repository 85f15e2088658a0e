"""The usual wrong parameters. One is named if the reference, given it, computes as the port."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F

from tensortui.core.replay import Cause
from tensortui.recording.replay.attention import Attention
from tensortui.recording.replay.noise import apart

_EXPLAINS = 4  # times less error
_REFINEMENTS = 7
_ROUND_ENOUGH = 1.2  # a round number may leave so much more error than the best
_F32_NOISE = 3e-7
_EPSILONS = tuple(10.0**power for power in range(-12, 0))
_BASES = (1e2, 1e3, 5e3, 1e4, 2.5e4, 5e4, 1e5, 2e5, 5e5, 1e6, 5e6, 1e7)
_FACTORS = tuple(2 ** (half / 2) for half in range(-10, 11))
_ROUNDED = 0.01  # a constant that is this near the reference's may be the same in a narrow type
_CHANNELS, _SIGMAS, _NEAR_ALL = 32, 7, 0.25
EPSILON_NAMES = ("eps", "variance_epsilon", "epsilon")
_ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "SiLU": F.silu,
    "GELU": F.gelu,
    "GELU by tanh": partial(F.gelu, approximate="tanh"),
    "quick GELU": lambda x: x * torch.sigmoid(1.702 * x),
    "ReLU": F.relu,
    "squared ReLU": lambda x: F.relu(x).square(),
    "ReLU6": F.relu6,
    "leaky ReLU": F.leaky_relu,
    "hard swish": F.hardswish,
    "Mish": F.mish,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "missing": lambda x: x,
}


class Normed(NamedTuple):
    module: Any
    attribute: str  # that holds its epsilon
    inputs: Any

    def result(self, epsilon: float) -> Any:
        own = getattr(self.module, self.attribute)
        setattr(self.module, self.attribute, epsilon)
        try:
            return self.module.forward(self.inputs).cpu()
        finally:
            setattr(self.module, self.attribute, own)


class Activated(NamedTuple):
    inputs: Any
    factor: Any = None  # the other branch of a gated unit


Evidence = Normed | Activated | Attention


def cause_of(evidence: Evidence, ours: Any, theirs: Any, rotary: Sequence[Any]) -> Cause | None:
    """`rotary` holds the frequencies of the model's rotary embeddings."""
    if isinstance(evidence, Attention):
        if (theirs := evidence.laid_out(ours, theirs)) is None:
            return None
        ours, guesses = evidence.result(), _of_attention(evidence, theirs, rotary)
    elif evidence.inputs.shape != ours.shape:
        return None
    elif isinstance(evidence, Normed):
        guesses = _of_norm(evidence, theirs)
    else:
        guesses = _of_activation(evidence, ours, theirs)
    best = min(guesses, key=lambda guess: guess.residual, default=None)
    return best if best and _EXPLAINS * best.residual < apart(ours, theirs) else None


def lost_bias(bias: Any, ours: Any, theirs: Any) -> Cause | None:
    """The noise of a matrix may be larger than its bias, but is not shaped like it."""
    if bias.shape != ours.shape[-1:] or len(bias) < _CHANNELS:
        return None
    bias, ours, theirs = (each.detach().cpu().float() for each in (bias, ours, theirs))
    lacks = (ours - theirs).reshape(-1, len(bias)).mean(0)
    share = lacks @ bias / (bias @ bias)
    by_chance = ((lacks - share * bias) * bias).norm() / (bias @ bias)
    found = abs(share - 1) < _NEAR_ALL and share > _SIGMAS * by_chance
    return Cause("bias", "it lacks its bias", apart(ours - bias, theirs)) if found else None


def _of_norm(norm: Normed, theirs: Any) -> Iterator[Cause]:
    own = getattr(norm.module, norm.attribute) or torch.finfo(norm.inputs.dtype).eps
    found, left = _fitted(lambda epsilon: apart(norm.result(epsilon), theirs), _EPSILONS)
    # Far below the reference's, one epsilon cannot be told from another.
    about = "next to nothing" if found < own / 300 else f"{found:g}"
    if abs(found / own - 1) > 10 * _ROUNDED:
        yield Cause("epsilon", f"its epsilon is {about}, and the reference's {own:g}", left)


def _of_activation(unit: Activated, ours: Any, theirs: Any) -> Iterator[Cause]:
    x = unit.inputs.cpu().float()
    factor = 1.0 if unit.factor is None else unit.factor.cpu().float()
    results = {name: function(x) * factor for name, function in _ACTIVATIONS.items()}
    own = min(results, key=lambda name: apart(ours, results[name]))
    known = _EXPLAINS * apart(ours, results[own]) < apart(ours, theirs)
    beside = f", and the reference's {own}" if known else ""
    for name, result in results.items():
        yield Cause("activation", f"its activation is {name}{beside}", apart(result, theirs))
    if known and unit.factor is not None:
        left = apart(_ACTIVATIONS[own](factor) * x, theirs)
        yield Cause("activation", f"its {own} is applied to the other branch", left)


def _of_attention(core: Attention, theirs: Any, rotary: Sequence[Any]) -> Iterator[Cause]:
    def left(other: Attention) -> float:
        return apart(other.result(), theirs)

    factor, error = _fitted(lambda by: left(core._replace(scale=core.scale * by)), _FACTORS)
    if abs(factor - 1) > _ROUNDED:
        message = f"its attention scale is {core.scale * factor:.3g}, and the reference's"
        yield Cause("attention-scale", f"{message} {core.scale:.3g}", error)
    yield Cause("attention-mask", "it attends without the mask", left(core.unmasked()))
    if (distinct := core.keys.unique_consecutive(dim=1).shape[1]) < (heads := core.keys.shape[1]):
        order = torch.arange(heads) % distinct * (heads // distinct)
        tiled = core._replace(keys=core.keys[:, order], values=core.values[:, order])
        message = "its query heads take the key heads in turn, and the reference's in groups"
        yield Cause("attention-heads", message, left(tiled))
    for frequencies in rotary:
        if 2 < 2 * len(frequencies) <= core.keys.shape[-1]:
            for own in "halves", "pairs":
                yield from _of_rope(core, frequencies, own, left)


def _of_rope(
    core: Attention, frequencies: Any, own: str, left: Callable[[Attention], float]
) -> Iterator[Cause]:
    """The RoPE faults to try. `own` is the reference's layout: `pairs` or `halves`."""
    plain, count = _rotated(core, -frequencies, own), len(frequencies)

    def with_base(base: float) -> float:
        return left(_rotated(plain, base ** (-torch.arange(count) / count), own))

    base, error = _fitted(with_base, _BASES)
    ours = float(f"{float(frequencies[1] / frequencies[0]) ** -count:.3g}")
    if abs(base / ours - 1) > _ROUNDED:
        yield Cause("rope", f"its RoPE base is {base:.0f}, and the reference's {ours:.0f}", error)
    else:
        yield Cause("rope", "its RoPE frequencies lack the reference's scaling", error)
    factor, error = _fitted(lambda by: left(_rotated(plain, frequencies * by, own)), _FACTORS)
    yield Cause("rope", f"its RoPE positions are {factor:g} × the reference's", error)
    yield Cause("rope", "it applies no RoPE", left(plain))
    other = "pairs" if own == "halves" else "halves"
    message = f"its RoPE layout is wrong: it rotates {other} of channels that are stored in {own}"
    yield Cause("rope", message, left(_rotated(plain, frequencies, other)))
    if own == "halves":
        message = "its RoPE layout is wrong: it rotates halves of channels that are stored in pairs"
        yield Cause("rope", message, left(_rotated(plain, frequencies, "halves of pairs")))


def _rotated(core: Attention, frequencies: Any, layout: str) -> Attention:
    """Only distances matter, so the keys are taken to begin at position 0."""
    channels = torch.arange(2 * len(frequencies))
    first, second = {
        "halves": channels.view(2, -1),
        "pairs": channels.view(-1, 2).T,
        "halves of pairs": channels.view(2, -1).T.reshape(2, -1),
    }[layout]

    def turned(rows: Any) -> Any:
        end = core.keys.shape[-2]
        angles = torch.arange(end - rows.shape[-2], end)[:, None] * frequencies
        a, b, result = rows[..., first], rows[..., second], rows.clone()
        result[..., first] = a * angles.cos() - b * angles.sin()
        result[..., second] = b * angles.cos() + a * angles.sin()
        return result

    return core._replace(queries=turned(core.queries), keys=turned(core.keys))


def _fitted(error: Callable[[float], float], usual: Sequence[float]) -> tuple[float, float]:
    """The best value near the usual ones, with as few digits as fit, and the error it leaves."""
    least, best = nearest = min((error(value), value) for value in usual)
    step = max(usual[1] / usual[0], usual[-1] / usual[-2])
    for _ in range(_REFINEMENTS):
        step = math.sqrt(step)
        least, best = min((least, best), *((error(v), v) for v in (best * step, best / step)))
    if nearest[0] <= least + _F32_NOISE:
        return nearest[1], nearest[0]
    for digits in range(3):
        rounded = float(f"{best:.{digits}e}")
        if (left := error(rounded)) <= _ROUND_ENOUGH * least:
            return rounded, left
    return best, least
