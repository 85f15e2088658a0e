"""A small transformer in NumPy, with noise and bugs to order."""

import numpy as np

from tests.helpers import normal

WIDTH, HEAD = 128, 32
PORT_NAMES = {
    "norm1": "attn_norm",
    "q_proj": "Qcur",
    "k_proj": "Kcur",
    "v_proj": "Vcur",
    "attn_proj": "attn_out",
    "norm2": "ffn_norm",
    "gate_proj": "ffn_gate",
    "up_proj": "ffn_up",
    "down_proj": "ffn_out",
    "output": "l_out",
}


def run_model(layers=4, tokens=8, noise=0.0, bugs=None, first_token=0, width=WIDTH):
    """Each tensor by name. `noise` is added to the weights; a bug maps right values to wrong."""
    dumps = {}

    def dump(name, values):
        dumps[name] = (bugs or {}).get(name, lambda right: right)(values).astype(np.float32)
        return dumps[name]

    def linear(x, outputs, seed):
        shape = x.shape[-1], outputs
        weight = normal(*shape, seed=seed) + noise * normal(*shape, seed=seed + 10**6)
        return x @ weight / np.sqrt(x.shape[-1])

    def norm(x, seed):
        weight = 1 + 0.5 * normal(width, seed=seed)
        return x / np.sqrt(np.mean(x * x, -1, keepdims=True)) * weight

    x = dump("embed", normal(tokens + 1, width)[1 + first_token :])
    for layer in range(layers):
        name, seed = f"layers.{layer}.", 10 * layer + 1
        h = dump(name + "norm1", norm(x, seed))
        q, k, v = (
            dump(f"{name}{part}_proj", linear(h, width, seed + 1 + at))
            for at, part in enumerate("qkv")
        )
        scores = np.exp(np.tanh(q @ k.T / width)) * np.tri(len(x))
        mixed = scores / scores.sum(1, keepdims=True) @ v
        x = x + dump(name + "attn_proj", linear(mixed, width, seed + 4))
        h = dump(name + "norm2", norm(x, seed + 5))
        gate = dump(name + "gate_proj", linear(h, 2 * width, seed + 6))
        up = dump(name + "up_proj", linear(h, 2 * width, seed + 7))
        down = dump(name + "down_proj", linear(np.tanh(gate) * up, width, seed + 8))
        x = dump(name + "output", x + down)
    dump("final", norm(x, 0))
    return dumps


def port_name(name):
    parts = name.split(".")
    return f"{PORT_NAMES[parts[2]]}-{parts[1]}" if parts[1:] else f"{name[:3]}_out"


def as_port(dumps):
    return {port_name(name): values for name, values in dumps.items()}


def in_pairs(values, head=HEAD):
    """The rotary layout of ggml."""
    return values.reshape(-1, 2, head // 2).swapaxes(1, 2).reshape(values.shape)
