import gc

import numpy as np
import pytest

import tensortui
from tests.helpers import SAMPLE_DUMPS, normal


def test_load_gives_lazy_tensors_in_execution_order():
    dump = tensortui.load(SAMPLE_DUMPS / "ggml")
    assert list(dump)[:2] == ["embd", "norm-0"]
    tensor = dump["attn_out-1"]
    assert (tensor.dtype, tensor.shape) == ("f32", (5, 576))
    np.testing.assert_array_equal(tensor[0, :4], np.asarray(tensor)[0, :4], strict=True)
    with pytest.raises(KeyError, match="did you mean 'attn_out-1'"):
        dump["attn_out_1"]


def test_load_raises_if_nothing_can_be_read(tmp_path):
    with pytest.raises(tensortui.TensortuiError, match="no such file"):
        tensortui.load(tmp_path / "missing")


def test_assert_close_carries_the_report():
    tensortui.assert_close({"a": {"b": normal(9)}}, {"a.b": normal(9).tolist()})
    with pytest.raises(AssertionError, match=r"first divergence: .*ffn_out-1") as caught:
        tensortui.assert_close(SAMPLE_DUMPS / "ref", SAMPLE_DUMPS / "ggml", precision="q8")
    assert caught.value.report.first_divergence.findings[0].kind == "scale"
    with pytest.raises(AssertionError, match="holds no tensors"):
        tensortui.assert_close({}, {})


def test_wrong_arguments():
    with pytest.raises(TypeError, match="did you mean 'precision'"):
        tensortui.compare([1], [1], precison="q8")
    with pytest.raises(ValueError, match="not numbers"):
        tensortui.compare(["a"], ["a"])


def test_the_public_names():
    names = [
        "TensortuiError",
        "assert_close",
        "capture",
        "compare",
        "explore",
        "load",
        "replay",
        "save",
    ]
    assert tensortui.__all__ == names
    assert all(callable(getattr(tensortui, name)) for name in names)


def test_a_tuple_of_arrays_is_several_tensors_and_takes_an_order(tmp_path):
    def outputs(gain):
        return {"hidden": (normal(9), gain * normal(9, seed=1)), "logits": gain * normal(2, 5)}

    assert tensortui.compare(outputs(1), outputs(2)).first_divergence.ref == "hidden.1"
    (tmp_path / "order").write_text("logits\n")
    report = tensortui.compare(outputs(1), outputs(2), order=tmp_path / "order")
    assert report.first_divergence.ref == "logits"


@pytest.mark.parametrize("on", [True, False])
def test_the_garbage_collector_is_left_as_it_was_even_after_an_error(on, tmp_path):
    (gc.enable if on else gc.disable)()
    try:
        tensortui.compare(normal(9), normal(9))
        assert gc.isenabled() == on
        with pytest.raises(tensortui.TensortuiError):
            tensortui.compare(normal(9), normal(9), precision="f7")
        assert gc.isenabled() == on
    finally:
        gc.enable()
