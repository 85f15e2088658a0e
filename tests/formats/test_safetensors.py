import json
import struct

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from tests.formats.binary_files import assert_holds, cut, messages
from tests.helpers import normal, opened, write_run

MODEL = {
    "model.embed_tokens.weight": normal(6, 4),
    "model.layers.2.mlp.up_proj.weight": normal(4, 4, seed=1),
    "model.layers.10.mlp.up_proj.weight": normal(4, 4, seed=2),
    "lm_head.weight": normal(6, 4, seed=3),
}


def write_shards(folder):
    for number, names in enumerate([list(MODEL)[::2], list(MODEL)[1::2]], 1):
        shard = {name: MODEL[name] for name in names}
        save_file(shard, folder / f"model-{number:05}-of-00002.safetensors")
    (folder / "config.json").write_text("{}")


def test_every_type(tmp_path):
    kinds = ["?", "u1", "i1", "i2", "u4", "i8", "f2", "f4", "f8", ml_dtypes.bfloat16]
    arrays = {f"x{i}": np.arange(6).reshape(2, 3).astype(kind) for i, kind in enumerate(kinds)}
    arrays |= {"x10": np.array(2.5), "x11": np.zeros((0, 3))}
    save_file(arrays, tmp_path / "x.safetensors", metadata={"format": "np"})
    dump = opened(tmp_path / "x.safetensors")
    assert_holds(dump, arrays)
    assert not any(tensor.weight for tensor in dump.values())


def test_types_that_only_pytorch_writes(tmp_path):
    torch = pytest.importorskip("torch", reason="needs PyTorch")
    from safetensors.torch import save_file

    kinds = {"f8e4m3fn": torch.float8_e4m3fn, "f8e5m2": torch.float8_e5m2}
    tensors = {name: torch.tensor([1.5, -2]).to(kind) for name, kind in kinds.items()}
    save_file(tensors, tmp_path / "x.safetensors")
    dump = opened(tmp_path / "x.safetensors")
    assert {t.dtype: t[:].tolist() for t in dump.values()} == {name: [1.5, -2] for name in kinds}


def test_shards_are_one_checkpoint_in_the_order_of_its_layers(tmp_path):
    write_shards(tmp_path)
    dump = opened(tmp_path)
    assert_holds(dump, MODEL)
    assert all(tensor.weight for tensor in dump.values())


def test_a_missing_shard_is_a_problem(tmp_path):
    write_shards(tmp_path)
    (tmp_path / "model-00001-of-00002.safetensors").unlink()
    assert "only 1 of the 2 shards" in messages(opened(tmp_path))


def test_only_the_model_of_a_folder_goes_without_a_prefix(tmp_path):
    save_file(MODEL, tmp_path / "model.safetensors")
    save_file(MODEL, tmp_path / "adapter.safetensors")
    assert set(opened(tmp_path)) == {*MODEL, *(f"adapter/{name}" for name in MODEL)}
    write_run(tmp_path, {"x": [1]})
    assert "model/lm_head.weight" in opened(tmp_path)


def test_a_file_that_is_cut_off_keeps_its_values(tmp_path):
    save_file({"a": normal(4), "b": normal(4)}, tmp_path / "x.safetensors")
    dump = opened(cut(tmp_path / "x.safetensors", -6))
    assert messages(dump).startswith("b: truncated: 2 of 4 values")
    np.testing.assert_array_equal(dump["b"], [*normal(4)[:2], np.nan, np.nan])


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"dtype": "F32", "shape": [2**40, 2**40], "data_offsets": [0, 4]}, "2^60"),
        ({"dtype": "F32", "shape": [1] * 99, "data_offsets": [0, 4]}, "limit of 32"),
        ({"dtype": "F32", "shape": [2], "data_offsets": [0, 4]}, "4 bytes are not 2 f32"),
        ({"dtype": "F32", "shape": [1], "data_offsets": [-4, 0]}, "damaged"),
        ({"dtype": "F6_E2M3", "shape": [8], "data_offsets": [0, 4]}, "F6_E2M3 are not supported"),
        (None, "lacks a dtype"),
    ],
)
def test_entries_that_make_no_sense(tmp_path, entry, cause):
    header = json.dumps({"x": entry}).encode()
    (tmp_path / "x.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + bytes(4))
    assert cause in messages(opened(tmp_path))


def test_a_git_lfs_pointer_is_named(tmp_path):
    (tmp_path / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in messages(opened(tmp_path))
