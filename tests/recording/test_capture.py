import shutil
from types import SimpleNamespace

import numpy as np
import pytest

import tensortui
from tests.helpers import opened

torch = pytest.importorskip("torch", reason="needs PyTorch")
nn = torch.nn


class Split(nn.Module):
    def forward(self, x, *, gain):
        return x * gain, None, {"half": [x / 2]}


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.split, self.relu, self.first = Split(), nn.ReLU(inplace=True), nn.Identity()

    def forward(self, x):
        x = self.relu(self.first(x))
        x = self.split(x, gain=torch.tensor(2.0))[0]
        return {"logits": self.relu(x - 5)}


def captured(folder, dtype=torch.float32, **options):
    model = Model()
    with tensortui.capture(model, folder, **options):
        model(torch.tensor([-1, 4], dtype=dtype))
    return opened(folder)


@pytest.mark.parametrize(("dtype", "label"), [(torch.float32, "f32"), (torch.bfloat16, "bf16")])
def test_outputs_in_execution_order(tmp_path, dtype, label):
    dump = captured(tmp_path, dtype)
    assert [(name, tensor[:].tolist()) for name, tensor in dump.items()] == [
        ("first", [-1, 4]),  # as it was before the ReLU changed it in place
        ("relu", [0, 4]),
        ("split", [0, 8]),
        ("split.output2.half.0", [0, 2]),
        ("relu__2", [0, 3]),
        ("output.logits", [0, 3]),
    ]
    assert {(tensor.dtype, tensor.notes) for tensor in dump.values()} == {(label, ())}


def test_filters_and_inputs(tmp_path):
    dump = captured(tmp_path, include=["rel*", "split"], exclude="split", inputs=True)
    assert list(dump) == ["relu.input", "relu", "relu.input__2", "relu__2"]
    assert dump["relu.input"][0] == -1
    assert "split.input.gain" in captured(tmp_path, include="split", inputs=True)


def test_a_filter_that_leaves_nothing_removes_nothing(tmp_path):
    before = list(captured(tmp_path))
    with pytest.raises(tensortui.TensortuiError, match="did you mean 'split'"):
        captured(tmp_path, include="splat")
    assert list(opened(tmp_path)) == before


def test_stale_dumps_go_and_other_files_stay(tmp_path):
    tensortui.save(tmp_path, "tokens", [1])
    captured(tmp_path)
    shutil.copy(tmp_path / "relu.npy", tmp_path / "copy.npy")
    np.save(tmp_path / "split.npy", [7])
    assert set(captured(tmp_path, include="first")) == {"tokens", "first", "copy", "split"}
    with pytest.raises(tensortui.TensortuiError, match="not overwritten"):
        captured(tmp_path)
    assert np.load(tmp_path / "split.npy") == [7]


def test_a_save_within_a_capture_takes_its_place_in_the_order(tmp_path):
    model = nn.Identity()
    for name in "stale", "between":
        with tensortui.capture(model, tmp_path):
            tensortui.save(tmp_path, name, model(torch.ones(1, requires_grad=True)))
            model(torch.ones(1))
    assert (tmp_path / "order.txt").read_text().split() == ["output", "between", "output__2"]


def test_hooks_are_removed_after_an_error(tmp_path):
    model = Model()
    with pytest.raises(ZeroDivisionError), tensortui.capture(model, tmp_path, inputs=True):
        raise ZeroDivisionError
    model(torch.ones(2))
    assert not list(tmp_path.glob("*.npy"))
    assert "first" in captured(tmp_path)


def test_each_call_is_a_step_with_its_tokens(tmp_path):
    model = nn.Sequential(nn.Embedding(9, 2), nn.ReLU())
    with tensortui.capture(model, tmp_path, exclude="1"):
        model[0](torch.tensor([1]))  # as `generate` runs an encoder
        for ids in [[3, 1, 4]], [[5]], [[1], [2]]:
            model(torch.tensor(ids))
    dump = opened(tmp_path)
    assert dump.tokens == ((3, 1, 4), (5,), ())
    assert [tensor.step for tensor in dump.values()] == [0, 0, 0, 1, 1, 2, 2]
    assert [name for name in dump if dump[name].output] == ["output", "output__2", "output__3"]
    assert captured(tmp_path).tokens == ()
    assert not dump.skipped


def test_a_folder_without_a_journal_has_no_steps(tmp_path):
    names = list(captured(tmp_path))
    (tmp_path / "tensortui-run.jsonl").unlink()
    dump = opened(tmp_path)
    assert (list(dump), {tensor.step for tensor in dump.values()}) == (names, {None})


@pytest.mark.parametrize(
    ("tail", "damaged"),
    [('{"step": 1, "tok', False), ("[1]\n", True), ('{"step": 1, "tokens": ["a"]}\n', True)],
)
def test_a_journal_may_be_cut_off_but_not_damaged(tmp_path, tail, damaged):
    captured(tmp_path)
    with (tmp_path / "tensortui-run.jsonl").open("a") as journal:
        journal.write(tail)
    dump = tensortui.load(tmp_path)
    assert (bool(dump.problems), dump["relu"].step) == (damaged, None if damaged else 0)


def test_the_cache_of_each_step(tmp_path):
    class Cached(nn.Module):
        def forward(self, x):
            layer = SimpleNamespace(keys=x + 1, values=x + 2)
            return {"logits": x, "past_key_values": SimpleNamespace(layers=[layer])}

    model = Cached()
    with tensortui.capture(model, tmp_path, cache=True):
        model(torch.zeros(1))
    assert [(name, t[0], t.output) for name, t in opened(tmp_path).items()] == [
        ("cache.0.keys", 1, False),
        ("cache.0.values", 2, False),
        ("output.logits", 0, True),
    ]
    with pytest.warns(UserWarning, match="cache skipped"):
        captured(tmp_path, cache=True)


def test_calling_forward_warns_that_the_output_is_missing(tmp_path):
    model = torch.nn.Sequential(torch.nn.Linear(2, 2))
    with pytest.warns(match="own output is missing"), tensortui.capture(model, tmp_path):
        model.forward(torch.ones(2))


def test_a_program_that_is_killed_within_the_block_leaves_its_run_unfinished(tmp_path):
    with tensortui.capture(model := Model(), tmp_path):
        model(torch.ones(2))
        assert tensortui.load(tmp_path).unclosed
    assert not tensortui.load(tmp_path).unclosed
