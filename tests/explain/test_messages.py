"""What is said of particular faults, and what is not."""

import ml_dtypes
import numpy as np
import pytest

from tensortui.core.source import Block, Source
from tensortui.core.tensor import Tensor
from tests.explain.planting import findings
from tests.helpers import noisy, normal

X = normal(16, 64)
IMAGE = np.maximum(normal(1, 3, 32, 32), 0)
HEADS = normal(3, 5, 64)
FUTURE = np.triu(np.ones((32, 32), bool), 1)
SCORES = np.where(FUTURE, -np.inf, normal(4, 32, 32))
IDS = np.random.default_rng(0).integers(0, 50000, 12)
BYTES = np.random.default_rng(0).integers(-100, 100, (16, 64))
FRAME = np.pad(np.zeros((30, 30)), 1, constant_values=1)


def edited(array, key, values):
    array = array.copy()
    array[key] = values
    return array


def said(ref, test, **settings):
    return [f"{finding.kind}: {finding.message}" for finding in findings(ref, test, **settings)]


CASES = [
    (X, X / 8, "scale: test is 0.125 × ref (1/sqrt(64))"),
    (X, -X, "scale: test is -1 × ref (the sign is flipped)"),
    (X[0, :4], 2 * X[0, :4], "scale: test is 2 × ref (a power of two)"),
    (X.astype("f8") * 1e200, X.astype("f8") * 3e200, "scale: test is 3 × ref"),
    (SCORES, SCORES * 3, "scale: test is 3 × ref"),
    (IDS, IDS + 1, "offset: test is ref + 1;"),
    (IMAGE, IMAGE * np.arange(1, 4)[:, None, None], "channel-scale: test is ref times one factor"),
    (SCORES, SCORES.swapaxes(1, 2), "transposed: test is ref with axes 1 and 2 swapped"),
    (X > 0, (X > 0).T.reshape(X.shape), "transposed: test is ref with axes 0 and 1 swapped, so"),
    (IMAGE, IMAGE[:, ::-1], "permuted: test has the 3 indices of axis 1 in reverse order"),
    (HEADS.repeat(3, 0), np.tile(HEADS, (3, 1, 1)), "permuted: test has the 9 indices of axis 0"),
    (X, np.roll(X, 32, 1), "permuted: test has the 2 blocks of 32 along axis 1"),
    (IDS, np.roll(IDS, 1), "shifted: test is ref rolled by +1 along axis 0"),
    (X, np.roll(X, 3), "shifted: test is ref shifted by +3 in row-major order"),
    (X, np.roll(X, 70), "shifted: test is ref shifted by +70 in row-major order"),
    (
        IMAGE,
        np.pad(IMAGE, [(0, 0), (0, 0), (1, 0), (1, 0)])[..., :32, :32],
        "shifted: test is ref shifted by +1 along axis 2 and +1 along axis 3, with zeros moved in",
    ),
    (
        X,
        np.pad(X, [(0, 0), (0, 8)]).ravel()[: X.size],
        "pitch: ref's rows of 64 lie in test with a pitch of 72",
    ),
    (
        BYTES,
        edited(BYTES, np.s_[8:, 60:], 0),
        "region: wrong only in [8:16, 60:64], where test is 0",
    ),
    (
        X,
        edited(X, np.s_[:, 16:32], 2 * X[:, 16:32]),
        "region: wrong only in [:, 16:32], where test is 2 ×",
    ),
    (
        IMAGE,
        IMAGE + FRAME * normal(3, 32, 32, seed=1),
        "region: wrong only in the outermost 1 of axes 2 and 3",
    ),
    (X, edited(X, np.s_[:, [0, 63]], 9), "rows: wrong only in 2 of 64 columns: [:, 0], [:, 63]"),
    (X, 0 * X, "region: all 1,024 elements are 0 in the test"),
    (IDS, edited(IDS, 3, IDS[3] + 1), "outliers: wrong only in 1 element: [3]; the rest is equal"),
    (2 * BYTES, (2 * BYTES).clip(-128, 127), "overflow: test is clamped where ref passes 127"),
    (
        X,
        edited(X, np.s_[8:, 60:], np.nan),
        "nonfinite: 32 NaN in the test; all within [8:16, 60:64]",
    ),
    (
        SCORES,
        np.where(FUTURE, -1e4, SCORES),
        "mask: masked elements are -10000 in the test and -inf",
    ),
    (edited(X, (2, 3), -3e5), edited(X, (2, 3), -np.inf), "overflow: test is infinite where"),
    (IDS, np.r_[1, IDS], "length: axis 0 is 13 long in the test and 12 in the reference; test[1]"),
    (normal(3, 5), normal(7, 2, 2), "shape: [3, 5] and [7, 2, 2] cannot be aligned"),
]


@pytest.mark.parametrize(("ref", "test", "start"), CASES, ids=[case[2] for case in CASES])
def test_the_sentence(ref, test, start):
    assert said(ref, test)[0].startswith(start)


@pytest.mark.parametrize(
    ("ref", "test"),
    [
        (np.float32(1.5), np.float32(3)),
        (X[0, :2], 2 * X[0, :2]),
        (X[0, :4], X[1, :4]),
        (X[0], X[0] * np.linspace(0.5, 2, 64)),  # one factor per element explains anything
        (X, np.abs(X)),
        (X, np.tanh(X)),
        (0 * X, X),
    ],
)
def test_no_claim_without_evidence(ref, test):
    assert said(ref, test) == []


def test_a_tight_tolerance_does_not_make_noise_part_of_the_fault():
    test = edited(X.astype(ml_dtypes.bfloat16), np.s_[8:, 60:], 0)
    assert said(X, test, rtol=1e-5)[0].startswith("region: wrong only in [8:16, 60:64]")


def test_rounding_is_named():
    assert said(X, X.astype(ml_dtypes.bfloat16), rtol=1e-5)[0].startswith(
        "precision: test is ref rounded to bf16"
    )
    cut = (X.view("u4") & 0xFFFFE000).view("f4")
    assert "truncated to f16 or TF32" in said(X, cut, precision="f32")[0]


def test_a_nan_hides_no_other_fault():
    assert [found.kind for found in findings(X, edited(2 * X, (1, 1), np.nan))] == [
        "nonfinite",
        "scale",
    ]


def test_an_error_that_fades_out_is_no_region():
    test = X + normal(16, 64, seed=1) * 0.3 * 0.99 ** np.arange(X.size).reshape(X.shape)
    assert "region" not in [found.kind for found in findings(X, test)]


def test_indices_are_the_references_when_only_the_last_row_is_kept():
    ref = normal(1, 5, 256)
    assert "in [0, 4, 240:256]" in said(ref, edited(ref[0, -1], np.s_[240:], 0))[0]


class EveryThird(Source):
    complete = False

    def __init__(self, values):
        self.values, self.dtype = values, values.dtype

    def read(self, box):
        known = (np.arange(self.values.size) % 3 == 0).reshape(self.values.shape)
        return Block(np.where(known, self.values, 77)[np.ix_(*box)], known[np.ix_(*box)])


def test_unknown_elements_are_no_evidence():
    log = Tensor("log", "f32", X.shape, EveryThird(3 * X))
    (sentence,) = said(X, log)
    assert sentence.startswith("scale: test is 3 × ref")
    assert sentence.endswith("(in the 342 known elements)")


LARGE = normal(1200, 1024)
NOISY = noisy(LARGE, 0.005)


@pytest.mark.parametrize(
    ("key", "place"),
    [
        (np.s_[:, -5:], "region: wrong only in [:, 1019:1024]"),
        (np.s_[300:316, 500:516], "region: wrong only in [300:316, 500:516]"),
        (np.s_[[3, 417]], "rows: wrong only in 2 of 1,200 rows: [3, :], [417, :]"),
        (([5, 900], [7, 11]), "outliers: wrong only in 2 elements: [5, 7], [900, 11]"),
        (
            np.unravel_index(np.arange(400_077, LARGE.size), LARGE.shape),
            "starts at element 400,077",
        ),
    ],
)
def test_a_local_fault_is_located_in_a_large_tensor(key, place):
    (sentence,) = said(LARGE, edited(NOISY, key, 50))
    assert place in sentence
    assert "in a sample of" in sentence


def test_a_correction_from_samples_holds_over_the_whole_tensor():
    gains = np.random.default_rng(0).uniform(0.5, 2, (1200, 1))
    for test in LARGE * gains, LARGE + normal(1024, seed=1), np.roll(LARGE, 3, 1):
        corrected = findings(LARGE, test)[0].corrected
        np.testing.assert_allclose(np.asarray(corrected), LARGE, atol=1e-5)
        np.testing.assert_allclose(corrected[1100:, 3::50], LARGE[1100:, 3::50], atol=1e-5)
