import numpy as np
import pytest

import tensortui
from tensortui.core.dump import BY_NAME
from tensortui.core.errors import ReadError
from tensortui.core.settings import Settings
from tensortui.match.plan import make_plan
from tensortui.storage.files import LocalFile
from tests.helpers import SAMPLE_DUMPS, noisy, normal
from tests.pairs import as_dump
from tests.toy_model import as_port, in_pairs, port_name, run_model

REF = run_model()
TRUE_PAIRS = {name: port_name(name) for name in REF}


def pairs(ref, test, **options):
    return {pair.ref: pair.test for pair in tensortui.compare(ref, test, **options).pairs}


def inserted(dumps, after, extra):
    items = list(dumps.items())
    at = list(dumps).index(after) + 1
    return dict([*items[:at], *extra.items(), *items[at:]])


def test_names_pair_but_for_case_and_separators_and_never_by_substring():
    ref = {name: normal(64, seed=n) for n, name in enumerate(["Layer_1.Out", "a.1.10", "x.1"])}
    test = {name: normal(64, seed=9) for name in ["layer1-out", "a.11.0", "x.10"]}
    report = tensortui.compare(ref, test)
    named = [(pair.ref, pair.test) for pair in report.pairs if pair.paired_by == "name"]
    assert named == [("Layer_1.Out", "layer1-out")]


def test_rules_go_before_names(tmp_path):
    (tmp_path / "c.toml").write_text('[pairs]\n"a.{n}" = "b{n}"\n"typo" = "b1"\n')
    ref, test = (
        {name: normal(4) for name in side} for side in (["a.1", "a.10"], ["a.1", "b1", "b10"])
    )
    report = tensortui.compare(ref, test, config=tmp_path / "c.toml")
    assert [(p.test, p.paired_by) for p in report.pairs] == [("b1", "rule"), ("b10", "rule")]
    assert "paired nothing" in report.notes[0]


def test_nothing_in_common_is_an_error():
    report = tensortui.compare({"a": normal(8, 64)}, {"b": normal(8, 64, seed=1)})
    assert (report.result, report.only_ref, report.only_test) == ("error", ["a"], ["b"])


@pytest.mark.parametrize("noise", [0, 0.006, 0.08])
def test_content_pairs_every_tensor_under_noise(noise):
    assert pairs(REF, as_port(run_model(noise=noise))) == TRUE_PAIRS


@pytest.mark.parametrize(
    "bugs",
    [
        {"layers.1.down_proj": lambda right: right * 1.3},
        {"layers.2.attn_proj": lambda right: right[:, ::-1]},
        {"layers.1.up_proj": lambda right: right * np.nan},
        {"layers.2.norm2": np.zeros_like},
        {f"layers.{n}.attn_proj": lambda right: right * 8 for n in range(4)},
        {f"layers.{n}.attn_proj": lambda right: right[:, ::-1] for n in range(4)},
    ],
)
def test_the_wrong_tensor_is_paired_and_named(bugs):
    with np.errstate(invalid="ignore"):
        test = as_port(run_model(noise=0.006, bugs=bugs))
    report = tensortui.compare(REF, test)
    assert report.first_divergence.ref == next(iter(bugs))
    assert all(TRUE_PAIRS[pair.ref] == pair.test for pair in report.pairs)
    assert len(report.pairs) > 0.7 * len(REF)


@pytest.mark.parametrize("layers", [[1], [0], [0, 1, 2, 3]])
def test_swapped_tensors_are_a_bug_and_no_pairing(layers):
    test = as_port(run_model(noise=0.006))
    for n in layers:
        test[f"ffn_gate-{n}"], test[f"ffn_up-{n}"] = test[f"ffn_up-{n}"], test[f"ffn_gate-{n}"]
    for name in list(test)[list(test).index(f"ffn_out-{layers[0]}") :]:
        test[name] = noisy(test[name], 0.3)
    first = tensortui.compare(REF, test).first_divergence
    assert (first.ref, first.test) == (f"layers.{layers[0]}.gate_proj", f"ffn_gate-{layers[0]}")


def test_aliases_and_tensors_without_a_counterpart_stay_unpaired():
    ref, test = REF, as_port(run_model(noise=0.006))
    for n in range(4):
        ref = inserted(
            ref, f"layers.{n}.down_proj", {f"layers.{n}.mlp": REF[f"layers.{n}.down_proj"]}
        )
        ref = inserted(ref, f"layers.{n}.up_proj", {f"layers.{n}.act": normal(8, 256, seed=n + 70)})
        test = inserted(test, f"ffn_up-{n}", {f"glu-{n}": normal(8, 256, seed=n + 80)})
        test = inserted(test, f"Qcur-{n}", {f"Qcur-{n}__2": test[f"Qcur-{n}"].reshape(8, 4, 32)})
    assert pairs(ref, test) == TRUE_PAIRS


def test_a_lookalike_that_never_agrees_is_left_with_a_note():
    test = as_port(run_model(noise=0.006))
    test |= {f"Vcur-{n}": test[f"Vcur-{n}"] - 0.4 * normal(128, seed=n) for n in range(4)}
    report = tensortui.compare(REF, test | {"cache": normal(16, 32)})
    assert (report.result, len(report.only_ref)) == ("match", 4)
    assert "layers.0.v_proj and Vcur-0 are alike" in report.notes[0]
    assert tensortui.compare(REF, test).first_divergence.test == "Vcur-0"  # dumped to match


CHAIN = {name: normal(4, 16, seed=seed) for seed, name in enumerate("abcd")}
FAULTS = {
    "scale": lambda right: 2 * right,
    "sign": np.negative,
    "shift": lambda right: np.roll(right, 1, -1),
    "one element": lambda right: right + 30 * (right == right.min()),
}


def renamed(dumps):
    return {f"port_{name}": values for name, values in dumps.items()}


@pytest.mark.parametrize("wrong", ["a", "b", "d", "abcd"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_that_goes_no_further_in_a_short_renamed_run(wrong, fault):
    test = renamed(CHAIN | {name: FAULTS[fault](CHAIN[name]) for name in wrong})
    assert tensortui.compare(CHAIN, test).first_divergence.test == f"port_{wrong[0]}"


def test_such_a_fault_beside_tensors_without_a_counterpart():
    test = {"junk": normal(4, 16, seed=9)} | renamed(CHAIN | {"a": 2 * CHAIN["a"]})
    report = tensortui.compare(CHAIN | {"extra": normal(4, 16, seed=8)}, test)
    assert report.first_divergence.test == "port_a"
    assert (report.only_ref, report.only_test) == (["extra"], ["junk"])


def test_unrelated_values_pair_by_place_unless_they_come_first_and_all_after_them_agree():
    garbage = normal(4, 16, seed=9)
    for name in "bd":
        test = renamed(CHAIN | {name: garbage})
        assert tensortui.compare(CHAIN, test).first_divergence.ref == name
    report = tensortui.compare(CHAIN, renamed(CHAIN | {"a": garbage}))
    assert (report.first_divergence, report.only_ref) == (None, ["a"])
    assert "a and port_a have the same size and place" in report.notes[0]


def test_tensors_that_a_bug_made_zero_are_no_aliases():
    test = as_port(run_model(layers=1, bugs={"layers.0.norm1": np.zeros_like}))
    report = tensortui.compare(run_model(layers=1), {"cache": normal(16, 32)} | test)
    assert (report.first_divergence.ref, report.first_divergence.test) == (
        "layers.0.norm1",
        "attn_norm-0",
    )


def test_unnamed_nodes_pair_by_their_place_in_the_layer():
    bugs = {"layers.3.attn_proj": lambda right: right[:, ::-1]}
    test = {
        f"node_{at + 20}" if name.startswith("attn_out") else name: values
        for at, (name, values) in enumerate(as_port(run_model(bugs=bugs)).items())
    }
    first = tensortui.compare(REF, test).first_divergence
    assert (first.ref, first.test) == ("layers.3.attn_proj", "node_55")


def test_runs_with_nothing_but_counters_for_names():
    bugs = {"layers.2.up_proj": lambda right: right[:, ::-1]}
    test = {f"t{at}": values for at, values in enumerate(run_model(bugs=bugs).values())}
    assert pairs(REF, test) == dict(zip(REF, test, strict=True))


def test_an_extra_first_token():
    report = tensortui.compare(REF, as_port(run_model(first_token=-1)))
    assert report.first_divergence.ref == "embed"
    assert report.first_divergence.findings[0].kind == "length"
    assert {pair.ref: pair.test for pair in report.pairs} == TRUE_PAIRS


def test_the_ports_own_layouts():
    test = as_port(run_model(noise=0.006))
    for n in range(4):
        test[f"Qcur-{n}"], test[f"Kcur-{n}"] = (
            in_pairs(test[f"Qcur-{n}"]),
            in_pairs(test[f"Kcur-{n}"]),
        )
        test[f"Vcur-{n}"] = test[f"Vcur-{n}"].reshape(8, 4, 32).transpose(1, 0, 2)
        test[f"ffn_up-{n}"] = test[f"ffn_up-{n}"].T
    test["fin_out"] = test["fin_out"][-1]
    report = tensortui.compare(REF, test)
    assert report.result == "match"
    assert {pair.ref: pair.test for pair in report.pairs} == TRUE_PAIRS


def memrefs(path, arrays):
    path.write_text(
        "".join(
            f"Memref base@ = 0x1 rank = 1 offset = 0 sizes = [{len(a)}] strides = [1] data = \n"
            f"[{',  '.join(f'{v:g}' for v in a)}]\n"
            for a in arrays
        )
    )
    return path


@pytest.mark.parametrize("count", [5, 150])
@pytest.mark.parametrize("extra_at", [0, 2, 5])
def test_an_extra_nameless_print_shifts_nothing(tmp_path, count, extra_at):
    prints = [normal(6, seed=seed) for seed in range(count)]
    test = [*prints[:3], -prints[3], *prints[4:]]
    test.insert(extra_at, normal(6, seed=999))
    report = tensortui.compare(memrefs(tmp_path / "a", prints), memrefs(tmp_path / "b", test))
    assert report.only_test == [f"memref__{extra_at + 1}".removesuffix("__1")]
    assert [pair.ref for pair in report.pairs if pair.verdict != "equal"] == ["memref__4"]


@pytest.mark.parametrize("gain", [-1, 3])
def test_an_extra_nameless_print_just_before_the_wrong_one(tmp_path, gain):
    prints = [normal(8, seed=seed) for seed in range(5)]
    test = [*prints[:2], normal(8, seed=999), gain * prints[2], *prints[3:]]
    report = tensortui.compare(memrefs(tmp_path / "a", prints), memrefs(tmp_path / "b", test))
    assert (report.first_divergence.test, report.only_test) == ("memref__4", ["memref__3"])


@pytest.mark.parametrize("reads", [3, 100, 250, 330, 400])
def test_reads_that_fail_while_pairing_never_give_a_match(monkeypatch, reads):
    sides = [tensortui.load(SAMPLE_DUMPS / side) for side in ("ref", "ggml")]
    left, read_runs = iter(range(reads)), LocalFile.read_runs

    def failing(file, offsets, out):
        if next(left, None) is None:
            raise ReadError(file.path, "the connection dropped")
        read_runs(file, offsets, out)

    monkeypatch.setattr(LocalFile, "read_runs", failing)
    report = tensortui.compare(*sides)
    assert report.result == "error"
    assert "the connection dropped" in report.problems[0].message


def exported(run):
    """As an ONNX export names its nodes."""
    return {f"{name}.MatMul_output_0": values for name, values in run.items()}


@pytest.mark.parametrize("bias", [5e-4, 1e-5])
def test_a_linear_with_a_tiny_bias_pairs_with_its_add_and_not_its_matmul(bias):
    test = {}
    for seed, (name, values) in enumerate(REF.items()):
        test[f"{name}.MatMul"] = values - bias * normal(values.shape[-1], seed=seed + 500)
        test[f"{name}.Add"] = noisy(values, 2e-7)
    assert pairs(REF, test) == {name: f"{name}.Add" for name in REF}


@pytest.mark.parametrize("rename", [as_port, exported])
@pytest.mark.parametrize("layer", [0, 1])
def test_names_settle_a_swap_that_two_layers_cannot_outvote(rename, layer):
    ref = run_model(layers=2)
    k, v = (f"layers.{layer}.{part}_proj" for part in "kv")
    test = run_model(layers=2, noise=0.006, bugs={k: lambda _: ref[v], v: lambda _: ref[k]})
    assert tensortui.compare(ref, {"cache": normal(5, 5)} | rename(test)).first_divergence.ref == k


def test_a_layer_whose_nodes_are_numbered_otherwise_keeps_its_own_partners():
    test = as_port(run_model(noise=0.003))
    test = inserted(test, "attn_out-0", {"attn_out_2-0": test["attn_out-0"]})
    test["attn_out-0"] = normal(8, 128, seed=99)
    assert pairs(REF, test) == TRUE_PAIRS | {"layers.0.attn_proj": "attn_out_2-0"}


def test_a_transposed_copy_does_not_excuse_a_transposed_tensor():
    ref = REF | {"bias": normal(6, 6, 8, seed=99), "sum": normal(6, 6, seed=98)}
    test = exported(ref | {"bias": ref["bias"].swapaxes(0, 1)})
    copy = {"Transpose": test["bias.MatMul_output_0"].transpose(2, 0, 1)}
    test = inserted(test, "bias.MatMul_output_0", copy) | {"sum.MatMul_output_0": -ref["sum"]}
    assert tensortui.compare(ref, test).first_divergence.ref == "bias"


def test_long_runs_without_an_order_or_layers_pair_through_the_window():
    rng = np.random.default_rng(0)
    values = rng.standard_normal((1800, 2, 48))
    ref = {f"a{at}": tensor for at, tensor in enumerate(values)}
    test = {f"b{at}": values[at] for at in rng.permutation(len(values))}
    sides = (as_dump(side, order=BY_NAME) for side in (ref, test))
    found = [pair.names for pair in make_plan(*sides, Settings()).pairs]
    assert found == [(name, f"b{name[1:]}") for name in ref]
