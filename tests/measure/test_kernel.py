"""The C kernel against the NumPy one, and the ways of running a pass against each other."""

import os
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensortui.core import threads
from tensortui.core.arrays import from_array
from tensortui.core.boxes import whole
from tensortui.core.dtypes import numpy_dtype, widen
from tensortui.core.errors import ReadError
from tensortui.core.progress import Cancelled, Progress
from tensortui.core.views import transpose
from tensortui.measure import kernel, numpy_kernel, stream, sums
from tensortui.measure.blocks import paired_blocks
from tensortui.measure.metrics import measure
from tensortui.native import BUILDS, KERNEL
from tensortui.storage.files import LocalFile
from tests.helpers import ROOT, SAMPLE_DUMPS, noisy, normal, opened, write_run

needs_c = pytest.mark.skipif(KERNEL == "numpy", reason="the C kernel is not in use")
builds = pytest.mark.parametrize("build", BUILDS)
TYPES = st.sampled_from(["f32", "f32", "f64", "f16", "bf16", "i8", "u16", "bool", "f8e5m2"])
SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1e38, -3.4e38, 1e-45, 1e-39, 6e-8, 2.0**23 - 0.5]
WITHOUT_EXTENSION = "sys.modules['tensortui.native._extension'] = None"


def unaligned(values, dtype, shift):
    with np.errstate(all="ignore"):
        data = values.astype(numpy_dtype(dtype)).tobytes()
    return np.frombuffer(bytes(shift) + data, numpy_dtype(dtype), offset=shift)


def assert_kernels_agree(build, ref, test, start=0, row_length=64, known=None):
    count = (start % row_length + len(ref) - 1) // row_length + 1
    rows, wanted_rows = np.zeros((2, count, len(sums.COLUMNS)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernel, "KERNEL", build)
        patch.setattr(kernel, "numpy_kernel", None)  # no falling back
        found = kernel.add_block(ref, test, known, start, row_length, rows)
    wanted = numpy_kernel.add_block(ref, test, known, start, row_length, wanted_rows)

    rounded = {"ref_sum": 0, "abs_diff": 0}
    assert found._replace(**rounded) == wanted._replace(**rounded)
    assert found.abs_diff == pytest.approx(wanted.abs_diff, rel=1e-9, abs=0)
    # Sums with signs cancel, so their error is relative to their terms.
    norms = np.sqrt(wanted_rows[:, [sums.REF_SQUARES, sums.TEST_SQUARES]])
    assert abs(found.ref_sum - wanted.ref_sum) <= 1e-9 * norms[:, 0].sum()
    sizes = wanted_rows.copy()
    sizes[:, sums.PRODUCTS] = norms.prod(1)
    assert (np.abs(rows - wanted_rows) <= 1e-9 * sizes).all()


@needs_c
@builds
@settings(max_examples=300)
@given(
    seed=st.integers(0, 2**32),
    size=st.integers(1, 40) | st.integers(2040, 2056) | st.integers(1, 9000),
    types=st.tuples(TYPES, TYPES),
    scale=st.sampled_from([1, 1, 100, 1e-6, 1e-41, 1e37]),
    special=st.sampled_from([0, 0, 0.0005, 0.1, 1]),
    start=st.integers(0, 5000) | st.integers(2**31, 2**60),
    row_length=st.sampled_from([1, 7, 64, 1000, 2048, 4099, 2**40]),
)
def test_c_gives_what_numpy_gives(build, seed, size, types, scale, special, start, row_length):
    random = np.random.default_rng(seed)
    ref = scale * random.standard_normal(size)
    test = ref + scale * random.choice([0, 1e-6, 1]) * random.standard_normal(size)
    if random.random() < 0.2:
        ref, test = ref.round(), test.round()
    for sides in [ref], [test], [ref, test]:
        places = random.random(size) < special / 3
        values = random.choice(SPECIAL, places.sum())
        for side in sides:
            side[places] = values
    ref = unaligned(ref, types[0], random.integers(4))
    test = unaligned(test, types[1], random.integers(4))
    assert_kernels_agree(build, ref, test, start, row_length)
    run = random.choice([1, 5, 3000])
    known = (random.random(size // run + 1) < 0.6).repeat(run)[:size]
    assert_kernels_agree(build, ref, test, start, row_length, known)


@needs_c
@builds
@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_every_16_bit_value_is_decoded(build, dtype):
    every = np.arange(1 << 16, dtype=np.uint16).view(numpy_dtype(dtype))
    assert_kernels_agree(build, every, np.ones(len(every), np.float32), row_length=1)
    assert_kernels_agree(build, every, unaligned(widen(every), "f32", 0))


@needs_c
@builds
@pytest.mark.parametrize("fill", [np.nan, np.inf, 3.0])
@pytest.mark.parametrize("odd", [0.5, 2.0**23 - 0.5, 2.0**24 + 2, np.nan])
def test_one_odd_element_is_seen_anywhere(build, fill, odd):
    for at in 0, 7, 8, 2047, 2048, 4100:
        ref = np.full(4101, fill, np.float32)
        test = ref.copy()
        ref[at], test[at] = 1, odd
        assert_kernels_agree(build, ref, test, row_length=5000)


@needs_c
@pytest.mark.parametrize(
    ("size", "start", "row_length"), [(8, 0, 9), (9, 1, 9), (9, -1, 9), (9, 0, 0)]
)
def test_c_refuses_to_leave_its_buffers(size, start, row_length):
    ref, test = np.zeros(9, np.float32), np.zeros(size, np.float32)
    with pytest.raises(ValueError, match="do not fit"):
        kernel.add_block(ref, test, None, start, row_length, np.zeros((1, len(sums.COLUMNS))))


def test_runs_are_read_in_order_and_a_short_one_is_an_error(tmp_path):
    path = tmp_path / "x"
    path.write_bytes(b"0123456789")
    file, out = LocalFile(str(path), path.stat()), bytearray(6)
    file.read_runs([8, 0, 3], memoryview(out))
    assert out == b"890134"
    with pytest.raises(ReadError, match="ends before byte 10"):
        file.read_runs([0, 9, 3], memoryview(out))


@pytest.mark.parametrize("dtype", ["f32", "bf16", "i8", "f64"])
@pytest.mark.parametrize("shape", [(1031, 515), (1, 17, 1, 2000), (9000, 15), (20, 30, 40)])
def test_a_transposed_side_comes_in_row_major_blocks(dtype, shape):
    values = unaligned(30 * normal(*shape), dtype, 1).reshape(shape)
    for turned in values.T, values[::-1].T, values[..., ::2].T:
        source = from_array("x", turned).source
        found = [part.values for _, part, _ in paired_blocks(source, source, whole(turned.shape))]
        assert b"".join(part.tobytes() for part in found) == turned.tobytes()


@pytest.fixture
def many_tasks(monkeypatch):
    monkeypatch.setattr(stream, "TASK", 5000)
    monkeypatch.setattr(threads, "cores", lambda: 3)


def elsewhere(task, boxes):
    """As on a cluster: everything is pickled, and the last task runs first."""
    results = [pickle.dumps(pickle.loads(pickle.dumps(task))(box)) for box in list(boxes)[::-1]]
    return map(pickle.loads, results[::-1])


@pytest.mark.parametrize("turned", [False, True])
def test_every_executor_gives_the_same_bits(tmp_path, many_tasks, turned):
    values = normal(3, 100_003)
    other = noisy(values, 1e-3)
    dump = opened(write_run(tmp_path, {"ref": values, "test": other.T if turned else other}))
    ref, test = dump["ref"], transpose(dump["test"], (1, 0) if turned else (0, 1))
    here, *others = (measure(ref, test, executor=way) for way in (map, None, elsewhere))
    for found in others:
        assert (found.totals, found.error, found.cosine) == (here.totals, here.error, here.cosine)
        assert found.row_scale.tobytes() == here.row_scale.tobytes()


def test_a_small_pair_starts_no_thread(monkeypatch):
    monkeypatch.setattr(threads, "Thread", None)
    tensor = from_array("x", np.ones(1 << 20, np.float32))
    assert measure(tensor, tensor).compared == tensor.size


def test_threads_run_side_by_side_and_look_only_a_little_ahead(many_tasks):
    meeting, items = threading.Barrier(3, timeout=20), iter(range(1000))

    def task(item):
        if item < 3:
            meeting.wait()
        return item

    results = threads.in_threads(task, items)
    assert [next(results) for _ in range(4)] == [0, 1, 2, 3]
    assert next(items) <= 10


def test_a_tasks_error_is_raised_in_its_place(many_tasks):
    results = threads.in_threads(lambda item: 6 // item, [1, 2, 0, 3])
    assert (next(results), next(results)) == (6, 3)
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_cancelling_ends_the_threads(many_tasks):
    class Cancelling(Progress):
        def advance(self, amount):
            self.started = set(threading.enumerate()) - before
            raise Cancelled

    endless = from_array("x", np.broadcast_to(np.float32(1), (1 << 40,)))
    before, progress = set(threading.enumerate()), Cancelling()
    with pytest.raises(Cancelled):
        measure(endless, endless, progress)
    assert len(progress.started) == 3
    for thread in progress.started:
        thread.join(20)
        assert not thread.is_alive()


def python(code, **environment):
    command, environment = [sys.executable, "-c", code], os.environ | environment
    run = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, timeout=60)
    assert run.returncode == 0, run.stderr
    return run.stdout.decode()


def test_a_stalled_task_does_not_hold_up_exit():
    code = """
import time
from tensortui.core import threads
threads.cores = lambda: 2
print(next(threads.in_threads(time.sleep, [0.01, 1000, 1000])))
"""
    assert python(code) == "None\n"


def after_main(*arguments, before="", **environment):
    """What the command prints, then the modules that it imported."""
    code = f"""
import contextlib, sys
{before}
from tensortui.cli.main import main
with contextlib.suppress(SystemExit):
    main({list(map(str, arguments))})
print(*sys.modules)
"""
    *lines, modules = python(code, **environment).splitlines()
    return "\n".join(lines), set(modules.split())


def test_help_imports_neither_numpy_nor_textual():
    text, modules = after_main("--help")
    assert "compare" in text
    assert not modules & {"numpy", "textual"}


def test_compare_needs_neither_textual_nor_the_extension():
    sides = SAMPLE_DUMPS / "ref", SAMPLE_DUMPS / "ggml"
    text, modules = after_main("compare", *sides, before=WITHOUT_EXTENSION)
    assert "ffn_out-1" in text.splitlines()[0]
    assert "numpy" in modules
    assert "textual" not in modules


def test_version_names_the_kernel():
    assert "kernel: NumPy" in after_main("--version", TENSORTUI_KERNEL="numpy")[0]
    assert "kernel: NumPy" in after_main("--version", before=WITHOUT_EXTENSION)[0]
    if KERNEL != "numpy":
        assert "kernel: C, portable" in after_main("--version", TENSORTUI_KERNEL="portable")[0]
