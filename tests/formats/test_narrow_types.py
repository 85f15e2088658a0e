"""Types that NumPy lacks: fp8, FP4 and complex32."""

import ml_dtypes
import numpy as np
import pytest

import tensortui
from tests.helpers import opened

FP4 = [0, 0.5, 1, 1.5, 2, 3, 4, 6]  # by code; the next eight are negative


@pytest.mark.parametrize(
    ("kind", "raw", "label"),
    [
        ("float8_e4m3fn", None, "f8e4m3fn"),
        ("float8_e5m2", None, "f8e5m2"),
        ("float8_e4m3fnuz", "f8e4m3fnuz", "f8e4m3fnuz"),
        ("float4_e2m1fn", "f4e2m1fn", "f4e2m1fn"),
    ],
)
def test_what_numpy_saves_without_a_type(tmp_path, kind, raw, label):
    values = np.array([0.5, -3, 6]).astype(getattr(ml_dtypes, kind))
    np.save(tmp_path / "x.npy", values)
    np.savez(tmp_path / "y.npz", x=values, prompt="Hello")
    dump = opened(tmp_path, raw=raw)
    assert (len(dump), dump.problems) == (2, ())
    for tensor in dump.values():
        assert (tensor.dtype, np.asarray(tensor, float).tolist()) == (label, [0.5, -3, 6])


def test_packed_fp4_and_complex32_from_pytorch(tmp_path):
    torch = pytest.importorskip("torch")
    from safetensors.torch import save_file

    codes = torch.tensor([[0x10, 0x32, 0x54], [0x76, 0x98, 0xFE]], dtype=torch.uint8)
    packed = codes.view(torch.float4_e2m1fn_x2)
    expected = np.array([FP4[:6], [4, 6, -0.0, -0.5, -4, -6]])
    pairs = torch.tensor([[1, -2], [0.5, 3]], dtype=torch.float16)
    saved = {"w": packed, "part": packed[:, 1:], "z": torch.view_as_complex(pairs)}
    torch.save(saved, tmp_path / "a.pt")
    save_file({"w": packed}, tmp_path / "b.safetensors")
    for name, value in saved.items():
        tensortui.save(tmp_path / "c", name, value)
    dump = opened(tmp_path)
    assert not dump.problems
    for name in "a/w", "b/w", "c/w":
        assert dump[name].dtype == ("f16" if name == "c/w" else "f4e2m1fn")
        assert np.array_equal(dump[name][:, 1:4].astype(float), expected[:, 1:4])
    for folder in "ac":
        assert np.array_equal(np.asarray(dump[f"{folder}/part"], float), expected[:, 2:])
        assert np.array_equal(dump[f"{folder}/z"], pairs.numpy())
    tensortui.assert_close(packed, expected)
