import json

import numpy as np
import pytest

import tensortui
from tensortui.cli.main import main
from tensortui.core.errors import TensortuiError
from tests.helpers import normal

MASK = np.arange(10) < np.array([[10], [6], [3]])
STATES = MASK[:, :, None]
SCORES = MASK[:, None, :, None] & MASK[:, None, None, :]


def with_garbage(values, kept, garbage=None):
    garbage = 50 * normal(*values.shape, seed=9) if garbage is None else garbage
    return np.where(kept, values, garbage).astype(np.float32)


def test_a_padded_batch_of_bert(tmp_path):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "vocab_size": 99, "num_hidden_layers": 2}
    config = transformers.BertConfig(num_attention_heads=2, attn_implementation="eager", **sizes)
    model, mask = transformers.BertModel(config).eval(), torch.from_numpy(MASK).long()
    ids = torch.randint(1, 99, mask.shape)

    def run(name, ids):
        with tensortui.capture(model, tmp_path / name):
            model(ids, attention_mask=mask, output_attentions=True)
        return tmp_path / name

    ref, correct = run("ref", ids), run("correct", ids * mask)
    unmasked = tensortui.compare(ref, correct)
    assert unmasked.result == "diverged" and "--mask" in str(unmasked)
    assert tensortui.compare(ref, correct, mask=mask).result == "match"
    model.encoder.layer[1].intermediate.dense.bias.data += 0.05
    report = tensortui.compare(ref, run("wrong", ids * mask), mask=mask)
    assert report.first_divergence.ref == "encoder.layer.1.intermediate.dense"
    assert report.first_divergence.mismatches <= MASK.sum() * 64


@pytest.mark.parametrize(
    ("name", "shape", "kept"),
    [
        ("x", (3, 10), MASK),
        ("x", (3, 10, 32), STATES),
        ("x", (3, 10, 4, 8), STATES[..., None]),
        ("x", (3, 4, 10, 8), STATES[:, None]),
        ("x", (3, 32, 10), MASK[:, None]),
        ("x", (10, 3, 32), MASK.T[:, :, None]),
        ("x", (2, 3, 10, 32), STATES),
        ("x", (30, 32), MASK.reshape(30, 1)),
        ("x", (3, 4, 10, 10), SCORES),
        ("scores", (3, 10, 10), SCORES[:, 0]),
        ("scores", (12, 10, 10), SCORES[:, 0].repeat(4, 0)),
        ("hidden", (3, 10, 10), STATES),  # as many channels as tokens
        ("layers.0.self_attn", (3, 10, 10), STATES),
        ("masked_lm.dense", (3, 10, 10), STATES),
    ],
)
@pytest.mark.parametrize("garbage", [None, np.nan])
def test_exactly_the_padding_is_left_out(name, shape, kept, garbage):
    ref, kept = normal(*shape), np.broadcast_to(kept, shape)
    test = with_garbage(ref, kept, garbage)
    [pair] = tensortui.compare({name: ref}, {name: test}, mask=MASK).pairs
    assert (pair.verdict, pair.compared) == ("equal", kept.sum())
    last = np.unravel_index(np.flatnonzero(kept)[-1], shape)
    test[last] += 5
    [pair] = tensortui.compare({name: ref}, {name: test}, mask=MASK).pairs
    assert (pair.verdict, pair.mismatches, pair.max_abs_index) == ("differs", 1, list(last))


def test_a_head_as_wide_as_the_sequence_is_long_keeps_its_channels():
    run = {"x": normal(3, 10, 40), "q": normal(3, 4, 10, 10, seed=1)}
    run["p"] = np.where(MASK[:, None, None], normal(3, 4, 10, 10, seed=2), 0)
    compared = [pair.compared for pair in tensortui.compare(run, run, mask=MASK).pairs]
    assert compared == [19 * 40, 19 * 40, 4 * SCORES.sum()]


def test_channels_and_weights_as_long_as_the_sequence_are_kept():
    run = {"x": normal(3, 10, 10), "pooled": normal(3, 10), "fc.weight": normal(30, 8)}
    run["ids"] = np.arange(30).reshape(3, 10)
    compared = [pair.compared for pair in tensortui.compare(run, run, mask=MASK).pairs]
    assert compared == [19 * 10, 30, 240, 19]


def test_a_guess_that_leaves_channels_unchecked_is_said():
    run = {"q": normal(3, 4, 10, 10)}
    assert tensortui.compare(run, run, mask=MASK).notes == []
    [note] = tensortui.compare(run, run, mask=MASK & (np.arange(10) < 8)).notes
    assert "took the last axis of q for tokens" in note


def test_other_names_and_layouts_are_paired_through_the_garbage():
    ref = {f"layers.{n}": normal(3, 10, 32, seed=n) for n in range(3)} | {"pooled": normal(3, 32)}
    test = {f"out-{n}": with_garbage(ref[f"layers.{n}"], STATES) for n in range(3)}
    test = {"out-0": test["out-0"].reshape(30, 32), "out-1": test["out-1"].swapaxes(0, 1)} | {
        "out-2": test["out-2"].ravel(),
        "pooled": ref["pooled"],
    }
    report = tensortui.compare(ref, test, mask=MASK)
    assert [pair.verdict for pair in report.pairs] == ["equal"] * 4
    assert "the mask applies to 3 of 4 pairs, and leaves out 37%" in str(report)


def test_a_large_pair_with_one_sequence():
    ref, kept = normal(1, 700, 900), np.arange(700) >= 200
    report = tensortui.compare(ref, with_garbage(ref, kept[:, None]), mask=kept[None], kernel=True)
    assert (report.result, report.pairs[0].compared) == ("match", 500 * 900)


@pytest.mark.parametrize(
    ("kept", "suggested"),
    [
        (STATES, True),
        (STATES[:, ::-1], True),
        (STATES[1], False),
        (STATES & (np.arange(10) != 1)[:, None], False),
    ],
)
def test_it_is_suggested_when_only_the_ends_differ(kept, suggested):
    ref = normal(3, 10, 32)
    assert ("--mask" in str(tensortui.compare(ref, with_garbage(ref, kept)))) == suggested


@pytest.mark.parametrize(
    ("mask", "words"),
    [
        (np.ones((3, 11)), r"no tensor has the axes of the mask, \[3, 11\]"),
        (np.where(MASK, 0, -np.inf), "additive"),
        (MASK * 0, "0 at the padding"),
    ],
)
def test_a_mask_that_cannot_be_meant_is_refused(mask, words):
    with pytest.raises(TensortuiError, match=words):
        tensortui.compare(normal(3, 10, 32), normal(3, 10, 32), mask=mask)


def test_from_files_with_a_config_and_a_bundle(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ref = normal(3, 10, 32)
    np.save("ref.npy", ref)
    np.save("test.npy", with_garbage(ref * 1.5, STATES, np.nan))
    np.savez("inputs.npz", input_ids=MASK * 7 + 1, attention_mask=MASK.astype(int))
    options = "--mask", "inputs.npz", "--save-config", "saved.toml", "--bundle", "b"
    for arguments in (
        ("ref.npy", "test.npy", *options),
        ("ref.npy", "test.npy", "--config", "saved.toml"),
        ("b/ref", "b/test", "--config", "b/config.toml"),
    ):
        assert main(["compare", "--json", *arguments]) == 1
        [pair] = json.loads(capsys.readouterr().out)["pairs"]
        assert pair["findings"][0]["kind"] == "scale"
