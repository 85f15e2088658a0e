"""A real tensor-parallel run in two processes."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import tensortui


@pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")
def test_a_parallel_mlp_right_and_with_a_bias_on_every_rank(tmp_path):
    command = [sys.executable, Path(__file__).with_name("parallel_mlp.py"), tmp_path]
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    ranks = [subprocess.Popen([*command, rank], env=loopback) for rank in "01"]
    try:
        assert [rank.wait(120) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()

    right, wrong = (tensortui.compare(tmp_path / "ref", tmp_path / n) for n in ("right", "wrong"))
    for report in right, wrong:
        assert [pair.join["test"] for pair in report.pairs] == ["concat 2", "sum", "replicated"] * 2
    assert right.result == "match"
    assert right.noise < 1e-5
    assert wrong.first_divergence.ref == "down-0"
    assert wrong.first_divergence.findings[0].kind == "offset"
