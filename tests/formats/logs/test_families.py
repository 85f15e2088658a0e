"""Releases and traps that the samples do not show."""

import pickle

import numpy as np
import pytest

from tensortui.core.ops import Operand
from tensortui.core.progress import Cancelled, Progress
from tensortui.core.settings import Settings
from tensortui.core.tensor import Rounding
from tensortui.formats.logs.reader import CUT_NOTE
from tensortui.formats.scan import open_dump
from tests.formats.logs.reading import LOGS, contents, listed, tensors
from tests.helpers import opened


def memref(data, *sizes):
    header = f"rank = {len(sizes)} offset = 0 sizes = {list(sizes)} strides = {[1] * len(sizes)}"
    return f"Memref base@ = 000001F2A3 {header} data = \n{data}\n"


@pytest.mark.parametrize(
    ("data", "dtype", "values"),
    [
        ("[9007199254740993,  -1]", "i64", [9007199254740993, -1]),
        ("[18446744073709551615,  1]", "u64", [2**64 - 1, 1]),
        ("[1,  -0]", "f32", [1, 0]),
        ("[-nan(ind),  nan(snan)]", "f32", ["nan", "nan"]),
        ("[1, 2.5]", "f32", [1, 2.5]),
        ("[1,  -]", "i8", [49, 45]),
    ],
)
def test_a_memref_has_the_type_that_its_numbers_show(data, dtype, values):
    [tensor] = tensors(memref(data, 2))
    assert (tensor.dtype, listed(tensor)) == (dtype, values)
    assert tensor.rounding == Rounding(relative=5e-6 if dtype == "f32" else 0)


@pytest.mark.parametrize("style", ["memref", "iree", "paddle"])
def test_a_line_of_megabytes_is_read_in_pieces(style):
    values = np.arange(200_000) + 0.5
    words = [f"{value:f}" for value in values]
    [tensor] = tensors(
        {
            "memref": memref(f"[{',  '.join(words)}]", len(words)),
            "iree": f"{len(words)}xf32={' '.join(words)}\n",
            "paddle": f"---- [x] len={len(words)} stride=1 sum=0.000000 BEGIN ----\n"
            f"line[0000] -- {', '.join(words)}, \n",
        }[style]
    )
    assert tensor.source.complete
    np.testing.assert_array_equal(np.asarray(tensor), values)


def test_a_tensor_knows_its_place_and_layout_and_can_be_pickled():
    tensor = pickle.loads(pickle.dumps(opened(LOGS / "mlir_mixed.log")["memref__4"]))
    assert (tensor.line, tensor.offset, tensor.strides, tensor.nameless) == (20, 11, (20, 2), True)
    assert tensor.path.endswith("mlir_mixed.log") and tensor[1, 0] == 0.392095


def test_a_cut_is_a_note_and_no_problem():
    found = contents("[Debug] x: [4] first4: 1.000000 -1.271051")
    assert listed(found.tensors[0]) == [1, None, None, None]
    assert found.tensors[0].notes == (CUT_NOTE,)
    assert (found.problems, found.notes) == ([], ["the log is cut off; what it lacks is unknown"])


def test_output_that_lands_in_a_debug_line_is_no_value():
    [tensor] = tensors("[Debug] x: [4] first4: 1.000000 2.00000012:30:01 tick 5\n 3.000000\n")
    assert listed(tensor) == [1, None, None, None]


def test_problem_sizes_are_notes():
    assert contents("0.1 MM0.problem_size: {.m=64, .n=128, .k=32}\n" * 2).notes == [
        "MM0.problem_size: {.m=64, .n=128, .k=32}"
    ]


def test_array_rows_are_placed_by_their_range():
    def row(start):
        return f"  [{start}:{start + 8}] - {{{', '.join(f'{start + i}.0' for i in range(8))}}}\n"

    overlapping, gapped = tensors(
        f"printing a (len=10)\n{row(0)}{row(4)}{row(8)}printing b (len=18)\n{row(0)}{row(16)}"
    )
    assert listed(overlapping) == list(range(10)) and overlapping.source.complete
    assert listed(gapped) == [*range(8), *[None] * 8, 16, 17]


def test_a_fragment_of_a_type_with_parentheses():
    kind = "const cutlass::Array<Pair<(Style)2, 16>, 2, false>&]"
    [tensor] = tensors(f"printing a (b) ({kind})\n  [0:8] - {{1.0, 2.0, 3.0}}\n")
    assert (tensor.name, listed(tensor)) == ("a (b)", [1, 2])


def test_an_accumulator_row_with_an_odd_count_is_left_out():
    rows = ["1.0 2.0", "3.0", "5.0 6.0"]
    [tensor] = tensors("".join(f"mat[{n:3},   0: 32] {row}\n" for n, row in enumerate(rows)))
    assert listed(tensor) == [1, 2, None, None, 5, 6]


def test_threads_may_print_several_values_and_run_ahead():
    lines = ["[0,0,0]m=1.50 i=7", "[0,0,0]m=2.50 i=8", "[1,0,0]m=3.50 i=9"]
    found = {t.name: t for t in tensors("".join(f"[0,0,0]{line}\n" for line in lines))}
    assert {name: listed(t) for name, t in found.items()} == {
        "m": [1.5, 3.5],
        "i": [7, 9],
        "m__2": [2.5],
        "i__2": [8],
    }
    assert found["m"].rounding.absolute == pytest.approx(0.005)


def callback(tag, extents, rows, total=None):
    body = "".join(f"    [{row}],\n" for row in rows) + (f"  sum = {total}\n" if total else "")
    return f"{tag}: x = (f32) ADD(a b{{{extents}}}, }}) = {{{extents}}}\n [\n  [\n{body}"


SHORTENED = "1.0000, 2.0000, 3.0000, ..., 4.0000, 5.0000, 6.0000"


@pytest.mark.parametrize(("total", "kept"), [("21.000000", False), ("30.000000", True)])
def test_an_old_sum_of_the_printed_entries_is_not_used(total, kept):
    [tensor] = tensors(callback("ggml_debug", "8, 1, 1, 1", [SHORTENED], total))
    assert listed(tensor) == [1, 2, 3, None, None, 4, 5, 6]
    assert (tensor.printed_sum is not None) == kept
    assert tensor.op.src == (Operand("a b", None, (1, 8)),)


def test_the_first_callback_prints_leading_entries_only():
    [tensor] = tensors(callback("ggml_debug", "4, 4, 1, 1", ["1.0000, 2.0000, 3.0000, ..."] * 3))
    assert listed(tensor) == [1, 2, 3, None] * 3 + [None] * 4


def test_slices_of_a_fourth_axis_each_end_with_a_sum():
    text = callback("ggml_debug", "1, 1, 1, 2", ["1.0000"], "1.000000")
    [tensor] = tensors(text + " [\n  [\n   [2.0000],\n  ],\n ]\n sum = 3.000000\n sum_sq = 5.0\n")
    assert (listed(tensor), tensor.printed_sum.value) == ([1, 2], 3)


def test_a_callback_that_was_edited_to_print_everything():
    row = ", ".join(f"{value}.0000" for value in range(8))
    [tensor] = tensors(callback("common_debug_cb_eval", "8, 9, 1, 1", [row] * 9, "252.000000"))
    assert listed(tensor) == list(range(8)) * 9 and tensor.source.complete


def test_a_quantised_tensor_has_only_a_header():
    [tensor] = tensors(callback("ggml_debug", "32, 2, 1, 1", []).replace("f32", "q8_0"))
    assert (tensor.dtype, set(listed(tensor)), tensor.notes) == ("q8_0", {None}, ())


@pytest.mark.parametrize(
    ("line", "strides", "buffer"),
    [
        ("MUL_MAT : {names} : {dims} : {types} : {buffers} : flags 0x1", False, True),
        ("MUL_MAT : {names} : {dims} : {types} : {strides} : {buffers} : flags 0x1", True, True),
        ("supports-op MUL_MAT : {names} : {dims} : {types} : {strides} : {buffers} : no", 1, 1),
        ("profile-op MUL_MAT: {names} : {dims} : {types} : {strides} : usec 4 cycles 7", 1, 0),
        ("execute-op MUL_MAT|{names}|{dims}|{types}|{strides}|{buffers}|----|flags 0x1", 1, 1),
        ("profile-op MUL_MAT|{names}|{dims}|{types}|{strides}|a x b -> c|usec 4 cycles 7", 1, 0),
    ],
)
def test_every_generation_of_op_lines(line, strides, buffer):
    text = line.format(
        names="w x h : 1 x in -> out (view)",
        dims="64:8 x 64:2:3:1 -> 8:2:3:1",
        types="mxfp4 x f32 -> f32",
        strides="17:34 x 4:768:256:1536! -> 4:32:64:192",
        buffers="HTP0-REPACK x CPU -> HTP0",
    )
    [tensor] = tensors(f"ggml-hex: HTP1:0 {text}\n")
    assert (tensor.name, tensor.shape, tensor.op.op) == ("out (view)", (1, 3, 2, 8), "MUL_MAT")
    assert (tensor.op.src[0].name, tensor.op.src[0].type) == ("w x h : 1", "mxfp4")
    layout = ((1536, 256, 768, 4), False) if strides else (None, None)
    assert tensor.op.src[1] == Operand(
        "in", "f32", (1, 3, 2, 64), *layout, (buffer and "CPU") or None
    )


def test_an_op_that_is_asked_about_run_and_profiled_is_one_tensor():
    found = tensors((LOGS / "ggml_op_mixed.log").read_bytes())
    assert [(t.name, len(t.op.src)) for t in found] == [
        ("Qcur-1", 2),
        ("kq-1", 2),
        ("__fattn__-1", 4),
    ]


def test_an_op_line_joins_the_values_that_the_callback_prints():
    line = "ggml-hex: HTP0 ADD : a b -> x : 1:1 -> 1:1 : f32 -> f32 : HTP0 -> HTP0 : flags 0x0\n"
    [tensor] = tensors(line + callback("ggml_debug", "1, 1, 1, 1", ["1.0000"], "1.000000"))
    assert (tensor.op.device, listed(tensor)) == ("HTP0", [1])


def test_cute_with_a_swizzle_and_without_values():
    swizzled, bare = tensors(
        "sA: smem_ptr[16b](0x7f00) o Sw<3,3,3> o _0 o _2:_1:\n  0.50\n  1.25\n"
        "gmem_ptr[32b](0x7f00) o (_2,(2,2)):(4,(1,2))\n"
    )
    assert (listed(swizzled), swizzled.dtype, swizzled.rounding) == ([0.5, 1.25], "f16", (5e-3, 0))
    assert (bare.shape, set(listed(bare))) == ((2, 4), {None})


def test_indexing_can_be_cancelled(tmp_path):
    class Impatient(Progress):
        def advance(self, amount):
            if amount > 1000:
                raise Cancelled

    (tmp_path / "big.log").write_text("nothing yet\n" * 100_000)
    with pytest.raises(Cancelled):
        open_dump(str(tmp_path / "big.log"), Settings(), Impatient())
