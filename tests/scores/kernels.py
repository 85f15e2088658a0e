"""Prints the table of docs/kernels.md: PyTorch's kernels and planted bugs, against f64.

    python -m tests.scores.kernels

Each kernel runs at three sizes, on three distributions, in three types.
"""

import sys
from collections import Counter, defaultdict
from itertools import product
from typing import NamedTuple

import torch
from torch.nn import functional as F

import tensortui

VISIBLE = 5  # times the correct kernel's error
TYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
SIZES = (7, 96), (33, 1000), (8, 16384)  # rows, and the length of a row or a sum
DISTRIBUTIONS = {
    "normal": lambda *shape: torch.randn(shape),
    "uniform": lambda *shape: torch.rand(shape),
    "heavy": lambda *shape: torch.randn(shape) * torch.randn(shape).exp(),
}


def wide(function):
    """As a kernel does it: computed in f32, and rounded once."""
    return lambda *inputs: function(*(x.float() for x in inputs)).to(inputs[0].dtype)


def changed(function, change):
    def kernel(*inputs):
        out = function(*inputs).clone()
        change(out)
        return out

    return kernel


def in_steps(a, b, accumulator, step=16):
    total = torch.zeros(len(a), b.shape[1])
    for at in range(0, len(b), step):
        total = (total + a[:, at : at + step] @ b[at : at + step]).to(accumulator).float()
    return total


def layer_norm(x, weight, bias, eps=1e-5, correction=0):
    deviation = (x.var(-1, correction=correction, keepdim=True) + eps).sqrt()
    return (x - x.mean(-1, keepdim=True)) / deviation * weight + bias


def rms_norm_in_steps(x, weight):
    """As in Llama: rounded before the weight and after it."""
    return wide(lambda x: x * (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt())(x) * weight


def attention(q, k, v, scale=1.0, ahead=0):
    allowed = torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool).tril(ahead)
    return F.scaled_dot_product_attention(q, k, v, allowed, scale=scale * q.shape[-1] ** -0.5)


def gradient(function):
    def backward(x, upstream):
        x = x.clone().requires_grad_()
        return torch.autograd.grad(function(x), x, upstream)[0]

    return backward


def kernels(draw, rows, n):
    """Name, inputs, the library's kernel, other correct ones, and bugs."""
    x, weight, bias = draw(rows, n), 1 + torch.randn(n) / 4, torch.randn(n) / 4
    yield "matmul", (x, draw(n, 40) / n**0.5), torch.matmul, [
        wide(lambda a, b: in_steps(a, b, torch.float32))
    ], {
        "last k dropped": wide(lambda a, b: a[:, :-1] @ b[:-1]),
        "bf16 accumulator": wide(lambda a, b: in_steps(a, b, torch.bfloat16)),
        "f16 accumulator": wide(lambda a, b: in_steps(a, b, torch.float16)),
        "bf16 inputs": wide(lambda a, b: a.bfloat16().float() @ b.bfloat16().float()),
        "last column": changed(torch.matmul, lambda out: out[:, -1].mul_(0.9)),
        "one element": changed(torch.matmul, lambda out: out[3, 5].add_(out.abs().mean() / 8)),
    }  # fmt: skip
    yield "softmax", (2 * x,), lambda x: x.softmax(-1), [
        wide(lambda x: (x - x.logsumexp(-1, keepdim=True)).exp())
    ], {
        "sum is short": wide(lambda x: x.softmax(-1) / x.softmax(-1)[:, :-4].sum(-1, True)),
        "padded with 0": wide(lambda x: F.pad(x, (0, 24)).softmax(-1)[:, :-24]),
    }  # fmt: skip
    yield "layer norm", (x, weight, bias), lambda x, w, b: F.layer_norm(x, (n,), w, b), [
        wide(layer_norm)
    ], {
        "unbiased": wide(lambda *inputs: layer_norm(*inputs, correction=1)),
        "epsilon": wide(lambda *inputs: layer_norm(*inputs, eps=1e-3)),
    }  # fmt: skip
    yield "RMS norm", (x, weight), lambda x, w: F.rms_norm(x, (n,), w, 1e-6), [rms_norm_in_steps], {
        "epsilon": lambda x, w: F.rms_norm(x, (n,), w, 1e-2),
    }  # fmt: skip
    yield "GELU", (x,), F.gelu, [], {
        "tanh": lambda x: F.gelu(x, approximate="tanh"),
        "quick": wide(lambda x: x * (1.702 * x).sigmoid()),
    }  # fmt: skip
    yield "SwiGLU", (x, draw(rows, n)), lambda a, b: F.silu(a) * b, [], {
        "GELU for SiLU": lambda a, b: F.gelu(a) * b,
    }  # fmt: skip
    heads = [draw(1, 2, min(n, 300), 32) / 2 for _ in range(3)]
    yield "attention", heads, lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True), [
        wide(attention)
    ], {
        "scale": wide(lambda *qkv: attention(*qkv, scale=1.05)),
        "mask off by one": wide(lambda *qkv: attention(*qkv, ahead=1)),
    }  # fmt: skip
    yield "conv", (draw(1, 4 * rows, 9, 9), draw(8, 4 * rows, 3, 3) / 8), F.conv2d, [], {
        "last channel dropped": lambda x, w: F.conv2d(x[:, :-1], w[:, :-1]),
    }  # fmt: skip
    yield "sum", (x,), lambda x: x.sum(-1), [wide(lambda x: one_by_one(x)[:, -1])], {
        "tail dropped": lambda x: x[:, :-3].sum(-1),
    }  # fmt: skip
    yield "cumsum", (x,), lambda x: x.cumsum(-1), [wide(one_by_one)], {
        "exclusive": wide(lambda x: x.cumsum(-1) - x),
    }  # fmt: skip
    yield "norm backward", (x, draw(rows, n)), gradient(lambda x: F.layer_norm(x, (n,))), [], {
        "variance held": gradient(lambda x: (x - x.mean(-1, True)) / x.std(-1)[:, None].detach()),
    }  # fmt: skip


def one_by_one(x):
    return torch.from_numpy(x.numpy().cumsum(-1))


class Trial(NamedTuple):
    label: str
    precision: str
    ref: torch.Tensor
    out: torch.Tensor
    bug: bool


def trials(sizes=SIZES, seed=0):
    """Bugs that change the result too little to be seen are left out."""
    torch.manual_seed(seed)
    for (rows, n), (drawn, draw) in product(sizes, DISTRIBUTIONS.items()):
        for (name, inputs, library, others, bugs), precision in product(
            kernels(draw, rows, n), TYPES
        ):
            inputs = [x.to(TYPES[precision]) for x in inputs]
            ref, label = library(*(x.double() for x in inputs)), f"{name} {rows}x{n} {drawn}"
            correct = [kernel(*inputs) for kernel in (library, *others)]
            noise = max((out - ref).norm() for out in correct)
            for number, out in enumerate(correct):
                yield Trial(f"{label}, correct {number}", precision, ref, out, False)
            for bug, kernel in bugs.items():
                if ((out := kernel(*inputs)) - ref).norm() >= VISIBLE * noise:
                    yield Trial(f"{label}, {bug}", precision, ref, out, True)


def torch_fails(trial):
    """With its default tolerances for the type."""
    try:
        torch.testing.assert_close(trial.out, trial.ref.to(trial.out.dtype))
    except AssertionError:
        return True
    return False


def we_fail(trial):
    return tensortui.compare(trial.ref, trial.out, kernel=True).result != "match"


def main(seed=2):
    counts = defaultdict(Counter)
    for trial in trials(seed=seed):
        ours = we_fail(trial)
        counts[trial.precision].update([(trial.bug, "all")])
        counts[trial.precision][trial.bug, "ours"] += ours
        counts[trial.precision][trial.bug, "torch"] += torch_fails(trial)
        if ours != trial.bug:
            pair = tensortui.compare(trial.ref, trial.out, kernel=True).pairs[0]
            why = pair.reason or f"missed, with an error of {pair.error:.2g}"
            print(f"{trial.precision} {trial.label}: {why}", file=sys.stderr)
    print("| Type | Bugs | Caught | by PyTorch | Correct kernels | False alarms | by PyTorch |")
    for precision, count in counts.items():
        figures = (count[key] for key in product((True, False), ("all", "ours", "torch")))
        print(f"| {precision} |", " | ".join(map(str, figures)), "|")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
