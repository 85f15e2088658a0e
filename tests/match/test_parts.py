"""Fused tensors against their parts, repeated heads against single ones, and slices in rules."""

import numpy as np
import pytest

import tensortui
from tensortui.cli.main import main
from tensortui.core.errors import UsageError
from tests.helpers import normal
from tests.toy_model import as_port, in_pairs, run_model

REF = run_model()
GROUPS = {"qkv": ["q_proj", "k_proj", "v_proj"], "mlp_in": ["gate_proj", "up_proj"]}


def fused(run, port=False):
    found = {}
    for name, values in run.items():
        prefix, _, kind = name.rpartition(".")
        group = next((group for group, kinds in GROUPS.items() if kind in kinds), None)
        if group:
            joined = np.hstack([run[f"{prefix}.{part}"] for part in GROUPS[group]])
            found[f"{group}-{prefix[-1]}" if port else f"{prefix}.{group}"] = joined
        else:
            found |= as_port({name: values}) if port else {name: values}
    return found


def test_each_part_pairs_with_its_columns_of_a_fused_test_tensor():
    report = tensortui.compare(REF, fused(run_model(noise=0.003), port=True))
    assert (report.result, report.only_ref, report.only_test) == ("match", [], [])
    assert [pair.test for pair in report.pairs[2:5]] == ["qkv-0"] * 3


def test_the_parts_are_joined_to_match_a_fused_reference():
    test = as_port(run_model(noise=0.003))
    test |= {name: in_pairs(test[name]).reshape(8, 4, 32) for name in test if name[0] in "QK"}
    report = tensortui.compare(fused(REF), test)
    assert (report.result, report.only_ref, report.only_test) == ("match", [], [])
    assert (report.pairs[2].test, report.pairs[2].compared) == ("Qcur-0", 8 * 384)


@pytest.mark.parametrize("layers", [[0], [2], [0, 1, 2, 3]])
def test_a_wrong_part_is_named(layers):
    test = run_model(bugs={f"layers.{n}.v_proj": lambda right: right[:, ::-1] for n in layers})
    first = tensortui.compare(REF, fused(test, port=True)).first_divergence
    assert first.ref == f"layers.{layers[0]}.v_proj"
    first = tensortui.compare(fused(REF), as_port(test)).first_divergence
    assert (first.ref, first.max_abs_index[1] >= 256) == (f"layers.{layers[0]}.qkv", True)


@pytest.mark.parametrize(
    "fuse",
    [
        lambda parts: np.concatenate(parts, 2),
        lambda parts: np.concatenate(parts, 2).swapaxes(1, 2),
        lambda parts: np.stack(parts, 2),
    ],
)
def test_parts_may_be_fused_along_another_axis(fuse):
    parts = [normal(2, 9, 4, 32, seed=seed) for seed in range(3)]
    start, end = {"x": normal(2, 9, 64, seed=7)}, {"out": normal(2, 9, 64, seed=8)}
    apart = start | {name: x.reshape(2, 9, 128) for name, x in zip("qkv", parts, strict=True)} | end
    for result in "match", "diverged":
        whole = start | {"qkv": fuse(parts)} | end
        for report in tensortui.compare(apart, whole), tensortui.compare(whole, apart):
            assert (report.result, report.only_ref, report.only_test) == (result, [], [])
        parts[1] = parts[1] * 1.1


def in_turns(widths, groups, wrong=lambda values: values):
    """Parts, and one tensor that has some of each in every group. `wrong` spoils the second."""
    apart, whole = {}, {}
    for n in range(3):
        parts = [normal(7, groups * width, seed=10 * n + at) for at, width in enumerate(widths)]
        apart[f"in-{n}"] = whole[f"layers.{n}.x"] = normal(7, 40, seed=10 * n + 5)
        apart |= {f"{name}-{n}": part for name, part in zip("qkv", parts, strict=False)}
        parts[1] = wrong(parts[1]) if n == 1 else parts[1]
        whole[f"layers.{n}.fused"] = np.dstack([p.reshape(7, groups, -1) for p in parts]).reshape(
            7, -1
        )
        apart[f"out-{n}"] = whole[f"layers.{n}.y"] = normal(7, 50, seed=10 * n + 6)
    return apart, whole


# Head by head; several heads of Q for each of K and V; gate and up column by column.
TURNS = pytest.mark.parametrize(
    ("widths", "groups"), [([32] * 3, 5), ([96, 32, 32], 2), ([1, 1], 90)]
)


@TURNS
def test_parts_may_take_turns(widths, groups):
    apart, whole = in_turns(widths, groups)
    for report in tensortui.compare(apart, whole), tensortui.compare(whole, apart):
        assert (report.result, report.only_ref, report.only_test) == ("match", [], [])
        assert {pair.verdict for pair in report.pairs} == {"equal"}


@TURNS
@pytest.mark.parametrize("factor", [1.2, 0, np.nan])
def test_a_wrong_part_is_named_among_those_that_take_turns(widths, groups, factor):
    apart, whole = in_turns(widths, groups, lambda values: values * factor)
    assert tensortui.compare(apart, whole).first_divergence.ref == "k-1"
    report = tensortui.compare(in_turns(widths, groups)[1], apart | {"k-1": apart["k-1"] * factor})
    assert "layers.1.fused ↔ q-1 + k-1" in str(report)
    assert "region: only the part k-1 is wrong" in str(report)


@pytest.mark.parametrize("factor", [0, np.nan])
def test_a_blank_part_is_a_fault_even_if_all_after_it_agree(factor):
    apart, whole = in_turns([32] * 3, 4)
    for n in range(3):
        whole[f"layers.{n}.fused"].reshape(7, 4, 3, 32)[:, :, 1] *= factor
    assert tensortui.compare(apart, whole).first_divergence.ref[0] == "k"


def test_a_part_of_nans_does_not_spread_to_the_others():
    apart, whole = in_turns([32] * 3, 4, lambda values: values * np.nan)
    apart, whole = ({n: x for n, x in run.items() if "1" in n} for run in (apart, whole))
    report = tensortui.compare(apart, whole)
    assert [pair.ref for pair in report.pairs if pair.verdict == "differs"] == ["k-1"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_saved_config_gives_the_same_parts(tmp_path, order):
    paths, config = [str(tmp_path / side) for side in "ab"], str(tmp_path / "c.toml")
    for path, run in zip(paths, in_turns([32] * 3, 4, np.negative)[::order], strict=True):
        for name, values in run.items():
            tensortui.save(path, name, values)
    assert main(["compare", *paths, "--save-config", config]) == 1
    guessed, saved = (tensortui.compare(*paths, config=c).pairs for c in (None, config))
    assert [(p.ref, p.test, p.error) for p in saved] == [(p.ref, p.test, p.error) for p in guessed]
    assert saved[0].paired_by == "rule"


def repeated(values, flat):
    heads = np.repeat(values.reshape(8, 4, 32), 3, axis=1)
    return heads.reshape(8, -1) if flat else heads.transpose(1, 0, 2)[None].copy()


@pytest.mark.parametrize("flat", [True, False])
@pytest.mark.parametrize("rename", [as_port, dict])
def test_repeated_heads_pair_with_single_ones_and_every_repeat_is_checked(flat, rename):
    run = REF | {name: repeated(REF[name], flat) for name in REF if name[-6:] == "v_proj"}
    for ref, test in (REF, rename(run)), (run, rename(REF)):
        report = tensortui.compare(ref, test)
        assert (report.result, len(report.pairs)) == ("match", len(REF))
    run["layers.2.v_proj"].reshape(-1)[-32:] = 0
    assert tensortui.compare(REF, rename(run)).first_divergence.ref == "layers.2.v_proj"


def test_a_longer_tensor_of_zeros_is_no_repeat():
    report = tensortui.compare({"x": np.zeros((2, 8, 32))}, {"x": np.zeros((4, 8, 32))})
    assert report.result == "diverged"


def test_rules_may_slice_either_side(tmp_path):
    (config := tmp_path / "c.toml").write_text(
        '[pairs]\n"a.{n}" = "ab{n}[:, :3]"\n"b.{n}" = "ab{n}[..., 3:]"\n"c[0]" = "d[1]"\n'
    )
    whole, c = normal(4, 5), normal(2, 6, seed=1)
    ref = {"a.7": whole[:, :3], "b.7": -whole[:, 3:], "c": c}
    report = tensortui.compare(ref, {"ab7": whole, "d[1]": c[0]}, config=config)
    verdicts = [(pair.test, pair.verdict) for pair in report.pairs]
    assert verdicts == [("ab7", "equal"), ("ab7", "differs"), ("d[1]", "equal")]
    with pytest.raises(UsageError, match=r"does not fit ab7: 2 indices are too many"):
        tensortui.compare(ref, {"ab7": whole[0]}, config=config)
