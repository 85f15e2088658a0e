"""An attention core apart from its model, so that it can be computed in other ways."""

import math
from typing import Any, NamedTuple

import torch

from tensortui.core.precision import BF16_UNIT
from tensortui.recording.replay.noise import apart

_QUERIES = 64  # only the last ones are computed, as a sample
_MASKED = -1e4


class Attention(NamedTuple):
    """Axes are batch, heads, tokens and channels. Keys and values have one head per query head."""

    queries: Any
    keys: Any
    values: Any  # None until the weights are multiplied with them
    scale: float
    bias: Any  # the mask, and whatever else is added to the scores

    def result(self) -> Any:
        scores = self.queries @ self.keys.mT * self.scale + self.bias
        return (scores.softmax(-1) @ self.values).nan_to_num()

    def growth(self) -> float:
        """How much it amplifies rounding: large scores do, and so does a long sum of values."""
        q, k, v = (each.bfloat16().float() for each in self[:3])
        rounded = self._replace(queries=q, keys=k, values=v).result()
        return apart(self.result(), rounded) / BF16_UNIT + math.sqrt(self.keys.shape[-2]) / 4

    def unmasked(self) -> "Attention":
        return self._replace(bias=self.bias.where(self.bias > _MASKED, 0.0))

    def laid_out(self, ours: Any, theirs: Any) -> Any:
        """The port's values on the axes of the result, if `ours` are that result in some shape."""
        mine = self.result()
        batch, heads, queries, width = mine.shape
        if ours.numel() % (batch * heads * width):
            return None
        by_token = [t.reshape(batch, -1, heads, width).transpose(1, 2) for t in (ours, theirs)]
        by_head = [t.reshape(batch, heads, -1, width) for t in (ours, theirs)]
        for own, port in by_token, by_head:
            if own.shape[2] >= queries and apart(mine, own[:, :, -queries:]) < 4 * BF16_UNIT:
                return port[:, :, -queries:]
        return None


def fused(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    **_: Any,
) -> Attention:
    """From the arguments of `scaled_dot_product_attention`."""
    q, k, v = _with_heads(query[..., -_QUERIES:, :]), _with_heads(key), _with_heads(value)
    k, v = (each.repeat_interleave(q.shape[1] // each.shape[1], 1) for each in (k, v))
    if is_causal:
        attn_mask = torch.arange(query.shape[-2])[-_QUERIES:, None] >= torch.arange(key.shape[-2])
    bias = torch.zeros(())
    if attn_mask is not None:
        mask = torch.atleast_2d(attn_mask)[..., -_QUERIES:, :].cpu()
        bias = torch.where(mask, 0.0, -math.inf) if mask.dtype == torch.bool else mask.float()
    return Attention(q, k, v, query.shape[-1] ** -0.5 if scale is None else scale, bias)


def scored(queries: Any, transposed_keys: Any) -> Attention:
    """From a product of two activations, which a softmax may follow."""
    q, k = _with_heads(queries[..., -_QUERIES:, :]), _with_heads(transposed_keys.mT)
    return Attention(q, k, None, 1.0, None)


def softened(begun: Attention, scores: Any) -> Attention:
    """Adds the scale and the mask, worked out from the `scores` that the softmax is given."""
    product, scores = begun.queries @ begun.keys.mT, _with_heads(scores[..., -_QUERIES:, :])
    scores = scores.reshape(product.shape)
    scale = float((scores / product)[scores > _MASKED].nanmedian())
    return begun._replace(scale=scale, bias=scores - scale * product)


def weighted(begun: Attention, values: Any) -> Attention:
    return begun._replace(values=_with_heads(values))


def _with_heads(tensor: Any) -> Any:
    heads = tensor.shape[-3] if tensor.ndim > 2 else 1
    return tensor.reshape(-1, heads, *tensor.shape[-2:]).cpu().float()
