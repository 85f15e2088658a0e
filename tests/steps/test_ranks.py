"""A generation that was dumped once per rank."""

import numpy as np
import pytest

import tensortui
from tests.steps.toy_lm import CACHED, TOKENS, one_pass, run


def on_ranks(folder, tensors, cut=32):
    """Q, K, V and the logits are split, `o_proj` is a sum, and the rest is replicated."""
    for rank in 0, 1:
        (folder / f"rank{rank}").mkdir(parents=True)
        for name, rows in tensors.items():
            if "o_proj" in name or "attn_out" in name:
                rows = rows - np.flip(rows, -1) if rank else np.flip(rows, -1)
            elif "_proj" in name or "cur" in name:
                rows = np.split(rows, [cut], -1)[rank]
            elif "lm_head" in name or "result" in name:
                rows = np.split(rows, 2, -1)[rank]
            np.save(folder / f"rank{rank}" / f"{name}.npy", rows)
    (folder / "order.txt").write_text("\n".join(tensors))
    return folder


@pytest.mark.parametrize(
    ("ref_cut", "foreign", "cut"), [((12,), False, 32), ((12,), True, 40), (CACHED, False, 32)]
)
def test_ranks_are_compared_by_position(tmp_path, ref_cut, foreign, cut):
    ref = run(ref_cut)
    right = tensortui.compare(ref, on_ranks(tmp_path / "right", run(foreign=foreign), cut))
    assert (right.result, right.only_ref, len(right.tokens)) == ("match", [], 7)
    wrong = on_ranks(tmp_path / "wrong", run(foreign=foreign, lost_at=8), cut)
    first = tensortui.compare(ref, wrong).first_divergence
    assert (first.ref.partition("__")[0], first.position) == ("layers.0.o_proj", 8)


def test_a_replica_that_goes_wrong_at_a_decode_step(tmp_path):
    test = on_ranks(tmp_path, run())
    path = test / "rank1" / "layers.1.mlp__4.npy"
    np.save(path, 2 * np.load(path))
    report = tensortui.compare(one_pass(), test)
    assert (report.first_divergence.ref, report.first_divergence.position) == ("layers.1.mlp", 8)
    assert "rank1" in str(report)


def test_both_runs_on_ranks(tmp_path):
    ref = on_ranks(tmp_path / "ref", one_pass())
    assert tensortui.compare(ref, on_ranks(tmp_path / "right", run())).result == "match"
    report = tensortui.compare(ref, on_ranks(tmp_path / "wrong", run(lost_at=9)))
    assert (report.first_divergence.ref, report.first_divergence.position) == ("layers.0.o_proj", 9)


def test_a_fork_on_ranks(tmp_path):
    test = on_ranks(tmp_path, run(tokens=[*TOKENS[:8], 1, 2, 3, 4]))
    assert tensortui.compare(one_pass(), test).fork == 8


def test_a_missing_rank_is_an_error(tmp_path):
    test = on_ranks(tmp_path, run())
    (test / "rank1" / "layers.1.mlp__4.npy").unlink()
    assert tensortui.compare(run(), test).result == "error"
