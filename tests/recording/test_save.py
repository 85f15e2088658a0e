import subprocess
import sys
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import tensortui
from tests.formats.binary_files import assert_holds
from tests.helpers import normal, opened


def save_in_another_process(folder, *names):
    code = "import sys, tensortui\nfor name in sys.argv[2:]: tensortui.save(sys.argv[1], name, [0])"
    subprocess.run([sys.executable, "-c", code, folder, *names], check=True)


def test_types_and_order_are_kept(tmp_path):
    kinds = [ml_dtypes.float8_e5m2, ml_dtypes.float8_e4m3fn, ml_dtypes.bfloat16, "f2", "i8", "?"]
    arrays = {np.dtype(kind).name: normal(2, 3).T.astype(kind) for kind in kinds}
    arrays["a scalar"] = np.array(2.5)
    for name, array in arrays.items():
        path = tensortui.save(tmp_path / "new" / "ref", name, array)
        assert np.load(path).tobytes() == array.tobytes()
    dump = opened(path.parent)
    assert_holds(dump, arrays)
    assert not any(tensor.notes for tensor in dump.values())


def test_a_repeat_is_numbered_and_an_earlier_run_is_replaced(tmp_path):
    save_in_another_process(tmp_path, "x", "x", "x", "other")
    for value in 1, 2:
        tensortui.save(tmp_path, "x", [value])
    assert_holds(opened(tmp_path), {"other": [0], "x": [1], "x__2": [2]})
    assert (tmp_path / "order.txt").read_text() == "other\nx\nx__2\n"


def test_what_a_rerun_did_not_reach_cannot_pass(tmp_path):
    ref, port = tmp_path / "ref", tmp_path / "port"
    for folder in ref, port:
        save_in_another_process(folder, "embed", "layer", "logits")
    for _ in range(2):
        save_in_another_process(port, "embed")
        [problem] = tensortui.compare(ref, port).problems
        assert "layer and 1 more are left from an earlier run" in problem.message
    save_in_another_process(port, "embed", "layer", "logits")
    assert tensortui.compare(ref, port).result == "match"


def test_a_program_that_dies_before_its_head_did_not_leave_it_out(tmp_path):
    def run(folder, tensors, ending=""):
        saves = f"for n in range({tensors}): tensortui.save(sys.argv[1], 'abcdez'[n], [n, 0.5])"
        code = f"import sys, tensortui\n{saves}\n{ending}"
        subprocess.run([sys.executable, "-c", code, folder], capture_output=True, check=not ending)

    run(ref := tmp_path / "ref", 6)
    run(port := tmp_path / "port", 5, "1 / 0")
    [problem] = tensortui.compare(ref, port).problems
    assert "its program died" in problem.message
    run(port, 5)
    assert tensortui.compare(ref, port).result == "match"


@pytest.fixture
def run_cell(monkeypatch, tmp_path):
    """Saves arrays as a cell of a notebook would, with what IPython's shell shows of that."""
    after = []
    events = SimpleNamespace(
        callbacks={"post_run_cell": after}, register=lambda _, callback: after.append(callback)
    )
    shell = SimpleNamespace(execution_count=1, events=events)
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))

    def run(*saves, success=True):
        for name, array in saves:
            tensortui.save(tmp_path, name, array)
        shell.execution_count += 1
        for callback in after:
            callback(SimpleNamespace(success=success))
        return opened(tmp_path)

    return run


@pytest.mark.parametrize("shape", [(64,), (1, 7, 64)])
def test_a_cell_that_is_run_again_loses_nothing_and_cannot_pass_as_stale(run_cell, tmp_path, shape):
    ref = {"embed": normal(*shape), "layers.0": normal(*shape, seed=1)}
    run_cell(*ref.items())
    assert tensortui.compare(ref, tmp_path).result == "match"
    dump = run_cell(("embed", ref["embed"]), ("layers.0", 2 * ref["layers.0"]))
    assert list(dump) == ["embed", "layers.0", "embed__2", "layers.0__2"]
    for sides in (ref, tmp_path), (tmp_path, ref):
        report = tensortui.compare(*sides)
        assert report.result == "error"
        assert "a later cell saved embed__2" in report.problems[0].message


def test_a_cell_may_decode_after_the_prompt_of_another(run_cell, tmp_path):
    ref = {"embed": normal(5, 64), "layers.0": normal(5, 64, seed=1)}
    run_cell(("unpaired", normal(3)), *((name, rows[:4]) for name, rows in ref.items()))
    run_cell(("unpaired", normal(3)), *((name, rows[4:]) for name, rows in ref.items()))
    assert tensortui.compare(ref, tmp_path).result == "match"


def test_only_a_cell_that_saved_leaves_the_run_unfinished_by_failing(run_cell):
    assert run_cell(("x", [1]), success=False).unclosed
    assert not run_cell(("x", [1])).unclosed
    assert not run_cell(success=False).unclosed


def test_programs_may_share_a_folder(tmp_path):
    ref, port = tmp_path / "ref", tmp_path / "port"
    save_in_another_process(ref, "encoder", "decoder")
    for name in "encoder", "decoder", "encoder":
        save_in_another_process(port, name)
    assert tensortui.compare(ref, port).result == "match"


def test_reruns_do_not_fill_the_journal(tmp_path):
    save_in_another_process(tmp_path, "a", "b")
    journal = tmp_path / "tensortui-run.jsonl"
    journal.write_text(journal.read_text() * 6000 + '{"saved": "cut')
    tensortui.save(tmp_path, "a", [1])
    assert len(journal.read_text().splitlines()) == 3
    assert "b is left from an earlier run" in opened(tmp_path).broke_off


def test_one_folder_on_both_sides_is_pointed_out(tmp_path):
    tensortui.save(tmp_path, "a", [1])
    assert "both sides are" in tensortui.compare(tmp_path, f"{tmp_path}/.").notes[0]


def test_odd_names_stay_in_the_folder(tmp_path):
    names = ["../up", str(tmp_path / "abs"), "..", "", "a\nb", "a/b", "a\\b", "é" * 300, "\udcff\0"]
    for number, name in enumerate(names):
        tensortui.save(tmp_path / "ref", name, number)
    assert [path.name for path in tmp_path.iterdir()] == ["ref"]
    assert [tensor[()] for tensor in opened(tmp_path / "ref").values()] == list(range(len(names)))


def test_the_files_of_the_user_are_kept(tmp_path):
    np.save(tmp_path / "mine.npy", [1])
    (tmp_path / "order.txt").write_text("mine")
    with pytest.raises(tensortui.TensortuiError, match=r"mine\.npy was not written by tensortui"):
        tensortui.save(tmp_path, "mine", [2])
    tensortui.save(tmp_path, "a", [3])
    assert_holds(opened(tmp_path), {"mine": [1], "a": [3]})


@pytest.mark.parametrize(("name", "value"), [("x", ["text"]), ("x", [[1], []]), (np.ones(2), "x")])
def test_what_is_no_array_is_refused(tmp_path, name, value):
    with pytest.raises(tensortui.TensortuiError):
        tensortui.save(tmp_path, name, value)
    assert not list(tmp_path.iterdir())


def test_a_folder_that_cannot_be_written_is_named_with_the_cause(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(tensortui.TensortuiError, match=r"file/run: .*not a directory"):
        tensortui.save(tmp_path / "file/run", "a", [1.0])
