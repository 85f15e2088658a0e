import struct

import numpy as np
import pytest

from tensortui.core.errors import UsageError
from tensortui.core.settings import Settings
from tensortui.formats.sides import reconciled
from tests.formats.binary_files import assert_holds, cut, messages
from tests.helpers import dump_bytes, normal, opened

VALUES = normal(2, 3, 50)
NE = struct.pack("<4q", 50, 3, 2, 1)
HEADERS = [
    (NE, "f4"),
    (struct.pack("<i", 0) + NE, "f4"),
    (struct.pack("<i", 1) + NE, "f2"),
    (struct.pack("<i", 26) + NE, "i4"),
    (struct.pack("<i3q", 3, 2, 3, 50), "f4"),
    (struct.pack("<4q", 3, 2, 3, 50), "f4"),
    (struct.pack("<2I", 0, 3) + NE + struct.pack("<5Q", 4, 200, 600, 1200, 1200), "f4"),
    (struct.pack("<6i", 3, 5, 0, 50, 3, 2) + b"embed", "f4"),
    (b"TDMP" + NE, "f4"),
    (b"GGMLDUMP" + NE, "f4"),
    (b"TDMP" + struct.pack("<i", 1) + NE, "f2"),
    (b"GGMLDUMP" + struct.pack("<i", 0) + NE, "f4"),
]


def written(path, data):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data)
    return path


@pytest.mark.parametrize(("header", "dtype"), HEADERS, ids=range(len(HEADERS)))
def test_other_headers_whole_and_cut_off(tmp_path, header, dtype):
    array = (100 * VALUES).astype(dtype)
    path = written(tmp_path / "x.bin", header + array.tobytes())
    np.testing.assert_array_equal(np.squeeze(opened(path)["x"]), array, strict=True)
    assert messages(opened(cut(path, -array.itemsize * 30))).startswith("truncated: 270 of 300")


def test_an_ambiguous_file_names_its_candidates(tmp_path):
    path = written(tmp_path / "x.bin", struct.pack("<i4q", 1, 14, 1, 1, 1) + bytes(28))
    found = messages(opened(path))
    assert "ambiguous: it may be 14 f32 (int32 rank, int32 extents) or 1x1x1x14 f16" in found


@pytest.mark.parametrize(
    "array", [VALUES, np.zeros(8, "f4"), np.full(200, 0.1, "f4"), np.array([1, 0] * 9, "f4")]
)
def test_flat_f32_is_a_marked_guess(tmp_path, array):
    dump = opened(written(tmp_path / "x.bin", array.tobytes()))
    assert_holds(dump, {"x": array.ravel()})
    assert "guess" in dump["x"].notes[0]


def test_the_logits_and_tokens_of_llama_cpp(tmp_path):
    arrays = {"llamacpp-m": normal(9), "llamacpp-m-tokens": np.array([1, 259, 7], "i4")}
    for name, array in arrays.items():
        array.tofile(tmp_path / f"{name}.bin")
    (tmp_path / "order.txt").write_text("\n".join(arrays))
    dump = opened(tmp_path)
    assert_holds(dump, arrays)
    assert not any("guess" in tensor.notes[0] for tensor in dump.values())


@pytest.mark.parametrize(
    ("raw", "array"),
    [
        ("f16:2x3x50", VALUES.astype("f2")),
        (" Float64 : [-1, 50] ", VALUES.astype("f8").reshape(6, 50)),
        ("i32", np.array([1, 259, 7], "i4")),  # starts like a dump that is cut off
        ("u8", np.array([1, 2, 3], "u1")),
        ("fp32:2", np.array([0, 1.5], "f4")),  # is also a whole dump of rank 0
    ],
)
@pytest.mark.parametrize("name", ["x.bin", "x.out"])
def test_raw(tmp_path, raw, array, name):
    assert_holds(opened(written(tmp_path / name, array.tobytes()), raw=raw), {"x": array})


@pytest.mark.parametrize("raw", ["", "f33", "f32:", "f32:2xx3", "f32:0", "f32:-1x-1", "f32:-2"])
def test_bad_raw_text(tmp_path, raw):
    with pytest.raises(UsageError, match="--raw"):
        opened(tmp_path, raw=raw)


@pytest.mark.parametrize(
    ("data", "raw", "cause"),
    [
        (VALUES.tobytes(), "f32:400", "truncated: it has 1,200 bytes"),
        (VALUES.tobytes(), "f32:200", "too long"),
        (VALUES.tobytes()[:-1], None, "truncated"),
        (dump_bytes(VALUES)[:-8], "f32", "truncated: 298 of 300"),
        (dump_bytes(VALUES) + bytes(4), None, "too long: 4 bytes follow"),
        (b"", "f32", "truncated"),
    ],
    ids=range(6),
)
def test_a_size_that_does_not_fit(tmp_path, data, raw, cause):
    assert messages(opened(written(tmp_path / "x.bin", data), raw=raw)).startswith(cause)


def test_a_dump_without_an_extension_can_be_truncated(tmp_path):
    assert "truncated" in messages(opened(written(tmp_path / "63", dump_bytes(VALUES)[:-8])))


@pytest.mark.parametrize("raw", [None, "f32"])
def test_other_files_stay_skipped(tmp_path, raw):
    written(tmp_path / "out.wav", b"RIFF" + VALUES.tobytes())
    written(tmp_path / "README", "A naïve note\n".encode())
    dump = opened(tmp_path, raw=raw)
    assert (len(dump), len(dump.skipped), dump.problems) == (0, 2, ())


def beside(tmp_path, ref, data, name="x", raw=None):
    (tmp_path / "ref").mkdir()
    np.save(tmp_path / "ref" / "x.npy", ref)
    test = written(tmp_path / "test" / f"{name}.bin", data).parent
    return reconciled(opened(tmp_path / "ref"), opened(test, raw=raw), Settings())[1]


@pytest.mark.parametrize(
    ("ref_type", "array", "name", "raw"),
    [
        ("f2", VALUES.astype("f2"), "x", None),
        ("f2", VALUES.astype("f2"), "another name", None),
        ("f2", VALUES, "x", None),
        ("f4", VALUES.astype("f2"), "x", "f16"),
        ("i8", np.array([[1, 259, 7, 9, 4]]), "x", None),
        ("f4", np.array([[1, 259, 7]], "i4"), "x", None),
    ],
)
def test_the_other_side_gives_type_and_shape(tmp_path, ref_type, array, name, raw):
    dump = beside(tmp_path, array.astype(ref_type), array.tobytes(), name, raw)
    assert_holds(dump, {name: array})
    assert "other side" in dump[name].notes[0]


def test_a_dump_cut_to_the_size_of_its_values_is_still_truncated(tmp_path):
    assert "truncated" in messages(beside(tmp_path, VALUES, dump_bytes(VALUES)[: VALUES.nbytes]))


def test_half_the_size_gets_a_hint(tmp_path):
    assert "--raw f16" in beside(tmp_path, VALUES, VALUES.astype("f2").tobytes()).notes[0]
