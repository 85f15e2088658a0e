"""Triton, stable-diffusion.cpp, ggml's Vulkan check and ONNX Runtime, from their format strings."""

import random

import numpy as np
import pytest

import tensortui
from tensortui.core.errors import ReadError
from tests.formats.logs.reading import contents, listed, tensors


def triton(label, array, pid=0):
    line = "pid ({}, 0, 0) idx ({:2}, {:2}) {}: {:f}\n"
    return [line.format(pid, *index, label, value) for index, value in np.ndenumerate(array)]


def test_triton_by_program_and_by_turn():
    x = np.arange(24.0).reshape(2, 12) - 5
    first = triton("x", x) * 2 + triton("x", x + 1, pid=1)
    random.Random(0).shuffle(first)
    rest = "pid (0, 0, 0) idx () two: (operand 1) 0x1.8p+1\npid (0, 0, 0) hello\n"
    found = tensors("".join(first + triton("x", 2 * x)) + rest)
    assert [t.name for t in found] == ["x", "x__2", "x__3", "two.1"]
    for tensor, wanted in zip(found, [x, 2 * x, x + 1, 3.0], strict=True):
        np.testing.assert_array_equal(tensor, wanted, strict=True)


def test_sdcpp_prints_the_ends_of_each_axis():
    lines = [f"  [0, 0, 0, {i}] = {i:f}\n" for i in (0, 1, 2, 5, 6, 7)]
    [tensor] = tensors("".join(["x t (f16): shape(8, 1, 1, 1)\n", *lines]))
    assert (tensor.name, tensor.dtype, tensor.shape) == ("x t", "f16", (1, 1, 1, 8))
    assert listed(tensor) == [0, 1, 2, None, None, 5, 6, 7]
    assert "breaks off" in contents("".join([" (f32): shape(8, 1, 1, 1)\n", *lines[:4]])).broke_off


def vulkan(result, correct, i2, i1, i0):
    extents = " ".join(f"ne{n}={e} nb{n}=4" for n, e in enumerate((*result.shape[::-1], 1)))
    text = (
        f"ERROR: avg_err=3 in MUL_MAT (check 42)\ntensor=0x55aa10 tensor->name=kq (view) "
        f"tensor->type: f32 {extents} offset=0\nsrc0=0x1 src0->name=k op=NONE type=f16 {extents}\n"
        f"First error: result=8 correct=4 i3=0 i2={i2} i1={i1} i0={i0}\n"
    )
    rows, columns = (range(max(i, 5) - 5, max(i, 5) + 5) for i in (i0, i1))
    for title, array in ("Result", result), ("Correct", correct):
        text += f"\n{title}:\n" + " " * 9 + "".join(f"{c:7} " for c in columns) + "\n"
        for r in rows:
            there = [c for c in columns if c < array.shape[1] and r < array.shape[2]]
            text += f"{r:7}: " + "".join(f"{array[i2, c, r]:7.2f} " for c in there) + "\n"
    return text + "\nggml-vulkan.cpp:1: fatal error\n"


def test_the_vulkan_check_holds_both_sides(tmp_path):
    correct = np.arange(3 * 14 * 40.0).reshape(3, 14, 40) / 4
    (log := tmp_path / "run.log").write_text(vulkan(2 * correct, correct, 2, 12, 30))
    wanted = np.full(correct.shape, np.nan)
    wanted[2, 7:, 25:35] = correct[2, 7:, 25:35]
    np.testing.assert_array_equal(tensortui.load(log)["correct/kq (view)"], wanted)
    report = tensortui.compare(f"{log}#correct", f"{log}#result")
    assert report.first_divergence.test == "kq (view)"
    with pytest.raises(ReadError, match="no part 'cpu'; it has result, correct"):
        tensortui.load(f"{log}#cpu")


def test_onnx_runtime_merges_the_leading_axes_and_leaves_out_the_middle():
    x = np.arange(2 * 2 * 3 * 4.0).reshape(2, 2, 3, 4) + 0.5
    row = "{0[0]}, ... , {0[3]}\n".format
    blocks = [f"{row(block[0])}...\n{row(block[-1])}\n" for block in (x[0, 0], x[1, 1])]
    found = tensors(
        "Add node: n\nInput 0 Name: ids\n Shape: {2}\n7, 8\n\nInput 1 Name: w\n Shape: {9}\n---\n"
        f"Output 0 Name: y\n Shape: {{2,2,3,4}}\n{blocks[0]}...\n{blocks[1]}\n"
        "Max node: m\nInput 0 Name: y\n Shape: {1}\n1\n\n---\n"
        "Output 0 Name: s\n Shape: {}\n2.5\n\n"
    )
    assert [(t.name, t.shape) for t in found] == [("ids", (2,)), ("y", x.shape), ("s", ())]
    wanted = np.full(x.shape, np.nan)
    for n in 0, 1:
        wanted[n, n, ::2, ::3] = x[n, n, ::2, ::3]
    np.testing.assert_array_equal(found[1], wanted)
    assert (listed(found[0]), listed(found[2])) == ([7, 8], [2.5])


def test_a_node_dump_that_stops_after_a_shape_is_cut_off():
    first, last = "Output 0 Name: a\n Shape: {2}\n", "Output 0 Name: y\n Shape: {2}\n"
    assert "breaks off" in contents(f"{first}1.5, 2\n\n{last}").broke_off
    assert contents(first + last).broke_off is None
