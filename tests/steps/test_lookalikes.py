"""Generations in which something only looks like a tie, a pair, a token axis or logits."""

import numpy as np
import pytest

import tensortui
from tensortui.core.names import Namer
from tests.steps.test_gaps_and_batches import batch
from tests.steps.test_generation import changed, first, noisier
from tests.steps.toy_lm import CACHED, EMBEDDING, TOKENS, dumped, one_pass, run, steps


def test_rotary_angles_excuse_no_fault():
    """They have each value twice, which is a tie in every row."""

    def with_angles(cut, dtype, **options):
        found = steps(cut, **options)
        angles = np.tile(np.sin(np.arange(12)[:, None] * [1, 0.01]), 2).astype(dtype)
        for step, rows in zip(found, np.split(angles, np.cumsum(cut)), strict=False):
            step[2:4] = [("rotary", None, rows)]
        return dumped(found)

    report = tensortui.compare(with_angles((12,), "f4"), with_angles(CACHED, "f2", lost_at=8))
    assert first(report) == ("layers.0.o_proj", 8)


@pytest.mark.parametrize("lost_at", [6, 7])
def test_a_residual_sum_is_not_taken_for_its_branch(lost_at):
    """The port lacks the branch. Its last layer keeps one row, and a fault follows at once."""
    random = np.random.default_rng(3)
    weights, ref, test = random.normal(size=(3, 3, 64, 64)) / 8, {}, {}
    for tensors, lost in (ref, 12), (test, lost_at):
        x = tensors["embed"] = 0.15 * EMBEDDING[TOKENS]
        for layer, (a, b, c) in enumerate(weights):
            mixed = tensors[f"h.{layer}.qkv"] = x / x[:6].std() @ a
            branch = mixed @ b
            branch[lost:] += 0.5 * np.roll(branch[lost:], 1, 1) * (layer == 0)
            x = x + branch
            tensors[f"h.{layer}.{'attn' if tensors is ref else 'sum'}"] = (
                branch if tensors is ref else x
            )
            tensors[f"h.{layer}.norm"] = x / x[:6].std() * c[0]
            x = tensors[f"h.{layer}.out"] = x + np.tanh(x @ c)
        tensors["lm_head"] = x @ EMBEDDING.T
    namer, cut = Namer(), {}
    for span in np.split(np.arange(12), range(6, 12)):
        for name, rows in test.items():
            cut[namer.unique(name.upper()[::-1])] = rows[span[-1:] if "head" in name else span]
    assert first(tensortui.compare(ref, cut)) == ("h.0.norm", lost_at)


@pytest.mark.parametrize(("fed", "result"), [(1, "match"), (2, "diverged")])
def test_a_near_tie_excuses_only_the_token_that_was_chosen(fed, result):
    """No ids were recorded, but the head is the embedding."""

    def tied_head(token, gap, noise):
        tensors = run(tokens=[*TOKENS[:8], token, 9, 9, 9], noise=noise)
        a, b = EMBEDDING[:2]
        state = a + b + (gap - (a + b) @ (a - b)) * (a - b) / ((a - b) @ (a - b))
        tensors["layers.2.out__3"] = state[None, None].astype(np.float32)
        logits = EMBEDDING @ state + 30 * noise * np.random.default_rng(0).normal(size=160)
        logits[:2] = EMBEDDING[:2] @ state
        return tensors | {"lm_head__3": logits[None, None].astype(np.float32)}

    report = tensortui.compare(tied_head(0, 0.01, 0), tied_head(fed, -0.01, 0.003), precision="q8")
    assert (report.result, report.fork) == (result, 8)


def test_a_fault_at_the_last_token():
    test = changed(run(noise=0.003), ["layers.0.o_proj__7"], noisier(0.05))
    assert first(tensortui.compare(one_pass(), test, precision="q8")) == ("layers.0.o_proj", 11)


def test_an_encoder_as_long_as_the_text_is_no_fork():
    encoder = {"encoder.embed": EMBEDDING[None, 20:32], "encoder.out": EMBEDDING[None, 40:52]}
    report = tensortui.compare(encoder | one_pass(), encoder | run())
    assert (report.result, report.fork, report.only_ref) == ("match", None, [])


def test_the_wide_tensor_of_an_encoders_last_layer_is_no_logits(tmp_path):
    torch = pytest.importorskip("torch")
    layers = [torch.nn.Linear(*sizes) for sizes in [(16, 1024), (1024, 16)] * 2]
    model = torch.nn.Sequential(torch.nn.Embedding(9, 16), *layers)
    with tensortui.capture(model, tmp_path):
        model(torch.arange(5)[None])
    assert tensortui.compare(tmp_path, tmp_path).tokens == []


def test_a_batch_reports_the_sequence_whose_choice_changes():
    other = run(tokens=TOKENS[::-1])
    wrong = changed(other, ["lm_head__5"], np.flip)
    report = tensortui.compare(batch(run(), other), batch(run(), wrong))
    assert [(c.position, c.sequence) for c in report.tokens if c.ref != c.test] == [(9, 1)]
    assert len(report.tokens) == 7 and "in sequence 1" in str(report)


def test_the_wide_tensor_of_a_lone_layer_is_no_logits(tmp_path):
    torch = pytest.importorskip("torch")
    model = torch.nn.Sequential(torch.nn.Embedding(9, 16))
    model.add_module(
        "mlp", torch.nn.Sequential(torch.nn.Linear(16, 1024), torch.nn.Linear(1024, 16))
    )
    with tensortui.capture(model, tmp_path):
        model(torch.arange(5)[None])
    assert tensortui.compare(tmp_path, tmp_path).tokens == []
