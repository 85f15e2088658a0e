import pickle
import sys

import ml_dtypes
import numpy as np
import pytest

import tensortui
from tests.helpers import normal, opened, write_run

ARRAYS = {
    "f32": normal(3, 4),
    "bf16": normal(5).astype(ml_dtypes.bfloat16),
    "i64": np.array(-(2**60)),
    "bool": np.array([True, False]),
}


@pytest.mark.parametrize("dtype", ARRAYS)
def test_a_tensor_proto(tmp_path, dtype):
    onnx = pytest.importorskip("onnx")
    onnx.save_tensor(onnx.numpy_helper.from_array(ARRAYS[dtype], "/a/y"), tmp_path / "output_0.pb")
    [tensor] = tensortui.load(tmp_path).values()
    assert (tensor.name, tensor.dtype) == ("/a/y", dtype)
    np.testing.assert_array_equal(tensor, ARRAYS[dtype], strict=True)


@pytest.mark.parametrize("external", [False, True])
def test_a_models_initialisers(tmp_path, external):
    onnx = pytest.importorskip("onnx")
    arrays = ARRAYS | {"i4": np.array([-8, 7, 1], ml_dtypes.int4)}
    weights = [onnx.numpy_helper.from_array(array, name) for name, array in arrays.items()]
    model = onnx.helper.make_model(onnx.helper.make_graph([], "g", [], [], weights))
    path = tmp_path / "m.onnx"
    onnx.save(model, path, save_as_external_data=external, location="m.data", size_threshold=0)
    dump = tensortui.load(path)
    for name, array in arrays.items():
        assert dump[name].weight
        assert np.asarray(dump[name]).tolist() == array.tolist()
    assert list(tensortui.load(write_run(tmp_path, {"x": normal(2)}))) == ["x"]
    if external:
        path.write_bytes(path.read_bytes().replace(b"m.data", b"../dat"))
        assert "outside its folder" in opened(path).problems[0].message


def test_a_cut_tensor_proto_is_a_problem(tmp_path):
    onnx = pytest.importorskip("onnx")
    whole = onnx.numpy_helper.from_array(normal(9)).SerializeToString()
    (tmp_path / "x.pb").write_bytes(whole[:-4])
    assert "truncated" in opened(tmp_path).problems[0].message


@pytest.mark.parametrize("options", [{}, {"compression": "gzip", "chunks": (2, 3)}])
def test_hdf5(tmp_path, options):
    h5py = pytest.importorskip("h5py")
    x, path = normal(6, 8), tmp_path / "run.h5"
    arrays = {"z/big": x.astype(">f8"), "complex": x + 2j * x, "a": x > 0}
    with h5py.File(path, "w", track_order=True) as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, **options)
        file["prompt"], file["z/loop"] = "text", file["z"]
        file["elsewhere"] = h5py.ExternalLink("other.h5", "/")
    dump = pickle.loads(pickle.dumps(tensortui.load(path)))
    assert list(dump) == list(arrays)
    arrays["complex"] = np.stack([x, 2 * x], -1)
    for name, array in arrays.items():
        np.testing.assert_array_equal(dump[name][1::2, 3:], array[1::2, 3:])
    path.write_bytes(path.read_bytes()[:-100])
    assert "truncated" in opened(path).problems[0].message


@pytest.mark.parametrize(
    ("name", "data", "module", "extra"),
    [("x.pb", b"\x10\x01", "onnx", "onnx"), ("x.h5", b"\x89HDF\r\n\x1a\n", "h5py", "hdf5")],
)
def test_without_the_extra(tmp_path, monkeypatch, name, data, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / name).write_bytes(data)
    assert f"pip install '.[{extra}]'" in opened(tmp_path / name).problems[0].message


def test_no_weight_of_a_model_is_lost_in_silence(tmp_path):
    onnx = pytest.importorskip("onnx")
    make, tensor = onnx.helper, onnx.numpy_helper.from_array
    branch = make.make_graph([], "branch", [], [], [tensor(normal(3), "inner")])
    nodes = [
        make.make_node("If", ["c"], ["y"], then_branch=branch),
        make.make_node("Constant", [], ["k"], value=tensor(normal(2))),
    ]
    sparse = make.make_sparse_tensor(tensor(normal(2), "s"), tensor(np.arange(2)), [9])
    graph = make.make_graph(nodes, "g", [], [], sparse_initializer=[sparse])
    onnx.save(make.make_model(graph), tmp_path / "m.onnx")
    dump = opened(tmp_path / "m.onnx")
    np.testing.assert_array_equal(dump["inner"], normal(3))
    assert "1 sparse initialiser" in dump.problems[0].message
    assert "1 Constant node" in dump.notes[0]


def test_hdf5_after_a_user_block_and_with_values_out_of_reach(tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "run.mat", "w", userblock_size=512) as file:
        file["x"], file["prompt"] = normal(3, 4), "text"
        file["fields"] = np.zeros(3, [("a", "f4"), ("b", "f4")])
        file["link"] = h5py.ExternalLink("other.h5", "/x")
    dump = opened(tmp_path / "run.mat")
    np.testing.assert_array_equal(dump["x"], normal(3, 4))
    assert [problem.message.partition(":")[0] for problem in dump.problems] == ["fields", "link"]
