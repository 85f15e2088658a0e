"""Runs with ranks, against the tensors that their shares were cut from."""

import json
import pickle
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tensortui
from tensortui.cli.main import main
from tensortui.core.arrays import from_array
from tensortui.core.errors import ReadError, UsageError
from tensortui.core.joins import SUM, Join
from tensortui.core.settings import Settings
from tensortui.core.shards import join_shares
from tensortui.formats.config import config_text, read_config
from tests.helpers import SAMPLE_DUMPS, noisy, normal, opened, write_run

JOINS = {"norm": "replicated", "up": "concat 1", "down": "sum", "seq": "concat 0"}


def model(tokens=12, layers=3):
    names = [f"{kind}-{layer}" for layer in range(layers) for kind in JOINS]
    return {name: normal(tokens, 96, seed=seed) for seed, name in enumerate(names)}


def terms(whole, count, seed=100):
    parts = [normal(*whole.shape, seed=seed + rank) for rank in range(count)]
    excess = (sum(parts) - whole) / count
    return [part - excess for part in parts]


def sharded(run, count, seed=100):
    cut = {
        "norm": lambda whole: [whole.copy() for _ in range(count)],
        "up": lambda whole: np.array_split(whole.copy(), count, 1),
        "down": lambda whole: terms(whole, count, seed),
        "seq": lambda whole: np.array_split(whole.copy(), count, 0),
    }
    return {name: cut[name.partition("-")[0]](whole) for name, whole in run.items()}


def write_ranks(folder, shares, spelling="rank{}"):
    for rank in range(len(next(iter(shares.values())))):
        write_run(folder / spelling.format(rank), {n: s[rank] for n, s in shares.items()})
    return folder


def joins(report, side="test"):
    return {pair.ref: pair.join[side] for pair in report.pairs}


def expected(run):
    return {name: JOINS[name.partition("-")[0]] for name in run}


def config(tmp_path, text):
    (tmp_path / "config.toml").write_text(text)
    return tmp_path / "config.toml"


@given(st.lists(st.integers(0, 5), min_size=1, max_size=4), st.integers(0, 1), st.data())
def test_any_slice_of_a_concatenation(extents, axis, data):
    parts = [normal(*[(n, 3), (3, n)][axis], seed=seed) for seed, n in enumerate(extents)]
    shares = {f"rank{rank}": from_array("t", part) for rank, part in enumerate(parts)}
    view = pickle.loads(pickle.dumps(join_shares(shares, Join("concat", axis))))
    whole = np.concatenate(parts, axis)
    key = tuple(data.draw(st.slices(extent)) for extent in whole.shape)
    np.testing.assert_array_equal(view[key], whole[key])


def test_a_sum_is_wider_than_its_terms():
    shares = {
        rank: from_array("t", np.float16([60000, 2048 if rank == "a" else 1])) for rank in "ab"
    }
    assert np.asarray(join_shares(shares, SUM)).tolist() == [120000, 2049]


@pytest.mark.parametrize(("count", "spelling"), [(2, "rank{}"), (5, "rank_{}"), (11, "tp{}")])
def test_each_join_gives_the_unsharded_run(tmp_path, count, spelling):
    run = model()
    folder = write_ranks(tmp_path, sharded(run, count), spelling)
    for report, side in (
        (tensortui.compare(run, folder), "test"),
        (tensortui.compare(folder, run), "ref"),
    ):
        assert report.result == "match"
        assert list(joins(report, side).items()) == list(expected(run).items())
        assert max(pair.max_abs for pair in report.pairs) < 1e-5


@pytest.mark.parametrize(
    "layout",
    [
        lambda a: a[None],
        lambda a: a.reshape(1, 12, 6, 16),
        lambda a: a.reshape(12, 6, 16).transpose(1, 0, 2),
        lambda a: noisy(a, 0.01, seed=99),
        lambda a: a[-1:],
    ],
)
def test_the_other_side_may_be_laid_out_otherwise(tmp_path, layout):
    run = model()
    folder = write_ranks(tmp_path, sharded(run, 2))
    report = tensortui.compare({name: layout(whole) for name, whole in run.items()}, folder)
    assert (report.result, joins(report)) == ("match", expected(run))


def test_ranks_pair_by_content_and_by_rules(tmp_path):
    run = model()
    words = dict(zip(JOINS, ["alpha", "beta", "gamma", "delta"], strict=True))
    new = {name: f"blk.{name[-1]}.{words[name[:-2]]}" for name in run}
    shares = sharded(run, 2)
    shares["up-1"][1] *= 2
    folder = write_ranks(tmp_path / "run", {new[name]: parts for name, parts in shares.items()})
    rules = config(tmp_path, '[pairs]\n"down-{n}" = "blk.{n}.gamma"')
    report = tensortui.compare(run, folder, config=rules)
    assert {pair.ref: pair.test for pair in report.pairs} == new
    assert (joins(report), report.first_divergence.ref) == (expected(run), "up-1")


@pytest.mark.parametrize("counts", [(2, 4), (3, 2), (2, 2)])
def test_two_sharded_runs(tmp_path, counts):
    run = model()
    ref = write_ranks(tmp_path / "ref", sharded(run, counts[0]))
    shares = sharded(run, counts[1], seed=200)
    assert tensortui.compare(ref, write_ranks(tmp_path / "good", shares)).result == "match"
    shares["up-1"][1] *= 2
    first = tensortui.compare(ref, write_ranks(tmp_path / "bad", shares)).first_divergence
    assert first.ref == "up-1"
    assert "only rank1's share" in first.findings[0].message


def test_swapped_shares_do_not_pass_as_a_sum(tmp_path):
    shares = np.array_split(normal(12, 96), 2, 1)
    ref, test = (
        write_ranks(tmp_path / "a", {"x": shares}),
        write_ranks(tmp_path / "b", {"x": shares[::-1]}),
    )
    assert tensortui.compare(ref, test).result == "diverged"


@pytest.mark.parametrize("size", [0.3, 3, 30])
@pytest.mark.parametrize(("tokens", "count"), [(12, 2), (12, 4), (1, 2)])
def test_a_bias_on_every_rank_stays_a_sum(tmp_path, size, tokens, count):
    product, bias = normal(tokens, 96), size * normal(96, seed=7)
    folder = write_ranks(tmp_path, {"down": [term + bias for term in terms(product, count)]})
    first = tensortui.compare({"down": product + bias}, folder).first_divergence
    assert first.join["test"] == "sum"
    kinds = [finding.kind for finding in first.findings]
    assert "rank" not in kinds
    assert tokens == 1 or kinds[0] == "offset"


def spoil_one(values):
    values[1, -1] += 50


FAULTS = {
    "doubled": lambda values: np.multiply(values, 2, out=values),
    "wild": lambda values: np.multiply(values, 1000, out=values),
    "nan": lambda values: values.fill(np.nan),
    "one element": spoil_one,
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("kind", JOINS)
@pytest.mark.parametrize(("count", "rank"), [(2, 0), (2, 1), (4, 2)])
def test_the_wrong_rank_is_named(tmp_path, kind, fault, count, rank):
    run = {kind: normal(12, 96)}  # with no other layer to vote
    shares = sharded(run, count)
    FAULTS[fault](shares[kind][rank])
    first = tensortui.compare(run, write_ranks(tmp_path, shares)).first_divergence
    assert first.join["test"] == JOINS[kind]
    named = [finding.message for finding in first.findings if finding.kind == "rank"]
    if (kind, fault) == ("down", "one element"):  # nothing tells whose term it came from
        assert not named
    else:
        assert f"rank{rank}'s" in named[0]


@pytest.mark.parametrize("kind", JOINS)
def test_a_fault_on_every_rank_names_none(tmp_path, kind):
    run = {kind: normal(12, 96)}
    folder = write_ranks(tmp_path, sharded({kind: run[kind] / 2}, 2))
    first = tensortui.compare(run, folder).first_divergence
    assert (first.join["test"], [f.kind for f in first.findings]) == (JOINS[kind], ["scale"])


@pytest.mark.parametrize("layer", ["norm-0", "norm-2"])
@pytest.mark.parametrize("fault", [lambda a: terms(a, 2), lambda a: [a, 0 * a]])
def test_the_other_layers_show_that_a_fitting_sum_is_a_bug(tmp_path, layer, fault):
    run = model()
    shares = sharded(run, 2) | {layer: fault(run[layer])}
    report = tensortui.compare(run, write_ranks(tmp_path, shares))
    assert (report.first_divergence.ref, joins(report)) == (layer, expected(run))


def test_layers_full_of_nan_do_not_outvote_the_first(tmp_path):
    run = model()
    shares = sharded(run, 2)
    for name in list(run)[4:]:
        shares[name] = [share * np.nan for share in shares[name]]
    report = tensortui.compare(run, write_ranks(tmp_path, shares))
    assert (report.first_divergence.ref, joins(report)) == ("norm-1", expected(run))


def test_ranks_may_keep_only_the_last_token(tmp_path):
    run = {name: whole for name, whole in model().items() if "seq" not in name}
    folder = write_ranks(tmp_path, sharded({name: whole[-1:] for name, whole in run.items()}, 2))
    report = tensortui.compare(run, folder)
    assert (report.result, joins(report)) == ("match", expected(run))


def test_replicas_are_compared_beyond_the_sample_and_below_the_noise(tmp_path):
    whole = normal(64, 2048)
    spoilt = whole.copy()
    spoilt[33, 1500] += 50
    report = tensortui.compare({"x": whole}, write_ranks(tmp_path, {"x": [whole, whole, spoilt]}))
    assert report.first_divergence.max_abs_index == [33, 1500]
    assert "only rank2's replica" in str(report)
    report = tensortui.compare(
        {"x": whole}, write_ranks(tmp_path, {"x": [whole, whole, noisy(whole, 0.002)]})
    )
    assert report.result != "match"
    assert "the replicas on rank0 and rank2 disagree" in str(report)


@pytest.mark.parametrize(
    ("removed", "message"),
    [
        ("rank1", "rank 1 is missing"),
        ("rank0", "rank 0 is missing"),
        ("rank2", "add up to 64 along axis 1, and the other side has 96"),
        ("rank1/down-1.bin", "rank1 lacks its share, so 1 tensor cannot be joined: down-1"),
    ],
)
def test_a_missing_rank_is_a_problem(tmp_path, removed, message):
    run = model()
    path = write_ranks(tmp_path, sharded(run, 3)) / removed
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    report = tensortui.compare(run, tmp_path)
    assert report.result == "error"
    assert message in report.problems[0].message


def test_one_rank_alone_is_too_little(tmp_path):
    run = model()
    shutil.rmtree(write_ranks(tmp_path, sharded(run, 2)) / "rank1")
    report = tensortui.compare(run, tmp_path)
    assert report.result == "error"
    assert "Is a rank missing after rank0?" in report.problems[0].message


def test_a_truncated_share_is_a_problem_under_a_filter_too(tmp_path):
    run = model()
    path = write_ranks(tmp_path, sharded(run, 2)) / "rank1/up-1.bin"
    path.write_bytes(path.read_bytes()[:-400])
    assert tensortui.compare(run, tmp_path, include="up-1").result == "error"
    assert tensortui.compare(run, tmp_path, include="up-0").result == "match"


def test_the_config_overrides_and_reads_back(tmp_path):
    whole, path = normal(12, 96), str(tmp_path / "config.toml")
    folder = write_ranks(tmp_path / "run", {"mean": [whole / 2] * 2})
    settings = Settings(joins={"m*": "sum", "x": "concat -1"})
    config(tmp_path, config_text(settings, path))
    assert read_config(path) == settings
    assert tensortui.compare({"mean": whole}, folder).result == "diverged"
    assert tensortui.compare({"mean": whole}, folder, config=path).result == "match"
    for join, message in ("add", "a join is"), ("concat 2", "these do: stack, replicated"):
        with pytest.raises(UsageError, match=message):
            tensortui.compare(
                {"mean": whole}, folder, config=config(tmp_path, f'[join]\n"*"="{join}"')
            )


def test_alone_the_shares_are_stacked_unless_declared(tmp_path, capsys):
    run = model(layers=1)
    shares = sharded(run, 2)
    folder = write_ranks(tmp_path / "run", shares)
    np.testing.assert_array_equal(tensortui.load(folder)["up-0"], np.stack(shares["up-0"]))
    assert main(["ls", str(folder)]) == 0
    assert "2 ranks stacked along a new first axis" in capsys.readouterr().out
    declared = config(tmp_path, '[join]\n"up-*" = "concat -1"\n"*" = "replicated"')
    output = tmp_path / "up.npy"
    assert main(["export", str(folder), "up-0", "-o", str(output), f"--config={declared}"]) == 0
    np.testing.assert_array_equal(np.load(output), run["up-0"])
    with pytest.raises(ReadError, match="declared a replica"):
        np.asarray(opened(folder, joins={"*": "replicated"})["down-0"])


def test_each_rank_may_have_its_own_format(tmp_path, capsys):
    whole = normal(4, 6)
    write_run(tmp_path / "run/rank0", {"x": whole[:, :4]})
    tensortui.save(tmp_path / "run/rank1", "x", whole[:, 4:].astype(np.float64))
    (tmp_path / "run/README").write_text("two ranks")
    ref = write_run(tmp_path / "ref", {"x": whole})
    assert main(["compare", str(ref), str(tmp_path / "run"), "--json"]) == 0
    data = json.loads(capsys.readouterr().out)
    assert data["pairs"][0]["join"] == {"ref": None, "test": "concat 1"}
    assert (data["pairs"][0]["verdict"], data["skipped"]) == ("equal", ["README"])


def test_a_tensor_that_only_one_rank_dumps_may_be_declared(tmp_path):
    run = model(layers=1)
    folder = write_ranks(tmp_path / "run", sharded(run, 2))
    (folder / "rank1/norm-0.bin").unlink()
    (folder / "rank1/order.txt").write_text("up-0\ndown-0\nseq-0\n")
    declared = config(tmp_path, '[join]\n"norm-*" = "replicated"')
    assert tensortui.compare(run, folder, config=declared).result == "match"


def test_each_rank_may_be_a_log(tmp_path):
    for rank in "rank0", "rank1":
        (tmp_path / rank).mkdir()
        shutil.copy(SAMPLE_DUMPS / "logs/mlir_gpu.log", tmp_path / rank)
    ref = SAMPLE_DUMPS / "logs/mlir_cpu.log"
    plain = tensortui.compare(ref, SAMPLE_DUMPS / "logs/mlir_gpu.log")
    joined = tensortui.compare(ref, tmp_path)
    assert set(joins(joined).values()) == {"replicated"}
    assert [(p.test, p.max_abs) for p in joined.pairs] == [(p.test, p.max_abs) for p in plain.pairs]
