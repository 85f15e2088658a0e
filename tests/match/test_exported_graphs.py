"""A reference that dumps modules, against a graph that has more nodes, or fewer."""

import numpy as np
import pytest

import tensortui
from tests.helpers import noisy, normal
from tests.toy_model import as_port, run_model


def partners(report):
    return {pair.ref: pair.test for pair in report.pairs}


def linears(names, noise=0.0, wrong=None):
    """The modules and the nodes of a chain of Linears, whose biases are far below the noise."""
    modules, nodes, x = {}, {}, normal(8, 64)
    for seed, name in enumerate(names, 1):
        x = normal(8, 64, seed=300) if name == "decoder.embed" else x
        product = noisy(x @ normal(64, 64, seed=seed + 50 * (name == wrong)) / 8, noise, 99 + seed)
        x = modules[name] = product + 1e-4 * normal(64, seed=200 + seed)
        nodes |= {f"{name}.MatMul_output_0": product, f"{name}.Add_output_0": x}
    return modules, nodes


LAYERS = [f"layers.{n}.{part}" for n in range(2) for part in ("fc", "mix", "gate", "proj")]


def test_a_modules_result_is_its_last_node_where_values_cannot_tell():
    report = tensortui.compare(linears(LAYERS)[0], linears(LAYERS, noise=0.01)[1])
    assert partners(report) == {name: f"{name}.Add_output_0" for name in LAYERS}


def test_an_encoder_that_is_wrong_from_its_start_pairs_by_its_modules():
    names = ["stem", *LAYERS, "decoder.embed", "decoder.q", "decoder.k", "decoder.v"]
    report = tensortui.compare(linears(names)[0], linears(names, wrong="stem")[1])
    assert report.first_divergence.ref == "stem"
    assert partners(report) == {name: f"{name}.Add_output_0" for name in names}


def convolutions(wrong=None):
    """The graph has each batch norm folded into its convolution."""
    modules, nodes, x = {}, {}, normal(16, 64)
    for seed, block in enumerate(["stem", "a", "b", "c", "d"], 1):
        product = normal(16, 16, seed=seed) @ x / 3
        shift = normal(16, 1, seed=20 + seed) * (-1 if block == wrong else 1)
        normed = product * (1.5 + normal(16, 1, seed=40 + seed) ** 2) / 3 + shift
        x = np.maximum(normed, 0)
        modules |= {f"{block}.conv": product, f"{block}.bn": normed, f"{block}.act": x}
        nodes |= {f"{block}.conv.Conv_output_0": normed, f"{block}.act.Relu_output_0": x}
    return modules, nodes


@pytest.mark.parametrize("block", ["a", "c"])
def test_a_folded_batch_norm_keeps_its_partner_after_a_fault(block):
    report = tensortui.compare(convolutions()[0], convolutions(wrong=block)[1])
    assert report.first_divergence.ref == f"{block}.bn"
    assert not any(name.endswith("conv") for name in partners(report))


def test_a_constant_that_the_graph_lacks_is_not_the_sum_that_it_goes_into():
    ref = run_model(layers=2)
    test = as_port(ref)
    ref = {"patches": normal(8, 128, seed=4), "positions": noisy(ref.pop("embed"), 0.6)} | ref
    report = tensortui.compare(ref, {"patches": ref["patches"]} | test)
    assert (report.result, report.only_ref) == ("match", ["positions"])


def test_flat_dumps_of_short_rows_pair_by_their_values():
    ref = run_model(layers=2, width=64)
    test = {name: values.ravel() for name, values in as_port(ref).items()}
    report = tensortui.compare(ref, test)
    assert partners(report) == dict(zip(ref, test, strict=True))
    assert {pair.paired_by for pair in report.pairs} == {"content"}
