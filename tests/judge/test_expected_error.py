"""What noise explains, and what it does not: each case is one that a fixed threshold gets wrong."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

import tensortui
from tensortui.core.arrays import from_array
from tensortui.core.ops import Op, Operand
from tensortui.judge.judge import judge
from tensortui.storage.files import LocalFile
from tests.helpers import SAMPLE_DUMPS, noisy, normal
from tests.pairs import analysed, partly_known
from tests.toy_model import run_model

X = normal(32, 256)


def chain(errors, **options):
    """A report on unrelated tensors with these errors."""
    ref = {name: normal(16, 64, seed=seed) for seed, name in enumerate(errors, 10)}
    test = {name: noisy(ref[name], error) for name, error in errors.items()}
    return tensortui.compare(ref, test, **options)


def last(ref, test, **options):
    return tensortui.compare(ref, test, **options).pairs[-1]


def rounded(values, dtype):
    return values.astype(dtype).astype(np.float32)


@pytest.mark.parametrize(
    ("precision", "start", "end"), [("f32", 1e-6, 0.01), ("f16", 3e-4, 0.2), ("q4", 0.1, 2)]
)
def test_small_steps_may_not_add_up_beyond_the_precision(precision, start, end):
    errors = {f"t{n}": error for n, error in enumerate(np.geomspace(start, end, 20))}
    assert chain(errors, precision=precision).first_divergence.rule == "drift"


def test_a_run_that_begins_at_f32_may_not_creep_up_to_the_noise_of_8_bits():
    names = [f"layers.{n}.{part}" for n in range(6) for part in "abc"]
    for start, result in (1e-7, "diverged"), (0.01, "match"):
        assert chain(dict(zip(names, np.geomspace(start, 0.25, 18), strict=True))).result == result


def test_a_fault_that_is_a_step_of_its_own_is_not_blamed_on_an_earlier_one():
    errors = {"a": 0.14, "b": 0.46, "c": 0.3, "d": 0.3, "e": 0.32, "f": 1.24}
    assert chain(errors, precision="q4").first_divergence.ref == "f"


def test_a_step_within_the_margin_is_blamed_once_the_error_runs_away():
    errors = {"a": 0.017, "b": 0.06, "c": 0.1, "d": 0.2}
    assert chain(errors, precision="q8").result == "match"
    assert chain(errors | {"e": 0.5}, precision="q8").first_divergence.ref == "b"


def test_a_noisy_side_tensor_does_not_blind_the_rest():
    errors = {"a": 0.025, "b": 0.08, **dict.fromkeys("cdefg", 0.0)}
    assert chain(errors | {"h": 0.1}).result == "match"
    assert chain(errors | {"h": 0.22}).first_divergence.ref == "h"


@pytest.mark.parametrize("parts", ["a", "abc"])
def test_earlier_layers_show_that_a_run_is_more_exact_than_auto_assumes(parts):
    errors = {f"layers.{n}.{part}": 1e-6 for n in range(3) for part in parts}
    errors[f"layers.2.{parts[-1]}"] = 3e-3
    first = chain(errors).first_divergence
    assert (first.rule, first.expected) == ("other-layers", 5e-5)
    assert chain(errors, precision="q8").result == "match"


def test_a_pass_says_what_auto_assumed():
    assert tensortui.compare(X, X.astype(np.float16)).assumed is None
    assert tensortui.compare(X, noisy(X, 1e-6)).assumed is None
    assert tensortui.compare(X, noisy(X, 0.02), precision="q8").assumed is None
    for error, assumed in (3e-4, "f16"), (3e-3, "bf16"), (0.02, "q8"):
        report = tensortui.compare(X, noisy(X, error))
        assert (report.result, report.assumed) == ("match", assumed)
        assert "--precision" in str(report).splitlines()[0]
    with pytest.warns(UserWarning, match="q8"):
        tensortui.assert_close(X, noisy(X, 0.02))


def sparse_relu(values):
    return np.maximum(values - 3, 0)


def total(values):
    return values.sum().reshape(1)


def softmax(values):
    weights = np.exp(values - values.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def two_logits(values):
    weights = normal(values.size, 2, seed=3) / values.size**0.5
    return (values.ravel() @ weights - X.ravel() @ weights + [0.01, -0.02]).astype(np.float32)


@pytest.mark.parametrize("operation", [sparse_relu, lambda x: softmax(8 * x), two_logits])
def test_noise_is_absolute_and_comes_from_the_inputs(operation):
    ours = noisy(X, 6e-4)
    ref, test = ({"x": x, "y": operation(x)} for x in (X, ours))
    assert last(ref, test, precision="f16").verdict == "close"
    assert last(ref, test | {"y": test["y"] * 1.7}, precision="f16").verdict == "differs"


def test_a_sum_has_the_noise_of_all_its_terms():
    x = X - X.mean() + 1e-4
    ref, test = ({"x": x, "sum": total(x)} for x in (x, noisy(x, 6e-4)))
    assert last(ref, test, precision="f16").verdict == "close"
    assert last(ref, test | {"sum": 2 * test["sum"]}, precision="f16").verdict == "differs"


def test_a_relu_of_which_one_unit_barely_fires_has_that_units_noise():
    x = X - X.max() + 0.02
    ref, test = ({"x": x, "relu": np.maximum(x, 0)} for x in (x, noisy(x, 6e-4)))
    assert last(ref, test, precision="f16").verdict == "close"
    assert last(ref, test | {"relu": 2 * test["relu"]}, precision="f16").verdict == "differs"


def test_a_sum_that_cancels_leaves_only_its_rounding():
    centred = X - X.mean(1, keepdims=True)
    ref = {"x": centred, "mean": centred.mean(1)}
    other_order = centred.cumsum(1)[:, -1] / 256
    assert last(ref, ref | {"mean": other_order}, precision="f32").verdict == "close"
    assert last(ref, ref | {"mean": other_order + 1e-3}, precision="f32").verdict == "differs"


def test_f16_subnormals_are_noise_until_nothing_is_left():
    assert last(X * 1e-6, (X * 1e-6).astype(np.float16), precision="f16").verdict == "close"
    assert last(X * 1e-9, (X * 1e-9).astype(np.float16), precision="f16").verdict == "differs"


@pytest.mark.parametrize("fill", [-np.inf, -1e4, -65504])
def test_two_fills_of_one_mask_agree(fill):
    def masked(fill, ahead=0):
        return np.where(np.tri(32, k=ahead), X[:, :32], fill).astype(np.float32)

    ref = masked(np.finfo(np.float32).min)
    assert last(ref, masked(fill), precision="f32").verdict == "close"
    assert last(ref, masked(fill, ahead=1)).verdict == "differs"
    assert last(ref, masked(-5)).verdict == "differs"


def test_a_constant_may_be_rounded_to_the_precision():
    assert last(X * 55.43, X * 55.5, precision="bf16").verdict == "close"
    assert last(X * 55.43, X * 55.5, precision="f16").rule == "pattern"
    assert last(X * 55.43, X * 56, precision="bf16").rule == "pattern"


def test_a_factor_per_row_is_rounded_up_as_often_as_down():
    factors = 1 + np.abs(normal(32, 1, seed=2))
    assert last(X * factors, X * rounded(factors, np.float16), precision="f16").verdict == "close"
    assert last(X * factors, X * (factors - 2e-4), precision="f16").rule == "pattern"


A, B = normal(64, 1024, seed=1), normal(1024, 64, seed=2)
WALK = normal(4, 4000).cumsum(1)
ONE_OFF = X + 0.5 * (np.arange(X.size) == 700).reshape(X.shape)


@pytest.mark.parametrize(
    ("ref", "test", "words"),
    [
        (A @ B, A @ B - 0.3 * A[:, -2:] @ B[-2:], "rank 2"),
        (np.tanh(X), np.tanh(1.02 * X) + 0.004 * np.sin(9 * X), "function of the reference"),
        (X, X + 0.01 * normal(32, 1, seed=5), "offset per row"),
        (WALK[:, 1:], WALK[:, :-1], "neighbour"),
        (X, ONE_OFF.astype(np.float16), "few elements"),
    ],
)
def test_a_small_error_with_a_pattern_is_a_bug_and_gets_no_advice_to_lower_the_precision(
    ref, test, words
):
    pair = last(ref, test)
    assert (pair.error < 0.03, pair.verdict) == (True, "differs")
    assert words in pair.reason or (words == "few elements" and pair.rule == "local")
    assert not any("--precision" in note for note in pair.notes)


def test_rounding_to_a_grid_is_no_function_of_the_reference():
    assert last(X, np.round(X * 30) / 30).verdict == "close"
    assert last(B, np.round(B * 10) / 10).verdict == "close"
    assert last(X, rounded(X, ml_dtypes.bfloat16)).verdict == "close"


@pytest.mark.parametrize(
    "dwarfed",
    [
        lambda x: 3.7 * x - 100,
        lambda x: np.where(np.arange(256) == 7, 1e4, x),
        lambda x: np.where(np.arange(256) > 100, -1e3, x),
    ],
)
def test_an_offset_or_a_few_huge_values_hide_no_error(dwarfed):
    assert last(dwarfed(X), dwarfed(noisy(X, 0.05)), precision="q8").verdict == "close"
    assert last(dwarfed(X), dwarfed(noisy(X, 0.4)), precision="q8").rule == "detail"


def test_small_values_beside_huge_ones_may_not_all_be_zero():
    huge = np.arange(256) == 7
    assert last(np.where(huge, 1e4, X), np.where(huge, 1e4, 0 * X), precision="q8").rule == "detail"


def test_large_negative_values_are_no_fill():
    assert last(X - 2e6, 1.1 * (X - 2e6)).verdict == "differs"


def test_a_masks_fill_hides_no_pattern():
    def masked(scores):
        return np.where(np.tri(64), scores, -1e9).astype(np.float32)

    assert last(masked(A @ B), masked(1.01 * A @ B)).rule == "pattern"


def test_a_bias_that_is_missing_shows_in_a_few_short_rows():
    rows = normal(3, 48)
    assert last(rows + 0.01 * normal(48, seed=4), rows).rule == "pattern"


def test_a_wrong_bias_shows_in_small_feature_maps():
    maps = normal(1, 16, 7, 7)
    assert last(maps + 0.01 * normal(16, 1, 1, seed=4), maps).rule == "pattern"


def test_a_quiet_row_that_is_never_written():
    quiet = np.arange(32)[:, None] == 9
    assert last(np.where(quiet, 3e-4 * X, X), np.where(quiet, 0, X)).rule == "local"


@pytest.mark.parametrize(("size", "rule"), [(0.5, "pattern"), (0.01, None)])
def test_a_channel_of_zeros_counts_if_it_is_more_than_noise(size, rule):
    ref = normal(12, 512) * np.append(np.ones(511), size).astype("f4")
    test = ref + 0.01 * np.roll(ref, 7, 1)[::-1]
    test[:, -1] = 0
    assert tensortui.compare(ref, test, precision="q8").pairs[0].rule == rule


def test_one_huge_channel_in_short_rows_hides_no_error():
    def beside_huge(values):
        return np.where(np.arange(16) == 3, 1e5, values)

    assert last(beside_huge(X[:, :16]), beside_huge(X[:, 16:32])).rule == "detail"


def test_one_wrong_element_among_a_million():
    ref = normal(1024, 1024)
    test = ref.copy()
    test[500, 77] += 0.02
    assert last(ref, test).rule == "local"


def test_floats_that_are_whole_for_want_of_digits_are_no_ids():
    product = np.round(A @ B * 200)
    assert last(product, rounded(product, np.float16), precision="f16").verdict == "close"
    assert last(product, rounded(product, np.float16), precision="f32").verdict == "differs"


def test_a_flag_is_no_quantised_value():
    flags = X > 0
    assert last(flags, flags ^ (ONE_OFF != X), precision="q4").rule == "exact"


def test_whole_numbers_against_fractions():
    ids = np.arange(1000, 1064)
    assert last(ids, ids + np.float32(1.5)).rule == "exact"
    assert last(ids, ids + np.float32(1e-4)).verdict == "close"


def test_what_follows_a_fault_is_close_only_once_it_is_back_at_the_noise():
    errors = {"a": 0.01, "b": 0.3, "c": 0.028, "d": 0.028, "e": 0.012}
    roles = [pair.role for pair in chain(errors, precision="q8").pairs]
    assert roles == [None, "origin", "inherited", "inherited", None]


def test_what_is_left_of_a_fault_does_not_raise_the_level_step_by_step():
    errors = {f"l{n}.{part}": 0.02 for n in range(5) for part in "abcd"}
    errors |= {"l1.b": 0.3} | dict(zip(list(errors)[6:10], (0.035, 0.06, 0.1, 0.15), strict=True))
    assert [pair.role for pair in chain(errors).pairs[6:10]] == [None, *["inherited"] * 3]


def test_a_gain_and_an_offset_in_a_noisy_row_are_no_function():
    logits = 3.7 * normal(2, 4000) - 100
    test = noisy(logits, 0.003) * np.float32([[1.02], [0.98]])
    assert "function" not in (last(logits, test).reason or "")


def test_the_first_divergence_is_the_first_fault_that_lasts():
    errors = {"a": 1e-3, "stale": 2.0, **dict.fromkeys("cde", 1e-3)}
    assert chain(errors).first_divergence.ref == "stale"
    assert chain(errors | {"f": 0.5, "g": 0.5}).first_divergence.ref == "f"


def test_recorded_inputs_say_whose_error_a_tensor_has():
    graph = {"x": [], "left": ["x"], "right": ["x"], "a": ["x"], "b": ["a"], "c": ["b"]}
    graph |= {"d": ["c"], "sum": ["left", "d"]}
    ref = {name: normal(16, 64, seed=seed) for seed, name in enumerate(graph, 10)}

    def node(name):
        operands = [Operand(other, "f32", (16, 64)) for other in (name, *graph[name])]
        values = noisy(ref[name], 0.3 if name in ("left", "right", "sum") else 1e-3)
        return replace(from_array(name, values), op=Op("ADD", tuple(operands[1:]), operands[0]))

    report = tensortui.compare(ref, {name: node(name) for name in graph})
    roles = {pair.ref: pair.role for pair in report.pairs if pair.role}
    assert roles == {"left": "origin", "right": "origin", "sum": "inherited"}


def test_four_printed_values_count_only_if_their_error_is_huge_or_lasts():
    def result(errors):
        ref = {f"t{n}": np.full(512, 1.5 + n, np.float32) for n in range(len(errors))}
        test = {
            name: partly_known(values * (1 + error), np.arange(512) < 4)
            for (name, values), error in zip(ref.items(), errors, strict=True)
        }
        return tensortui.compare(ref, test, precision="q8").result

    assert result([0.01, 0.15, 0.01, 0.01]) == "match"
    assert result([0.01, 0.15, 0.15, 0.15]) == "diverged"
    assert result([0.01, 2.0, 0.01, 0.01]) == "diverged"


def routed(scores, x):
    chosen = np.argsort(-scores)[:, :2]
    out = sum(np.einsum("td,tde->te", x, normal(8, 256, 256, seed=4)[k]) for k in chosen.T)
    return {"x": x, "scores": scores, "chosen": chosen, "out": out}


def test_a_near_tie_between_experts_is_no_fault():
    scores = np.random.default_rng(0).permuted(np.tile(np.arange(8.0) + 0.5, (32, 1)), axis=1)
    second, third = np.argsort(-scores[5])[1:3]
    scores[5, third] = scores[5, second] - 1e-3
    ours = noisy(scores, 2e-3)
    ours[5, third] = ours[5, second] + 1e-3
    ref, test = routed(scores, X), routed(ours, noisy(X, 5e-3))
    report = tensortui.compare(ref, test, precision="bf16")
    assert (report.result, "near tie" in str(report).splitlines()[0]) == ("match", True)
    by_expert = [
        {"x": run["x"], "scores": run["scores"]}
        | {"sorted": run["x"][np.argsort(run["chosen"].ravel(), kind="stable") // 2]}
        | {"out": run["out"]}
        for run in (ref, test)
    ]
    assert tensortui.compare(*by_expert, precision="bf16").result == "match"
    for name, wrong in ("out", -test["out"][9]), ("chosen", (test["chosen"][9] + 1) % 8):
        broken = test | {name: np.where(np.arange(32)[:, None] == 9, wrong, test[name])}
        assert tensortui.compare(ref, broken, precision="bf16").first_divergence.ref == name


def test_every_pair_that_differs_names_its_rule():
    bugs = {"layers.1.down_proj": lambda right: right * 1.3}
    report = tensortui.compare(run_model(), run_model(noise=1e-3, bugs=bugs))
    assert all(bool(pair.rule) == (pair.verdict == "differs") for pair in report.pairs)
    assert all(pair.error <= pair.expected for pair in report.pairs if pair.verdict == "close")
    assert report.first_divergence.rule == "jump"


def test_judging_reads_nothing(monkeypatch):
    outcome = analysed(SAMPLE_DUMPS / "ref", SAMPLE_DUMPS / "ggml").outcome
    monkeypatch.delattr(LocalFile, "read_runs")
    again = judge([judged.entry for judged in outcome.judged], outcome.settings)
    assert [judged.rule for judged in again] == [judged.rule for judged in outcome.judged]


def test_an_unwritten_tail_is_no_noise_however_noisy_the_inputs():
    ref = {"x": X, "logits": normal(8, 20000, seed=7)}
    test = {name: noisy(values, 0.035) for name, values in ref.items()}
    assert last(ref, test, precision="q8").verdict == "close"
    test["logits"][:, -17:] = 0
    assert "a run of elements is 0" in last(ref, test, precision="q8").reason


def test_values_may_round_to_zero_beside_a_huge_one():
    ref = normal(4, 1 << 16)
    ref[1, 64] = 500
    blocks = ref.reshape(-1, 32)
    step = np.abs(blocks).max(1, keepdims=True) / 127
    test = ((blocks / step).round() * step).reshape(ref.shape)
    assert "run of elements" not in (last(ref, test, precision="q8").reason or "")


def test_rows_that_are_alike_do_not_make_noise_a_function_of_the_reference():
    ref = 10 * normal(32) + 0.01 * normal(24, 32, seed=1)
    test = ref + 0.1 * normal(32, seed=2) + 0.001 * normal(24, 32, seed=3)
    assert last(ref, test, precision="bf16").verdict == "close"


@pytest.mark.parametrize(
    ("errors", "advice"),
    [
        ({"logits": 0.06}, "dump each layer's output too"),
        ({"hidden_states.0": 0.005, "hidden_states.1": 0.06}, "dump the tensors within it"),
    ],
)
def test_noise_of_many_operations_cannot_be_told_from_a_small_bug(errors, advice):
    report = chain(errors, precision="q8")
    assert report.result == "diverged" and advice in str(report)
    assert "--precision q4" not in str(report)
    assert advice not in str(chain(errors | {max(errors): 0.3}, precision="q8"))


def test_a_lost_value_shows_unless_noise_has_moved_all_of_its_row():
    ref = normal(512, 512)
    ref[5, 9] = 8
    test = noisy(ref, 0.015)
    test[5, 9] = 0
    assert "element [5, 9]" in last(ref, test, precision="q8").reason
    test[5] += 0.2 * normal(512, seed=5)
    assert last(ref, test, precision="q8").verdict == "close"


def test_a_hidden_state_is_no_router_whose_near_tie_excuses_a_row_of_logits():
    hidden = normal(16, 64, seed=3)
    hidden[5, :2] = 9, 9 - 1e-3
    ref = {"embed": normal(16, 64), "hidden": hidden, "logits": normal(16, 1000, seed=4)}
    test = {name: noisy(values, 1e-3) for name, values in ref.items()}
    test["hidden"][5, :2] = 9 - 1e-3, 9
    test["logits"][5] *= -1
    assert last(ref, test, precision="f16").verdict == "differs"
