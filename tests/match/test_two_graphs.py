"""Two ggml graphs of one model, in which a name need not mean the same tensor."""

import json

import numpy as np
import pytest

import tensortui


def graph(folder, rotated, gain=1.0):
    """With `rotated`, attention works in another basis, and has nodes of its own for that."""
    random = np.random.default_rng(0)
    basis = np.linalg.qr(random.normal(size=(32, 32)))[0]
    folder.mkdir()
    nodes = []

    def node(name, values, *operands):
        name = name or f"node_{len(nodes)}"
        np.save(folder / f"{name}.npy", values.astype(np.float32))
        nodes.append((name, operands))
        return name, values

    name, x = node("embd", random.normal(size=(6, 32)), "tokens")
    for layer in range(3):
        weights = random.normal(size=(6, 32, 32)) / 5
        name, x = node(f"v-{layer}", x @ weights[0], name)
        if rotated:
            name, x = node(None, x @ basis, name)
        name, x = node(f"attn-{layer}", np.cumsum(x, 0) / 2 * (gain if layer else 1), name)
        if rotated:
            name, x = node(None, x @ basis.T, name)
        for part, weight in zip(["out", None, None, None, "down"], weights[1:], strict=True):
            name, x = node(part and f"{part}-{layer}", x @ weight, name)
    (folder / "order.txt").write_text("\n".join(name for name, _ in nodes))
    lines = (json.dumps({"name": name, **operation(name, sources)}) for name, sources in nodes)
    (folder / "tensortui-run.jsonl").write_text("\n".join([*lines, ""]))
    return folder


def operation(name, sources):
    operands = [[each, "f32", [6, 32]] for each in (name, *sources)]
    return {"op": "OP", "dst": operands[0], "src": operands[1:]}


@pytest.mark.parametrize(("gain", "fault"), [(1.0, None), (1.5, "out-1")])
def test_namesakes_from_other_operands_are_no_pair(tmp_path, gain, fault):
    report = tensortui.compare(graph(tmp_path / "a", False), graph(tmp_path / "b", True, gain))
    assert (report.first_divergence and report.first_divergence.ref) == fault
    assert ("node_4", "node_6") in [(pair.ref, pair.test) for pair in report.pairs]
