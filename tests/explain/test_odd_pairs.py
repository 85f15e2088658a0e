"""Small, constant, huge, sparse and partly known pairs: no crash, and no claim that is false."""

import ml_dtypes
import numpy as np
import pytest

from tests.explain.planting import findings, pick
from tests.pairs import partly_known

SHAPES = [(), (1,), (3,), (24,), (2, 2), (1, 17), (8, 8), (4, 1, 6), (1, 4, 4, 4), (16, 32)]
TYPES = ["f8", "f4", "f2", ml_dtypes.bfloat16, "i8", "u1", bool]
MOVES = {"shifted", "transposed", "interleaved", "permuted", "pitch", "tiled"}


def odd(rng, shape):
    x = np.asarray(rng.normal(size=shape))
    special = pick(rng, [np.nan, np.inf, -np.inf, 0, -1e9, 1e300])
    choices = [x, 9 * x, 0 * x, 0 * x + 3, x > 1, x * 1e300, x * 1e-310, x.clip(0), abs(x) - 0.2]
    values = np.where(rng.random(shape) < pick(rng, [0, 0, 0.1, 0.9]), special, pick(rng, choices))
    with np.errstate(all="ignore"):
        return values.astype(pick(rng, TYPES))


def odd_pair(seed):
    rng = np.random.default_rng(seed)
    shape = pick(rng, SHAPES)
    ref, test = odd(rng, shape), odd(rng, pick(rng, [shape] * 4 + [(2, *shape), (*shape, 3)]))
    if test.shape == shape and rng.random() < 0.4:
        test = np.where(rng.random(shape) < 0.5, ref.astype("f8"), test.astype("f8"))
    if rng.random() < 0.2:
        test = partly_known(test.astype("f8"), rng.random(test.shape) < 0.5)
    return ref, test


@pytest.mark.parametrize("start", range(0, 120, 40))
def test_unrelated_values_are_never_called_moved(start):
    for seed in range(start, start + 40):
        for found in findings(*odd_pair(seed)):
            assert found.kind not in MOVES, (seed, found.message)
            if found.corrected is not None:
                assert np.asarray(found.corrected).shape == found.corrected.shape


@pytest.mark.parametrize("fill", [np.inf, 0, 7])
@pytest.mark.parametrize("value", [64, 0.1, -np.inf])
@pytest.mark.parametrize("part", [np.s_[16:], np.s_[:, :3], np.s_[::2], np.s_[:, 1::2]])
def test_a_constant_shows_only_where_it_is_wrong(value, fill, part):
    ref = np.full((32, 16), float(value))
    test = ref.copy()
    test[part] = fill
    kinds = {found.kind for found in findings(ref, test)}
    assert kinds and kinds <= {"nonfinite", "region", "rows"}
