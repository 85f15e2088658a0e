"""A small language model with a cache, whose runs are cut into steps in any way."""

import numpy as np

from tensortui.core.names import Namer

WIDTH, VOCABULARY, LAYERS = 64, 160, 3
TOKENS = [5, 17, 3, 99, 42, 8, 120, 61, 77, 13, 150, 29]
CACHED = (6, 1, 1, 1, 1, 1, 1)
FOREIGN = {
    "embed": "embd",
    "q_proj": "Qcur",
    "k_proj": "Kcur",
    "v_proj": "Vcur",
    "o_proj": "attn_out",
    "mlp": "ffn_out",
    "out": "l_out",
    "lm_head": "result_output",
}

_random = np.random.default_rng(0)
EMBEDDING = _random.normal(size=(VOCABULARY, WIDTH))
WEIGHTS = _random.normal(size=(LAYERS, 5, WIDTH, WIDTH)) / WIDTH**0.5
HEAD = _random.normal(size=(WIDTH, VOCABULARY)) / WIDTH**0.5


def steps(cut=CACHED, tokens=TOKENS, noise=0.0, lost_at=None, gain=None, cache=False):
    """For each step, `(part, layer, rows)` in the order of execution.

    From position `lost_at` on, the cache lacks token 2. `gain` scales `(part, layer)`.
    """
    random = np.random.default_rng(1)
    keys, values = np.zeros((2, LAYERS, len(tokens), WIDTH))
    found, start = [], 0

    def made(part, layer, rows):
        rows = (
            rows * (1 + noise * random.normal(size=rows.shape)) * (gain or {}).get((part, layer), 1)
        )
        found[-1].append((part, layer, rows.astype(np.float32)))
        return rows

    for count in cut:
        found.append([])
        end = start + count
        x = made("embed", None, EMBEDDING[tokens[start:end]])
        for layer, (wq, wk, wv, wo, up) in enumerate(WEIGHTS):
            normal = x / x.std(1, keepdims=True)
            q = made("q_proj", layer, normal @ wq)
            keys[layer, start:end] = made("k_proj", layer, normal @ wk)
            values[layer, start:end] = made("v_proj", layer, normal @ wv)
            weights = np.tril(np.exp(q @ keys[layer, :end].T / WIDTH), start)
            if lost_at is not None and start >= lost_at:
                weights[:, 2] = 0
            mixed = weights / weights.sum(1, keepdims=True) @ values[layer, :end]
            x = x + made("o_proj", layer, mixed @ wo)
            x = made("out", layer, x + made("mlp", layer, np.tanh(x @ up)))
        made("lm_head", None, x @ HEAD)
        for layer in range(LAYERS if cache else 0):
            found[-1].append(("cached", layer, keys[layer, :end].astype(np.float32)))
        start = end
    return found


def dumped(run, foreign=False, last_logits=None):
    """As transformers would name and shape them, or else as ggml would."""
    namer, tensors = Namer(), {}
    last_logits = len(run) > 1 if last_logits is None else last_logits
    for step in run:
        for part, layer, rows in step:
            rows = rows[-1:] if part == "lm_head" and last_logits else rows
            if foreign:
                name = FOREIGN.get(part, part) + ("" if layer is None else f"-{layer}")
            else:
                name = part if layer is None else f"layers.{layer}.{part}"
            tensors[namer.unique(name)] = rows.squeeze() if foreign else rows[None]
    return tensors


def run(cut=CACHED, foreign=False, **options):
    return dumped(steps(cut, **options), foreign)


def one_pass(tokens=TOKENS, **options):
    return run((len(tokens),), tokens=tokens, **options)
