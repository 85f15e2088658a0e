import ml_dtypes
import numpy as np
import pytest

import tensortui
from tests.helpers import noisy, normal

BF16 = ml_dtypes.bfloat16
A, B = normal(48, 512), normal(512, 80, seed=1)
PRODUCT = A.astype(np.float64) @ B


def judged(ref, test, **options):
    return tensortui.compare(ref, test, kernel=True, **options).pairs[-1]


def rounded(values, dtype):
    return values.astype(dtype).astype(np.float32)


def truncated(values):
    return (values.view(np.uint32) & np.uint32(0xFFFFE000)).view(np.float32)


def accumulated_in(dtype):
    total = np.zeros(PRODUCT.shape, np.float32)
    for at in range(0, 512, 8):
        total = rounded(total + A[:, at : at + 8] @ B[at : at + 8], dtype)
    return total


def test_pytorchs_kernels_pass_and_planted_bugs_fail():
    pytest.importorskip("torch")
    from tests.scores.kernels import trials, we_fail

    found = [
        (trial, we_fail(trial)) for trial in trials(sizes=[(9, 200)]) if "normal" in trial.label
    ]
    assert sum(trial.bug for trial, _ in found) > 40
    assert [(t.precision, t.label) for t, failed in found if failed != t.bug] == []


def test_a_sharp_attention_and_a_softmax_down_the_columns_pass():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    q, k, v = (torch.randn(1, 2, 256, 64).mul(size).bfloat16() for size in (3, 3, 1))
    attention, x = torch.nn.functional.scaled_dot_product_attention, 4 * torch.randn(3000, 20)
    assert judged(attention(q.double(), k.double(), v.double()), attention(q, k, v)).rule is None
    assert judged(x.double().softmax(0), x.softmax(0)).rule is None


@pytest.mark.parametrize("dtype", [np.float32, np.float16, BF16, ml_dtypes.float8_e4m3fn])
def test_the_stored_type_gives_the_noise(dtype):
    pair = judged(PRODUCT, PRODUCT.astype(dtype))
    assert (pair.verdict, pair.ulps["max"] <= 0.5, pair.ulps["p99"]) == ("close", True, 0.5)
    assert judged(PRODUCT, noisy(PRODUCT, 1.2 * pair.expected).astype(dtype)).rule == "rounding"


def test_f64_is_held_to_f64():
    assert judged(PRODUCT, PRODUCT * (1 + 1e-15 * normal(48, 80).astype(float))).verdict == "close"
    assert judged(PRODUCT, PRODUCT * (1 + 1e-9 * normal(48, 80).astype(float))).verdict == "differs"


def test_ulps_are_counted_in_steps_of_the_type():
    ref = np.linspace(1, 1.9, 200).astype(np.float16)
    test = (ref.view(np.uint16) + 1).view(np.float16)
    test.view(np.uint16)[7] += 39
    report = tensortui.compare(ref, test, kernel=True)
    assert report.pairs[0].ulps == {"type": "f16", "median": 1, "p99": 1, "max": 40}
    assert "ULPs of f16: half within 1, 99% within 1, at most 40 at [7]" in str(report)


def test_a_long_sum_one_by_one_passes():
    terms = np.random.default_rng(0).random((20, 200_000), np.float32)
    assert judged(terms.sum(1, float), terms.cumsum(1)[:, -1]).verdict == "close"


def test_an_equal_input_shows_that_a_sum_cancels():
    x = normal(32, 4096)
    x -= x.mean(1, keepdims=True)
    ref, test = x.sum(1, float), x.cumsum(1)[:, -1]
    assert judged(ref, test).verdict == "differs"
    assert judged({"x": x, "sum": ref}, {"x": x, "sum": test}).verdict == "close"
    short = x[:, 1:].sum(1)
    assert judged({"x": x, "sum": ref}, {"x": x, "sum": short}).verdict == "differs"


def test_subnormals_pass_but_f16_may_not_flush_them():
    tiny = PRODUCT * 2e-8
    assert judged(tiny, tiny.astype(np.float16)).verdict == "close"
    assert judged(tiny, np.zeros(tiny.shape, np.float16)).verdict == "differs"
    small = PRODUCT * 1e-39
    flushed = np.where(np.abs(small) < 2.0**-126, 0, small).astype(np.float32)
    assert judged(small, flushed).verdict == "close"


def test_a_reference_in_16_bits():
    ref, test = noisy(PRODUCT, 2e-3).astype(BF16), noisy(PRODUCT, 2e-3, seed=2).astype(BF16)
    assert judged(ref, test).verdict == "close"
    assert judged(PRODUCT.astype(BF16), A @ B).verdict == "close"
    assert judged(PRODUCT.astype(BF16), A @ B, precision="f32").verdict == "close"
    assert judged(ref, (A[:, 1:] @ B[1:]).astype(BF16)).verdict == "differs"


def test_one_wrong_element_among_many():
    ref = normal(512, 512)
    test = noisy(ref, 2e-3).astype(BF16)
    test[300, 17] += BF16(0.25)
    pair = judged(ref, test)
    assert (pair.rule, pair.mismatches) == ("element", 1) and "[300, 17]" in pair.reason


def test_small_rows_are_not_hidden_by_large_ones():
    ref = normal(64, 128) * np.where(np.arange(64) == 9, 4e-3, 1)[:, None]
    test = ref.astype(BF16)
    test[9] = 0
    assert judged(ref, test).rule == "small-values"


def test_a_pattern_in_f32_counts_below_the_room_for_long_sums():
    ref = normal(32, 256)
    assert judged(ref, noisy(ref, 2e-5)).verdict == "close"
    assert judged(ref, ref * np.float32(1 + 2e-5)).rule == "pattern"
    assert judged(ref, ref * np.float32(1 + 4e-7)).verdict == "close"


@pytest.mark.parametrize(
    ("test", "words", "accepted_by"),
    [
        (rounded(A, np.float16) @ rounded(B, np.float16), "inputs, rounded to f16 or tf32", "tf32"),
        (truncated(A) @ truncated(B), "inputs, truncated to tf32", "tf32"),
        (rounded(A, BF16) @ rounded(B, BF16), "inputs, rounded to bf16", "bf16"),
        (rounded(A * 8, ml_dtypes.float8_e4m3fn) @ B / 8, "inputs, rounded to fp8", "fp8"),
        (accumulated_in(np.float16), "accumulator: a sum rounded about 60 times to f16", None),
        (
            accumulated_in(BF16).astype(BF16),
            "accumulator: a sum rounded about 60 times to bf16",
            None,
        ),
    ],
)
def test_a_narrower_type_is_named(test, words, accepted_by):
    pair = judged(PRODUCT, test)
    assert pair.verdict == "differs" and words in "".join(pair.notes).replace("70 t", "60 t")
    if accepted_by:
        assert f"--precision {accepted_by}" in pair.notes[0]
        assert judged(PRODUCT, test, precision=accepted_by).verdict == "close"


def test_a_bug_is_not_blamed_on_a_type():
    assert "narrower" not in "".join(judged(PRODUCT, A[:, 1:] @ B[1:]).notes)
    assert "narrower" not in "".join(judged(PRODUCT, noisy(PRODUCT * 1.01, 0.01)).notes)


@pytest.mark.parametrize("columns", [24, 80])
def test_a_missing_term_is_not_blamed_on_fp8(columns):
    [note] = judged(PRODUCT[:, :columns], A[:, 1:] @ B[1:, :columns]).notes
    assert "rank 1" in note


def test_a_wrong_tail_of_a_matrix_is_no_padding():
    test = PRODUCT.astype(np.float32)
    test[:8, 64:] = 0
    assert judged(PRODUCT, test).notes == []


def test_a_truncated_result_differs_and_a_rounded_constant_does_not():
    cut = (PRODUCT.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16).view(BF16)
    pair = judged(PRODUCT, cut)
    assert pair.rule == "truncation" and "truncated to bf16" in pair.findings[0].message
    assert judged(PRODUCT.astype(BF16), cut).rule == "truncation"
    for units in 0.1, 0.2, 0.3, 0.4, 0.5, 0.9, 1:
        scaled = (PRODUCT * (1 - units / 256)).astype(BF16)
        assert judged(PRODUCT, scaled).rule is judged(PRODUCT.astype(BF16), scaled).rule is None


def test_an_epsilon_is_no_error_of_a_long_sum():
    x = normal(8, 8192)
    squares = np.square(x, dtype=float).mean(1, keepdims=True)
    one_by_one = np.square(x).cumsum(1)[:, -1:] / 8192
    ref = x / np.sqrt(squares + 1e-5)
    assert judged(ref, x / np.sqrt(one_by_one + np.float32(1e-5))).rule is None
    assert judged(ref, (x / np.sqrt(squares)).astype(np.float32)).rule == "pattern"


def test_the_small_results_of_a_large_column_may_cancel():
    b = normal(512, 1000, seed=2) * np.where(np.arange(1000) == 5, 100, 1).astype(np.float32)
    ref, test = A.astype(float) @ b, rounded(A, np.float16) @ rounded(b, np.float16)
    assert judged(ref, test, precision="tf32").rule is None
    test[7, 5] += 100
    assert judged(ref, test, precision="tf32").rule is not None


def test_fp8_inputs_err_little_in_a_sum_of_positive_terms():
    a, b = (rounded(np.abs(x), ml_dtypes.float8_e4m3fn) for x in (A, B))
    ref = np.abs(A).astype(float) @ np.abs(B)
    assert judged(ref, a @ b, precision="fp8").rule is None
    assert judged(ref, a[:, 48:] @ b[48:], precision="fp8").rule == "rounding"


def test_an_fp8_result_is_rounded_once():
    clamped = A.clip(-2, 2).astype(ml_dtypes.float8_e4m3fn)
    assert judged(A, clamped).rule == "rounding"


@pytest.mark.parametrize("dtype", [np.int8, np.int32])
def test_integers_against_a_reference_that_is_not_rounded(dtype):
    assert judged(PRODUCT, np.rint(PRODUCT).astype(dtype)).verdict == "close"
    assert judged(PRODUCT, PRODUCT.astype(dtype)).verdict == "differs"
    test = np.rint(PRODUCT).astype(dtype)
    test[3, 5] += 1
    assert judged(PRODUCT, test).mismatches == 1
    ties = np.rint(2 * PRODUCT) / 2
    assert judged(ties, np.rint(ties).astype(dtype)).verdict == "close"


def test_a_bf16_result_that_was_dumped_as_f32():
    assert "--precision bf16" in judged(PRODUCT, rounded(PRODUCT, BF16)).notes[0]
    assert judged(PRODUCT, rounded(PRODUCT, BF16), precision="bf16").verdict == "close"
    cut = (PRODUCT.astype(np.float32).view(np.uint32) & np.uint32(0xFFFF0000)).view(np.float32)
    assert judged(PRODUCT, cut, precision="bf16").rule == "truncation"


def test_one_zero_in_a_long_row_is_no_other_order():
    ref = normal(2048, 2048)
    test = ref.astype(BF16)
    test[-1, -1] = 0
    assert [found.kind for found in judged(ref, test).findings] == ["outliers"]


def test_a_wrap_and_a_flush_are_named():
    sums = np.rint(PRODUCT * 4000).astype(np.int32)
    [found] = judged(sums, sums.astype(np.int16).astype(np.int32)).findings
    assert found.kind == "overflow" and "wrapped around in 16 bits" in found.message
    small = np.exp(3 * B) / 1e4
    [found] = judged(small, small * (small >= 2.0**-14)).findings
    assert found.kind == "function" and "below about 6.1e-05 flushed" in found.message


def test_a_top_two_in_the_other_order_is_no_shift():
    ids = np.argsort(A, 1)[:, :2]
    assert judged(ids, ids[:, ::-1]).findings[0].kind == "permuted"


@pytest.mark.parametrize(
    ("test", "verdict"),
    [
        (PRODUCT[None, :, None], "equal"),
        (PRODUCT.ravel(), "equal"),
        (PRODUCT.T.ravel(), "differs"),
        (PRODUCT.T, "differs"),
        (PRODUCT.reshape(80, 48), "differs"),
        (PRODUCT.reshape(48, 8, 10), "differs"),
        (PRODUCT[-1:], "differs"),
    ],
)
def test_shapes_may_differ_only_by_unit_axes_or_a_flat_side(test, verdict):
    assert judged(PRODUCT, test).verdict == verdict
    assert judged(test, PRODUCT).verdict == verdict


def test_repeated_heads_are_another_shape():
    keys = normal(1, 2, 9, 32)
    assert judged({"k": keys.repeat(2, 1)}, {"k": keys}).rule == "shape"


def test_every_output_is_judged_alone():
    ref = {name: normal(16, 64, seed=seed) for seed, name in enumerate("abcd")}
    levels = zip(ref.items(), (4e-5, 1e-4, 1e-4, 0), strict=True)
    report = tensortui.compare(ref, {k: noisy(x, level) for (k, x), level in levels}, kernel=True)
    assert [pair.role for pair in report.pairs] == [None, "origin", "origin", None]
    assert report.first_divergence.ref == "b" and report.assumed is None


def test_a_pass_that_assumed_a_precision_points_to_kernel():
    test = noisy(PRODUCT, 5e-3)
    assert "--kernel" in str(tensortui.compare(PRODUCT, test)).splitlines()[0]
    with pytest.warns(UserWarning, match="kernel=True"):
        tensortui.assert_close(PRODUCT, test)


@pytest.mark.parametrize("lacking", [{}, {"dq": None}])
def test_a_result_that_the_kernel_did_not_return_fails(lacking):
    ref = {"dq": normal(16, 64), "out": PRODUCT}
    test = lacking | {"out": PRODUCT.astype("f4")}
    with pytest.raises(AssertionError, match="has no result for dq"):
        tensortui.assert_close(ref, test, kernel=True)
    tensortui.assert_close(ref, test, kernel=True, exclude="dq")


def test_a_pass_warns_of_an_output_that_it_did_not_check():
    body = {name: normal(16, 64, seed=seed) for seed, name in enumerate("abcde")}
    with pytest.warns(UserWarning, match="output not checked: logits"):
        tensortui.assert_close(body | {"logits": normal(16, 10)}, body)


def test_rounded_inputs_show_in_a_long_sum_of_positive_terms():
    rng = np.random.default_rng(0)
    a, b = rng.random((32, 1024), np.float32), rng.random((1024, 48), np.float32)
    ref, narrow = a.astype(float) @ b, rounded(a, np.float16) @ rounded(b, np.float16)
    assert judged(ref, narrow).rule == "narrow-inputs"
    assert judged(ref, narrow, precision="tf32").verdict == "close"
    as_large = noisy(ref, judged(ref, narrow).error).astype(np.float32)
    one_by_one = (a[:, :, None] * b).cumsum(1)[:, -1]
    assert judged(ref, as_large).verdict == judged(ref, one_by_one).verdict == "close"
