import json
import os
import subprocess

import numpy as np
import pytest

from tensortui.api.bundle import write_bundle
from tensortui.cli.main import main
from tensortui.cli.parsing import parse
from tensortui.core.dtypes import numpy_dtype
from tensortui.core.errors import UsageError
from tensortui.core.settings import Tolerance
from tensortui.core.tensor import PrintedSum, Rounding
from tensortui.export.excerpts import ELEMENTS
from tests.helpers import SAMPLES, noisy, normal, write_run
from tests.pairs import analysed, partly_known

A, B, BIG = normal(8, 64), normal(8, 64, seed=2), normal(3000, 100, seed=3)
CORNERS = np.outer(*(np.isin(np.arange(n), [0, 1, 2, n - 3, n - 2, n - 1]) for n in A.shape))


def changed(array, key, value):
    array = array.copy()
    array[key] = value
    return array


def logged(array, **fields):
    return partly_known(np.round(array, 2), CORNERS, rounding=Rounding(5e-3), **fields)


def compared(folder, capsys):
    sides = [str(folder / name) for name in ("ref", "test")]
    status = main(["compare", *sides, "--config", str(folder / "config.toml"), "--json"])
    return status, json.loads(capsys.readouterr().out)


def commands(folder):
    """The arguments of each command of the README, as a shell reads them."""
    lines = (folder / "README.md").read_text().splitlines()
    scripts = [f"printf '%s\\0' {line[10:]}" for line in lines if line.startswith("tensortui ")]
    outputs = [subprocess.check_output(["bash", "-c", script]) for script in scripts]
    return [parse(os.fsdecode(output).split("\0")[:-1]) for output in outputs]


FAULTS = {
    "scale": (B, 1.3 * B, {}),
    "one element of many": (BIG, changed(BIG, (2900, 7), 50), {}),
    "nan": (BIG, changed(BIG, (1500, 99), np.nan), {}),
    "nan on both sides": (changed(B, 0, np.nan), changed(B, 0, np.nan), {}),
    "ids": (np.arange(9) + 2**60, changed(np.arange(9), 4, 5) + 2**60, {}),
    "scalar": (np.float32(1.5), np.float32(2.5), {}),
    "bf16": (B.astype(numpy_dtype("bf16")), (2 * B).astype(numpy_dtype("bf16")), {}),
    "transposed layout": (B, 2 * B.T, {}),
    "last row": (B, 2 * B[-1], {}),
    "longer": (B, np.vstack([A[:1], B]), {}),
    "longer and large": (BIG[None], np.vstack([BIG[-1:], BIG]), {}),
    "shorter and large": (BIG, BIG[:-2000], {}),
    "empty": (B, B[:0], {}),
    "no alignment": (B, normal(3, 5, 7), {}),
    "tolerance": (B, noisy(B, 1e-3), {"rtol": 0.0, "atol": 1e-4}),
    "own tolerance": (B, noisy(B, 1e-3), {"tolerances": {"b*": Tolerance(1e-5)}}),
    "precision": (B, noisy(B, 1e-3), {"precision": "f32"}),
    "log": (B, logged(1.5 * B), {}),
    "sum of a log": (B, logged(B, printed_sum=PrintedSum(900.0, 2**-24)), {}),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bundle_diverges_where_the_run_did(tmp_path, capsys, fault):
    ref, test, settings = FAULTS[fault]
    analysis = analysed({"z": B, "a": A, "b": ref}, {"z": B, "a": A, "b": test}, **settings)
    assert analysis.outcome.first_divergence == ("b", "b")
    write_bundle(analysis, str(tmp_path / "out"))
    status, report = compared(tmp_path / "out", capsys)
    assert (status, report["problems"]) == (1, [])
    assert [(p["ref"], p["verdict"]) for p in report["pairs"]] == [("a", "equal"), ("b", "differs")]
    assert ("overlap" in report["pairs"][1]["alignment"]) == (
        analysis.outcome.first.aligned.misfit == "length"
    )
    assert all(np.load(path).size <= ELEMENTS for path in tmp_path.rglob("*.npy"))


def test_the_tensor_before_agrees_without_the_noise_upstream(tmp_path, capsys):
    ref = {"z": B, "a": A, "b": BIG}
    test = {"z": noisy(B, 0.02), "a": noisy(A, 0.06), "b": noisy(BIG, 0.5)}
    write_bundle(analysed(ref, test), str(tmp_path / "out"))
    assert compared(tmp_path / "out", capsys)[1]["first_divergence"]["ref"] == "b"
    assert "`a` would be judged otherwise" in (tmp_path / "out/README.md").read_text()


def test_a_log_gives_only_what_it_printed(tmp_path, capsys):
    write_bundle(analysed({"a": A, "b": B}, {"a": logged(A), "b": logged(-B)}), str(tmp_path))
    np.testing.assert_array_equal(np.load(tmp_path / "ref/b.npy").ravel(), B[CORNERS])
    assert compared(tmp_path, capsys)[1]["first_divergence"]["ref"] == "b"


def test_a_missing_tensor_is_missing_in_the_bundle(tmp_path, capsys):
    write_bundle(analysed({"a": A, "b": BIG}, {"a": A}, require_all=True), str(tmp_path))
    first = compared(tmp_path, capsys)[1]["first_divergence"]
    assert (first["ref"], first["test"]) == ("b", None)


def test_without_a_divergence_there_is_no_bundle(tmp_path):
    with pytest.raises(UsageError, match="nothing diverges"):
        write_bundle(analysed(A, A), str(tmp_path / "out"))
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("name", ["-x $(y) 'z' `w`", "a\x1b[2J\udcff\\b'"])
def test_the_commands_reopen_the_worst_element(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write_run(tmp_path / "the ref", {"b": BIG})
    write_run(tmp_path / "it's", {"b": changed(BIG, (2000, 7), 50)})
    for side in "the ref", "it's":
        os.rename(f"{side}/b.bin", f"{side}/{name}.bin")
    assert main(["compare", "the ref", "it's", "--atol", "0.5", "--bundle", "out"]) == 1

    _, inside, original = commands(tmp_path / "out")
    at = tuple(map(int, inside.at.split(",")))
    assert np.load(f"out/{inside.test}/{inside.tensor}.npy")[at] == 50
    assert (original.tensor, original.at, original.slice) == (name, "2000,7", "1744:2256,:")
    assert (original.ref, original.test) == (str(tmp_path / "the ref"), str(tmp_path / "it's"))
    assert (tmp_path / "out" / original.config).read_text() == "atol = 0.5\n"


def test_a_folder_in_use_is_kept_and_the_report_still_printed(tmp_path, capsys):
    sides = [str(write_run(tmp_path / n, {"a": a})) for n, a in [("ref", A), ("test", B)]]
    assert main(["compare", *sides, "--bundle", sides[0]]) == 1
    out, err = capsys.readouterr()
    assert "first divergence" in out and "no empty folder" in err
    assert sorted(os.listdir(sides[0])) == ["a.bin", "order.txt"]


def test_a_stored_bundle_still_opens(capsys):
    """Written by release 0.1. Never regenerate it."""
    status, report = compared(SAMPLES / "bundle", capsys)
    assert (status, report["first_divergence"]["ref"]) == (1, "b")
    assert [command.ref for command in commands(SAMPLES / "bundle")] == ["ref", "ref"]
