import io
import pickle
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tensortui.storage.files import LocalFile
from tests.formats.binary_files import assert_holds, cut, messages
from tests.helpers import normal, opened, write_run

ARRAYS = {
    "z": normal(30, 40),
    "a/ids": np.arange(5),
    "fortran": np.asfortranarray(normal(20, 30)),
    "empty": np.zeros((0, 2), "f2"),
    "last": normal(500),
}
savers = pytest.mark.parametrize("save", [np.savez, np.savez_compressed])


@savers
def test_members_keep_their_order_and_survive_pickling(tmp_path, save):
    save(tmp_path / "x.npz", **ARRAYS)
    dump = opened(tmp_path / "x.npz")
    assert_holds(pickle.loads(pickle.dumps(dump)), ARRAYS)
    assert not any(tensor.weight for tensor in dump.values())


def test_a_container_among_dumps_is_named_by_its_stem(tmp_path):
    np.savez(write_run(tmp_path, {"x": [1]}) / "extra.npz", x=[2])
    assert list(opened(tmp_path)) == ["x", "extra/x"]


@savers
def test_an_archive_that_is_cut_off_keeps_its_first_members(tmp_path, save):
    save(tmp_path / "x.npz", **ARRAYS)
    dump = opened(cut(tmp_path / "x.npz", -1000))
    assert "last: truncated" in messages(dump)
    np.testing.assert_array_equal(dump["fortran"], ARRAYS["fortran"])


def test_one_bad_member_spoils_no_other(tmp_path):
    np.savez(tmp_path / "x.npz", config=np.array({}, object), x=[1.0])
    dump = opened(tmp_path / "x.npz")
    assert list(dump) == ["x"]
    assert messages(dump).startswith("config: holds pickled")


def test_other_archives_are_skipped(tmp_path):
    with zipfile.ZipFile(tmp_path / "notes.zip", "w") as archive:
        archive.writestr("notes.txt", "hello")
    dump = opened(tmp_path)
    assert (len(dump.skipped), dump.problems) == (1, ())


@pytest.fixture(scope="module")
def deflated(tmp_path_factory):
    path = tmp_path_factory.mktemp("npz") / "x.npz"
    array = np.random.default_rng(0).integers(0, 256, (48, 1 << 17), np.uint8)
    np.savez_compressed(path, x=array)
    return path, array


def test_scans_and_jumps_do_not_inflate_from_the_start(deflated, monkeypatch):
    path, array = deflated
    tensor, sizes, read_runs = opened(path)["x"], [], LocalFile.read_runs

    def counting(self, offsets, out):
        sizes.append(len(out))
        read_runs(self, offsets, out)

    monkeypatch.setattr(LocalFile, "read_runs", counting)
    for row in range(len(array)):
        np.testing.assert_array_equal(tensor[row], array[row])
    assert sum(sizes) < 2 * array.nbytes
    sizes.clear()
    assert tensor[40, 7] == array[40, 7]
    assert sum(sizes) < array.nbytes / 4


def test_threads_share_a_deflated_member(deflated):
    path, array = deflated
    tensor, rows = opened(path)["x"], np.random.default_rng(1).permutation(48).tolist()
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(tensor.__getitem__, rows)), array[rows])


def test_a_compression_bomb_takes_little_memory(tmp_path):
    header = io.BytesIO()
    fields = {"descr": "|u1", "fortran_order": False, "shape": (128 << 20,)}
    np.lib.format.write_array_header_1_0(header, fields)
    archive = zipfile.ZipFile(tmp_path / "x.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open("x.npy", "w") as member:
        member.writelines([header.getvalue(), *[bytes(1 << 20)] * 128])
    tracemalloc.start()
    last = opened(tmp_path / "x.npz")["x"][-1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert last == 0
    assert peak < 32 << 20
