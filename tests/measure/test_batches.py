"""Pairs and headers that are read in batches, against the same one by one."""

import os
from dataclasses import fields

import numpy as np
import pytest

import tensortui
from tensortui.comparison import Comparison
from tensortui.core import threads
from tensortui.core.dtypes import numpy_dtype
from tensortui.core.settings import Settings
from tensortui.formats import likes, scan
from tensortui.measure import batches, kernel, numpy_kernel, stream, sums
from tensortui.measure.measured import measure_pair
from tensortui.measure.metrics import measure
from tensortui.native import KERNEL
from tensortui.storage import listing
from tests.helpers import dump_bytes, noisy, normal, opened

needs_c = pytest.mark.skipif(KERNEL == "numpy", reason="the C kernel is not in use")


def pairs_of_every_sort():
    for number, shape in enumerate([(), (0, 3), (7,), (8, 512), (1, 5, 67), (3, 40_001)] * 2):
        ref = normal(*shape, seed=number) if shape else np.float32(2)
        yield ref, (ref * np.float32(1.001)).squeeze()
    ref = normal(9, 100)
    for dtype in "f16", "bf16", "f64", "i8", "i64":
        yield (9 * ref).astype(numpy_dtype(dtype)), noisy(9 * ref, 0.01)
    yield np.where(ref > 1, np.nan, ref), np.where(ref < -1, np.inf, ref)
    yield np.where(ref > 0, np.float32(-1e9), ref), np.where(ref > 0, np.float32(-3e4), ref)
    yield 1e200 * ref.astype(np.float64), 1.1e200 * ref.astype(np.float64)
    yield np.zeros_like(ref), ref
    yield ref, ref.T.copy()
    yield ref, np.asfortranarray(noisy(ref, 0.01))
    yield ref, noisy(ref, 0.01).astype(">f4")


@pytest.fixture
def run(tmp_path):
    for number, sides in enumerate(pairs_of_every_sort()):
        for side, values in zip(("ref", "test"), sides, strict=True):
            (tmp_path / side).mkdir(exist_ok=True)
            np.save(tmp_path / side / f"x{number}.npy", values)
    return Comparison(opened(tmp_path / "ref"), opened(tmp_path / "test"), Settings())


def bits(metrics):
    values = [getattr(metrics, field.name) for field in fields(metrics)]
    return [v.tobytes() if isinstance(v, np.ndarray) else repr(v) for v in values]


@pytest.mark.parametrize("cores", [1, 3])
def test_batches_give_the_same_bits_as_single_pairs_on_any_cores(run, monkeypatch, cores):
    monkeypatch.setattr(batches, "_PAIRS", 4)
    monkeypatch.setattr(threads, "cores", lambda: cores)
    run.measure_all()
    assert list(run.measured) == run.plan.pairs
    for pair, found in run.measured.items():
        assert bits(found.metrics) == bits(measure_pair(pair).metrics), pair.names


def test_c_reads_a_file_to_the_same_bits_as_its_array(run, monkeypatch):
    run.measure_all()
    monkeypatch.setattr(stream, "file_side", lambda *_: None)  # so Python reads
    for found in run.measured.values():
        assert bits(found.metrics) == bits(measure(found.aligned.ref, found.aligned.test))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (os.unlink, "such file"),
        (lambda path: os.truncate(path, 200), "changed after"),
        (lambda path: os.utime(path, ns=(1, 1)), "changed after"),
    ],
)
def test_a_file_that_changes_spoils_no_other_of_its_batch(run, tmp_path, spoil, cause):
    spoil(tmp_path / "test" / "x3.npy")
    run.measure_all()
    problems = {p.ref.name: found.problem for p, found in run.measured.items() if found.problem}
    assert list(problems) == ["x3"]
    assert cause in problems["x3"].message


@needs_c
@pytest.mark.parametrize("count", [0, 1, 2, 9, 1000])
@pytest.mark.parametrize("dead", [0, 0.5, 1])
def test_c_sums_rows_as_numpy_does(count, dead):
    random = np.random.default_rng(count)
    rows = random.integers(1, 6, (count, len(sums.COLUMNS))).astype(float)
    rows[random.random(count) < dead, sums.REF_SQUARES] = 0
    (found, scale), (wanted, wanted_scale) = (k.over_rows(rows, 3) for k in (kernel, numpy_kernel))
    assert found == pytest.approx(wanted, rel=1e-12)
    assert scale.tolist() == wanted_scale.tolist()


def test_files_that_are_alike_read_as_if_each_were_parsed(tmp_path, monkeypatch):
    for number in range(3):
        values = normal(4, 16, seed=number)
        for name, array in {"a": values, "b": values.T, "c": values.view("i4")}.items():
            np.save(tmp_path / f"{name}{number}.npy", array)
        for dtype in "bf16", "f8e5m2", "f8e4m3fn", "f32":  # only the stamp tells the 8-bit types
            tensortui.save(tmp_path, f"{dtype}-{number}", values.astype(numpy_dtype(dtype)))
        np.save(tmp_path / f"complex{number}.npy", values.view(np.complex64))
        (tmp_path / f"port{number}.bin").write_bytes(dump_bytes(values))
        (tmp_path / f"other{number}.bin").write_bytes(dump_bytes(values.reshape(16, 4)))
        (tmp_path / f"cut{number}.npy").write_bytes((tmp_path / "a0.npy").read_bytes()[:-4])
    stamped = (tmp_path / "f32-2.npy").read_bytes()
    (tmp_path / "f32-3.npy").write_bytes(stamped[:-3] + b"!!!")

    def described(dump):
        tensors = [
            (t.name, t.dtype, t.shape, t.strides, t.path, t.notes, np.asarray(t).tobytes())
            for t in dump.values()
        ]
        return tensors, dump.problems

    parsed, read_file = [], scan.read_file
    monkeypatch.setattr(scan, "read_file", lambda *given: parsed.append(1) or read_file(*given))
    found = described(opened(tmp_path))
    assert KERNEL == "numpy" or len(parsed) <= len(found[0]) - 10
    monkeypatch.setattr(likes.Likes, "add", lambda *_: None)
    assert found == described(opened(tmp_path))


def test_c_lists_a_folder_as_python_does(tmp_path, monkeypatch):
    for name, time in {"old": -5, "new": 10**18 + 7, "late": 2**63 + 10**9, "x\udcff": 3}.items():
        (tmp_path / name).write_bytes(bytes(len(name)))
        os.utime(tmp_path / name, ns=(0, time))
    (tmp_path / "link").symlink_to("new")
    os.mkfifo(tmp_path / "pipe")

    def listed():
        found = listing.list_files(str(tmp_path))
        return [(name, vars(file)) for name, file in found.files.items()], found.skipped

    monkeypatch.setattr(threads, "_BATCH", 2)
    found = listed()
    assert len(found[0]) == 5
    monkeypatch.setattr(listing, "stat_files", lambda paths: [None] * len(paths))
    assert found == listed()


def test_a_name_that_is_no_utf8_is_read_too(tmp_path):
    for side in "ref", "test":
        (tmp_path / side).mkdir()
        (tmp_path / side / "x\udcff.bin").write_bytes(dump_bytes(normal(8, 64)))
    assert tensortui.compare(tmp_path / "ref", tmp_path / "test").pairs[0].verdict == "equal"
