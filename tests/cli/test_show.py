import json
import struct

import numpy as np
import pytest

from tensortui.cli.main import main
from tests.helpers import dump_bytes, write_run


@pytest.fixture
def show(tmp_path, capsys):
    folder = write_run(tmp_path / "run", {"a": [[1, 2.5], [np.nan, -np.inf]], "ids": [7, 50256]})
    (folder / "cut.bin").write_bytes(dump_bytes([1.5, 2.5, 3.5])[:-4])
    with (folder / "claim.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (2**29, 2**29)}
        np.lib.format.write_array_header_1_0(file, header)
        file.write(struct.pack("<2f", 1.5, 2.5))

    def run(*words, path=folder):
        return main(["show", str(path), *words]), *capsys.readouterr()

    return run


def test_brackets_and_only_the_named_tensors_problems(show):
    assert show("a") == (
        0,
        "a  f32  rank = 2 offset = 0 sizes = [2, 2] strides = [2, 1]\n"
        "0 [[  1.000000,   2.500000],\n"
        "1  [       nan,       -inf]]\n",
        "",
    )
    assert show("ids", "--slice", "-1:")[1].endswith("[  50256]\n")


def test_json_is_strict_and_printed_despite_problems(show):
    assert json.loads(show("a", "--json")[1])["tensors"][0]["values"] == [1, 2.5, "nan", "-inf"]
    status, out, _ = show("cut", "--json")
    data = json.loads(out)
    assert (status, data["tensors"][0]["values"], len(data["problems"])) == (2, [1.5, 2.5, None], 1)
    status, out, _ = show("a", "--json", path="nowhere")
    assert (status, json.loads(out)["problems"][0]["path"]) == (2, "nowhere")
    assert show("no-such-name", "--json")[:2] == (2, "")


def test_a_claimed_exabyte_ends(show):
    status, out, _ = show("claim")
    assert status == 2 and "1.500000" in out and out.endswith("unknown elements\n")
    for form in ["--json"], ["--style", "mlir"]:
        status, out, err = show("claim", *form)
        assert status == 2 and len(out) < 2000 and "use --slice" in err


def test_styles_take_their_options(show):
    assert "stride=2" in show("ids", "--style", "lines", "--step", "2")[1]
    assert show("ids", "--step", "2")[0] == 2
