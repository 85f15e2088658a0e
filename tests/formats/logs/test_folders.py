import os

import pytest

from tensortui.core.ops import input_names
from tests.helpers import opened, write_run


def debug(*names, extent=1):
    return "".join(f"[Debug] {name}: [{extent}] first4: 9.000000\n" for name in names)


def ops(*lines):
    """Each line is `OP input output`."""
    fields = "1:1 -> 1:1|f32 -> f32|4:4 -> 4:4|HTP0 -> HTP0|----|flags 0x0"
    return "".join(
        "ggml-hex: HTP0 execute-op {}|{} -> {}|{}\n".format(*line.split(), fields) for line in lines
    )


@pytest.fixture
def folder(tmp_path):
    folder = write_run(tmp_path / "run", {name: [1] for name in ["a", "b (view)", "c"]})
    (folder / "order.txt").unlink()
    return folder


def test_a_log_gives_the_order_and_no_duplicates(folder):
    (folder / "stderr.txt").write_text(debug("c", "only_printed", "b (view)", "a"))
    dump = opened(folder)
    assert (list(dump), dump.order) == (["c", "only_printed", "b (view)", "a"], "stderr.txt")
    assert [tensor[0] for tensor in dump.values()] == [1, 9, 1, 1]


def test_order_txt_beats_a_log(folder):
    (folder / "run.log").write_text(debug("c", "b (view)", "a"))
    (folder / "order.txt").write_text("a\nc\n")
    assert list(opened(folder)) == ["a", "c", "b (view)"]


def test_an_overwritten_file_holds_the_last_occurrence_that_fits(folder):
    (folder / "run.log").write_text(debug("a", "c", "a", "b (view)") + debug("a", extent=5))
    assert list(opened(folder)) == ["c", "a", "b (view)"]


def test_a_log_above_the_dumps(folder):
    (folder.parent / "run.log").write_text(debug("c", "a"))
    assert list(opened(folder.parent)) == ["run/c", "run/a", "run/b (view)"]


def test_tensors_that_a_log_omits_keep_their_place_in_time(folder):
    for time, name in enumerate(["b (view)", "a", "c"]):
        os.utime(folder / f"{name}.bin", (time, time))
    (folder / "run.log").write_text(debug("c", "a"))
    assert list(opened(folder)) == ["b (view)", "c", "a"]


def test_ops_attach_by_name_and_occurrence_and_lead_to_their_inputs(tmp_path):
    folder = write_run(tmp_path, {"x": [1], "x__2": [1], "y": [1], "x__3": [1]})
    lines = "MUL weight x", "ROPE x x", "NEG x gone", "ADD x y", "CPY y x"
    (folder / "ops.log").write_text(ops(*lines))
    dump = opened(folder)
    assert {name: (t.op.op, input_names(dump, name)) for name, t in dump.items()} == {
        "x": ("MUL", (None,)),
        "x__2": ("ROPE", ("x",)),
        "y": ("ADD", ("x__2",)),
        "x__3": ("CPY", ("y",)),
    }


def test_a_folder_of_only_logs(tmp_path):
    (tmp_path / "ops.log").write_text(ops("NEG a b", "NEG b gone"))
    assert list(opened(tmp_path)) == ["b", "gone"]
    (tmp_path / "values.log").write_text(debug("a", "b"))
    dump = opened(tmp_path)
    assert (list(dump), dump["b"].op.op, dump["b"][0]) == (["a", "b"], "NEG", 9)


def test_the_order_option_takes_a_log(folder, tmp_path):
    (tmp_path / "run.log").write_text("a is next\n" + debug("c", "b (view)", "a"))
    assert list(opened(folder, order=str(tmp_path / "run.log"))) == ["c", "b (view)", "a"]
