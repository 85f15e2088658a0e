"""What is said of particular faults, and what is not."""

import ml_dtypes
import numpy as np
import pytest

from tensortui.core.source import Block, Source
from tensortui.core.tensor import Rounding, Tensor
from tests.explain.planting import findings
from tests.helpers import noisy, normal
from tests.pairs import partly_known

X = normal(16, 64)
IMAGE = np.maximum(normal(1, 3, 32, 32), 0)
HEADS = normal(3, 5, 64)
FUTURE = np.triu(np.ones((32, 32), bool), 1)
SCORES = np.where(FUTURE, -np.inf, normal(4, 32, 32))
IDS = np.random.default_rng(0).integers(0, 50000, 12)
BYTES = np.random.default_rng(0).integers(-100, 100, (16, 64))
BF16 = X.astype(ml_dtypes.bfloat16).astype(np.float32)
ONES = np.full((128, 32), 64.0)
MATRIX = normal(64, 96)
ROW, COLUMN = np.indices(MATRIX.shape)
TILES = MATRIX.reshape(2, 32, 3, 32)
NCHW = np.maximum(normal(2, 6, 5, 7), 0)
PACKED = (
    np.pad(NCHW, [(0, 0), (0, 2), (0, 0), (0, 0)]).reshape(2, 2, 4, 5, 7).transpose(0, 1, 3, 4, 2)
)
EXPERTS = np.argsort(normal(24, 32))[:, :4]
HALVES = np.round(40 * X) / 2
FRAME = np.pad(np.zeros((30, 30)), 1, constant_values=1)


def edited(array, key, values):
    array = array.copy()
    array[key] = values
    return array


def misread(array, really, read_as):
    return array.astype(really).view(read_as).astype(np.float32)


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
    (edited(X, (2, 3), -3e5), edited(X, (2, 3), -np.inf), "overflow: test is infinite where"),
    (IDS, np.r_[1, IDS], "length: axis 0 is 13 long in the test and 12 in the reference; test[1]"),
    (SCORES, np.where(FUTURE, -100, SCORES), "mask: masked elements are -100 in the test and -inf"),
    (ONES, 0.75 * ONES, "region: all 4,096 elements are 48 in the test, and 64 in the reference"),
    (ONES, edited(ONES, np.s_[64:], np.inf), "nonfinite: 2,048 infinite in the test; all within"),
    (ONES, edited(ONES, np.s_[:3], 0), "rows: wrong only in 3 of 128 rows"),
    (X.clip(0), X, "function: ref is test clamped to [0, inf] (a ReLU)"),
    (X, X.clip(-2.5, 2.5), "function: test is ref clamped to [-2.5, 2.5]"),
    (X, np.abs(X), "function: test is abs of ref"),
    (30 * np.tanh(X), 30 * X, "function: ref is 30 × tanh(test / 30), a soft cap"),
    (X, np.cbrt(X), "function: ref is one function of test"),
    (X, np.rint(X / 0.5 + 8), "function: ref is 0."),
    (
        X / (1 + np.exp(-X)),
        X / (1 + np.exp(-1.702 * X)),
        "function: test is GELU (sigmoid) where ref is SiLU",
    ),
    (X, misread(X, ml_dtypes.bfloat16, "f2"), "bits: test has ref's values as bf16, read as f16"),
    (
        BF16,
        misread(X, ml_dtypes.bfloat16, "i2"),
        "bits: test has ref's values as bf16, read as i16",
    ),
    (X, X.byteswap(), "bits: test has ref's values as f32 in the other byte order"),
    (IDS, IDS.view("i4"), "bits: test has ref's values as i64, read as i32"),
    (
        np.rint(HALVES),
        np.floor(HALVES + 0.5),
        "rounding: test is off by one step (1) in 24.6% of the elements, always up, and ref is"
        " even",
    ),
    (
        MATRIX,
        TILES.swapaxes(1, 3).reshape(64, 96),
        "tiled: test is ref with axis 0 in blocks of 32 and axis 1 in blocks of 32: "
        "read as [2, 32, 3, 32] and transposed by (0, 3, 2, 1)",
    ),
    (NCHW, PACKED, "tiled: test is ref with axis 1 padded to 8, in blocks of 4"),
    (NCHW, PACKED.ravel()[: NCHW.size], "tiled: test is ref with axis 1 padded to 8"),
    (
        MATRIX[:50, :90],
        np.pad(MATRIX[:50, :90], [(0, 14), (0, 6)]).reshape(2, 32, 3, 32).swapaxes(1, 2).ravel(),
        "tiled: test is ref with axis 0 padded to 64",
    ),
    (
        MATRIX,
        MATRIX[ROW, COLUMN ^ (ROW // 2 % 4 * 8)],
        "tiled: test is ref swizzled in rows of 96: column XOR (row // 2 % 4 × 8)",
    ),
    (EXPERTS, np.sort(EXPERTS), "permuted: test has each row's 4 values in an order of its own"),
    (EXPERTS, edited(EXPERTS, 5, EXPERTS[5, [0, 2, 1, 3]]), "permuted: test has each row's 4"),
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
        (X, X * normal(16, 64, seed=2)),
        (np.array([1, 2, 3, 4]), np.array([2, 3, 4, 9])),  # small numbers often fit a shift
        (X[0, :24], X[0, :24] + 0.1 * np.sin(3 * X[0, :24])),  # any few points lie on a curve
        (BYTES, BYTES + np.random.default_rng(1).integers(-1, 2, BYTES.shape)),
        (normal(4, 4096), normal(4, 4096, seed=1)),  # sorted, long rows are all alike
        (0 * X, X),
    ],
)
def test_no_claim_without_evidence(ref, test):
    assert said(ref, test) == []


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        ((ROW // 32 == 1) & (COLUMN // 32 == 2), "that is tile [1, 2] of size 32×32"),
        (COLUMN >= 90, "[:, 90:96]; the rest"),
        (ROW // 16 == COLUMN // 16 - 1, "4 of 24 tiles of 16×16, from [0, 16], [16, 32], [32, 48]"),
        (COLUMN % 8 == 7, "that is lane 7 of every 8 columns"),
        (ROW % 16 >= 12, "that is lanes 12:16 of every 16 rows"),
        ((ROW * 96 + COLUMN) % 128 < 2, "lanes 0:2 of every 128 elements in memory"),
        ((ROW % 8 == 3) & (COLUMN % 4 == 1), "the same 1 place of every 8×4 tile: [3, 1]"),
    ],
)
def test_a_place_is_told_in_tiles_and_lanes(wrong, words):
    (sentence,) = said(MATRIX, noisy(MATRIX, 1e-3) + wrong * normal(64, 96, seed=2))
    assert words in sentence


def test_stray_noise_does_not_turn_columns_into_lanes():
    ref = normal(64, 32)
    test = edited(ref, np.s_[:, [0, 31]], normal(64, 2, seed=1))
    test[[3, 20], [5, 9]] += 3e-6
    assert said(ref, test)[0].startswith("rows: wrong only in 2 of 32 columns")


def test_a_layer_norms_epsilon_is_a_factor_per_row_under_its_bias():
    x, bias = X * np.linspace(0.1, 1, 16)[:, None], normal(64, seed=1)
    ref, test = (x / np.sqrt(x.var(1, keepdims=True) + eps) + bias for eps in (1e-5, 1e-3))
    (found,) = findings(ref, test)
    assert (found.kind, "under a bias" in found.message) == ("row-scale", True)
    np.testing.assert_allclose(np.asarray(found.corrected), ref, atol=1e-3)


def test_a_tail_names_the_tile_that_leaves_it():
    ref = normal(16, 133)
    assert (
        "what tiles of 128 leave over along axis 1" in said(ref, edited(ref, np.s_[:, 128:], 0))[0]
    )


def test_a_truncating_cast_is_one_step_of_the_type_off():
    cut = (X.view("u4") & 0xFFFF0000).view("f4")
    (sentence,) = said(BF16, cut, rtol=1e-5)
    assert sentence.startswith("rounding: test is off by one step (bf16)")
    assert "always toward zero" in sentence


def test_two_chance_matches_among_four_printed_values_are_no_move():
    known, printed = np.arange(48000) < 4, Rounding(absolute=5e-7)
    ref, test = (
        partly_known(np.resize(values, 48000) * 1e-6, known, rounding=printed)
        for values in ([31, 35, 33, 37], [31, 37, 36, 35])
    )
    assert said(ref, test, precision="f32") == []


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
