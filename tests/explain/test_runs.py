"""Findings and notes that draw on the other tensors of a run."""

from dataclasses import replace

import numpy as np

import tensortui
from tensortui.core.arrays import from_array
from tensortui.core.ops import Op, Operand
from tests.helpers import noisy, normal, write_run

A, B, C, D = normal(4, 8, 64)
REF = {"a": A, "b": B, "c": C}


def first(test, ref=REF, **options):
    return tensortui.compare(ref, test, **options).first_divergence


def kinds(pair):
    return [finding.kind for finding in pair.findings]


def test_a_copy_of_another_tensor_is_stale():
    (finding,) = first({"a": A, "b": A, "c": D}).findings
    assert finding.kind == "stale"
    assert finding.message.startswith("test equals a of the same run exactly")


def test_a_copy_that_the_reference_has_too_is_not():
    assert kinds(first({"a": D, "b": D, "c": D}, {"a": A, "b": A, "c": A})) == []


def test_a_stale_tile_names_its_source():
    tile = np.where(np.arange(64) < 56, B, A)
    assert (
        "[:, 56:64], where test has the values of a" in first(REF | {"b": tile}).findings[0].message
    )


def test_a_fault_heals_only_if_what_follows_agrees():
    assert kinds(first(REF | {"b": D})) == ["heals"]
    assert kinds(first(REF | {"b": D, "c": noisy(C, 0.5)})) == []
    assert kinds(first(REF | {"c": D})) == []


def test_swapped_tensors_are_noted():
    (note,) = first({"a": A, "b": C, "c": B}).notes
    assert note.startswith("test matches the reference's c instead")


def test_the_first_step_up_from_f32_noise_is_mentioned():
    report = tensortui.compare(REF, {"a": A, "b": noisy(B, 1e-3), "c": noisy(C, 2e-3)})
    assert report.result == "match"
    assert [kinds(pair) for pair in report.pairs] == [[], ["precision"], []]
    assert "precision: b: the error steps up from 0 to 0.00" in str(report)


def test_a_jump_without_a_pattern_names_the_precision_that_explains_it():
    report = tensortui.compare(A, noisy(A, 0.1))
    assert report.first_divergence.findings == []
    assert "--precision q4 explains it" in str(report)
    assert first(1.1 * A, A).notes == []
    assert first(noisy(A, 0.6), A).notes == []


def test_no_lower_precision_is_advised_for_an_error_with_a_pattern():
    left, right = normal(64, 200, seed=1), normal(200, 96, seed=2)
    ref = left @ right
    missing_terms = left[:, :-2] @ right[:-2]
    scattered = noisy(ref, 0.002) + 3 * (normal(64, 96, seed=3) > 1.5) * normal(64, 96, seed=4)
    for test in missing_terms, scattered:
        found = first(test, ref, precision="f32")
        assert not [note for note in found.notes if "--precision" in note]
    assert "--precision q4" in first(noisy(ref, 0.07), ref, precision="f32").notes[0]


def test_an_error_without_a_finding_is_described():
    left, right = normal(64, 200, seed=1), normal(200, 96, seed=2)
    (note,) = first(left[:, :-2] @ right[:-2], left @ right).notes
    assert note.startswith("the error has a pattern: it has rank")
    assert first(D, A).notes[0].startswith("the values are unrelated")


def test_what_follows_is_what_the_run_records_as_reading_the_tensor():
    def run(b, d):
        sources = {"b": "a", "c": "b", "d": "a"}
        made = zip(sources, (b, C, d), strict=True)
        return {"a": A} | {name: matmul(x, sources[name], name=name) for name, x in made}

    wrong = normal(8, 64, seed=5), normal(8, 64, seed=6)
    report = tensortui.compare(run(B, D), run(*wrong))
    assert [kinds(pair) for pair in report.pairs] == [[], ["heals"], [], []]


def test_that_precision_is_tried_on_the_whole_run():
    levels = {"a": 0.02, "b": 0.055, "c": 0.16, "d": 0.47}
    ref, test = dict.fromkeys(levels, A), {name: noisy(A, size) for name, size in levels.items()}
    assert first(test, ref).notes[0].endswith("--precision q4 explains it")
    assert first({"a": noisy(A, 0.1), "b": D}).notes[0].endswith("explains it, but not b")
    assert "--precision bf16 " in first(noisy(A, 0.01), A, precision="f32").notes[0]


def test_an_unpaired_tensor_just_before_may_hold_the_fault():
    assert first({"a": A, "c": D}).notes[1:] == [
        "the fault may lie just before, in what has no pair: b"
    ]
    assert first({"b": B, "c": D}).notes[1:] == []


def test_without_an_order_nothing_is_said_of_what_follows(tmp_path):
    ref = {f"t{at:02}": normal(8, 64, seed=at + 1) for at in range(12)}
    for side, arrays in ("ref", ref), ("test", ref | {"t00": C, "t11": D}):
        (write_run(tmp_path / side, arrays) / "order.txt").unlink()
    found = first(tmp_path / "test", tmp_path / "ref")
    assert (kinds(found), found.notes[-1][:18]) == ([], "first by name only")


def test_a_causal_mask_makes_no_ramp():
    hidden = np.triu(np.ones((64, 64), bool), 1)
    for fill in 0, -1e9:
        ref, test = (np.where(hidden, fill, normal(64, 64, seed=seed)) for seed in (1, 2))
        assert "ramp" not in kinds(first(test, ref))


def matmul(values, *inputs, name="c"):
    sources = tuple(Operand(name, "f32", A.shape) for name in inputs)
    op = Op("MUL_MAT", sources, Operand(name, "f32", A.shape), "HTP0")
    return replace(from_array(name, values), op=op)


def test_an_op_is_blamed_if_its_inputs_agree():
    notes = first(REF | {"c": matmul(2 * C, "a", "b")}).notes
    assert notes == ["the inputs agree, so this MUL_MAT on HTP0 is at fault"]


def test_inputs_that_were_not_compared_are_named():
    (note,) = first(REF | {"c": matmul(2 * C, "weight", "b")}).notes
    assert note.endswith("is at fault, unless weight (not compared) is")
    assert first(REF | {"c": matmul(2 * C, "weight")}).notes == []


def test_an_op_is_not_blamed_for_a_wrong_input():
    test = {"a": A, "b": 1.1 * B, "c": matmul(9 * C, "a", "b")}
    last = tensortui.compare(REF, test).pairs[-1]
    assert kinds(last) == ["scale"]
    assert last.notes == []


def test_two_heads_that_are_tiled_are_permuted_and_not_interleaved():
    heads = normal(2, 8, 16)
    assert kinds(first(np.tile(heads, (3, 1, 1)), np.repeat(heads, 3, 0))) == ["permuted"]


def test_an_extra_token_on_both_axes_of_the_scores():
    scores = normal(4, 9, 9)
    (finding,) = first(scores, scores[:, 1:, 1:]).findings
    assert "test[0, 1, 1] is laid over ref[0, 0, 0], and the overlap is equal" in finding.message
