import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from tensortui.core.arrays import from_array
from tensortui.core.boxes import whole
from tensortui.core.errors import UsageError
from tensortui.core.selection import parse_selection
from tensortui.core.views import select
from tensortui.render.styles import STYLES, StyleOptions
from tests.formats.logs.reading import LOGS, listed, tensors


def printed(style, tensor, **options):
    return "".join(STYLES[style](tensor, StyleOptions(**options)))


def read_back(style, tensor, **options):
    """Flat, without the padding of whole tiles."""
    [back] = tensors(printed(style, tensor, **options))
    if style == "tiles":
        width = tensor.shape[-1] if tensor.shape else 1
        back = select(back, parse_selection(f":{tensor.size // width}, :{width}", back.shape))
    return back


@pytest.mark.parametrize("style", STYLES)
@given(
    array=arrays.arrays(
        st.sampled_from([np.float32, np.float16, np.int16]),
        arrays.array_shapes(min_dims=0, max_dims=4, max_side=5) | st.just((2, 70)),
    ),
    step=st.integers(1, 4),
    per_line=st.integers(1, 9),
    flipped=st.booleans(),
)
def test_every_style_reads_back(style, array, step, per_line, flipped):
    tensor = from_array("q (view)", array)
    if flipped and array.ndim:
        tensor, array = select(tensor, parse_selection("::-2", array.shape)), array[::-2]
    back = read_back(style, tensor, step=step, per_line=per_line)
    block, places = back.read(whole(back.shape)), np.arange(array.size)
    known = {"lines": places % step == 0, "summary": places < 4}.get(style, places >= 0)
    assert back.nameless or back.name == tensor.name
    assert back.shape == array.shape or style not in ("mlir", "summary")
    np.testing.assert_array_equal(block.known_mask().ravel(), known)
    absolute, relative = back.rounding
    if style == "mlir" and array.dtype.kind == "f":
        relative = 5e-6  # a float that prints like an integer is read as one
    with np.errstate(invalid="ignore"):
        wanted = array.ravel()[known].astype(float)
    np.testing.assert_allclose(
        block.values.ravel()[known], wanted, relative * 1.01, absolute * 1.01
    )


@pytest.mark.parametrize(
    ("style", "sample"),
    [
        ("mlir", "mlir_llvm16_f32"),
        ("summary", "ggml_bin_stderr"),
        ("tiles", "cutlass_tensor4x4"),
        ("matrix", "cutlass_warp_accum"),
        ("lines", "paddle_comments"),
    ],
)
def test_a_style_prints_what_its_producer_printed(style, sample):
    text = (LOGS / f"{sample}.log").read_text()
    ours = "".join(printed(style, tensor) for tensor in tensors(text)).replace("[dump]", "[]")
    assert ours == re.sub(r"(?<= 0x)[0-9a-f]+", "0", re.sub(".*cannot write.*\n", "", text))


@pytest.mark.parametrize("style", STYLES)
def test_unknown_elements_stay_unknown(style):
    [sampled] = tensors(
        "---- [x] len=4 stride=2 sum=9.5 BEGIN ----\nline[0] -- 1.500000, 2.500000,\n"
    )
    assert listed(read_back(style, sampled)) == [1.5, None, 2.5, None]


def test_the_sum_covers_unprinted_elements_or_is_unknown():
    assert "sum=6.000000" in printed("lines", from_array("x", [1.0, 2.0, 3.0]), step=2)
    [partial] = tensors("[Debug] x: [9] first4: 1.000000\n")
    assert "sum=??" in printed("lines", partial)


@pytest.mark.parametrize("style", ["mlir", "lines", "fragments", "summary"])
def test_an_empty_tensor_reads_back(style):
    assert read_back(style, from_array("x", np.zeros((2, 0)))).size == 0


def test_a_step_below_one_is_refused():
    with pytest.raises(UsageError, match="at least 1"):
        StyleOptions(step=0)
