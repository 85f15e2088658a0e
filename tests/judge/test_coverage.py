"""Exit status 0 is a claim: the outputs are accounted for, and so is whatever has no pair."""

from dataclasses import replace

import numpy as np
import pytest

import tensortui
from tensortui.core.arrays import from_array
from tensortui.core.dump import BY_NAME
from tests.helpers import noisy, normal
from tests.pairs import analysed, as_dump
from tests.toy_model import WIDTH, as_port, run_model

HEAD = normal(WIDTH, 500, seed=77)
TOKEN, LOSS = np.float32([17]), np.float32([2.5])
FAULTS = {
    "nan": lambda right, seed=0: right * np.nan,
    "zeros": lambda right, seed=0: right * 0,
    "noise": lambda right, seed=0: normal(*right.shape, seed=900 + seed) * right.std(),
}


def with_head(run):
    return run | {"head": run["final"] @ HEAD}


REF = with_head(run_model())
PORT = as_port(with_head(run_model(noise=0.003)))
BODY = {name: values for name, values in PORT.items() if name != "hea_out"}


def cluttered(run, rng, tag):
    """With aliases and tensors that the other side lacks, at the same places in each layer."""
    kinds = dict.fromkeys(name.translate(dict.fromkeys(range(48, 58))) for name in run)
    habits = {kind: rng.choice(["", "alias", "extra"], p=[0.6, 0.2, 0.2]) for kind in kinds}
    found = {}
    for name, values in run.items():
        habit = habits[name.translate(dict.fromkeys(range(48, 58)))]
        if habit == "extra":
            found[f"{tag}{name}"] = normal(*values.shape, seed=rng.integers(10**6, 10**7))
        found[name] = values
        if habit == "alias":
            found[f"{name} {tag}"] = values
    return found


@pytest.mark.parametrize("seed", range(4))
def test_a_run_that_is_spoilt_or_cut_off_from_any_pair_on_never_passes(seed):
    rng = np.random.default_rng(seed)
    shape = {"layers": 2 + seed % 2, "tokens": 4}
    ref = cluttered(with_head(run_model(**shape)), rng, "x")
    test = cluttered(as_port(with_head(run_model(**shape, noise=0.003))), rng, "y")
    ref |= {"loss": LOSS} if rng.random() < 0.5 else {}
    test |= {"token": TOKEN} if rng.random() < 0.5 else {}
    report = tensortui.compare(ref, test)
    assert report.result == "match"
    names, paired = list(test), [pair.test for pair in report.pairs]
    for first in [paired[-1], *rng.choice(paired[:-1], 3, replace=False)]:
        at = names.index(first)
        for kind, fault in FAULTS.items():
            spoilt = {name: fault(test[name], n) for n, name in enumerate(names[at:])}
            assert analysed(ref, test | spoilt).outcome.result != "match", (first, kind)
        if "-" in first:  # within a layer
            cut = {name: test[name] for name in names[:at]}
            assert analysed(ref, cut).outcome.result != "match", first


@pytest.mark.parametrize("fault", [*FAULTS.values(), np.negative])
@pytest.mark.parametrize("rows", [np.s_[:], np.s_[-1]])
def test_a_wrong_output_is_named_whatever_follows_it(fault, rows):
    ref = REF | {"output.logits": REF["head"], "loss": LOSS, "token": TOKEN}
    test = PORT | {"hea_out": fault(PORT["hea_out"])[rows], "token": TOKEN}
    first = tensortui.compare(ref, test).first_divergence
    assert (first.ref, first.test) == ("head", "hea_out")


def test_a_skipped_last_operation_is_no_alias():
    test = BODY | {"fin_out": BODY["l_out-3"]}
    assert tensortui.compare(run_model(), test).first_divergence.ref == "final"


def test_a_padded_vocabulary_is_compared_without_its_padding():
    padded = np.pad(PORT["hea_out"], [(0, 0), (0, 12)])
    report = tensortui.compare(REF, PORT | {"hea_out": padded})
    assert (report.result, report.pairs[-1].compared) == ("match", 8 * 500)
    assert tensortui.compare(REF, PORT | {"hea_out": padded[::-1]}).first_divergence.ref == "head"


@pytest.mark.parametrize(
    "laid_out", [np.ravel, np.transpose, lambda values: values.reshape(values.shape[::-1])]
)
def test_a_padded_vocabulary_may_be_flat_or_transposed(laid_out):
    padded = np.pad(PORT["hea_out"], [(0, 0), (0, 12)])
    report = tensortui.compare(REF, PORT | {"hea_out": laid_out(padded)})
    assert (report.result, report.pairs[-1].compared) == ("match", 8 * 500)
    wrong = PORT | {"hea_out": laid_out(padded[::-1])}
    assert tensortui.compare(REF, wrong).first_divergence.ref == "head"


def test_a_wrong_last_tensor_is_found_though_each_run_ends_with_something_else():
    test = BODY | {"fin_out": FAULTS["noise"](BODY["fin_out"]), "cache": normal(5, 11)}
    assert tensortui.compare(REF, test).first_divergence.ref == "final"


def test_a_short_vocabulary_may_be_padded_to_a_whole_tile():
    ref = REF | {"head": REF["head"][:, :21]}
    wrong = np.pad(normal(8, 21, seed=3), [(0, 0), (0, 11)])
    assert tensortui.compare(ref, PORT | {"hea_out": wrong}).first_divergence.ref == "head"


def test_an_output_that_a_fault_made_whole_numbers_is_no_sampled_token():
    test = PORT | {"hea_out": np.ones_like(PORT["hea_out"])}
    assert tensortui.compare(REF, test).first_divergence.ref == "head"


@pytest.mark.parametrize(
    ("name", "fault"), [("out_boxes", "noise"), ("t9", "zeros"), ("t9", "noise")]
)
def test_a_right_last_output_does_not_hide_a_wrong_one_before_it(name, fault):
    boxes = REF["final"] @ normal(WIDTH, 12, seed=78)
    ref = run_model() | {"pred_boxes": boxes, "head": REF["head"]}
    test = BODY | {"extra": normal(3, 5), name: FAULTS[fault](boxes), "hea_out": PORT["hea_out"]}
    assert tensortui.compare(ref, test).first_divergence.ref == "pred_boxes"


def test_recorded_outputs_pair_wherever_they_stand():
    def recorded(run, name, values):
        cache = {f"cache.{n}": normal(8, 32, seed=50 + n) for n in range(4)}
        return run | {name: replace(from_array(name, values), output=True)} | cache

    ref = recorded(REF, "head", REF["head"])
    test = recorded(PORT, "hea_out", FAULTS["noise"](REF["head"]))
    assert tensortui.compare(ref, test).first_divergence.ref == "head"


def test_an_output_is_found_in_runs_without_an_order():
    inputs = {"lhs": normal(8, 16), "rhs": normal(16, 4, seed=1)}
    ref = {"expected": inputs["lhs"] @ inputs["rhs"]} | inputs
    test = {"actual": normal(8, 4, seed=2)} | inputs
    assert tensortui.compare(ref, test).first_divergence.test == "actual"
    blank = PORT | {"hea_out": PORT["hea_out"] * 0}
    assert without_order(REF, blank).first_divergence.ref == "head"


def test_an_empty_output_is_no_head_that_was_left_out():
    assert tensortui.compare(REF, PORT | {"hea_out": PORT["hea_out"][:0]}).result == "diverged"


@pytest.mark.parametrize("fault", ["nan", "zeros"])
def test_an_output_that_is_computed_again_may_not_be_blank(fault):
    test = PORT | {"hea_out__2": FAULTS[fault](PORT["hea_out"])}
    for compare in tensortui.compare, without_order:
        assert compare(REF, test).first_divergence.test == "hea_out__2"


def test_a_copy_of_the_output_may_not_hold_nan_in_its_middle():
    copy = PORT["hea_out"].copy()
    copy[3, 250] = np.nan
    assert tensortui.compare(REF, PORT | {"returned": copy}).first_divergence.test == "returned"


def without_order(*runs):
    return tensortui.compare(*(as_dump(dict(sorted(run.items())), order=BY_NAME) for run in runs))


@pytest.mark.parametrize("kept", [lambda x: x[-1], lambda x: np.pad(x, [(0, 0), (0, 12)])])
def test_without_an_order_logits_may_be_padded_or_of_the_last_token(kept):
    assert without_order(REF, PORT | {"hea_out": kept(PORT["hea_out"])}).result == "match"
    wrong = PORT | {"hea_out": kept(FAULTS["noise"](PORT["hea_out"]))}
    assert without_order(REF, wrong).first_divergence.ref == "head"


def test_without_an_order_an_output_is_what_resembles_the_last_layer():
    ref, garbage = run_model(), FAULTS["noise"](BODY["fin_out"])
    assert without_order(ref, BODY | {"fin_out": garbage}).first_divergence.ref == "final"
    pooled = ref | {"pooled": np.tanh(ref["final"][:1])}, BODY | {"cls": garbage[:1]}
    assert without_order(*pooled).first_divergence.ref == "pooled"
    other_input = BODY | {"emb_out": noisy(BODY["emb_out"], 3)}
    assert without_order(ref, other_input).result == "match"


def test_without_an_order_a_run_stopped_early_if_its_end_is_gone_too():
    assert without_order(REF, dict(list(PORT.items())[:-4])).result == "error"
    sparse = {name: values for name, values in PORT.items() if name != "ffn_out-3"}
    assert without_order(REF, sparse).result == "match"


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_nan_diverges_after_the_last_pair_but_not_before_it(value):
    cache = normal(300, 300)
    cache[200, 123] = value
    assert tensortui.compare(REF, {"cache": cache} | PORT).result == "match"
    report = tensortui.compare(REF, PORT | {"cache": cache})
    assert tuple(report.first_divergence) == (None, "cache")
    assert "holds NaN" in str(report).splitlines()[1]
    assert tensortui.compare(REF, PORT | {"cache": cache}, exclude="cache").result == "match"


@pytest.mark.parametrize(
    ("ref", "test", "unchecked"),
    [
        (REF, BODY, ["head"]),
        (REF, BODY | {"returned": BODY["fin_out"]}, ["head"]),
        (run_model(), PORT, ["hea_out"]),
        (REF | {"logits": REF["head"]}, PORT | {"probs": np.exp(PORT["hea_out"] / 9)}, ["probs"]),
        (REF | {"loss": LOSS}, PORT | {"token": TOKEN}, []),
    ],
)
def test_a_port_may_dump_less_or_more_and_the_headline_says_so(ref, test, unchecked):
    report = tensortui.compare(ref, test)
    assert (report.result, report.unchecked) == ("match", unchecked)
    headline = str(report).splitlines()[0]
    assert headline.partition("output not checked: ")[2].split(";")[0] == ", ".join(unchecked)


def test_a_run_that_ends_within_its_last_layer_stopped_early():
    test = dict(list(PORT.items())[:-3])
    report = tensortui.compare(REF, test)
    assert report.result == "error"
    assert "it lacks layers.3.output" in report.problems[0].message
    numbered = {f"t{at}": values for at, values in enumerate(REF.values())}
    assert tensortui.compare(numbered, test).result == "error"
    assert tensortui.compare(numbered, BODY).result == "match"
    for lacking, result in (1, "match"), (2, "match"), (4, "error"):
        assert tensortui.compare(numbered, dict(list(numbered.items())[:-lacking])).result == result


def test_a_log_that_breaks_off_is_a_problem_unless_the_reference_does_too():
    whole = as_dump(REF)
    broken = replace(whole, broke_off="run.log ends in a crash")
    assert [p.message for p in tensortui.compare(whole, broken).problems] == [broken.broke_off]
    assert tensortui.compare(broken, broken).result == "match"


def test_every_unpaired_tensor_has_a_reason():
    ref = {"mask": normal(3, 3)} | REF | {"logits": REF["head"]}
    report = tensortui.compare(ref, PORT | {"token": TOKEN})
    assert report.unpaired == {
        "ref": {
            "mask": "the other side has nothing of its size left",
            "logits": "it is an alias of head",
        },
        "test": {"token": "it comes after the last pair"},
    }


def test_an_empty_output_under_another_name_does_not_count_as_checked():
    ref = {f"layer.{n}": normal(8, 64, seed=n) for n in range(3)} | {"logits": normal(8, 300)}
    test = {f"blk{n}": ref[f"layer.{n}"] for n in range(3)} | {"out": ref["logits"][:0]}
    assert "logits" in analysed(ref, replace(as_dump(test), order=BY_NAME)).outcome.unchecked
