"""Runs are compared by position, however each was cut into steps."""

import json
import os

import numpy as np
import pytest

import tensortui
from tensortui.cli.main import main
from tests.steps.toy_lm import CACHED, TOKENS, dumped, one_pass, run, steps

CUTS = [CACHED, (12,), (4, 2, 1, 1, 1, 1, 1, 1), (4, 4, 4), (1,) * 12, (8, 4)]


def first(report):
    return report.first_divergence.ref, report.first_divergence.position


def saved(folder, tensors):
    folder.mkdir()
    for name, values in tensors.items():
        np.save(folder / f"{name}.npy", values)
    (folder / "order.txt").write_text("\n".join(tensors))
    return str(folder)


@pytest.mark.parametrize("foreign", [False, True])
@pytest.mark.parametrize("ours", CUTS[:2])
@pytest.mark.parametrize("theirs", CUTS)
def test_any_two_cuts_agree(ours, theirs, foreign):
    ref = run(ours)
    report = tensortui.compare(ref, run(theirs, foreign, noise=1e-4), precision="f16")
    assert report.result == "match"
    assert {pair.ref.split("__")[0] for pair in report.pairs} == set(one_pass())
    assert sorted([pair.ref for pair in report.pairs] + report.only_ref) == sorted(ref)
    assert report.tokens[-1].position == 11


@pytest.mark.parametrize("foreign", [False, True])
@pytest.mark.parametrize(
    ("cut", "name"), [(CACHED, "layers.0.o_proj__4"), ((12,), "layers.0.o_proj")]
)
def test_a_lost_token_is_named_with_its_step(cut, name, foreign):
    report = tensortui.compare(
        run(cut), run(foreign=foreign, noise=1e-4, lost_at=8), precision="f16"
    )
    assert first(report) == (name, 8)
    assert [pair.ref for pair in report.pairs if pair.role == "origin"] == [name]
    assert "token 8 (decode step 3), layers.0.o_proj" in str(report)
    assert "the cache is the suspect" in str(report)


def test_each_dumped_tensor_has_figures_of_its_own():
    ref, test = run(), run(noise=1e-4, lost_at=8)
    report = tensortui.compare(ref, test, precision="f16")
    assert [pair.ref for pair in report.pairs] == [pair.test for pair in report.pairs] == list(ref)
    for pair in report.pairs:
        ours = ref[pair.ref].astype(float)
        apart = np.abs(test[pair.test] - ours)
        assert pair.size == pair.compared == apart.size
        assert pair.max_abs == apart[tuple(pair.max_abs_index)] == apart.max()
        assert pair.mean_abs == pytest.approx(apart.mean())
        assert pair.rel_l2 == pytest.approx(np.linalg.norm(apart) / np.linalg.norm(ours))
    verdicts = [pair.verdict for pair in report.pairs if pair.ref.startswith("layers.0.o_proj")]
    assert verdicts == ["close"] * 3 + ["differs"] * 4


def changed(tensors, names, change):
    return tensors | {name: change(tensors[name]) for name in names}


def noisier(size):
    random = np.random.default_rng(2)
    return lambda rows: (rows * (1 + size * random.normal(size=rows.shape))).astype(np.float32)


def test_a_rise_that_lasts_is_a_fault_under_the_floor_and_a_lone_one_is_not():
    test, later = run(noise=0.003), [f"layers.0.o_proj__{step}" for step in range(4, 8)]
    report = tensortui.compare(one_pass(), changed(test, later, noisier(0.024)), precision="q8")
    assert (*first(report), report.first_divergence.rule) == (
        "layers.0.o_proj",
        8,
        "earlier-tokens",
    )
    lone = changed(test, later[:1], noisier(0.024))
    assert tensortui.compare(one_pass(), lone, precision="q8").result == "match"


def test_one_wrong_token_among_many_is_not_diluted():
    tokens = list(range(150))
    test = run((6,) + (1,) * 144, tokens=tokens, noise=0.003)
    test = changed(test, ["layers.1.mlp__145"], noisier(0.15))
    assert first(tensortui.compare(one_pass(tokens), test, precision="q8")) == ("layers.1.mlp", 149)


def test_the_first_wrong_token_comes_before_the_first_wrong_tensor():
    test = run(noise=1e-4, lost_at=8, gain={("mlp", 2): 1.2})
    report = tensortui.compare(one_pass(), test, precision="f16")
    assert first(report) == ("layers.2.mlp", 0)
    assert "another origin: token 8 (decode step 3), layers.0.o_proj" in str(report)
    assert "suspect" not in str(report)


def test_a_nan_and_a_tolerance_have_a_position():
    test = changed(run(), ["layers.1.mlp__3"], lambda rows: rows * np.nan)
    assert first(tensortui.compare(one_pass(), test)) == ("layers.1.mlp", 7)
    test = changed(run(), ["layers.1.mlp__5"], lambda rows: rows + 0.01 * (np.arange(64) < 3))
    report = tensortui.compare(run(), test, atol=1e-3)
    assert (*first(report), report.first_divergence.mismatches) == ("layers.1.mlp__5", 9, 3)


def test_the_choices_of_each_side():
    ref, test = one_pass(), run(lost_at=8)
    report = tensortui.compare(ref, test)
    assert [choice.position for choice in report.tokens] == list(range(5, 12))
    ours, theirs = ref["lm_head"][0, 9].astype(float), test["lm_head__5"][0, 0].astype(float)
    p, q = (np.exp(row) / np.exp(row).sum() for row in (ours, theirs))
    wanted = 9, p.argmax(), q.argmax(), np.sum(p * np.log(p / q)), np.diff(np.sort(ours))[-1]
    assert report.tokens[4][:5] == pytest.approx(wanted)


def test_one_pass_each_has_tokens_and_a_position():
    test = one_pass()
    test["layers.1.mlp"][0, 4:] *= 2
    report = tensortui.compare(one_pass(), test)
    assert first(report) == ("layers.1.mlp", 4)
    assert len(report.tokens) == 12 and "tokens: the same choice at all 12" in str(report)
    last = tensortui.compare(one_pass(), dumped(steps((12,)), foreign=True, last_logits=True))
    assert [choice.position for choice in last.tokens] == [11]


def test_padding_has_no_choice(tmp_path):
    np.save(tmp_path / "mask.npy", np.arange(12) > 2)
    report = tensortui.compare(one_pass(), one_pass(), mask=tmp_path / "mask.npy")
    assert [choice.position for choice in report.tokens] == list(range(3, 12))


def test_a_classifier_has_no_tokens():
    random = np.random.default_rng(0)
    tensors = {"stem": random.normal(size=(2, 4, 8, 8)), "logits": random.normal(size=(2, 1000))}
    assert tensortui.compare(tensors, tensors).tokens == []


OTHER = [*TOKENS[:8], 1, 2, 4, 6]


@pytest.mark.parametrize("foreign", [False, True])
def test_another_token_is_a_divergence_at_the_embedding(foreign):
    report = tensortui.compare(run(), run(foreign=foreign, tokens=OTHER))
    assert (report.fork, *first(report)) == (8, "embed__4", 8)
    assert [pair.ref for pair in report.pairs if pair.verdict == "differs"] == ["embed__4"]
    assert report.tokens[-1].position == 7
    assert report.unpaired["ref"]["lm_head__4"] == "it comes after the fork"


def test_a_fork_at_the_first_token():
    report = tensortui.compare(one_pass(), run(tokens=[0, *TOKENS[1:]]))
    assert (report.fork, *first(report)) == (0, "embed", 0)


def tied(tensors, name, row, gap):
    """With tokens 0 and 1 far ahead of the others, and 0 ahead of 1 by the gap."""
    tensors[name][0, row, :2] = 9 + gap / 2, 9 - gap / 2
    return tensors


@pytest.mark.parametrize(("cut", "name", "row"), [(CACHED, "lm_head__3", 0), ((12,), "lm_head", 7)])
def test_a_near_tie_is_no_divergence(cut, name, row):
    test = tied(run(cut, tokens=OTHER, noise=0.003), name, row, -0.01)
    report = tensortui.compare(tied(one_pass(), "lm_head", 7, 0.01), test, precision="q8")
    assert (report.result, report.fork) == ("match", 8)
    assert "near tie" in str(report).splitlines()[0]


def test_a_wide_margin_is_no_tie():
    test = tied(run(tokens=OTHER, noise=0.003), "lm_head__3", 0, -0.01)
    report = tensortui.compare(tied(one_pass(), "lm_head", 7, 0.3), test, precision="q8")
    assert report.result == "diverged"


def test_a_fault_before_the_fork_comes_first():
    report = tensortui.compare(one_pass(), run(tokens=OTHER, lost_at=6))
    assert (report.fork, *first(report)) == (8, "layers.0.o_proj", 6)


@pytest.mark.parametrize("warm_up", [[1, 2], TOKENS[:6]])
@pytest.mark.parametrize("foreign", [False, True])
def test_a_warm_up_is_left_out(warm_up, foreign):
    test = dumped(steps((len(warm_up),), warm_up) + steps(lost_at=9), foreign)
    report = tensortui.compare(one_pass(), test)
    assert first(report) == ("layers.0.o_proj", 9)
    assert report.unpaired["test"][next(iter(test))] == "it is part of a warm-up"
    assert any("1 step left out as a warm-up" in note for note in report.notes)


def test_a_run_without_a_cache():
    test = dumped([steps((count,))[0] for count in range(6, 13)], last_logits=False)
    assert tensortui.compare(run(), test).result == "match"
    wrong = changed(test, ["layers.1.mlp__4"], lambda rows: rows * 2)
    assert first(tensortui.compare(one_pass(), wrong)) == ("layers.1.mlp", 8)


def test_positions_that_one_side_lacks_are_accounted_for():
    report = tensortui.compare(run(), run(CACHED[:-1]))
    assert report.result == "match" and "11 tokens (the reference has 12)" in str(report)
    assert report.unpaired["ref"]["embed__7"] == "the other side lacks its position"
    assert tensortui.compare(run(), run(CACHED[:-1]), require_all=True).result == "diverged"
    assert tensortui.compare(run(CACHED[:2]), run()).result == "match"
    for ref in run(), one_pass():
        assert "stopped early" in tensortui.compare(ref, run(CACHED[:2])).problems[0].message
    assert tensortui.compare(run(), run(CACHED[:1])).result == "error"


def test_a_run_that_ends_within_a_step():
    *whole, last = steps()
    report = tensortui.compare(one_pass(), dumped([*whole, last[:5]]))
    assert report.result == "error" and "broke off at token 11" in report.problems[0].message


def test_a_nan_in_rows_that_were_cut_away():
    test = changed(run(), ["lm_head__7"], lambda rows: rows * np.nan)
    assert tensortui.compare(one_pass(TOKENS[:9]), test).first_divergence == (None, "lm_head__7")


@pytest.mark.parametrize("change", [np.negative, np.zeros_like])
@pytest.mark.parametrize("foreign", [False, True])
@pytest.mark.parametrize("which", [slice(None), slice(-1, None)])
def test_wrong_logits_never_pass(change, foreign, which):
    test = run(foreign=foreign)
    names = [name for name in test if name.startswith(("lm_head", "result"))][which]
    assert tensortui.compare(one_pass(), changed(test, names, change)).result != "match"


def test_logits_that_change_their_shape_are_a_problem():
    test = changed(run(foreign=True), ["result_output__7"], lambda rows: rows[:100])
    assert (
        "result_output was not compared" in tensortui.compare(one_pass(), test).problems[0].message
    )


def test_a_cache_is_compared_in_its_last_state():
    assert tensortui.compare(one_pass(cache=True), run(cache=True)).result == "match"
    test = run(cache=True)
    test["layers.1.cached__7"][0, 3] = 0
    assert first(tensortui.compare(run(cache=True), test)) == ("layers.1.cached__7", 3)


def test_a_wrong_row_of_the_cache_does_not_date_the_fault():
    test = run(cache=True, lost_at=8)
    test["layers.0.cached__7"][0, 2] = 0
    report = tensortui.compare(one_pass(cache=True), test)
    assert first(report) == ("layers.0.o_proj", 8)
    assert next(pair.position for pair in report.pairs if pair.ref == "layers.0.cached") == 2


def test_a_cache_that_is_allocated_in_full():
    test = run(cache=True)
    caches = [name for name in test if "cached" in name]
    test = changed(
        test, caches, lambda rows: np.pad(rows, [(0, 0), (0, 20 - rows.shape[1]), (0, 0)])
    )
    assert tensortui.compare(run(cache=True), test).result == "match"
    test["layers.1.cached__7"][0, 3] = 0
    assert first(tensortui.compare(one_pass(cache=True), test)) == ("layers.1.cached", 3)
    ref, test = (changed(side, caches, np.square) for side in (run(cache=True), test))  # no alias
    foreign = {name.replace("cached", "cache_k"): values for name, values in test.items()}
    assert first(tensortui.compare(ref, foreign)) == ("layers.1.cached__7", 3)


def test_tokens_on_two_axes_are_compared_only_within_equal_steps():
    def with_weights(run, gain=1):
        ends = np.cumsum([len(step[0][2]) for step in run])
        weights = [
            np.full((4, len(step[0][2]), end), gain / end)
            for step, end in zip(run, ends, strict=True)
        ]
        return dumped(
            [[*s[:4], ("weights", 0, w), *s[4:]] for s, w in zip(run, weights, strict=True)]
        )

    report = tensortui.compare(with_weights(steps((12,))), with_weights(steps()))
    assert report.result == "match" and "layers.0.weights__7" in report.only_test
    report = tensortui.compare(with_weights(steps()), with_weights(steps(), gain=2))
    assert report.first_divergence.ref == "layers.0.weights"


def test_a_batch():
    def batch(a, b):
        return {name: np.concatenate([a[name], b[name]]) for name in a}

    ref = batch(one_pass(), one_pass(OTHER))
    assert tensortui.compare(ref, batch(run(), run(tokens=OTHER))).result == "match"
    report = tensortui.compare(ref, batch(run(), run(tokens=OTHER, lost_at=9)))
    assert first(report) == ("layers.0.o_proj", 9)


def test_vectors_whose_width_is_a_multiple_of_another():
    def narrow_keys(run):
        return [[(p, n, rows[:, :32] if p == "k_proj" else rows) for p, n, rows in s] for s in run]

    test = dumped(narrow_keys(steps((1,) * 12, lost_at=8)), foreign=True)
    assert first(tensortui.compare(dumped(narrow_keys(steps())), test))[1] == 8


def test_flat_buffers():
    test = {name: rows.ravel() for name, rows in run(lost_at=8).items()}
    assert first(tensortui.compare(one_pass(), test)) == ("layers.0.o_proj", 8)


def test_repeated_names_and_nodes_that_are_numbered_anew():
    def renamed(number, step):
        for at, (part, layer, rows) in enumerate(step):
            if part == "o_proj":
                yield f"node_{at + 6 * (number > 0)}", None, rows
            else:
                yield part, layer, rows
            if part == "q_proj":
                yield part, layer, rows.reshape(-1, 4, 16) * 2

    test = dumped([list(renamed(*each)) for each in enumerate(steps(lost_at=8))], foreign=True)
    report = tensortui.compare(run(), test)
    assert (*first(report), report.first_divergence.test) == ("layers.0.o_proj__4", 8, "node_10__4")


def test_an_encoder_before_the_steps():
    def with_encoder(run, gain=1):
        source = steps((7,), OTHER)[0]
        encoder = [
            (part if at == 0 else f"enc_{part}", n, gain * x)
            for at, (part, n, x) in enumerate(source[:7])
        ]
        return dumped([encoder + run[0], *run[1:]])

    ref = with_encoder(steps((12,)))
    report = tensortui.compare(ref, with_encoder(steps((1,) * 12)))
    assert (report.result, len(report.pairs), len(report.tokens)) == ("match", len(ref), 12)
    assert first(tensortui.compare(ref, with_encoder(steps((1,) * 12), 2)))[0] == "embed"
    wrong = with_encoder(steps((1,) * 12, lost_at=8))
    assert first(tensortui.compare(ref, wrong)) == ("layers.0.o_proj", 8)


def test_settings_that_name_a_step_keep_their_meaning():
    report = tensortui.compare(run(), run(lost_at=8), include="layers.0.o_proj__3")
    assert (report.result, [pair.ref for pair in report.pairs]) == ("match", ["layers.0.o_proj__3"])
    report = tensortui.compare(one_pass(), run(lost_at=8), include="layers.0.*_proj")
    assert first(report) == ("layers.0.o_proj", 8) and report.only_test == []


def loop(names, wrong_at=None, count=5):
    random = np.random.default_rng(3)
    x, weights = random.normal(size=(2, 8, 32)), random.normal(size=(len(names), 32, 32)) / 6
    tensors = {}
    for step in range(count):
        y = x
        for name, weight in zip(names, weights, strict=True):
            y = np.tanh(y @ weight) * (1.5 if (step, name) == (wrong_at, names[1]) else 1)
            tensors[name + (f"__{step + 1}" if step else "")] = y
        x = x - 0.01 * y
    return tensors


@pytest.mark.parametrize("names", [["down", "mid", "up"], ["first", "second", "third"]])
def test_a_loop_without_tokens_is_named_by_step(names):
    ref = loop(["down", "mid", "up"])
    assert len(tensortui.compare(ref, loop(names)).pairs) == 15
    report = tensortui.compare(ref, loop(names, wrong_at=3))
    assert first(report) == ("mid__4", None)
    assert str(report).startswith("first divergence: step 3, mid__4")
    assert tensortui.compare(ref, loop(names, count=3)).result == "error"


def test_the_command_line(tmp_path, capsys):
    ref = saved(tmp_path / "ref", run())
    test = saved(tmp_path / "test", run(foreign=True, lost_at=8))
    config, bundle = str(tmp_path / "saved.toml"), tmp_path / "bundle"
    for options in ["--save-config", config, "--bundle", str(bundle)], ["--config", config]:
        assert main(["compare", ref, test, "--json", *options]) == 1
        data = json.loads(capsys.readouterr().out)
        wanted = {"ref": "layers.0.o_proj__4", "test": "attn_out-0__4", "position": 8}
        assert (data["first_divergence"], data["fork"]) == (wanted, None)
        assert [pair["ref"] for pair in data["pairs"]] == list(run())
        assert set(data["tokens"][0]) == {"position", "ref", "test", "kl", "margin"}
    assert main(["compare", str(bundle / "ref"), str(bundle / "test")]) == 1


def test_steps_are_found_without_an_order(tmp_path):
    test = saved(tmp_path / "test", dict(sorted(run(lost_at=8).items())))
    (tmp_path / "test" / "order.txt").unlink()
    for file in (tmp_path / "test").iterdir():
        os.utime(file, (0, 0))
    assert first(tensortui.compare(one_pass(), test)) == ("layers.0.o_proj", 8)
