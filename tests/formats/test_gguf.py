import pickle
import sys

import gguf
import numpy as np
import pytest
from safetensors.numpy import save_file

from tensortui.core.settings import Settings
from tensortui.formats.sides import reconciled
from tests.formats.binary_files import assert_holds, cut, messages, quantised, write_gguf
from tests.helpers import normal, opened


@pytest.mark.parametrize("alignment", [None, 256])
def test_plain_types_in_the_order_of_their_layers(tmp_path, alignment):
    arrays = {
        "token_embd.weight": normal(5, 3).astype("f2"),
        "blk.2.attn_norm.weight": normal(3),
        "blk.10.ids": np.arange(24, dtype="i4").reshape(2, 3, 4),
        "output_norm.weight": normal(3),
    }
    path = write_gguf(tmp_path / "m.gguf", dict(sorted(arrays.items())), alignment=alignment)
    assert_holds(opened(path), arrays)
    assert all(tensor.weight for tensor in opened(path).values())


@pytest.mark.parametrize(
    "name", ["q4_0", "q5_1", "q8_0", "q2_K", "q4_K", "q6_K", "iq4_nl", "mxfp4"]
)
def test_any_box_of_quantised_blocks(tmp_path, name):
    kind = gguf.GGMLQuantizationType[name.upper()]
    shape = gguf.quant_shape_to_byte_shape((6, 2048), kind)
    data = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    with np.errstate(all="ignore"):
        expected = gguf.dequantize(data, kind)
    tensor = opened(write_gguf(tmp_path / "m.gguf", {"w": (data, kind)}))["w"]
    tensor = pickle.loads(pickle.dumps(tensor))
    assert (tensor.dtype, tensor.shape) == (name, (6, 2048))
    for key in np.s_[...], np.s_[2, 31:290], np.s_[:, -1], np.s_[::2, 250:260], np.s_[1:, ::1500]:
        np.testing.assert_array_equal(tensor[key], expected[key])


def test_a_file_that_is_cut_off_keeps_its_whole_blocks(tmp_path):
    data, kind = quantised(normal(16, 32), "q8_0")
    dump = opened(cut(write_gguf(tmp_path / "m.gguf", {"w": (data, kind)}), -40))
    assert messages(dump).startswith("w: truncated: 448 of 512 values")
    np.testing.assert_array_equal(dump["w"][:14], gguf.dequantize(data, kind)[:14])
    assert np.isnan(dump["w"][14:]).all()


def test_without_the_package_the_message_gives_the_command(tmp_path, monkeypatch):
    path = write_gguf(tmp_path / "m.gguf", {"w": normal(2)})
    monkeypatch.setitem(sys.modules, "gguf", None)
    assert "pip install" in messages(opened(path))


def test_the_name_map_gives_pair_rules(tmp_path):
    rules = {
        "model.layers.0.mlp.up_proj.weight": "blk.0.ffn_up.weight",
        "model.layers.0.mlp.up_proj.bias": "blk.0.ffn_up.bias",  # skipped
        "model.layers.1.mlp.up_proj.weight": "blk.1.ffn_up.weight",  # skipped
        "model.embed_tokens.weight": "token_embd.weight",
    }
    dropped_on_purpose = ["lm_head.weight", "model.layers.0.self_attn.rotary_emb.inv_freq"]
    save_file(
        {name: normal(2) for name in [*rules, *dropped_on_purpose]}, tmp_path / "m.safetensors"
    )
    write_gguf(
        tmp_path / "m.gguf", {"blk.0.ffn_up.weight": normal(2), "token_embd.weight": normal(2)}
    )
    original, converted = opened(tmp_path / "m.safetensors"), opened(tmp_path / "m.gguf")

    assert reconciled(original, converted, Settings())[2].pairs == rules
    assert reconciled(converted, original, Settings())[2].pairs == {b: a for a, b in rules.items()}
    assert reconciled(converted, converted, Settings())[2].pairs == {}
    own = {"model.embed_tokens.weight": "other"}
    assert reconciled(original, converted, Settings(pairs=own))[2].pairs == rules | own
