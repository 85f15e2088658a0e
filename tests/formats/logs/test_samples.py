"""What the real producers printed, as it is and as it arrives."""

import json
import re

import numpy as np
import pytest

from tensortui.core.boxes import whole
from tensortui.core.names import base_name
from tensortui.core.views import squeezed
from tensortui.formats.logs import text
from tests.formats.logs.reading import LOGS, listed, summarised, tensors

ALL = sorted(path.stem for path in LOGS.glob("*.log"))
CLEAN = [name for name in ALL if "mixed" not in name]
NO_RAW_BYTES = [name for name in CLEAN if "_i8" not in name]
FOREIGN = b"config: threads = 4, shape = [1, 8, 64]\nstep 2 took 12.5\nids [3]\nloading ...\n"


def sample(name):
    return (LOGS / f"{name}.log").read_bytes()


@pytest.mark.parametrize("name", sorted(path.stem for path in LOGS.glob("*.json")))
def test_every_value_is_read_as_printed(name):
    expected = json.loads((LOGS / f"{name}.json").read_text())
    for tensor, want in zip(tensors(sample(name)), expected, strict=True):
        assert (None if tensor.nameless else base_name(tensor.name)) == want["name"]
        assert squeezed(tensor.shape) == squeezed(want["shape"])
        values = want["values"] or [None] * tensor.size
        assert listed(tensor) == values
        assert tensor.source.complete == (None not in values)


@pytest.mark.parametrize("name", CLEAN)
@pytest.mark.parametrize(
    "prefix",
    [
        b"[rank0]: ",
        b"[1,0]<stdout>:",
        b"0.03.099.078 D ",
        b"[   12.345678] ",
        b"[0] ",
        b"I/native  ( 4120): ",
        b"03-14 09:26:53.100  4120  4120 I native  : ",
    ],
)
def test_a_prefix_changes_nothing(name, prefix):
    prefixed = re.sub(rb"(?m)^(?!\Z)", prefix, sample(name))
    assert summarised(prefixed) == summarised(sample(name))


@pytest.mark.parametrize("name", NO_RAW_BYTES)
@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        (rb"\n", b"\r\n"),
        (rb"\n", b"\r"),
        (rb"\n", b"\n\n"),
        (rb"\n", b"  \n"),
        (rb" +\n", b"\n"),
        (rb"(?m)^ +", b""),
        (rb" ", b"\xc2\xa0"),
        (rb"\A", b"\xef\xbb\xbf"),
        (rb"\n", b"\n" + FOREIGN + b"\xff\xfe 37%\r 100%\n"),
        (rb"[a-z]+|\d+", b"\x1b[1;31m\\g<0>\x1b[m\x1b[K"),
    ],
)
def test_line_ends_colours_and_foreign_lines_change_nothing(name, pattern, replacement):
    assert summarised(re.sub(pattern, replacement, sample(name))) == summarised(sample(name))


@pytest.mark.parametrize("name", ALL)
def test_chunk_boundaries_change_nothing(name, monkeypatch):
    expected = summarised(sample(name))
    for size in (90, 170, 400):
        monkeypatch.setattr(text, "CHUNK_BYTES", size)
        monkeypatch.setattr(text, "LINE_BYTES", 700)
        assert summarised(sample(name)) == expected


def test_one_log_may_mix_all_families():
    names = ["ggml_bin_stderr", "mlir_llvm16_f32", "paddle_strided", "cutlass_frag"]
    names += ["ggml_op_pipe_execute", "ggml_eval_python_edge", "cute_print_tensor", "iree_results"]
    found = tensors(b"".join(map(sample, names)))
    separate = [tensor for name in names for tensor in tensors(sample(name))]
    assert [(t.shape, t.dtype) for t in found] == [(t.shape, t.dtype) for t in separate]
    assert [t.line for t in found] == sorted({t.line for t in found})


def assert_nothing_is_wrong(damaged, intact):
    """Less may be known, but what is known is true."""
    truth = {(t.line, base_name(t.name)): t for t in intact}
    for tensor in damaged:
        original = truth.get((tensor.line, base_name(tensor.name)))
        if original is None or tensor.ndim != original.ndim or not tensor.size:
            continue
        got = tensor.read(whole(tensor.shape))
        known = np.nonzero(np.atleast_1d(got.known_mask()))
        wanted = np.atleast_1d(original.read(whole(original.shape)).filled())
        np.testing.assert_array_equal(np.atleast_1d(got.values)[known], wanted[known])


@pytest.mark.parametrize("name", ALL)
def test_a_cut_anywhere_only_loses_values(name):
    data = sample(name)
    intact = tensors(data)
    for end in range(0, len(data), len(data) // 40 | 1):
        assert_nothing_is_wrong(tensors(data[:end]), intact)


@pytest.mark.parametrize(
    "name",
    [
        "mlir_llvm16_f32",
        "mlir_old_size1",
        "paddle_strided",
        "cutlass_array",
        "cutlass_warp_accum",
        "ggml_eval_python_edge",
        "cute_print_tensor",
    ],
)
def test_a_lost_or_broken_row_never_shifts_the_others(name):
    lines = (2 * sample(name)).split(b"\n")  # at the very end, a lost row looks like a cut
    intact = tensors(2 * sample(name))
    for at, line in enumerate(lines[: len(lines) // 2]):
        for damaged in (b"", line[: len(line) // 2] + b"warning: slow"):
            data = b"\n".join([*lines[:at], damaged, *lines[at + 1 :]])
            assert_nothing_is_wrong(tensors(data), intact)
