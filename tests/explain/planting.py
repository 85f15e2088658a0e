"""Real activations in varied shapes, and faults to plant in them."""

from functools import cache
from math import erf, prod

import ml_dtypes
import numpy as np

from tensortui.measure.rows import Rows
from tests.helpers import SAMPLE_DUMPS, opened
from tests.pairs import analysed

SHAPES = [
    (1, 5, 576),
    (5, 192),
    (40, 96),
    (48, 48),
    (2, 12, 128),
    (1, 6, 10, 32),
    (2, 8, 12, 12),
    (1, 3, 20, 28),
    (17, 4, 48),
    (3072,),
]


@cache
def activations():
    dump = opened(SAMPLE_DUMPS / "ref")
    distinct = {np.asarray(t).tobytes(): np.asarray(t).ravel() for t in dump.values()}
    return [values for values in distinct.values() if values.size > 500]


def real(rng, shape):
    """Neighbouring tensors of the sample run, joined until they fill the shape."""
    parts = []
    for at in rng.permutation(len(activations())):
        values = activations()[at]
        parts.append(
            values / np.median(np.abs(values)) if parts or values.size < prod(shape) else values
        )
        if sum(map(len, parts)) >= prod(shape):
            break
    return np.resize(np.concatenate(parts), shape)


def typical(ref):
    return np.median(row_rms(ref))


def row_rms(values):
    squares = np.square(np.nan_to_num(values, posinf=0, neginf=0), dtype=np.float64)
    return np.sqrt(np.where(np.abs(values) < 6e4, squares, 0).mean(-1, keepdims=True))


def quantised(values, rng):
    """To 8 bits, with one step per row."""
    finite = np.where(np.abs(values) < 6e4, np.abs(values), 0)
    step = np.maximum(finite.max(-1, keepdims=True), 1e-30) / 127
    return np.where(np.abs(values) < 6e4, np.rint(values / step) * step, values)


NOISES = {
    "clean": lambda values, rng: values,
    "0.5%": lambda values, rng: values + 0.005 * row_rms(values) * rng.normal(size=values.shape),
    "bf16": lambda values, rng: values.astype(ml_dtypes.bfloat16),
    "8-bit": quantised,
}


def findings(ref, test, **settings):
    analysis = analysed(ref, test, **settings)
    return analysis.findings(analysis.outcome.first) if analysis.outcome.first else []


def pick(rng, choices):
    choices = list(choices)
    return choices[rng.integers(len(choices))]


def axes_of(ref, least=2):
    return [axis for axis, extent in enumerate(ref.shape) if extent >= least]


def along(ref, axis, values):
    return values.reshape([-1 if a == axis else 1 for a in range(ref.ndim)])


def garbage(rng, ref, shape):
    return rng.normal(size=shape) * 2 * typical(ref)


def scale(rng, ref):
    return ref * pick(rng, [-1, 2, 0.5, 0.125, 8, 1.25, 0.9, ref.shape[-1] ** -0.5, 1e3])


def row_scale(rng, ref):
    return ref * rng.uniform(*pick(rng, [(0.5, 2), (0.7, 1.3), (1.1, 3)]), (*ref.shape[:-1], 1))


def channel_scale(rng, ref):
    axis = 1 if ref.ndim == 4 and rng.random() < 0.5 else ref.ndim - 1
    gains = pick(rng, [rng.uniform(0.5, 2, ref.shape[axis]), rng.normal(1, 1, ref.shape[axis])])
    return ref * along(ref, axis, gains)


def offset(rng, ref):
    size = rng.uniform(0.3, 2) * typical(ref)
    if ref.ndim == 1 or rng.random() < 0.3:
        return ref + pick(rng, [size, -size])
    axis = 1 if ref.ndim == 4 and rng.random() < 0.5 else ref.ndim - 1
    return ref + along(ref, axis, size * rng.normal(size=ref.shape[axis]))


def transposed(rng, ref):
    if ref.ndim == 1:
        return ref.reshape(pick(rng, [24, 48, 96]), -1).T.ravel()
    if ref.shape[-1] % 32 == 0 and ref.shape[-1] > 64 and rng.random() < 0.3:
        return ref.reshape(*ref.shape[:-1], -1, 32).swapaxes(-2, -3).reshape(ref.shape)
    if ref.ndim == 4 and rng.random() < 0.5:
        return ref.transpose(0, 2, 3, 1).reshape(ref.shape)
    return ref.swapaxes(*rng.choice(axes_of(ref), 2, replace=False)).reshape(ref.shape)


def interleaved(rng, ref):
    head = pick(rng, [n for n in (12, 16, 28, 32, 48, 64, 96, 128) if ref.shape[-1] % n == 0])
    within = pick(rng, [(2, head // 2), (head // 2, 2)])
    return ref.reshape(-1, *within).swapaxes(1, 2).reshape(ref.shape)


def permuted(rng, ref):
    if ref.ndim == 1 or rng.random() < 0.3:
        count = pick(rng, [n for n in (4, 6, 8, 9, 12) if ref.shape[-1] % n == 0])
        blocks = ref.reshape(*ref.shape[:-1], count, -1)
        return blocks[..., _shuffled(rng, count), :].reshape(ref.shape)
    axis = pick(rng, axes_of(ref, 3))
    if rng.random() < 0.3:
        return np.flip(ref, axis)
    return ref.take(_shuffled(rng, ref.shape[axis]), axis)


def _shuffled(rng, count):
    """Never a rotation, which is a shift."""
    order = rng.permutation(count)
    return order if np.ptp((order - np.arange(count)) % count) else _shuffled(rng, count)


def shifted(rng, ref):
    axis = pick(rng, axes_of(ref, 5))
    lag = pick(rng, [-1, 1]) * rng.integers(1, max(2, min(ref.shape[axis] // 3, 40)))
    if rng.random() < 0.2:
        return np.roll(ref, lag)
    test = np.roll(ref, lag, axis)
    if rng.random() < 0.5:
        np.moveaxis(test, axis, 0)[slice(lag) if lag > 0 else slice(lag, None)] = 0
    return test


def pitch(rng, ref):
    rows = ref.reshape(-1, ref.shape[-1] if ref.ndim > 1 else 96)
    count, length = rows.shape
    extra = pick(rng, [1, 2, 4, 8, length // 2])
    if rng.random() < 0.5:
        return np.pad(rows, [(0, 0), (0, extra)]).ravel()[: ref.size].reshape(ref.shape)
    step = length + pick(rng, [extra, -min(extra, length // 3)])
    at = np.arange(count)[:, None] * step + np.arange(length)
    return np.pad(ref.ravel(), (0, ref.size))[at].reshape(ref.shape)


def region(rng, ref):
    key = [slice(None)] * ref.ndim
    for axis in axes_of(ref, 5)[-pick(rng, [1, 2]) :]:
        extent = ref.shape[axis]
        width = rng.integers(max(2, extent // 16), extent // 2 + 1)
        start = pick(rng, [extent - width, 0, rng.integers(extent - width)])
        key[axis] = slice(start, start + width)
    test, key = ref.copy(), tuple(key)
    test[key] = pick(rng, [0, garbage(rng, ref, test[key].shape), real(rng, test[key].shape)])
    return test


def rows(rng, ref):
    test = ref.reshape(-1, ref.shape[-1]).copy()
    count = rng.integers(1, 2 if len(test) < 8 else 4)
    wrong = rng.choice(len(test), count, replace=False)
    test[wrong] = pick(rng, [0, garbage(rng, ref, test[wrong].shape), -test[wrong]])
    return test.reshape(ref.shape)


def outliers(rng, ref):
    test = ref.copy()
    wrong = rng.choice(ref.size, rng.integers(1, 9), replace=False)
    scales = np.broadcast_to(np.maximum(row_rms(ref), typical(ref)), ref.shape).ravel()[wrong]
    test.ravel()[wrong] += rng.choice([-1, 1], len(wrong)) * scales * pick(rng, [5, 30, 1e4])
    return test


def ramp(rng, ref):
    axis = pick(rng, axes_of(ref, 5))
    growth = np.linspace(0, 1, ref.shape[axis]) ** pick(rng, [1, 2]) * rng.uniform(0.2, 1)
    scales = np.maximum(row_rms(ref), typical(ref))
    return ref + along(ref, axis, growth) * scales * rng.normal(size=ref.shape)


def nonfinite(rng, ref):
    test = ref.copy()
    test.ravel()[rng.choice(ref.size, rng.integers(1, 50))] = pick(rng, [np.nan, np.inf, -np.inf])
    return test


def overflow(rng, ref):
    large = rng.choice(ref.size, rng.integers(1, 20))
    ref.ravel()[large] = rng.choice([-1, 1], len(large)) * rng.uniform(8e4, 1e6, len(large))
    return pick(rng, [ref.clip(-65504, 65504), np.where(np.abs(ref) > 65504, ref * np.inf, ref)])


def mask(rng, ref):
    """With a fill that is too mild to agree with a usual one."""
    hidden = np.triu(np.ones(ref.shape, bool), 1) if ref.ndim > 1 else np.arange(ref.size) > 2000
    ref[:] = ref.clip(-20, 20)
    fills = rng.permutation([pick(rng, [-np.inf, -1e9, -65504]), pick(rng, [-100, -1000])])
    ref[hidden] = fills[0]
    return np.where(hidden, fills[1], ref)


def length(rng, ref):
    axis = axes_of(ref)[0]
    extra = garbage(rng, ref, ref.take([0], axis).shape)
    return np.concatenate(pick(rng, [[extra, ref], [ref, extra]]), axis)


def within_rows(rng, ref):
    return rng.permuted(ref, axis=-1)


def tiles(rng, ref):
    """Three tiles that share no row or column of tiles."""
    test = ref.copy()
    height, width = (pick(rng, [n for n in (4, 8, 16) if 3 * n <= e]) for e in ref.shape[-2:])
    plane = test.reshape(-1, *ref.shape[-2:])[-1]
    for y, x in zip((0, 1, 2), pick(rng, [(2, 0, 1), (0, 2, 1), (2, 1, 0)]), strict=True):
        tile = plane[y * height : (y + 1) * height, x * width : (x + 1) * width]
        tile[:] = garbage(rng, ref, tile.shape)
    return test


def lanes(rng, ref):
    period = pick(rng, [4, 8, 16, 32])
    wrong = np.arange(ref.size).reshape(ref.shape) % period == rng.integers(period)
    return np.where(wrong, pick(rng, [0, garbage(rng, ref, ref.shape)]), ref)


def tiled(rng, ref):
    *_, height, width = ref.shape
    side = pick(rng, [n for n in (4, 8, 16) if height % n == width % n == 0])
    tiles = ref.reshape(-1, height // side, side, width // side, side)
    layouts = [tiles.swapaxes(2, 4), tiles.swapaxes(2, 3), tiles.transpose(0, 3, 1, 4, 2)]
    period, vector = pick(rng, [(p, v) for p in (2, 4, 8) for v in (1, 2) if width % (p * v) == 0])
    row, column = np.indices((height, width))
    layouts.append(ref[..., row, column ^ (row % period * vector)])
    if ref.ndim == 4:
        count, channels = ref.shape[:2]
        padded = np.pad(ref, [(0, 0), (0, -channels % 4), (0, 0), (0, 0)])
        if rng.random() < 0.5:
            packed = padded.reshape(count, -1, 4, height * width).swapaxes(2, 3)
            return packed.reshape(padded.shape)
        deep = ref.reshape(count, channels, height // 2, 2, -1, 2).transpose(0, 1, 3, 5, 2, 4)
        deep = deep.reshape(count, 2, 2, channels, height // 2, -1)
        layouts.append(deep.transpose(0, 3, 4, 1, 5, 2))
    return pick(rng, layouts).reshape(ref.shape)


def function(rng, ref):
    x = ref / np.median(np.abs(ref)) * rng.uniform(0.5, 1.5)
    cap, step = rng.uniform(1, 3), np.ptp(x) / 255
    gelu = x * (1 + np.vectorize(erf)(x / 2**0.5)) / 2
    sides = [
        (x, x.clip(0)),
        (x, x.clip(-cap, cap)),
        (x, cap * np.tanh(x / cap)),
        (x, np.where(x < 0, 0.1 * x, x)),
        (x, gelu),
        (x, np.arcsinh(x)),
        (x, 3 * x + 2),
        (gelu, x * (1 + np.tanh(x / 2)) / 2),
    ]
    ours, theirs = pick(rng, sides)[:: pick(rng, [1, -1])]
    if rng.random() < 0.1:
        ours, theirs = x, np.rint((x - x.min()) / step)
    ref[:] = ours
    return theirs


def bits(rng, ref):
    bf16, e4m3, e5m2 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
    really, read_as = pick(
        rng,
        [(bf16, "f2"), ("f2", bf16), (bf16, "u2"), ("f2", "i2"), ("f2", ">f2"), ("f4", ">f4"),
         ("f4", "i4"), (e4m3, e5m2), (e4m3, "u1"), ("f2", "f4"), ("f8", "f4")],
    )  # fmt: skip
    stored = ref.clip(-400, 400).astype(really)
    ref[:] = stored
    return np.resize(stored.ravel().view(read_as), ref.shape)


def rounding(rng, ref):
    x = (ref / np.median(np.abs(ref)) * 20).clip(-127, 127)
    halves = np.rint(4 * x) / 4
    ours, theirs = pick(
        rng,
        [
            (np.rint(x), np.trunc(x)),
            (np.rint(x), np.floor(x)),
            (np.rint(halves), np.floor(halves + 0.5)),
            (np.rint(halves), np.trunc(halves + np.sign(x) / 2)),
        ],
    )
    step = pick(rng, [1, 0.0371])
    ref[:] = ours * step
    return theirs * step


_FITS = scale, row_scale, channel_scale, offset
_MOVES = transposed, interleaved, permuted, shifted, pitch
_OTHERS = region, rows, outliers, ramp, nonfinite, overflow, mask, length
_OF_KERNELS = within_rows, tiles, lanes, tiled, function, bits, rounding
FAULTS = {f.__name__.replace("_", "-"): f for f in _FITS + _MOVES + _OTHERS + _OF_KERNELS}
EXACT = ("mask", "bits", "rounding")  # noise after these faults would destroy their evidence
_KINDS = {"within-rows": ["permuted"], "tiles": ["region"], "lanes": ["rows", "region"]}
_KINDS["tiled"] = ["tiled", "transposed"]  # tiles as high as the matrix are heads
_MATRICES = [(40, 96), (48, 48), (2, 12, 128), (2, 8, 12, 12), (1, 3, 20, 28), (1, 6, 16, 32)]
_SHAPES = dict.fromkeys(["tiles", "tiled"], _MATRICES) | dict.fromkeys(
    ["row-scale", "channel-scale", "rows", "within-rows"], SHAPES[:-1]
)


def planted(fault, noise, seed):
    """A reference and a test side. A fault may change the reference to suit it."""
    rng = np.random.default_rng([seed, list(FAULTS).index(fault)])
    shapes = _SHAPES.get(fault, SHAPES)
    ref = real(rng, shapes[seed % len(shapes)])
    with np.errstate(all="ignore"):
        if fault == "outliers":  # or the noise would grow with them, and spoil their rows
            return ref, outliers(rng, NOISES[noise](ref, rng).astype(np.float32))
        test = FAULTS[fault](rng, ref).astype(np.float32)
        return ref, test if fault in EXACT else NOISES[noise](test, rng).astype(np.float32)


def is_named(fault, noise, seed):
    """Whether the first finding is of the planted kind."""
    told = {"precision": "f32"} if fault == "rounding" else {}  # one step of 127 is 8-bit noise
    found = findings(*planted(fault, noise, seed), **told)
    return bool(found) and found[0].kind in _KINDS.get(fault, [fault])


def patternless(seed):
    rng = np.random.default_rng(seed)
    ref = real(rng, pick(rng, SHAPES))
    scales = row_rms(ref.reshape(-1, Rows.of(ref.shape).length))
    scales = (
        np.maximum(scales, np.median(scales)).repeat(ref.size // len(scales)).reshape(ref.shape)
    )
    size = pick(rng, [0.05, 0.1, 0.3, 1])
    width = min(ref.shape[-1], 64 if ref.ndim == 1 else 576)
    mixer = np.eye(width) + size * rng.normal(size=(width, width)) / width**0.5
    faults = [
        lambda: real(rng, (ref.size,))[::-1].reshape(ref.shape) * rng.choice([-1, 1], ref.shape),
        lambda: garbage(rng, ref, ref.shape),
        lambda: ref + size * scales * rng.normal(size=ref.shape),
        lambda: ref + size * scales * rng.standard_t(3, ref.shape),
        lambda: ref * (1 + size * rng.normal(size=ref.shape)),
        lambda: (ref.reshape(-1, width) @ mixer).reshape(ref.shape),
        lambda: ref + size * scales * np.sin(7 * np.roll(ref, 1) / np.median(np.abs(ref))),
        lambda: np.rint(ref / (3 * size * scales)) * 3 * size * scales,
    ]
    return ref, faults[seed % len(faults)]().astype(np.float32)
