import copy
from collections import OrderedDict

import pytest

import tensortui
from tests.tui.driving import exploring, in_loop


@in_loop
async def test_a_replay_says_so_and_names_the_wrong_weight(tmp_path):
    torch = pytest.importorskip("torch", reason="needs the torch extra")
    from safetensors.torch import save_file

    torch.manual_seed(0)
    layers = torch.nn.Sequential(*(torch.nn.Linear(32, 32, bias=False) for _ in range(4)))
    net = torch.nn.Sequential(OrderedDict(layers=layers))
    port, x, weights = copy.deepcopy(net), torch.randn(16, 32), tmp_path / "port.safetensors"
    for layer in port.layers[1:3]:  # one fault, as the report counts
        layer.weight.data *= 1.5
    save_file(port.state_dict(), weights)
    with tensortui.capture(port, tmp_path / "port"):
        port(x)
    sides = tmp_path / "replayed", tmp_path / "port"
    tensortui.replay(net, sides[1], lambda: net(x), folder=sides[0], weights=weights)
    async with exploring(*sides, size=(80, 24)) as user:
        assert "1 fault · replayed" in user.text("answer")
        assert "✗ scale" in user.text("diff") and "1.weight is 1.5 ×" in user.text("diff")
