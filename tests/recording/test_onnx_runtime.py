"""Models in the real ONNX Runtime."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tests.helpers import normal, opened
from tests.recording.tiny_models import write_onnx

onnx = pytest.importorskip("onnx", reason="needs the onnx extra")
pytest.importorskip("onnxruntime", reason="needs the onnx extra")

X, W = normal(8, 32), normal(32, 32, seed=1)
MLP = """mlp (float[rows, 32] x) => (float[rows, 32] y) {
    y = Add(active, product)
    product = MatMul(x, w)
    active = %s(product)
}"""
# Each row of logits is the table's row for the sum of all tokens so far.
DECODER = """decoder (int64[1, n] input_ids, int64[1, m] attention_mask,
                      float[batch, past] "past_key_values.0.key")
                  => (float[1, 1, 9] logits, float[1, m] "present.0.key") {
    new = Cast<to = 1>(input_ids)
    "present.0.key" = Concat<axis = 1>("past_key_values.0.key", new)
    mask = Cast<to = 1>(attention_mask)
    masked = Mul("present.0.key", mask)
    total = ReduceSum(masked)
    row = Cast<to = 7>(total)
    logits = Gather(table, row)
}"""


@pytest.fixture
def mlp(cli):
    np.save("x.npy", X.astype("f8"))
    Path("models").mkdir()
    apart = {"save_as_external_data": True, "location": "weights.data"}
    return write_onnx("models/mlp.onnx", MLP % "Relu", {"w": W}, **apart)


def test_every_node_in_order_with_its_inputs(cli, mlp):
    assert cli("record", "out", mlp, "--input", "x=x.npy").status == 0
    dump = opened("out")
    assert [(name, t.op.op, t.output) for name, t in dump.items()] == [
        ("product", "MatMul", False),
        ("active", "Relu", False),
        ("y", "Add", True),
    ]
    assert [(s.name, s.shape) for s in dump["product"].op.src] == [("x", X.shape), ("w", W.shape)]
    np.testing.assert_allclose(dump["active"], np.maximum(X @ W, 0), atol=1e-4)
    cli("record", "out", mlp, "--input", "x=x.npy", "--exclude", "a*")
    assert list(opened("out")) == ["product", "y"]


def test_one_graph_against_another(cli, mlp):
    assert cli("check", mlp, mlp, "--input", "x=x.npy", "--provider", "cpu").status == 0
    wrong = write_onnx("wrong.onnx", MLP % "LeakyRelu", {"w": W})
    done = cli("check", mlp, wrong, "--input", "x=x.npy", "--json")
    assert (done.status, done.report["first_divergence"]["test"]) == (1, "active")


@pytest.mark.parametrize("factor", [1.01, np.nan])
def test_a_fault_that_shows_only_when_kernels_are_fused(cli, mlp, monkeypatch, factor):
    from tensortui.recording.runners.onnx_runtime import OnnxModel

    def results(*args):
        found = right(*args)
        return found if "product" in found else {"y": found["y"] * np.float32(factor)}

    right = OnnxModel._results
    monkeypatch.setattr(OnnxModel, "_results", results)
    done = cli("check", mlp, mlp, "--input", "x=x.npy")
    assert (done.status, "fused, as in use, its y is off by" in done.err) == (2, True)


@pytest.mark.parametrize(("outlier", "status"), [(100, 0), (0, 1)])
def test_only_outliers_excuse_a_coarse_scale(cli, outlier, status):
    head = "g (float[512, 32] x) => (float[512, 32] y)"
    text = "{ codes = QuantizeLinear(x, s, z)  y = DequantizeLinear(codes, s, z) }"
    port = write_onnx("q.onnx", head + text, {"s": np.array(0.8, "f4"), "z": np.array(0, "i1")})
    ref = write_onnx("f.onnx", head + "{ y = Identity(x) }")
    x = normal(512, 32)
    x[0, :2] = outlier, -outlier
    np.save("x.npy", x)
    assert cli("check", ref, port, "--input", "x=x.npy").status == status


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_static_codes_are_recorded_as_the_values_that_they_stand_for(cli, form):
    from onnxruntime.quantization import QuantFormat, QuantType, quantize_static

    text = """g (float[1, 8, 16, 16] x) => (float[1, 8, 16, 16] y) {
        first = Conv(x, w)  active = Relu(first)  y = Conv(active, v)
    }"""
    x, w, v = normal(1, 8, 16, 16), normal(8, 8, 1, 1, seed=1), normal(8, 8, 1, 1, seed=2)
    np.save("x.npy", x)
    ref = write_onnx("f.onnx", text, {"w": w, "v": v})

    def status(calibration):
        reader = SimpleNamespace(get_next=iter([{"x": calibration}, None]).__next__)
        quantize_static(ref, "q.onnx", reader, QuantFormat[form], activation_type=QuantType.QUInt8)
        return cli("check", ref, "q.onnx", "--input", "x=x.npy").status

    assert status(x) == 0  # though the quantiser has dropped the ReLU
    assert "not checked" not in cli("check", ref, "q.onnx", "--input", "x=x.npy").out
    assert "not replayed" in cli("check", ref, "q.onnx", "--input", "x=x.npy", "--include", "y").out
    assert cli("check", "q.onnx", "q.onnx", "--input", "x=x.npy").status == 0
    assert status(x / 3) == 1


def test_a_scale_that_leaves_most_values_no_code_is_no_noise(cli):
    from onnxruntime.quantization import quantize_static

    text = """g (float[2048, 64] x) => (float[2048, 64] y) {
        a0 = Neg(x)  p0 = MatMul(a0, w)  a1 = Add(p0, peak)  p1 = MatMul(a1, w)  y = Neg(p1)
    }"""
    x, peak = normal(2048, 64), np.zeros((2048, 64), np.float32)
    peak[0, 0] = 500
    ref = write_onnx("f.onnx", text, {"w": np.eye(64, dtype=np.float32), "peak": peak})
    np.save("x.npy", x)
    reader = SimpleNamespace(get_next=iter([{"x": x}, None]).__next__)
    quantize_static(ref, "q.onnx", reader, op_types_to_quantize=["MatMul"])
    report = cli("check", ref, "q.onnx", "--input", "x=x.npy", "--json").report
    [pair] = (pair for pair in report["pairs"] if pair["ref"] == "a1")
    assert (pair["rule"], pair["expected"]) == ("jump", 0.4)


def test_rounding_counts_for_more_where_the_terms_of_a_sum_cancel(cli):
    from onnxruntime.quantization import quantize_dynamic

    text = "g (float[32, 64] x) => (float[32, 64] y) { a = Relu(x)  y = MatMul(a, w) }"
    x, w = np.abs(normal(32, 32)) + 1, normal(32, 64, seed=1)
    quantize_dynamic(write_onnx("f.onnx", text, {"w": np.vstack([w, -w])}), "q.onnx")
    np.save("x.npy", np.hstack([x, x + normal(32, 32, seed=2) / 12]))
    done = cli("check", "f.onnx", "q.onnx", "--input", "x=x.npy", "--json")
    assert (done.status, done.report["pairs"][-1]["error"] > 0.05) == (0, True)
    Path("good.json").write_text(done.out)
    again = cli("check", "f.onnx", "q.onnx", "--input", "x=x.npy", "--baseline", "good.json")
    assert (again.status, "from the baseline" in again.out) == (0, True)


def test_a_quantised_graph_is_replayed_so_that_each_fault_shows(cli):
    from onnxruntime.quantization import quantize_dynamic

    layers = "".join(f"p{n} = MatMul(h{n}, w{n})  h{n + 1} = Tanh(p{n})  " for n in range(6))
    text = f"g (float[32, 64] h0) => (float[32, 64] h6) {{ {layers} }}"
    weights = {f"w{n}": normal(64, 64, seed=n) / 4 for n in range(6)}
    np.save("x.npy", normal(32, 64, seed=9))
    ref = write_onnx("f.onnx", text, weights)

    def faults(**changed):
        quantize_dynamic(write_onnx("changed.onnx", text, weights | changed), "q.onnx")
        report = cli("check", ref, "q.onnx", "--input", "h0=x.npy", "--json", "--keep", ".").report
        assert cli("compare", "ref", "test", "--json").report["pairs"] == report["pairs"]
        return [pair["ref"] for pair in report["pairs"] if pair["verdict"] == "differs"]

    assert faults() == []
    assert faults(w2=weights["w2"][::-1].copy(), w5=weights["w5"] * 1.05) == ["p2", "p5"]


def test_an_interrupted_run_is_marked(cli, mlp, monkeypatch):
    from tensortui.recording.folder import Folder

    def write(folder, name, *args):
        if name == "y":
            raise KeyboardInterrupt
        return right(folder, name, *args)

    right = Folder.write
    monkeypatch.setattr(Folder, "write", write)
    assert cli("record", "out", mlp, "--input", "x=x.npy").status == 130
    assert "interrupted" in opened("out").problems[0].message


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "needs x (float32 [rows, 32])"),
        (["--input", "X=x.npy"], "did you mean 'x'"),
        (["--input", "x.npy"], "NAME=FILE"),
        (["--input", "x=absent.npy"], "absent.npy: no such file"),
        (["--input", "x=narrow.npy"], "must be float32 [rows, 32], not float32 [8, 5]"),
        (["--input", "x=x.npy", "--provider", "abacus"], "no provider 'abacus'"),
        (["--input", "x=x.npy", "--dtype", "f16"], "--dtype is for a transformers model"),
        (["--prompt", "Hello"], "has no tokenizer"),
    ],
)
def test_a_mistake_is_named_and_keeps_the_last_run(cli, mlp, options, message):
    np.save("narrow.npy", X[:, :5])
    cli("record", "out", mlp, "--input", "x=x.npy")
    done = cli("record", "out", mlp, *options)
    assert done.status == 2
    assert message in done.err
    assert len(opened("out")) == 3


def test_it_refuses_before_the_disk_is_full(cli, mlp, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=X.nbytes)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    done = cli("record", "out", mlp, "--input", "x=x.npy")
    assert (done.status, "--include" in done.err) == (2, True)
    assert not list(Path("out").glob("*.npy"))


def test_narrow_types_and_sequences(cli):
    text = """g (float[2] x) => (float[2] y) {
        brain = Cast<to = 16>(x)
        list = SequenceConstruct(x, x)
        y = Cast<to = 1>(brain)
    }"""
    np.save("x.npy", [1.0, 3.0])
    assert "list and" in cli("record", "out", write_onnx("m.onnx", text), "--input", "x=x.npy").err
    dump = opened("out")
    assert (dump["brain"].dtype, dump["brain"][1], dump.precision) == ("bf16", 3, "bf16")


def test_a_decoder_is_handed_its_cache(cli):
    table = np.eye(9, dtype="f4")[np.arange(99) % 9]
    np.save("ids.npy", np.array([1, 3], "i4"))
    model = write_onnx("decoder.onnx", DECODER, {"table": table})
    done = cli("record", "out", model, "--input", "input_ids=ids.npy", "--generate", "3")
    assert "attention_mask: not given" in done.err
    assert opened("out").tokens == ((1, 3), (4,), (8,), (7,))
    write_onnx(model, DECODER.replace("present", "new"), {"table": table})
    assert "cache was not tested" in cli("check", model, model, "--input", "input_ids=ids.npy").out


@pytest.mark.filterwarnings("ignore")  # of the exporter
def test_an_exported_model_against_transformers(cli, llama):
    import torch
    import transformers

    class Exported(torch.nn.Module):
        def __init__(self):
            super().__init__()
            sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 2}
            config = transformers.BertConfig(
                vocab_size=300, num_hidden_layers=2, initializer_range=0.2, **sizes
            )
            self.bert = transformers.BertModel(config)

        def forward(self, ids, types):
            return self.bert(ids, token_type_ids=types)[self.output]

    def export(path, output="pooler_output"):
        model.output = output
        names = ["input_ids", "token_type_ids"]
        axes = {name: {1: "tokens"} for name in names}
        example = torch.ones(1, 5, dtype=int), torch.zeros(1, 5, dtype=int)
        options = {"input_names": names, "dynamic_axes": axes, "opset_version": 14}
        torch.onnx.export(model, example, path, dynamo=False, **options)

    torch.manual_seed(0)
    model = Exported().eval()
    transformers.AutoTokenizer.from_pretrained(llama).save_pretrained("bert")
    torch.nn.init.normal_(model.bert.encoder.layer[1].output.LayerNorm.bias, std=0.1)
    model.bert.save_pretrained("bert")
    export("good.onnx")
    export("headless.onnx", "last_hidden_state")
    model.bert.encoder.layer[1].attention.output.LayerNorm.eps = 0.1
    export("bad.onnx")
    assert cli("check", "bert", "good.onnx").status == 0
    done = cli("check", "bert", "headless.onnx")
    assert (done.status, "output not checked: pooler" in done.out) == (0, True)
    np.save("ids.npy", np.arange(20, 60))
    done = cli("check", "bert", "bad.onnx", "--input", "input_ids=ids.npy", "--json")
    assert done.report["first_divergence"]["ref"].startswith("encoder.layer.1.attention.output")


def test_the_backends_leave_no_temporary_files(cli, llama, tmp_path):
    (scratch := tmp_path / "empty").mkdir()
    inherited = ("ORT_DISABLE_TELEMETRY", "TORCHINDUCTOR_CACHE_DIR")
    env = {key: value for key, value in os.environ.items() if key not in inherited}
    np.save("ids.npy", [1, 3])
    model = write_onnx("decoder.onnx", DECODER, {"table": normal(999, 9)})
    command = [
        sys.executable,
        "-m",
        "tensortui",
        "check",
        llama,
        model,
        "--input=input_ids=ids.npy",
    ]
    done = subprocess.run(command, env=env | {"TMPDIR": str(scratch)}, capture_output=True)
    assert b"comparing" in done.stderr
    assert not list(scratch.iterdir())
