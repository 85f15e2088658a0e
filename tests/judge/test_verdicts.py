import ml_dtypes
import numpy as np
import pytest

import tensortui
from tensortui.api.sides import open_sides
from tensortui.comparison import Comparison
from tensortui.core.settings import Settings
from tensortui.storage.files import LocalFile
from tests.helpers import SAMPLE_DUMPS, noisy, normal
from tests.toy_model import in_pairs, run_model

X = normal(8, 256)
NAN, INF = np.nan, np.inf


def only_pair(ref, test, **options):
    [pair] = tensortui.compare(ref, test, **options).pairs
    return pair


def f32(*values):
    return np.array(values, np.float32)


def first(ref, test, **options):
    found = tensortui.compare(ref, test, **options).first_divergence
    return found and found.ref


def origins(ref, test, **options):
    return [p.ref for p in tensortui.compare(ref, test, **options).pairs if p.role == "origin"]


@pytest.mark.parametrize(
    ("ref", "test", "verdict"),
    [
        (X, 2 * X, "differs"),
        (np.full_like(X, 0.5), X, "differs"),
        (X, np.zeros_like(X), "differs"),
        (f32(1.5, NAN), f32(1.5, 2), "differs"),
        (f32(1.5, NAN), f32(1.5, NAN), "differs"),
        (f32(1.5, INF), f32(1.5, -INF), "differs"),
        (f32(1.5, -INF), f32(1.5, -INF), "equal"),
        (f32(0, 0), f32(0, 0), "equal"),
        (f32(), f32(), "equal"),
        (f32(1), f32(1, 1, 1), "differs"),
        (f32(1, 1, 1), f32(1), "differs"),
        (f32(), f32(1), "differs"),
        (f32(50000, 7), f32(50001, 7), "differs"),
        (np.array([50000, 7]), f32(50000, 7), "equal"),
        (f32(3e38, -2e38), f32(3.0000004e38, -2e38), "close"),
        (f32(3e38, -2e38), f32(-3e38, 2e38), "differs"),
        (X * 1e-30, X * -1e-30, "differs"),
        (X.astype(float) * 1e200, X.astype(float) * -1e200, "differs"),
        (X, X.astype(ml_dtypes.bfloat16), "close"),
        (np.float32(2.5), np.float32(2.5), "equal"),
    ],
)
def test_pairs_that_mislead_other_tools(ref, test, verdict):
    pair = only_pair(ref, test)
    assert pair.verdict == verdict
    figures = pair.max_abs, pair.mean_abs, pair.rel_l2, pair.cosine
    assert all(figure is None or np.isfinite(figure) for figure in figures)


@pytest.mark.parametrize(
    ("dtype", "ref", "test", "max_abs"),
    [("u1", 3, 7, 4), ("u1", 7, 3, 4), ("i1", 127, -128, 255), ("i8", 2**53, 2**53 + 1, 1)],
)
def test_integer_differences_do_not_wrap(dtype, ref, test, max_abs):
    pair = only_pair(np.array([ref], dtype), np.array([test], dtype))
    assert (pair.verdict, pair.max_abs, pair.mismatches) == ("differs", max_abs, 1)


def test_zeros_have_no_cosine_and_equal_nan_accepts_only_the_same_places():
    assert only_pair(f32(0, 0), f32(0, 0)).cosine is None
    assert only_pair(f32(1.5, NAN), f32(1.5, NAN), equal_nan=True).verdict == "equal"
    assert only_pair(f32(1.5, NAN), f32(NAN, 1.5), equal_nan=True).verdict == "differs"


def test_bytes_are_quantised_activations_only_under_a_quantised_precision():
    ref = (X * 40).clip(-120, 120).astype(np.int8)
    test = ref + (normal(8, 256, seed=3) > 1).astype(np.int8)
    assert only_pair(ref, test).verdict == "differs"
    assert only_pair(ref, test, precision="q8").verdict == "close"
    assert only_pair(ref, test, atol=1).verdict == "close"


@pytest.mark.parametrize(("rtol", "atol"), [(1e-3, None), (None, 1e-3), (1e-2, 1e-3), (0, None)])
def test_an_explicit_tolerance_counts_like_numpy(rtol, atol):
    test = noisy(X, 1e-3)
    close = np.isclose(test.astype(float), X.astype(float), rtol or 0, atol or 0)
    assert only_pair(X, test, rtol=rtol, atol=atol).mismatches == np.count_nonzero(~close)


@pytest.mark.parametrize(
    ("precision", "noise"), [("f32", 1e-6), ("f16", 3e-4), ("auto", 6e-3), ("q4", 0.08)]
)
def test_noise_of_the_precision_is_no_divergence(precision, noise):
    report = tensortui.compare(run_model(), run_model(noise=noise), precision=precision)
    assert report.result == "match"
    assert noise < report.noise < 10 * noise


@pytest.mark.parametrize("last", [0.45, 0.6])
def test_auto_passes_no_more_than_8_bit_noise_even_in_small_steps(last):
    assert first(run_model(), run_model(noise=0.08)) == "layers.0.q_proj"
    levels = {"a": 0.02, "b": 0.05, "c": 0.18, "d": last}
    ref = dict.fromkeys(levels, X)
    assert first(ref, {name: noisy(X, level) for name, level in levels.items()}) == "c"


def test_a_huge_row_hides_no_other():
    ref = X * f32(150, *[1] * 7)[:, None]
    test = ref.copy()
    test[3] = normal(256, seed=5)
    assert only_pair(ref, test).rel_l2 < 0.03
    assert only_pair(ref, test).verdict == "differs"


def test_nearly_dead_channels_of_a_relu_map_raise_no_alarm():
    gains = np.where(np.arange(32) % 3, 0.01, 1.0)[:, None, None]
    ref = np.maximum(normal(32, 8, 8), 0) * gains
    step = ref.max() / 255
    assert only_pair(ref, np.round(ref / step) * step).verdict == "close"


BIAS = normal(256, seed=9) * 0.4
GAINS = 1 + 1e-3 * normal(8, 1, seed=8)


@pytest.mark.parametrize(
    ("ref", "test", "reason"),
    [
        (X, X * GAINS, "one gain per row explains"),
        (X[:, :16], X[:, :16] * GAINS, "one gain per row explains"),
        (X + BIAS, X * GAINS + BIAS, "one gain per row"),
        (X, X + 0.05 * BIAS, "the same in every row"),
        (X, X * (1 + 0.05 * BIAS), "one gain per channel"),
        (X, X + 3e-4 * np.arange(8)[:, None] ** 2 * normal(8, 256, seed=2), "with the position"),
    ],
)
def test_structure_is_a_bug_below_the_noise_floor(ref, test, reason):
    pair = only_pair(ref, test)
    assert pair.error < 0.03
    assert (pair.verdict, reason in pair.reason) == ("differs", True)
    assert pair.mismatches > ref.size / 10


@pytest.mark.parametrize(
    "ref",
    [
        np.where(np.arange(256) == 7, 3001.7, X),  # one huge channel
        np.tile(X[0], (8, 1)),  # equal rows
        np.where(X > 0, 0.1, 0),  # two values
        np.linspace(-1, 1, 64).reshape(4, 16),  # its rounding is a sawtooth
    ],
)
def test_rounding_that_looks_like_structure_is_none(ref):
    assert only_pair(ref, ref.astype(ml_dtypes.bfloat16)).verdict == "close"


def test_a_gain_of_all_rows_under_8_bit_noise():
    ref = {"a": X, "b": X + 1, "c": X[::-1]}
    test = {
        name: noisy(ref[name], level) for name, level in zip(ref, (0.02, 0.04, 0.045), strict=True)
    }
    assert first(ref, test) is None
    assert first(ref, test | {"c": 1.12 * test["c"]}) == "c"


def test_probabilities_that_underflow_are_no_gain():
    ref = np.exp(8 * normal(1000))
    ref /= ref.sum()
    assert only_pair(ref, ref.astype(np.float16)).verdict == "close"
    assert only_pair(ref, np.where(ref < 1e-3, 0, ref)).verdict == "close"


def test_a_shift_of_logits_is_no_gain():
    logits = 3 * X - 100
    assert only_pair(logits, noisy(logits, 2e-4) + normal(8, 1, seed=4)).verdict == "close"


@pytest.mark.parametrize("wrong", [np.s_[700, 300], np.s_[700, :], np.s_[:, -1]])
def test_a_local_fault_in_a_large_tensor(wrong):
    ref = normal(2048, 2048)
    test = noisy(ref, 0.01)
    assert only_pair(ref, test, precision="q4").verdict == "close"
    test[wrong] = 9 if ref[wrong].size == 1 else 0
    assert only_pair(ref, test, precision="q4").verdict == "differs"


def test_a_tensor_is_held_against_itself_in_earlier_layers():
    levels = {f"l{n}.{part}": 0.01 for n in range(3) for part in "abcdef"}
    levels |= {"l0.a": 0.025, "l1.a": 0.06, "l2.a": 0.06}
    ref = {name: normal(8, 256, seed=seed) for seed, name in enumerate(levels, 5)}
    test = {name: noisy(ref[name], level) for name, level in levels.items()}
    assert first(ref, test) is None
    assert first(ref, test | {"l2.f": noisy(ref["l2.f"], 0.12)}) == "l2.f"


def test_what_follows_a_bug_inherits_it_and_a_second_bug_is_named():
    bugs = {"layers.0.down_proj": lambda right: right * 1.1}
    assert origins(run_model(), run_model(bugs=bugs), precision="f32") == [*bugs]
    bugs["layers.2.attn_proj"] = lambda right: right[:, ::-1]
    assert origins(run_model(), run_model(bugs=bugs), precision="f32") == [*bugs]


def test_a_bug_after_a_healed_one_is_an_origin():
    ref = run_model()
    wrong = {name: -ref[name] for name in ("layers.0.norm2", "layers.1.up_proj")}
    assert origins(ref, run_model(noise=1e-3) | wrong) == [*wrong]


def test_interleaving_is_a_layout_only_if_what_follows_agrees():
    ref = {name: normal(8, 128, seed=seed) for seed, name in enumerate(["q", "k", "out"])}
    test = ref | {name: in_pairs(ref[name]) for name in "qk"}
    report = tensortui.compare(ref, test)
    assert (report.result, report.pairs[0].alignment) == ("match", ["interleaved"])
    assert first(ref, test | {"out": X[:, :128]}) == "q"
    assert only_pair(ref["q"], test["q"]).verdict == "differs"


def test_q_alone_interleaved_is_not_excused_by_its_siblings():
    ref = {name: normal(8, 128, seed=seed) for seed, name in enumerate(["q", "k", "v", "out"])}
    test = ref | {"q": in_pairs(ref["q"])}
    assert first(ref, test) is None
    assert first(ref, test | {"out": X[:, :128]}) == "q"


def test_a_cube_has_the_axis_order_of_the_other_maps():
    ref = {"a": normal(1, 4, 8, 8), "cube": normal(1, 8, 8, 8, seed=1)}
    test = {name: values.transpose(0, 2, 3, 1) for name, values in ref.items()}
    assert first(ref, test) is None
    assert first(ref, test | {"a": ref["a"]}) == "cube"


@pytest.mark.parametrize("wrong", [np.s_[1, 3], np.s_[2, :8]])
def test_a_few_wrong_elements_in_a_small_tensor_whose_rest_is_exact(wrong):
    test = X.copy()
    test[wrong] += 0.2
    assert only_pair(X, test).mismatches == X[wrong].size
    assert only_pair(X, noisy(test, 0.01)).verdict == "close"


def test_a_few_values_that_round_to_the_next_step_are_noise():
    ref, test = (np.round(side * 12) / 12 for side in (X, noisy(X, 1e-3)))
    assert only_pair(ref, test).verdict == "close"


def test_a_run_that_stopped_early_is_a_problem_unless_a_filter_asked_for_it():
    ref = run_model()
    test = dict(list(ref.items())[:11])
    report = tensortui.compare(ref, test)
    assert (report.result, "stopped early" in report.problems[0].message) == ("error", True)
    assert tensortui.compare(ref, test, include="layers.0.*").result == "match"
    assert first(ref, test, require_all=True) == "layers.1.norm1"


def sample_run():
    run = Comparison(*open_sides(SAMPLE_DUMPS / "ref", SAMPLE_DUMPS / "ggml", Settings()))
    run.measure_all()
    return run


def test_highlighting_follows_the_noise_on_the_samples():
    outcome = sample_run().outcome()
    assert outcome.first.pair.test.name == "ffn_out-1"
    correct = outcome.judged[: outcome.judged.index(outcome.first)]
    shares = [j.search.count() / j.metrics.compared for j in [*correct, outcome.first]]
    assert max(shares[:-1]) < 0.03 < 0.2 < shares[-1]


def test_another_precision_is_judged_without_reading_again(monkeypatch):
    run = sample_run()
    run.outcome()
    monkeypatch.delattr(LocalFile, "read_runs")
    assert run.outcome(Settings(precision="f32")).first.pair.test.name == "embd"


@pytest.mark.parametrize("fill", [-1e4, -1e9, np.finfo(np.float32).min])
def test_a_finite_mask_hides_no_error(fill):
    def masked(scores, ahead=0):
        return np.where(np.tri(64, k=ahead), scores, fill).astype(np.float32)

    scores = normal(64, 64)
    assert only_pair(masked(scores), masked(noisy(scores, 0.005))).verdict == "close"
    assert only_pair(masked(scores), masked(1.5 * scores)).verdict == "differs"
    assert only_pair(masked(scores), masked(scores, ahead=1)).verdict == "differs"


def test_undeclared_4_bit_noise_is_not_blamed_on_the_rotary_layout():
    test = run_model(noise=0.08)
    test |= {name: in_pairs(test[name]) for name in test if name[-6:] in ("q_proj", "k_proj")}
    pair = tensortui.compare(run_model(), test).first_divergence
    assert (pair.alignment, "--precision q4" in pair.notes[0]) == (["interleaved"], True)
