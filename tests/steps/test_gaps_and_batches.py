"""Generations and loops that lack something, run a batch, or only look like a warm-up."""

import re

import numpy as np
import pytest

import tensortui
from tensortui.core.names import Namer
from tests.steps.test_generation import OTHER, changed, first, loop, tied
from tests.steps.toy_lm import CACHED, TOKENS, dumped, one_pass, run, steps

LOGITS = "(lm_head|result_output)"


def named(tensors, pattern):
    return [name for name in tensors if re.fullmatch(pattern, name)]


def without(tensors, pattern):
    return {name: rows for name, rows in tensors.items() if not re.fullmatch(pattern, name)}


@pytest.mark.parametrize("foreign", [False, True])
@pytest.mark.parametrize(
    ("gone", "token"),
    [(f"{LOGITS}__[4-7]", 8), (f"{LOGITS}__.", 6), (r".*(\.2\..*|-2)__[5-7]", 9)],
)
def test_what_later_steps_lack_is_a_problem(gone, token, foreign):
    report = tensortui.compare(one_pass(), without(run(foreign=foreign), gone))
    assert report.result == "error"
    assert f"at token {token}, though an earlier step has it" in report.problems[0].message


def test_layers_may_be_dumped_for_the_prompt_alone():
    assert tensortui.compare(one_pass(), without(run(), r"layers\.2.*__.")).result == "match"


@pytest.mark.parametrize("width", [80, 192, 256])
@pytest.mark.parametrize("wrong", [".*", "__7"])
def test_logits_of_another_width_are_compared(width, wrong):
    test = run(foreign=True)
    test = changed(test, named(test, f"{LOGITS}.*"), lambda row: np.resize(row, width))
    report = tensortui.compare(one_pass(), test)
    assert (report.result, len(report.tokens)) == ("match", 7)
    test = changed(test, named(test, LOGITS + wrong), np.flip)
    assert first(tensortui.compare(one_pass(), test)) == ("lm_head", 5 if wrong == ".*" else 11)


@pytest.mark.parametrize("foreign", [False, True])
@pytest.mark.parametrize("cut", [CACHED, (12,)])
def test_logits_alone_are_placed_after_their_prompt(cut, foreign):
    def compared(**options):
        return tensortui.compare(
            run(cut), without(run(foreign=foreign, **options), f"(?!{LOGITS}).*")
        )

    right = compared()
    assert (right.result, [choice.position for choice in right.tokens]) == (
        "match",
        [*range(5, 12)],
    )
    assert compared(lost_at=8).first_divergence.position == 8


def batch(*runs):
    return {name: np.concatenate([one[name] for one in runs]) for name in runs[0]}


def test_a_batch_without_unit_axes_has_the_same_choices():
    ref = batch(run(), run(tokens=TOKENS[::-1]))
    report = tensortui.compare(ref, {name: rows.squeeze() for name, rows in ref.items()})
    assert report.tokens == tensortui.compare(run(), run()).tokens


@pytest.mark.parametrize(("ties", "result"), [(0, "diverged"), (1, "match")])
def test_a_near_tie_excuses_only_its_own_sequence(ties, result):
    ref, test = [run(), run()], [run(noise=0.003), run(noise=0.003, tokens=OTHER)]
    tied(ref[ties], "lm_head__3", 0, 0.01)
    tied(test[ties], "lm_head__3", 0, -0.01)
    report = tensortui.compare(batch(*ref), batch(*test), precision="q8")
    assert (report.result, report.fork) == (result, 8)


def test_what_a_batch_shares_may_be_held_once():
    ref = batch(one_pass(), one_pass(TOKENS[::-1]))
    test = batch(run(), run(tokens=TOKENS[::-1]))
    ref["layers.0.k_proj"] = ref["layers.0.k_proj"][:1]
    assert first(tensortui.compare(ref, test))[0] == "layers.0.k_proj"
    shared = changed(test, named(test, "layers.0.k_proj.*"), lambda rows: rows[[0, 0]])
    assert tensortui.compare(ref, shared).result == "match"


def test_a_token_that_is_fed_twice_is_no_warm_up():
    report = tensortui.compare(run(), run((*CACHED, 1), tokens=[*TOKENS[:6], *TOKENS[5:]]))
    assert (report.fork, *first(report)) == (6, "embed__2", 6)


def test_a_warm_up_may_be_a_short_generation():
    test = dumped(steps((2, 1, 1, 1, 1), OTHER[6:]) + steps())
    assert tensortui.compare(run(), test).result == "match"


NAMES = ["down", "mid", "up"]


@pytest.mark.parametrize("names", [NAMES, ["first", "second", "third"]])
def test_a_loop_must_have_its_last_step(names):
    report = tensortui.compare(loop(NAMES, count=9), loop(names, count=8))
    assert "the reference goes on to step 8" in report.problems[0].message
    longer = tensortui.compare(loop(NAMES, count=8), loop(names, count=9))
    assert (longer.result, longer.unchecked) == ("match", [f"{names[-1]}__9"])


@pytest.mark.parametrize(("since", "found"), [(0, None), (3, "down__4")])
def test_earlier_steps_show_how_exact_a_loop_is(since, found):
    ref, random = loop(NAMES), np.random.default_rng(0)
    test = changed(
        ref, list(ref)[3 * since :], lambda x: x * (1 + 0.01 * random.normal(size=x.shape))
    )
    divergence = tensortui.compare(ref, test).first_divergence
    assert (divergence and divergence.ref) == found


def recurrent(cut, forgets_at=None):
    random = np.random.default_rng(4)
    inputs, weights = random.normal(size=(2, 9, 32)), random.normal(size=(32, 48)) / 6
    namer, tensors, state = Namer(), {}, np.zeros((2, 48))
    for times in np.split(np.arange(9), cut):
        states = []
        for time in times:
            state = np.tanh(inputs[:, time] @ weights + state * (time != forgets_at))
            states.append(state)
        made = {
            "x": inputs[:, times],
            "y": np.stack(states, 1),
            "h": state[None],
            "c": -state[None],
        }
        tensors |= {namer.unique(name): rows for name, rows in made.items()}
    return tensors


def test_a_batch_of_states_against_one_pass():
    assert tensortui.compare(recurrent(1), recurrent(9)).result == "match"
    assert first(tensortui.compare(recurrent(1), recurrent(9, forgets_at=5))) == ("y", 5)


def test_each_step_may_keep_some_rows_of_logits():
    test = dumped(steps((7, 3, 2)), last_logits=False)
    test["lm_head"] = test["lm_head"][:, -3:]
    report = tensortui.compare(one_pass(), test)
    assert (report.result, [choice.position for choice in report.tokens]) == (
        "match",
        [*range(4, 12)],
    )
    assert first(tensortui.compare(one_pass(), changed(test, ["lm_head__2"], np.negative)))[1] == 7


@pytest.mark.parametrize("names", [NAMES, ["first", "second", "third"]])
def test_a_loop_must_finish_its_last_step(names):
    report = tensortui.compare(loop(NAMES, count=8), without(loop(names, count=8), "(up|third)__8"))
    assert "it lacks up__8, though an earlier step" in report.problems[0].message
