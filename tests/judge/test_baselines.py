import json
import shutil

import numpy as np
import pytest

import tensortui
from tensortui.cli.main import main
from tensortui.core.errors import TensortuiError
from tests.helpers import noisy, normal, write_run
from tests.toy_model import as_port, run_model

REF = run_model(layers=2)
GOOD = run_model(layers=2, noise=3e-3)
WORSE = run_model(layers=2, noise=3e-3, bugs={"layers.1.attn_proj": lambda x: noisy(x, 0.018)})


def compared(capsys, *arguments):
    status = main(["compare", *map(str, arguments), "--json"])
    return status, json.loads(capsys.readouterr().out)


@pytest.fixture
def runs(tmp_path, capsys):
    """With a saved report of the good one."""
    for name, run in ("ref", REF), ("good", as_port(GOOD)), ("worse", as_port(WORSE)):
        write_run(tmp_path / name, run)
    report = compared(capsys, tmp_path / "ref", tmp_path / "good")[1]
    (tmp_path / "good.json").write_text(json.dumps(report))
    return tmp_path


def test_a_wrong_attention_scale_in_a_bf16_llama():
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "vocab_size": 99, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(num_attention_heads=2, initializer_range=0.1, **sizes)
    model, ids = transformers.LlamaModel(config), torch.randint(99, (1, 24))

    def run():
        found = {}
        hooks = [
            module.register_forward_hook(lambda _, __, out, name=name: found.update({name: out}))
            for name, module in model.named_modules()
            if name.endswith(("proj", "norm"))
        ]
        model(ids)
        for hook in hooks:
            hook.remove()
        return found

    ref = run()
    model.bfloat16()
    good = run()
    model.set_attn_implementation("eager")
    assert tensortui.compare(ref, run(), baseline=good).result == "match"
    model.layers[0].self_attn.scaling *= 1.05
    wrong = run()
    assert tensortui.compare(ref, wrong).result == "match"
    first = tensortui.compare(ref, wrong, baseline=good).first_divergence
    assert (first.ref, first.rule) == ("layers.0.self_attn.o_proj", "regression")


@pytest.mark.parametrize("baseline", ["good", "good.json"])
def test_a_run_and_its_report_say_the_same(runs, capsys, baseline):
    assert compared(capsys, runs / "ref", runs / "worse")[0] == 0
    status, report = compared(capsys, runs / "ref", runs / "good", "--baseline", runs / baseline)
    assert (status, report["assumed"]) == (0, None)
    assert not any(report["baseline"].values())
    status, report = compared(capsys, runs / "ref", runs / "worse", "--baseline", runs / baseline)
    assert (status, report["first_divergence"]["test"]) == (1, "attn_out-1")
    assert report["baseline"]["worse"][0] == "layers.1.attn_proj"
    pair = next(pair for pair in report["pairs"] if pair["role"] == "origin")
    assert pair["expected"] == 2 * pair["baseline_error"] < pair["error"]


def test_a_lost_pair_diverges_unless_it_is_left_out():
    test = {name: x for name, x in GOOD.items() if name != "layers.0.k_proj"}
    assert tensortui.compare(REF, test).result == "match"
    report = tensortui.compare(REF, test, baseline=tensortui.compare(REF, GOOD))
    assert report.first_divergence == ("layers.0.k_proj", None)
    assert "no longer paired (1): layers.0.k_proj" in str(report)
    assert tensortui.compare(REF, test, baseline=GOOD, exclude="*0.k_proj").result == "match"
    ref = {name: REF[name] for name in test}
    assert tensortui.compare(ref, test, baseline=tensortui.compare(REF, GOOD)).result == "diverged"


def test_what_got_better_and_what_is_new():
    fewer = {name: x for name, x in WORSE.items() if name != "layers.0.k_proj"}
    report = tensortui.compare(REF, GOOD, baseline=fewer)
    assert report.result == "match" and report.baseline["new"] == ["layers.0.k_proj"]
    assert report.baseline["better"][0] == "layers.1.attn_proj" and "better (" in str(report)
    broken = GOOD | {"layers.0.k_proj": 1.5 * GOOD["layers.0.k_proj"]}
    assert tensortui.compare(REF, broken, baseline=fewer).result == "diverged"


def test_what_the_baseline_had_is_accepted():
    ref = {"x": normal(16, 64), "ids": np.arange(100)}
    port = {"x": 1.1 * ref["x"], "ids": np.arange(100) + (np.arange(100) == 7)}
    assert tensortui.compare(ref, port).result == "diverged"
    for baseline in port, tensortui.compare(ref, port):
        report = tensortui.compare(ref, port, baseline=baseline)
        assert report.result == "match"
        assert str(report).splitlines()[0].endswith("itself differs from the reference at x")
    assert tensortui.compare(ref, port, baseline=port | {"ids": ref["ids"]}).result == "diverged"


def test_a_baseline_of_another_prompt_allows_nothing():
    other = run_model(layers=2, bugs={"embed": lambda x: x[::-1]})
    wrong = run_model(layers=2, bugs={"layers.0.v_proj": lambda x: 1.2 * x})
    for baseline in other, tensortui.compare(REF, other):
        report = tensortui.compare(REF, wrong, baseline=baseline)
        assert report.first_divergence.ref == "layers.0.v_proj"
        assert "layers.0.v_proj" in report.baseline["new"]
        assert tensortui.compare(REF, other, baseline=baseline).result == "match"


def test_the_error_of_padding_is_no_noise_under_a_mask():
    x, mask = normal(3, 10, 32), np.arange(10) < np.array([[10], [6], [3]])
    good = np.where(mask[..., None], noisy(x, 1e-3), 0)
    for baseline in good, tensortui.compare(x, good), tensortui.compare(x, good, mask=mask):
        assert tensortui.compare(x, good, baseline=baseline, mask=mask).result == "match"
        assert tensortui.compare(x, 1.2 * good, baseline=baseline, mask=mask).result == "diverged"


def test_an_exact_baseline_allows_another_order_of_adding_up():
    x = normal(16, 64)
    assert tensortui.compare(x, noisy(x, 2e-7), baseline=x).result == "match"
    assert tensortui.compare(x, noisy(x, 1e-5), baseline=x).result == "diverged"


def test_one_element_or_a_nan_is_worse_although_the_error_is_not():
    x = normal(512, 512)
    good = noisy(x, 0.01)
    for value, rule in (good[9, 9] + 4, "local"), (np.nan, "nonfinite"):
        test = good.copy()
        test[9, 9] = value
        assert tensortui.compare(x, test, baseline=good).first_divergence.rule == rule


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_report_as_windows_saves_it(runs, encoding):
    text = json.dumps(json.loads((runs / "good.json").read_text()), indent=2)
    (runs / "report.txt").write_text(text, encoding, newline="\r\n")
    report = tensortui.compare(runs / "ref", runs / "worse", baseline=runs / "report.txt")
    assert report.first_divergence.rule == "regression"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"schema": 1, "pairs": [{"re', "no whole report"),
        ('{"pairs": [3]}', "not those of"),
        ("", "whole"),
    ],
)
def test_a_bad_report_is_an_error(tmp_path, text, words):
    (tmp_path / "base.json").write_text(text)
    with pytest.raises(TensortuiError, match=words):
        tensortui.compare(REF, GOOD, baseline=tmp_path / "base.json")


def test_the_report_of_a_replay_is_no_baseline_for_a_plain_run(runs):
    report = json.loads((runs / "good.json").read_text()) | {"replay": {"operations": 9}}
    (runs / "good.json").write_text(json.dumps(report))
    with pytest.raises(TensortuiError, match="is of a replay"):
        tensortui.compare(runs / "ref", runs / "good", baseline=runs / "good.json")


def test_a_baseline_that_says_nothing_is_no_pass(runs):
    assert (
        tensortui.compare(REF, GOOD, baseline={"x": np.ones(3), "y": np.ones(5)}).result == "error"
    )
    (runs / "good" / "Qcur-1.bin").write_bytes(b"\2")
    assert tensortui.compare(runs / "ref", runs / "worse", baseline=runs / "good").problems


def test_a_saved_config_and_a_bundle_keep_the_verdict(runs, capsys):
    sides, config = (runs / "ref", runs / "worse"), runs / "saved.toml"
    options = "--baseline", runs / "good.json", "--save-config", config, "--bundle", runs / "bundle"
    first = compared(capsys, *sides, *options)[1]["first_divergence"]
    assert 'baseline = "good.json"' in config.read_text()
    assert compared(capsys, *sides, "--config", config)[1]["first_divergence"] == first
    shutil.rmtree(runs / "good")
    bundle = runs / "bundle"
    again = compared(capsys, bundle / "ref", bundle / "test", "--config", bundle / "config.toml")[1]
    assert again["first_divergence"]["ref"] == first["ref"]
