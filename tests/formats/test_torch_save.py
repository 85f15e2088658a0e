import os
import pickle
import struct
import subprocess
import sys

import numpy as np
import pytest

from tensortui.core.arrays import as_array
from tests.formats.binary_files import (
    TORCH_SAMPLES,
    assert_holds,
    cut,
    messages,
    write_torch_pickle,
)
from tests.helpers import SAMPLES, normal, opened


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="needs PyTorch")


@pytest.fixture(params=["zip", "legacy", "zip, protocol 5"])
def saved(request, torch, tmp_path):
    def save(value):
        torch.save(
            value,
            tmp_path / "x.pt",
            pickle_protocol=5 if "5" in request.param else 2,
            _use_new_zipfile_serialization="zip" in request.param,
        )
        return tmp_path / "x.pt"

    return save


def view_pickle(offset, size, stride, count=4):
    """One tensor over the f32 storage `s`."""

    def number(value):
        return b"\x8a\x08" + struct.pack("<q", value)

    return b"".join([
        b"\x80\x02ctorch._utils\n_rebuild_tensor_v2\n((\x8c\x07storagectorch\nFloatStorage\n",
        b"\x8c\x01s\x8c\x03cpu", number(count), b"tQ", number(offset),
        number(size), b"\x85", number(stride), b"\x85\x89NtR.",
    ])  # fmt: skip


@pytest.mark.parametrize("name", ["views.pt", "views_legacy.pt"])
def test_views_share_a_storage(name):
    dump = opened(TORCH_SAMPLES / name)
    base = np.asarray(dump["base"])
    np.testing.assert_array_equal(dump["transposed"], base.T)
    np.testing.assert_array_equal(dump["slice"], base[1:3, ::2])
    assert (dump["slice"].offset, dump["slice"].strides, dump["scalar"][()]) == (6, (6, 2), 2.5)


def test_pytorch_is_not_imported():
    code = "import sys, tensortui; tensortui.load(sys.argv[1]); print('torch' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code, TORCH_SAMPLES / "dtypes.pt"])
    assert output.strip() == b"False"


def test_nested_values_of_every_type(torch, saved):
    base = torch.from_numpy(normal(4, 6))
    kinds = [torch.bfloat16, torch.half, torch.double, torch.int8, torch.bool, torch.float8_e5m2]
    typed = [base.to(kind)[1:].T for kind in kinds]
    tagged = base.clone()
    tagged.tag = "has attributes"
    array = np.asfortranarray(normal(2, 3))
    value = {"typed": typed, 7: (tagged, "text"), "again": typed[:1], "np": array, "step": 3}
    expected = {f"typed.{i}": as_array(tensor) for i, tensor in enumerate(typed)}
    expected |= {"7.0": base.numpy(), "again.0": expected["typed.0"], "np": array}
    assert_holds(pickle.loads(pickle.dumps(opened(saved(value)))), expected)


def test_python_numbers_are_skipped_with_a_note(torch, saved):
    dump = opened(saved({"x": torch.ones(2), "logits": [0.5, 1.5], "done": True}))
    assert list(dump) == ["x"]
    assert "Python numbers, such as logits.0, are skipped" in " ".join(dump.notes)


def test_a_bare_tensor_is_named_after_its_file(torch, saved):
    path = saved(torch.tensor([0, 1 + 2j, 3j])[1:])
    assert_holds(opened(path.parent), {"x": np.array([[1, 2], [0, 3]], "f4")})


def test_a_model_reads_like_its_state_dict(torch, saved):
    model = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.BatchNorm1d(3))
    expected = {name: tensor.numpy() for name, tensor in sorted(model.state_dict().items())}
    for value in model, model.state_dict():
        dump = opened(saved(value))
        assert_holds(dump, expected)
        assert all(tensor.weight for tensor in dump.values())


def test_a_file_that_is_cut_off_keeps_its_values(torch, saved):
    path = saved({"a": torch.arange(10000.0), "b": torch.arange(10000.0)})
    dump = opened(cut(path, 60000))
    assert "truncated" in messages(dump)
    assert [dump[name][1000] for name in "ab"] == [1000, 1000]
    assert sorted(np.isnan(dump[name][-1]) for name in "ab") == [False, True]


@pytest.mark.filterwarnings("ignore")
def test_tensors_that_would_be_misread_are_refused(torch, tmp_path):
    value = {"sparse": torch.eye(2).to_sparse(), "conj": torch.tensor([1j]).conj()}
    torch.save(value | {"good": torch.ones(1)}, tmp_path / "x.pt")
    dump = opened(tmp_path / "x.pt")
    assert (list(dump), len(dump.problems)) == (["good"], 2)


def test_pickled_code_is_not_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    value = {"code": MakesFolder(), "x": np.ones(1)}
    dump = opened(write_torch_pickle(tmp_path / "x.pt", pickle.dumps(value, 2)))
    assert not (tmp_path / "made").exists()
    assert list(dump) == ["x"]
    assert "mkdir), which is never run" in dump.notes[0]


@pytest.mark.parametrize(
    ("view", "cause"),
    [
        ((1, 3, 1), ""),
        ((2, 3, 1), "does not fit its storage"),
        ((0, 3, 2), "does not fit its storage"),
        ((3, 2, -1), "damaged"),
        ((0, 2**59, 0), "over 2^32 elements"),
        ((0, 2**59, 1, 2**59), "truncated: 4 of"),
    ],
)
def test_views_are_checked_against_their_storage(tmp_path, view, cause):
    found = messages(opened(write_torch_pickle(tmp_path / "x.pt", view_pickle(*view), s=bytes(16))))
    assert cause in found if cause else not found


def test_a_cycle_is_followed_once(tmp_path):
    value = {"x": np.ones(1)}
    value["self"] = value
    path = write_torch_pickle(tmp_path / "x.pt", pickle.dumps(value, 2))
    assert_holds(opened(path), {"x": np.ones(1)})


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        pytest.param(b")" + b"q\0h\0\x86" * 60, "too often", id="doubling"),
        pytest.param(b")" + b"\x85" * 50_000, "nested too deeply", id="nesting"),
        pytest.param(b"\x8e" + struct.pack("<Q", 2**60), "truncated", id="exabyte"),
        pytest.param(b"}()" + b"q\0h\0\x86" * 60 + b"Nu", "", id="key that cannot be hashed"),
        pytest.param(b"Nr\xff\xff\xff\x7f", "", id="huge memo"),
    ],
)
def test_pickle_bombs(tmp_path, body, cause):
    dump = opened(write_torch_pickle(tmp_path / "x.pt", b"\x80\x02" + body + b"."))
    assert not dump
    assert cause in messages(dump)


def test_other_devices_transposed_arrays_and_text(tmp_path):
    torch = pytest.importorskip("torch")
    values = np.arange(24.0).reshape(2, 3, 4)

    class OnDevice:
        def __init__(self, rebuild, data):
            self.reduced = rebuild, (data, torch.float64, "xla:0", False)

        def __reduce__(self):
            return self.reduced

    saved = {
        "xla": OnDevice(torch._utils._rebuild_device_tensor_from_cpu_tensor, torch.tensor(values)),
        "old": OnDevice(torch._utils._rebuild_device_tensor_from_numpy, values),
        "moved": values.transpose(1, 2, 0),
        "prompt": np.array(["text"]),
    }
    torch.save(saved, tmp_path / "a.pt", pickle_protocol=5)
    dump = opened(tmp_path / "a.pt")
    assert (list(dump), dump.problems) == (["xla", "old", "moved"], ())
    for name, wanted in zip(dump, [values, values, saved["moved"]], strict=True):
        np.testing.assert_array_equal(dump[name], wanted, strict=True)


def test_a_dtensor_gives_the_share_of_its_rank():
    """Saved by rank 1 of 2: a shard, a replica, and a parameter that is a partial sum."""
    dump = opened(SAMPLES / "torch" / "dtensor.pt")
    assert (list(dump), dump.problems) == (["s", "r", "p"], ())
    for tensor in dump.values():
        assert np.asarray(tensor).tolist() == [[0, 1, 2], [3, 4, 5]]
        assert "share of the rank" in tensor.notes[0]
