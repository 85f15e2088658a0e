import json
import shlex
import tempfile

import ml_dtypes
import numpy as np
import pytest

import tensortui
from tensortui.api import reopening
from tensortui.cli.main import main
from tests.helpers import SAMPLE_DUMPS, noisy, normal

REF = normal(64, 128)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def failure(ref, test, **options):
    with pytest.raises(AssertionError) as caught:
        tensortui.assert_close(ref, test, **options)
    assert str(caught.value).startswith(str(caught.value.report))
    return str(caught.value), caught.value.report


def reopened(text, capsys):
    """The JSON of `compare` on what the command names, and where it opens."""
    program, *words = shlex.split(text.splitlines()[-1])
    start = [word for word in words if word.startswith(("--tensor", "--at="))]
    assert program == "tensortui"
    assert main(["compare", "--json", *(word for word in words if word not in start)]) == 1
    return json.loads(capsys.readouterr().out), start


def test_it_shows_a_map_and_the_worst_elements(capsys):
    test = REF.astype(ml_dtypes.bfloat16)
    test[16:32, 96:] = 0
    test[20, 100] = 50
    text, report = failure(REF, test, kernel=True)
    lines = text.splitlines()
    assert f"   8 {'·' * 64}" in lines and f"  16 {'·' * 48}{'█' * 16}" in lines
    worst = lines[next(at for at, line in enumerate(lines) if "worst elements" in line) + 1]
    assert worst.split()[:4] == ["[20,", "100]", str(REF[20, 100]), "50.0"]
    again, start = reopened(text, capsys)
    assert start == ["--at=20,100"] and again["pairs"][0]["ulps"] == report.pairs[0].ulps


def test_a_mask_and_a_baseline_in_memory_go_with_it(capsys):
    mask = np.arange(8) < np.array([[8], [5]])
    ref = {"a/b": normal(2, 8, 64), "c": normal(2, 8, 64, seed=1)}
    good, bad = ({key: noisy(x, level) for key, x in ref.items()} for level in (1e-3, 5e-3))
    text, report = failure(ref, bad, baseline=good, mask=mask, exclude="c")
    again, start = reopened(text, capsys)
    [pair] = again["pairs"]
    assert (pair["compared"], pair["error"]) == (13 * 64, report.pairs[0].error)
    assert pair["rule"] == "regression" and start[0] == f"--tensor={pair['ref']}"


def test_paths_are_not_copied(tmp_path, capsys):
    text, report = failure(SAMPLE_DUMPS / "ref", SAMPLE_DUMPS / "ggml", precision="q8")
    assert reopened(text, capsys)[1][0] == f"--tensor={report.first_divergence.ref}"
    assert not list(tmp_path.iterdir())


def test_saving_has_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(reopening._Budget, "left", 100)
    assert "tensortui.explore" in failure(REF, -REF)[0]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("ref", "test"),
    [(1.0, 2.0), ([1, 2, 3], [1, 2, 4]), (REF, REF[:3, :5]), (REF, REF * np.nan), (REF[0], [])],
)
def test_odd_pairs_fail_plainly(ref, test):
    assert "open it in the explorer" in failure(ref, test, kernel=True)[0]
