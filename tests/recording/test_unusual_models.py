"""`capture` neither breaks a forward pass nor misses one silently."""

import copy

import numpy as np
import pytest

import tensortui
from tests.helpers import opened

torch = pytest.importorskip("torch", reason="needs PyTorch")
nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore:.*(prototype|experimental|deprecated)")
X = torch.tensor([[-1.0, 2.0], [3.0, -4.0], [5.0, 6.0]])


def layers():
    return nn.Sequential(nn.Identity(), nn.ReLU())


def dumped(folder, value):
    model = nn.Identity()
    with tensortui.capture(model, folder):
        assert model(value) is value
    return opened(folder)


def test_a_compiled_model_that_has_already_run(tmp_path):
    def doubling(graph, inputs):
        return lambda *args: [2 * result for result in graph(*args)]

    model = torch.compile(layers(), backend=doubling, fullgraph=True)
    model(X)
    with pytest.warns(UserWarning, match="compile was off"), tensortui.capture(model, tmp_path):
        model(X)
    assert list(opened(tmp_path)) == ["0", "1", "output"]
    assert "eager" in opened(tmp_path).notes[0]
    with tensortui.capture(model, tmp_path, include="output"):  # this needs no hook within
        model(X)
    np.testing.assert_array_equal(opened(tmp_path)["output"], 2 * X.relu())


def test_a_model_within_a_compiled_function(tmp_path):
    model = layers()
    with pytest.warns(UserWarning, match="compile was off"), tensortui.capture(model, tmp_path):
        torch.compile(lambda x: model(x) + 1, backend="eager", fullgraph=True)(X)
    assert list(opened(tmp_path)) == ["0", "1", "output"]


@pytest.mark.parametrize("convert", [lambda m: torch.jit.trace(m, X), torch.jit.script])
def test_torchscript_gives_its_output_and_a_note(tmp_path, convert):
    model = convert(layers())
    warns = pytest.warns(UserWarning, match="0 and 1 more skipped: within TorchScript")
    with warns, tensortui.capture(model, tmp_path):
        model(X)
    np.testing.assert_array_equal(opened(tmp_path)["output"], X.relu())
    assert "TorchScript" in opened(tmp_path).notes[0]


def test_nested_tensors_are_padded(tmp_path):
    layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
    model = nn.TransformerEncoder(layer, 1).eval()
    padding = torch.tensor([[False, False, False], [False, True, True]])
    with torch.no_grad(), tensortui.capture(model, tmp_path):
        result = model(torch.arange(24.0).reshape(2, 3, 4), src_key_padding_mask=padding)
    np.testing.assert_array_equal(opened(tmp_path)["layers.0"], result)
    assert "padded with zeros" in opened(tmp_path).notes[0]


def test_vmap_and_grad(tmp_path):
    model, x = layers(), torch.arange(-12.0, 12.0).reshape(2, 3, 4)
    with tensortui.capture(model, tmp_path):
        torch.vmap(torch.vmap(model, in_dims=1), in_dims=1)(x)
        torch.func.grad(lambda x: model(x).sum())(X)
    np.testing.assert_array_equal(opened(tmp_path)["1"], x.relu().permute(1, 2, 0))
    np.testing.assert_array_equal(opened(tmp_path)["1__2"], X.relu())


def test_fp4_and_complex32(tmp_path):
    packed = torch.tensor([[0x21, 0xF7]], dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    assert dumped(tmp_path, packed)["output"][:].tolist() == [[0.5, 1, 6, -6]]
    assert dumped(tmp_path, torch.tensor([1 + 2j]).chalf())["output"][:].tolist() == [[1, 2]]


def test_a_dtensor_gives_its_share(tmp_path):
    from torch.distributed import tensor

    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    try:
        mesh = tensor.init_device_mesh("cpu", (1,))
        dump = dumped(tmp_path, tensor.distribute_tensor(X, mesh, [tensor.Shard(0)]))
    finally:
        torch.distributed.destroy_process_group()
    np.testing.assert_array_equal(dump["output"], X)
    assert "this rank's share" in dump.notes[0]


def test_what_has_no_values_is_skipped_with_a_note(tmp_path):
    odd = X, X.to("meta"), torch.zeros(2, dtype=torch.uint8).view(torch.bits8)
    with pytest.warns(UserWarning, match="skipped"):
        dump = dumped(tmp_path, odd)
    assert (list(dump), len(dump.notes)) == (["output"], 2)


def test_a_failed_write_is_raised_after_the_pass(tmp_path):
    np.save(tmp_path / "1.npy", [7])
    model = layers()
    with pytest.raises(tensortui.TensortuiError), tensortui.capture(model, tmp_path):
        result = model(X)
    assert torch.equal(result, X.relu())
    assert "broke off" in tensortui.load(tmp_path).problems[0].message


@pytest.mark.parametrize(
    ("make", "run", "message"),
    [
        (layers, lambda model: copy.deepcopy(model)(X), "not its forward or a copy"),
        (nn.ReLU, lambda model: model.forward(X), "not its forward or a copy"),
        (nn.Identity, lambda model: model(X.numpy()), "no module gave a tensor"),
        (lambda: torch.export.export(layers(), (X,)).module(), lambda m: m(X), "only the output"),
        (lambda: torch.jit.freeze(torch.jit.script(layers().eval())), lambda m: m(X), "only the"),
    ],
)
def test_a_pass_that_no_hook_sees_gets_a_note(tmp_path, make, run, message):
    model = make()
    with pytest.warns(UserWarning, match=message), tensortui.capture(model, tmp_path):
        run(model)
    assert message in opened(tmp_path).notes[0]


def test_a_pass_that_raised_cannot_pass(tmp_path):
    model = nn.Sequential(nn.ReLU(), nn.Linear(7, 1))
    with pytest.raises(RuntimeError), tensortui.capture(model, tmp_path):
        model(X)
    assert tensortui.compare({"0": X.relu()}, tmp_path).result == "error"


def test_a_model_can_be_scripted_during_its_capture(tmp_path):
    model, create = layers(), torch.jit._recursive.create_script_module
    with tensortui.capture(model, tmp_path):
        assert torch.equal(torch.jit.script(nn.Sequential(model))(X), model(X))
    assert list(opened(tmp_path)) == ["0", "1", "output"]
    assert not any(module._forward_hooks or module._forward_pre_hooks for module in model.modules())
    assert torch.jit._recursive.create_script_module is create
