import json

import numpy as np
import pytest
from safetensors.numpy import save_file

import tensortui
from tests.helpers import normal, opened

WEIGHTS = {f"blk.{n}.ffn_up.weight": normal(4, 32, seed=n) for n in range(3)}


@pytest.fixture
def shards(tmp_path):
    gguf = pytest.importorskip("gguf")
    writer = gguf.GGUFWriter(tmp_path / "m.gguf", "llama", split_max_tensors=1)
    for name, array in WEIGHTS.items():
        writer.add_tensor(name, array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return sorted(tmp_path.glob("m-*"))


def test_the_first_gguf_shard_is_the_set_and_a_later_one_is_itself(shards, tmp_path):
    assert list(tensortui.load(shards[0])) == list(tensortui.load(tmp_path)) == list(WEIGHTS)
    assert list(tensortui.load(shards[1])) == ["blk.1.ffn_up.weight"]
    original = {f"model.layers.{n}.mlp.up_proj.weight": w for n, w in enumerate(WEIGHTS.values())}
    assert [pair.verdict for pair in tensortui.compare(original, shards[0]).pairs] == ["equal"] * 3


def test_a_lost_or_renamed_gguf_shard_is_a_problem(shards, tmp_path):
    shards[2].unlink()
    for path in shards[0], tmp_path:
        assert shards[2].name in str(opened(path).problems[0])
    assert "first of 3 shards" in opened(shards[0].rename(tmp_path / "m.gguf")).problems[0].message


def test_an_index_names_the_shards(tmp_path):
    files = {name: f"part_{n}.safetensors" for n, name in enumerate(WEIGHTS)}
    for name, file in files.items():
        save_file({name: WEIGHTS[name]}, tmp_path / file)
    index = tmp_path / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": files}))
    save_file({"stale.weight": normal(2)}, tmp_path / "old.safetensors")
    assert list(tensortui.load(index)) == list(WEIGHTS)
    assert set(tensortui.load(tmp_path)) == {*WEIGHTS, "old/stale.weight"}
    (tmp_path / "part_1.safetensors").unlink()
    for path in index, tmp_path:
        assert "part_1.safetensors" in str(opened(path).problems[0])


def test_numbered_dumps_are_no_shards(tmp_path):
    for step in 1, 2:
        np.savez(tmp_path / f"step-0000{step}-of-00009.npz", x=normal(2))
    assert list(tensortui.load(tmp_path)) == ["step-00001-of-00009/x", "step-00002-of-00009/x"]
