import numpy as np

from tensortui.core.arrays import from_array
from tensortui.core.views import transpose
from tensortui.render.op_line import op_line
from tests.formats.logs.reading import LOGS, tensors


def test_an_op_is_shown_as_its_log_has_it():
    text = (LOGS / "ggml_op_colon_execute.log").read_text()
    for tensor, line in zip(tensors(text), text.splitlines(), strict=True):
        op, _, fields = line.partition("execute-op ")[2].rpartition(" : flags")[0].partition(": ")
        assert op_line(tensor) == f"{op}  {fields}" or tensor.nameless


def test_what_a_log_does_not_say_is_left_out():
    first = tensors((LOGS / "ggml_eval_mixed.log").read_bytes())[0]
    names = "token_embd.weight x inp_tokens -> embd"
    assert op_line(first) == f"GET_ROWS  {names} : 32:260 x 8:1 -> 32:8 : ? x ? -> f32"


def test_a_tensor_without_an_op_shows_its_own_extents_and_strides():
    tensor = from_array("x", np.zeros((2, 3, 5), np.float16))
    assert op_line(tensor) == "5:3:2:1 : f16 : 2:10:30:60"
    assert op_line(transpose(from_array("x", np.zeros((7, 512), "f4")), (1, 0))) == (
        "7:512 : f32 : 2048:4!"
    )
