import ast
import csv
import json
import os
import re
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from tensortui.cli.main import main
from tensortui.core.arrays import from_array
from tensortui.core.dtypes import NAMES, is_integer, numpy_dtype
from tensortui.core.errors import UsageError, WriteError
from tensortui.core.selection import parse_selection
from tensortui.core.source import NoValues
from tensortui.core.views import select
from tensortui.export.derived import pair_tensors
from tensortui.export.paths import suggested_name
from tensortui.export.slices import clipboard_text, export
from tests.helpers import normal, opened, write_run
from tests.pairs import judged, partly_known

EXTENSIONS = [".npy", ".npz", ".bin", ".csv", ".json", ".txt", ".mlir"]
DTYPES = [name for name in NAMES if name != "f128"]


def awkward(name):
    """Seeded bit patterns, and the values at the ends of the type."""
    dtype = numpy_dtype(name)
    if name == "bool":
        return np.arange(24).reshape(2, 3, 4) % 3 == 0
    values = np.frombuffer(np.random.default_rng(0).bytes(24 * dtype.itemsize), dtype).copy()
    if is_integer(dtype):
        values[:2] = np.iinfo(dtype).min, np.iinfo(dtype).max
    else:
        with np.errstate(all="ignore"):
            values[:5] = np.array([np.nan, np.inf, -np.inf, -0.0, 1e-5]).astype(dtype)
    return values.reshape(2, 3, 4)


def spelled(array):
    """Tells -0.0 from 0.0, and large integers apart."""
    with np.errstate(invalid="ignore"):
        array = array if is_integer(array.dtype) else array.astype(float)
    return [repr(+number) for number in array.ravel().tolist()]


def written(tensor, path):
    tensor = from_array("t", tensor)
    return export([tensor], str(path), force=False, inputs=())


def mlir_values(text, dtype):
    body = re.fullmatch(r"%cst = arith.constant dense<(.*)> : tensor<.*>\n", text, re.S)[1]

    def value(word):
        if word.startswith("0x"):
            return np.array(int(word, 16), f"u{dtype.itemsize}").view(dtype)
        assert is_integer(dtype) or re.fullmatch(r"-?\d+\.\d+(e[-+]\d+)?", word)
        return np.array(json.loads(word), dtype)

    return np.array([value(word) for word in re.findall(r"[^\s,\[\]]+", body)], dtype)


@pytest.mark.parametrize("name", DTYPES)
def test_every_value_reads_back_exactly(tmp_path, name):
    array = awkward(name)
    for extension in ".npy", ".npz", ".csv", ".json", ".mlir":
        assert written(array, tmp_path / f"t{extension}") == []
    number = int if is_integer(array.dtype) else float
    rows = list(csv.reader((tmp_path / "t.csv").read_text().splitlines()))
    (entry,) = json.loads((tmp_path / "t.json").read_text(), parse_constant=pytest.fail)["tensors"]
    assert (np.shape(rows), entry["shape"], entry["dtype"]) == ((6, 4), [2, 3, 4], name)
    assert [repr(number(word)) for row in rows for word in row] == spelled(array)
    assert [repr(number(word)) for word in entry["values"]] == spelled(array)
    assert spelled(np.load(tmp_path / "t.npy")) == spelled(array)
    assert spelled(np.load(tmp_path / "t.npz")["t"]) == spelled(array)
    assert spelled(mlir_values((tmp_path / "t.mlir").read_text(), array.dtype)) == spelled(array)


@pytest.mark.parametrize(
    ("array", "text"),
    [
        (np.float32(-np.inf), "0xFF800000> : tensor<f32"),
        (np.zeros((3, 0), np.uint8), "> : tensor<3x0xi8"),
        (np.array([1e20, -0.0]), "[1.0e+20, -0.0]> : tensor<2xf64"),
        (np.eye(2, dtype=bool), "\n  [[true, false],\n   [false, true]]> : tensor<2x2xi1"),
        (np.ones(1, numpy_dtype("f8e4m3fn")), "[1.0]> : tensor<1xf8E4M3FN"),
    ],
)
def test_mlir_text(tmp_path, array, text):
    written(array, tmp_path / "t.mlir")
    assert (tmp_path / "t.mlir").read_text() == f"%cst = arith.constant dense<{text}>\n"


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (5,), (2, 1, 3), (3, 100_000)])
@pytest.mark.parametrize("extension", [".npy", ".npz", ".bin", ".txt"])
def test_tensortui_reads_what_it_exports(tmp_path, shape, extension):
    array = np.asarray(np.round(normal(*shape), 3))
    assert written(array, tmp_path / f"t{extension}") == []
    (tensor,) = opened(tmp_path / f"t{extension}").values()
    np.testing.assert_array_equal(np.asarray(tensor, np.float32), array, strict=True)


def test_rows_longer_than_a_block_stay_one_line(tmp_path):
    array = np.arange(60_000).reshape(3, -1)
    written(array, tmp_path / "t.csv")
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "t.csv", delimiter=","), array)


@pytest.mark.parametrize(
    ("values", "rounded"),
    [
        ([0.5, np.nan, -np.inf], 0),
        ([0.1, 1e300, 1.0], 2),
        ([2**24, 2**24 + 1], 1),
        ([2**62, 2**62 + 1], 1),
    ],
)
def test_bin_warns_only_where_it_rounds(tmp_path, values, rounded):
    warnings = written(np.array(values), tmp_path / "t.bin")
    assert [w.split()[1] for w in warnings] == ([str(rounded)] if rounded else [])


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_unknown_elements(tmp_path, extension):
    path = tmp_path / f"t{extension}"
    warnings = written(partly_known(np.array([[1, 2], [3, 4]]), [[1, 0], [1, 1]]), path)
    if extension == ".csv":
        assert (path.read_text(), warnings) == ("1,\n3,4\n", [])
    elif extension == ".json":
        assert (json.loads(path.read_text())["tensors"][0]["values"], warnings) == (
            [1, None, 3, 4],
            [],
        )
    else:
        assert warnings == ["t: 1 unknown element written as NaN"]
        values = (
            mlir_values(path.read_text(), np.dtype(float))
            if extension == ".mlir"
            else np.asarray(*opened(path).values())
        )
        np.testing.assert_array_equal(values.ravel(), [1, np.nan, 3, 4])


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_a_huge_claim_is_refused(tmp_path, extension):
    claimed = replace(from_array("t", 0.0), shape=(2**25, 2**25), source=NoValues(np.dtype(float)))
    with pytest.raises(UsageError, match="only 0 of its"):
        written(claimed, tmp_path / f"t{extension}")
    with pytest.raises(WriteError, match="no room"):
        written(np.broadcast_to(np.int8(1), (2**29, 2**29)), tmp_path / f"t{extension}")
    assert not os.listdir(tmp_path)


def test_a_pair_goes_with_its_difference_and_mask(tmp_path):
    ref = normal(6, 64)
    test = ref.copy()
    test[4, 10] += 5
    selection = parse_selection("::-1, 10", ref.shape)
    slices = [select(tensor, selection) for tensor in pair_tensors(judged(ref, test).search)]
    export(slices, str(tmp_path / "p.npz"), force=False, inputs=())
    found = np.load(tmp_path / "p.npz")
    assert found["mismatch"].tolist() == [False, True, False, False, False, False]
    np.testing.assert_array_equal(found["test"], test[::-1, 10])
    np.testing.assert_array_equal(found["diff"], found["test"] - found["ref"].astype(float))


@pytest.mark.parametrize(
    "name", ["../../x", "/etc/x", "-rf", ".hidden", "..", "", "a\nb\x1b\udcff", "語" * 300, "_-x"]
)
def test_names_stay_in_their_folder(tmp_path, name):
    suggested = suggested_name(name, ".npz")
    assert re.fullmatch(r"\w[\w.-]*\.npz", suggested)
    export([from_array(name, 1)], str(tmp_path / suggested), force=False, inputs=())
    (member,) = zipfile.ZipFile(tmp_path / suggested).namelist()
    assert not member.startswith("/") and ".." not in member.split("/")


def test_the_clipboard_gets_a_small_selection_as_a_literal():
    array = normal(2, 3, 40)
    text = clipboard_text(from_array("t", array))
    np.testing.assert_array_equal(np.array(ast.literal_eval(text), np.float32), array)
    assert clipboard_text(from_array("t", np.float32(0.1))) == "0.1"
    with pytest.raises(UsageError, match="too many to copy"):
        clipboard_text(from_array("t", normal(100, 100)))


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_run(tmp_path / "run", {"a": normal(3, 4), "sub/b": normal(2)})

    def status(*words, says=""):
        found = main(["export", *words])
        assert says in capsys.readouterr().err
        return found

    assert status("run", "a", "--slice", "-1, ::2", "-o", "a.npy") == 0
    np.testing.assert_array_equal(np.load("a.npy"), normal(3, 4)[-1, ::2])
    assert status("run/a.bin", "-o", "a.npy", says="--force") == 2
    assert status("run/a.bin", "-o", "a.npy", "--force") == 0
    assert np.load("a.npy").shape == (3, 4)
    assert status("run", "-o", "all.npz") == 0
    assert list(np.load("all.npz")) == ["a", "sub/b"]
    assert status("run", "-o", "all.csv", says="holds 2 tensors") == 2
    assert status("run", "a", "-o", "a.xls", says="must end in") == 2
    for name in "run/sub/b.bin", "run/order.txt":
        assert status("run", "a", "-o", name, "--force", says="is an input") == 2
    assert sorted(os.listdir()) == ["a.npy", "all.npz", "run"]
