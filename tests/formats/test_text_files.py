"""Tables of numbers, JSON, and our own exports."""

import base64
import io
import json

import ml_dtypes
import numpy as np
import pytest

import tensortui
from tensortui.cli.main import main
from tests.helpers import SAMPLES, normal, opened, write_run

TABLE = [[1.5, -0.25, 3], [4e-5, 5, 6]]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("x.txt", b"# from np.savetxt\n 1.5  -0.25 3\n4e-05 5 6"),
        ("x.txt", b"1.5, -0.25, 3,\n4e-05, 5, 6,\n"),
        ("x.txt", "1,5\t-0,25\t3\r\n4E-05\t5\t6\r\n".encode("utf-16")),
        ("x.csv", b"\xef\xbb\xbfsep=;\r\n1,5;-0,25;3;;\r\n4,00E-05;5;6;;\r\n;;;;\r\n"),
        ("x.csv", b'"1,5","-0,25",3\r"0,00004",5,6\r'),
        ("x.CSV", b",0,1,2\n0,1.5,-0.25,3\n1,4e-05,5,6\n"),
        ("x.csv", b"a,b,c\n1.5,-0.25,3\n4e-05,5,6\n"),
        ("x.csv", b"0,1,2\n1.5,-0.25,3.0\n4e-05,5.0,6.0\n"),
        ("x.csv", b'"","V1","V2","V3"\n"1",1.5,-0.25,3\n"2",4e-05,5,6\n'),
        ("x.csv", b"index;q;k;v;\r\n0;1,5;-0,25;3;\r\n1;4E-05;5;6;\r\n;;;;\r\n"),
        ("x.tsv", "1.5\t−0.25\t+3\n\n.00004\t5\t6\n".encode()),
        ("x.txt", b"```\n1,5 -0,25 3\n4e-05 5 6\n```\n"),
        ("x.json", json.dumps(TABLE, indent=1).encode()),
        ("x.txt", str(TABLE).encode()),
    ],
)
def test_a_table_however_it_is_saved(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    assert np.asarray(tensortui.load(tmp_path / name)["x"]).tolist() == TABLE


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("step,loss\n1,2.3\n2,1.9\n", "line 1 has the column 'step'"),
        ("Results\n1,2.3\n2,1.9\n", "line 1 has 'Results', which is no number"),
        ("a,b\n1,2\n3\n", "line 3 has 1 cells"),
        ("1,2\n1,2,3\n", "line 2 has 3 numbers"),
        ("#DIV/0!,2\n1,2\n", "line 1 has '#DIV/0!'"),
        ('"1,234.5",2\n', "thousands separators"),
    ],
)
def test_other_text_is_skipped_in_a_folder_and_explained_alone(tmp_path, text, cause):
    (write_run(tmp_path, {"x": normal(3)}) / "log.csv").write_text(text)
    assert (list(opened(tmp_path)), opened(tmp_path).problems) == (["x"], ())
    assert cause in opened(tmp_path / "log.csv").problems[0].message


def test_one_column_with_decimal_commas(tmp_path):
    for text, wanted in ("-0,03\n1,25\n", [-0.03, 1.25]), ("0,3\n1,25\n", [[0, 3], [1, 25]]):
        (tmp_path / "x.csv").write_text(text)
        assert np.asarray(opened(tmp_path)["x"]).tolist() == wanted


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (",0,1\n0,1.5,\n1,2.5,\n", [[1.5, np.nan], [2.5, np.nan]]),
        ("0,1.5\n1,2.0\n2,3.5\n", [1.5, 2, 3.5]),
        ("0,1.5\n1,2\n2,3.5\n", [[0, 1.5], [1, 2], [2, 3.5]]),
        ("0,1,2\n3,4,5\n", [[0, 1, 2], [3, 4, 5]]),
        ("nan,inf\n3,4\n", [[np.nan, np.inf], [3, 4]]),
        ("1.5, 2.5,\n3.5, 4.5\n", [1.5, 2.5, 3.5, 4.5]),
        ("1, 2, 3,\n4, 5,\n", [1, 2, 3, 4, 5]),
    ],
)
def test_labels_are_told_from_values(tmp_path, text, wanted):
    (tmp_path / "x.csv").write_text(text)
    tensor = opened(tmp_path)["x"]
    assert tensor.source.complete
    np.testing.assert_array_equal(np.asarray(tensor, float), np.array(wanted, float), strict=True)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("timings.txt", "N.5\n13.1\n11.9\n"),
        ("README.txt", "N 2 3\n"),
        ("x.txt", "N 2 3\n"),
        ("times.json", "[N.5, 2.5]"),
        ("train.log", "step 1 loss tensor(N.3456)\nnorms tensor([N.1234, 0.2345])\n"),
        ("run.log", "[Debug] y: [1] first4: 1.000000\nnorms tensor([N.1234, 0.2345])\n"),
        ("notes.txt", "array([[N, 2], [3]])\n"),
    ],
)
def test_text_beside_dumps_changes_no_verdict(tmp_path, name, text):
    for side in "17":
        (write_run(tmp_path / side, {"x": normal(3)}) / name).write_text(text.replace("N", side))
    assert main(["compare", str(tmp_path / "1"), str(tmp_path / "7")]) == 0


def test_text_beside_dumps_counts_against_a_dump(tmp_path):
    arrays = {"x": normal(8), "y": normal(9), "z": normal(10)}
    ref, test = write_run(tmp_path / "ref", arrays), tmp_path / "test"
    test.mkdir()
    for name in "xz":
        np.save(test / name, arrays[name])
    np.savetxt(test / "y.txt", 2 * arrays["y"])
    assert list(opened(test)) == ["x", "z"]
    assert tensortui.compare(ref, test).first_divergence.test == "y"
    (test / "order.txt").write_text("x\ny\nz\n")
    assert list(opened(test)) == ["x", "y", "z"]


def test_a_run_dumped_as_text_may_have_a_binary_input(tmp_path):
    np.save(tmp_path / "ids", np.arange(4))
    for name in "xy":
        np.savetxt(tmp_path / f"{name}.txt", normal(8))
    assert set(opened(tmp_path)) == {"ids", "x", "y"}


def test_a_pair_without_a_common_element_does_not_pass(tmp_path, capsys):
    for side, text in ("a", "1.5,,2.5,\n,3.5,,4.5\n"), ("b", ",9.5,,7.5\n6.5,,1.25,\n"):
        (tmp_path / side).mkdir()
        np.savetxt(tmp_path / side / "x.txt", normal(8))
        (tmp_path / side / "y.csv").write_text(text)
    assert main(["compare", str(tmp_path / "a"), str(tmp_path / "b")]) == 2
    assert "1 not compared" in capsys.readouterr().out


@pytest.mark.parametrize("form", ["%.3f", "%g", "%.2e"])
@pytest.mark.parametrize("rows", [(-1,), (-1, 16)])
def test_a_table_is_judged_in_the_other_shape_and_no_finer_than_printed(tmp_path, form, rows):
    array = normal(2, 5, 16)
    for factor in 1, 1.05:
        np.savetxt(tmp_path / "port.txt", factor * array.reshape(rows), form)
        report = tensortui.compare(array, tmp_path / "port.txt", precision="f32")
        assert (report.first_divergence is None) == (factor == 1)


@pytest.mark.parametrize("extension", ["csv", "json", "mlir"])
@pytest.mark.parametrize(
    "array",
    [
        np.array([[0.1, np.nan, -np.inf], [1e-30, 3e38, -0.0]], np.float32),
        np.array([[[0.1], [np.inf]]], ml_dtypes.bfloat16),
        np.array([1, 2**64 - 1], np.uint64),
        np.array([[1, 2], [3, 200]], np.uint8),
        np.array([True, False]),
        np.array(-2.5),
    ],
    ids=lambda array: array.dtype.name,
)
def test_every_export_reads_back(tmp_path, array, extension):
    tensortui.save(tmp_path / "run", "x", array)
    path = tmp_path / f"out.{extension}"
    assert main(["export", str(tmp_path / "run"), "x", "-o", str(path)]) == 0
    back, original = tensortui.load(path)["out"], tensortui.load(tmp_path / "run")["x"]
    wanted = array if array.dtype.kind in "ub" else array.astype(float)
    np.testing.assert_array_equal(np.ravel(back), wanted.ravel())
    if extension != "csv":
        assert (back.shape, back.dtype) == (original.shape, original.dtype)


@pytest.mark.parametrize("extension", ["csv", "json"])
def test_unknown_elements_read_back_as_unknown(tmp_path, extension):
    (log := tmp_path / "a.log").write_text("[Debug] x: [3, 3] first4:" + " 1.500000" * 4 + "\n")
    path = tmp_path / f"x.{extension}"
    assert main(["export", str(log), "-o", str(path)]) == 0
    np.testing.assert_array_equal(tensortui.load(path)["x"], tensortui.load(log)["x"], strict=True)


def polygraphy(runs):
    def entry(value):
        if isinstance(value, bytes):
            return {"tensor": base64.b64encode(value).decode(), "polygraphy_class": "Tensor"}
        np.save(file := io.BytesIO(), value)
        return {"array": base64.b64encode(file.getvalue()).decode(), "polygraphy_class": "ndarray"}

    def iteration(outputs):
        return {"outputs": {name: {"values": entry(value)} for name, value in outputs.items()}}

    return json.dumps({"lst": [[name, list(map(iteration, run))] for name, run in runs.items()]})


def test_polygraphy_with_both_backends_in_one_file(tmp_path):
    x, path = np.asfortranarray(normal(8, 6)), tmp_path / "out.json"
    path.write_text(polygraphy({"ort": [{"y": x}, {"y": x}], "trt": [{"y": x}, {"y": 3 * x}]}))
    np.testing.assert_array_equal(tensortui.load(path)["trt/y__2"], 3 * x)
    assert tensortui.compare(f"{path}#ort", f"{path}#trt").first_divergence.test == "y__2"
    path.write_text(path.read_text()[:-99])
    assert "truncated" in opened(path).problems[0].message


def test_polygraphy_runs_no_code(tmp_path):
    saved = SAMPLES / "torch" / "single.pt"
    outputs = {"t": saved.read_bytes(), "o": np.array([print], object)}
    (path := tmp_path / "out.json").write_text(polygraphy({"trt": [outputs]}))
    np.testing.assert_array_equal(opened(path)["t"], opened(saved)["single"])
    assert "never loaded" in opened(path).problems[0].message


def test_an_empty_cell_may_hide_a_nan(tmp_path, capsys):
    np.save(ref := tmp_path / "ref.npy", np.array([[1.5, 2.5], [3.5, 4.5]]))
    (test := tmp_path / "test.csv").write_text("1.5,2.5\n,4.5\n")
    assert main(["compare", str(ref), str(test)]) == 2
    assert "may be NaN" in capsys.readouterr().err
    (log := tmp_path / "a.log").write_text("[Debug] x: [3, 3] first4:" + " 1.500000" * 4 + "\n")
    assert main(["export", str(log), "-o", str(test), "--force"]) == 0
    assert main(["compare", str(log), str(test)]) == 0
