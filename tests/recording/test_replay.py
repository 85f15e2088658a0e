"""Replays of small random models. The port is a changed copy, or else the real llama.cpp."""

import copy
import json
import shutil
import weakref
from contextlib import contextmanager

import numpy as np
import pytest

import tensortui
from tests.recording.tiny_models import LAYERS, save_llama, write_gguf

torch = pytest.importorskip("torch", reason="needs the transformers extra")
transformers = pytest.importorskip("transformers", reason="needs the transformers extra")
IDS = torch.arange(5, 245, 10)[None]


@pytest.fixture(scope="module")
def original(llama):
    return transformers.AutoModelForCausalLM.from_pretrained(llama).eval()


@pytest.fixture
def model(original):
    return copy.deepcopy(original)


def quantised(model, bits):
    """A copy whose matrices are rounded in blocks of 32."""
    port = copy.deepcopy(model)
    for weight in (p.data for p in port.parameters() if p.ndim == 2):
        blocks = weight.view(-1, 32)
        step = blocks.abs().amax(1, keepdim=True) / (2 ** (bits - 1) - 0.5)
        blocks.copy_((blocks / step).round() * step)
    return port


@contextmanager
def dumping(port, only=""):
    """Under names of its own, with the inputs of the projections that follow no module."""
    dumps, handles = {}, []

    def keep(name, value):
        name = "port_" + name.replace("model.", "").replace("_proj", "").replace(".", "-")
        if isinstance(value, torch.Tensor) and only in name:
            dumps[name] = value.detach().clone()[0]

    for name, module in port.named_modules():
        if name.endswith(("o_proj", "down_proj", "post_attention_layernorm")):
            hook = lambda _, args, name=name: keep(f"{name}_in", args[0])  # noqa: E731
            handles.append(module.register_forward_pre_hook(hook))
        if name.endswith(("proj", "norm", "tokens", "head")) or name[-1:].isdigit():
            hook = lambda m, _, out, name=name: keep(name + "_end" * name[-1].isdigit(), out)  # noqa: E731
            handles.append(module.register_forward_hook(hook))
    yield dumps
    for handle in handles:
        handle.remove()


def replayed(model, port, only="", **options):
    with dumping(port, only) as dumps, torch.no_grad():
        port(IDS)
    return tensortui.replay(model, dumps, lambda: model(IDS), **options)


def origins(report):
    return [pair.ref.removeprefix("model.") for pair in report.pairs if pair.role == "origin"]


def each_layer(name):
    return [f"layers.{n}.{name}" for n in range(LAYERS)]


@pytest.mark.parametrize("precision", ["f32", "f16", "bf16", "q8", "q4"])
def test_a_correct_port_passes_with_every_operation_checked(model, precision):
    dtype = {"f16": torch.float16, "bf16": torch.bfloat16}.get(precision, torch.float32)
    port = quantised(model, int(precision[1])) if precision[0] == "q" else copy.deepcopy(model)
    for weight in port.parameters():
        weight.data = weight.data.to(dtype)
    report = replayed(model, port, precision=precision)
    assert report.result == "match", str(report)
    assert report.replay["alone"] == report.replay["operations"] == 11 * LAYERS + 3
    assert ("where the error comes from" in str(report)) == (precision[0] == "q")


def set_all(port, attribute, value):
    for module in port.modules():
        if hasattr(module, attribute):
            setattr(module, attribute, value)


def other_base(port):
    port.model.rotary_emb.inv_freq.copy_(1e5 ** -(torch.arange(16) / 16))


def transposed_query(port):
    weight = port.model.layers[0].self_attn.q_proj.weight
    weight.data = weight.data.T.contiguous()


CORE = each_layer("self_attn.o_proj.input")
BUGS = {
    "RoPE base is 100000": (other_base, CORE),
    "applies no RoPE": (lambda p: p.model.rotary_emb.inv_freq.zero_(), CORE),
    "attention scale is 0.16,": (lambda p: set_all(p, "scaling", 0.16), CORE),
    "without the mask": (lambda p: set_all(p, "is_causal", False), CORE),
    "activation is GELU, and the reference's SiLU": (
        lambda p: set_all(p, "act_fn", torch.nn.GELU()),
        each_layer("mlp.down_proj.input"),
    ),
    "epsilon is 0.01,": (lambda p: set_all(p.model.norm, "variance_epsilon", 0.01), ["norm"]),
    "embed_tokens": (lambda p: p.model.embed_tokens.weight.data.mul_(1.25), ["embed_tokens"]),
    "lm_head": (lambda p: p.lm_head.weight.data.mul_(1.25), ["lm_head"]),
    "q_proj": (transposed_query, ["layers.0.self_attn.q_proj"]),
}


@pytest.mark.parametrize(
    ("words", "attention"), [*((w, "sdpa") for w in BUGS), *((w, "eager") for w in [*BUGS][:4])]
)
def test_a_bug_under_four_bits_is_named_and_nothing_else(model, words, attention):
    (plant, expected), port = BUGS[words], quantised(model, 4)
    plant(port)
    model.set_attn_implementation(attention)
    report = replayed(model, port, precision="q4")
    assert origins(report) == expected, str(report)
    assert not [pair.ref for pair in report.pairs if pair.role == "inherited"]
    [line] = [line for line in str(report).splitlines() if line.startswith("  ✗")]
    assert words in line
    assert (f"wrong in all {LAYERS} layers" in line) == (len(expected) > 1)


def test_three_bugs_are_three_faults_and_the_kept_folder_shows_them(model, tmp_path):
    port = quantised(model, 8)
    other_base(port)
    port.model.layers[1].mlp.down_proj.weight.data.mul_(1.25)
    port.model.layers[0].input_layernorm.variance_epsilon = 1e-5
    with dumping(port) as dumps:
        port(IDS)
    np.savez(tmp_path / "port.npz", **dumps)
    sides = tmp_path / "ref", tmp_path / "port.npz"
    report = tensortui.replay(model, sides[1], lambda: model(IDS), folder=sides[0], precision="q8")
    expected = {*CORE, "layers.1.mlp.down_proj", "layers.0.input_layernorm"}
    assert set(origins(report)) == expected
    assert "3 faults:" in str(report)
    assert tensortui.compare(*sides, precision="q8") == report

    (tmp_path / "pairs.toml").write_text(
        'unpaired = ["*.1.mlp.down_proj"]\n[pairs]\n"model.norm" = "x"'
    )
    assert "are not compared" in str(tensortui.compare(*sides, config=tmp_path / "pairs.toml"))
    journal = sides[0] / "tensortui-run.jsonl"
    journal.write_text("".join(journal.read_text().splitlines(keepends=True)[:-1]))
    assert "the replay broke off" in str(tensortui.compare(*sides))


def distinct_norms(model):
    torch.manual_seed(0)
    for weight in (p for p in model.parameters() if p.ndim == 1):
        weight.data.normal_()


def swapped_norms(port):
    layer = port.model.layers[0]
    a, b = layer.input_layernorm, layer.post_attention_layernorm
    a.weight, b.weight = b.weight, a.weight


def swapped_keys_and_values(port):
    core = port.model.layers[1].self_attn
    core.k_proj.weight, core.v_proj.weight = core.v_proj.weight, core.k_proj.weight


def rolled_embedding(port):
    port.model.embed_tokens.weight.data = port.model.embed_tokens.weight.data.roll(1, 0)


@pytest.mark.parametrize(
    ("plant", "expected"),
    [
        (swapped_norms, ["layers.0.input_layernorm", "layers.0.post_attention_layernorm"]),
        (swapped_keys_and_values, ["layers.1.self_attn.k_proj", "layers.1.self_attn.v_proj"]),
        (rolled_embedding, ["embed_tokens"]),
    ],
)
def test_a_fault_that_leaves_nothing_alike_spoils_no_later_pair(model, plant, expected):
    distinct_norms(model)
    port = quantised(model, 8)
    plant(port)
    report = replayed(model, port, precision="q8")
    assert origins(report) == expected, str(report)
    assert report.replay["alone"] == report.replay["operations"]


def test_a_bias_that_is_smaller_than_the_noise_is_named_if_it_is_lost():
    torch.manual_seed(0)
    net, x = torch.nn.Sequential(torch.nn.Linear(256, 256)), torch.randn(32, 256)
    port = quantised(net, 4)
    assert (
        tensortui.replay(net, {"0": port(x).detach()}, lambda: net(x), precision="q4").result
        == "match"
    )
    port[0].bias.data.zero_()
    report = tensortui.replay(net, {"0": port(x).detach()}, lambda: net(x), precision="q4")
    assert "it lacks its bias" in str(report)


def test_a_fault_in_every_layer_is_found_among_nameless_tensors(model):
    distinct_norms(model)
    port = quantised(model, 8)
    for layer in port.model.layers:
        layer.self_attn.o_proj.weight.data = layer.self_attn.o_proj.weight.data.T.contiguous()
    with dumping(port) as named:
        port(IDS)
    dumps = {}
    for name, value in named.items():
        if name.endswith("self_attn-o"):  # a product, and the same with a bias
            dumps[f"node_{len(dumps)}"], name = value + 0.01, f"node_{len(dumps) + 1}"
        dumps[name] = value
    report = tensortui.replay(model, dumps, lambda: model(IDS), precision="q8")
    assert origins(report) == each_layer("self_attn.o_proj"), str(report)


@pytest.mark.parametrize("factor", [1, 0.9])
def test_small_weights_that_round_to_zero_are_no_gain(factor):
    from tensortui.recording.replay.noise import gain

    weights = torch.randn(24, 512, generator=torch.Generator().manual_seed(0)) ** 3
    assert gain(weights, factor * (weights / 4).round() * 4)[0] == pytest.approx(factor, abs=0.04)


def test_a_small_gain_in_one_decode_step_shows_under_four_bits(model, tmp_path):
    def two_steps(net):
        net(IDS[:, -1:], None, None, net(IDS[:, :-1]).past_key_values)

    port = quantised(model, 4)
    port.model.layers[1].mlp.up_proj.register_forward_hook(
        lambda m, _, out: out * (1.15 if out.shape[1] == 1 else 1)
    )
    with tensortui.capture(port, tmp_path, inputs=True):
        two_steps(port)
    report = tensortui.replay(model, tmp_path, lambda: two_steps(model), precision="q4")
    assert [name.split("__")[0] for name in origins(report)] == ["layers.1.mlp.up_proj"]
    assert report.first_divergence.position == IDS.shape[1] - 1


def test_a_stretch_through_a_known_fault_is_no_further_one(model):
    port = copy.deepcopy(model)
    other_base(port)
    with dumping(port) as dumps:
        port(IDS)
    dumps = {name: value for name, value in dumps.items() if "layers-2" not in name}
    report = tensortui.replay(model, dumps, lambda: model(IDS), precision="f32")
    assert origins(report) == CORE[:2]
    assert [pair.ref for pair in report.pairs if pair.role == "inherited"] == ["model.norm"]


def test_a_partial_dump_is_judged_in_stretches(model):
    port = quantised(model, 8)
    report = replayed(model, port, "_end", precision="q8")
    assert report.result == "match", str(report)
    assert (report.replay["alone"], report.replay["unchecked"]) == (0, 2)
    port.model.layers[1].mlp.down_proj.weight.data.mul_(2)
    assert origins(replayed(model, port, "_end", precision="q8")) == ["layers.1"]


@pytest.mark.parametrize(("error", "result"), [(0.02, "match"), (0.5, "diverged")])
def test_a_stretch_allows_decode_steps_a_coarser_kernel(model, tmp_path, error, result):
    def two_steps(net):
        net(IDS[:, -1:], None, None, net(IDS[:, :-1]).past_key_values)

    def decoding(module, args, out):
        return out + error * out.std() * torch.randn_like(out) * (out.shape[1] == 1)

    torch.manual_seed(0)
    port = copy.deepcopy(model)
    port.model.layers[1].register_forward_hook(decoding)
    with tensortui.capture(port, tmp_path, include="model.layers.?"):
        two_steps(port)
    options = {"precision": "q8", "include": "model.layers.?"}
    assert tensortui.replay(model, tmp_path, lambda: two_steps(model), **options).result == result


def test_a_sparse_dump_is_paired_without_the_noise_of_its_weights(cli, ggml_prefix, tmp_path):
    from safetensors.torch import load_file, save_file

    ref = save_llama(tmp_path / "mixtral", experts=4)  # its GGUF has four bits
    weights = load_file(ref / "model.safetensors")
    for name in (name for name in weights if name.endswith("w2.weight")):
        weights[name] *= 0.02  # so that a layer's two residual sums are nearly the same
    save_file(weights, ref / "model.safetensors")
    gguf = write_gguf(ref, "port.gguf", quantised=True)
    done = cli("check", ref, gguf, "--llama-cpp", ggml_prefix, "--include", "l_out-*", "--json")
    paired = {pair["ref"].split("__")[0] for pair in done.report["pairs"]}
    assert (done.status, paired) == (0, {f"model.layers.{n}" for n in range(LAYERS)})


def test_a_name_that_means_another_tensor_is_not_handed_on():
    torch.manual_seed(0)
    layers = torch.nn.Linear(32, 32), torch.nn.Tanh(), torch.nn.Linear(32, 48)
    net, x = torch.nn.Sequential(*layers).requires_grad_(False), 9 * torch.randn(16, 32)
    report = tensortui.replay(net, {"0": net[:2](x), "2": net(x)}, lambda: net(x))
    assert [pair.ref for pair in report.pairs if pair.role] == ["0"]


def test_a_factor_that_the_port_moves_to_another_operand_is_no_fault(model):
    port = copy.deepcopy(model)
    for layer in port.model.layers:
        layer.self_attn.k_proj.weight.data.mul_(0.25)
        layer.self_attn.scaling *= 4
    report = replayed(model, port, precision="f32")
    assert report.result == "match", str(report)


def test_an_epsilon_that_rounding_swallows_is_no_fault():
    norm, x = torch.nn.Sequential(torch.nn.BatchNorm1d(32)).eval(), torch.randn(16, 32).bfloat16()
    port = {"0": copy.deepcopy(norm).bfloat16()(x).detach()}
    assert tensortui.replay(norm, port, lambda: norm(x.float())).result == "match"


def test_a_near_tie_is_one_in_a_replay_too(model, tmp_path):
    def generate(net, count):
        return net.generate(IDS[:, :count], max_new_tokens=3, do_sample=False)[:, :-1]

    port = quantised(model, 4)
    count = next(n for n in range(5, 24) if not generate(port, n).equal(generate(model, n)))
    with tensortui.capture(port, tmp_path, inputs=True):
        generate(port, count)
    ids = generate(model, count)
    report = tensortui.replay(model, tmp_path, lambda: model(ids), precision="q4")
    assert report.result == "match", str(report)
    assert report.fork in (count, count + 1)


def test_what_follows_a_nan_inherits_it(model):
    port = copy.deepcopy(model)
    port.model.layers[1].mlp.up_proj.weight.data[3, 3] = np.nan
    assert origins(replayed(model, port)) == ["layers.1.mlp.up_proj"]


def test_a_wrong_weight_is_told_from_a_wrong_computation(model, tmp_path):
    from safetensors.torch import save_file

    port, path = copy.deepcopy(model), tmp_path / "port.safetensors"
    port.model.layers[0].mlp.up_proj.weight.data[5, 7] += 0.01
    stored = {name: weight.clone() for name, weight in port.state_dict().items()}
    stored["model.norm.weight"] -= 1  # a convention, which the port undoes
    save_file(stored, path)
    port.model.layers[2].mlp.up_proj.register_forward_hook(lambda m, _, out: out * 1.01)
    report = replayed(model, port, weights=path, precision="f32")
    assert origins(report) == ["layers.0.mlp.up_proj", "layers.2.mlp.up_proj"]
    weight, kernel = (line for line in str(report).splitlines() if line.startswith("  ✗"))
    assert "up_proj.weight is " in weight
    assert "with that weight the computation agrees" in weight
    assert "its inputs and weights agree" in kernel


def test_what_the_weights_cost_is_measured_over_all_steps(tmp_path):
    from safetensors.torch import save_file

    torch.manual_seed(0)
    net, x = torch.nn.Sequential(torch.nn.Linear(64, 64, bias=False)), torch.randn(32, 64)
    net[0].weight.data[:, 0], x[0, 1:] = 0, 0  # so that the first step shows no rounding
    port = copy.deepcopy(net).bfloat16().float()
    save_file(port.state_dict(), weights := tmp_path / "port.safetensors")
    with tensortui.capture(port, tmp_path / "port"):
        port(x[:1]), port(x[1:])
    options = {"weights": weights, "folder": tmp_path / "ref"}
    tensortui.replay(net, tmp_path / "port", lambda: (net(x[:1]), net(x[1:])), **options)
    [operation] = tensortui.load(tmp_path / "ref").replay.operations
    assert operation.weight_error == pytest.approx(
        (port(x) - net(x)).norm().item() / net(x).norm().item(), rel=0.25
    )


def test_the_model_and_its_input_are_left_as_they_were(tmp_path):
    from safetensors.torch import save_file

    torch.manual_seed(0)
    layers = torch.nn.Linear(32, 32), torch.nn.BatchNorm1d(32), torch.nn.ReLU(inplace=True)
    net, x = torch.nn.Sequential(*layers, torch.nn.Linear(32, 32)), torch.randn(16, 32)
    port = copy.deepcopy(net)
    with tensortui.capture(port, tmp_path / "port", inputs=True):
        port(x + 1)
    save_file(port.state_dict(), weights := tmp_path / "port.safetensors")
    before, parameters, calls = copy.deepcopy((net.state_dict(), x)), list(net.parameters()), []

    def run():
        calls.append(len(calls))
        net(x if len(calls) != fails else x[:, :3])

    for fails in 0, 2:
        calls.clear()
        with pytest.raises(RuntimeError) if fails else torch.no_grad():
            report = tensortui.replay(net, tmp_path / "port", run, weights=weights)
        assert len(calls) == 2
        torch.testing.assert_close((net.state_dict(), x), before, rtol=0, atol=0)
        assert all(a is b for a, b in zip(net.parameters(), parameters, strict=True))
        assert not any(m._forward_hooks or m._forward_pre_hooks for m in net.modules())
    assert origins(report) == ["0.input"]


def test_no_tensor_outlives_its_layer(model, tmp_path):
    with tensortui.capture(port := quantised(model, 8), tmp_path, inputs=True):
        port(IDS)
    made, alive = [], []
    for name, module in model.model.layers[0].named_modules():
        if name.endswith(("proj", "norm")):
            module.register_forward_hook(lambda m, _, out: made.append(weakref.ref(out)))
    last = model.model.layers[-1]
    last.register_forward_pre_hook(lambda m, _: alive.append(sum(r() is not None for r in made)))
    tensortui.replay(model, tmp_path, lambda: model(IDS, use_cache=False), precision="q8")
    assert (len(made), alive) == (18, [0, 0])


def test_mistakes(model, tmp_path):
    with tensortui.capture(model, tmp_path):
        model(IDS)
    with pytest.raises(tensortui.TensortuiError, match="a folder of its own"):
        tensortui.replay(model, tmp_path, lambda: model(IDS), folder=tmp_path)
    with pytest.raises(tensortui.TensortuiError, match="did not call the model"):
        tensortui.replay(model, tmp_path, lambda: None)
    with pytest.raises(tensortui.TensortuiError, match="a function that calls"):
        tensortui.replay(model, tmp_path, model(IDS))


def test_a_reference_that_chooses_its_own_tokens_follows_the_port(model, tmp_path):
    def generate(net, count):
        return net.generate(IDS[:, :count], max_new_tokens=4, do_sample=False).tolist()

    port = quantised(model, 4)
    count = next(n for n in range(5, 24) if generate(port, n)[0][:-2] != generate(model, n)[0][:-2])
    with tensortui.capture(port, tmp_path, inputs=True):
        generate(port, count)
    report = tensortui.replay(model, tmp_path, lambda: generate(model, count), precision="q4")
    assert (report.result, report.fork) == ("match", None), str(report)
    assert max(choice.kl for choice in report.tokens) > 0.01  # of the runs on their own


def test_a_quantised_cache_is_no_fault(cli, llama, ggml_prefix):
    gguf = write_gguf(llama, "port.gguf", quantised=True)
    command = ggml_prefix / "bin/llama-completion", "-m", gguf, "-p", "The old keeper climbed"
    done = cli("check", llama, "--", *command, "-n", "2", "-no-cnv", "-fa", "off", "-ctk", "q4_0")
    assert done.out.count("no divergence"), done.out


def test_check_replays_llama_cpp(cli, llama, ggml_prefix, tmp_path):
    shutil.copytree(llama, tmp_path / "ref")
    config = json.loads((llama / "config.json").read_text())
    (tmp_path / "ref/config.json").write_text(json.dumps(config | {"rms_norm_eps": 1e-5}))
    gguf = write_gguf(llama, "bug.gguf", doubled="blk.1.attn_k.weight", quantised=True)
    words = "check", "ref", gguf, "--llama-cpp", ggml_prefix
    done = cli(*words)
    assert "2 faults:" in done.out, done.out
    epsilon, weight = (line for line in done.out.splitlines() if line.startswith("  ✗"))
    assert "its epsilon is 1e-06, and the reference's 1e-05" in epsilon
    assert "blk.1.attn_k.weight is 2 × the reference's" in weight
    assert cli(*words, "--no-replay", "--json").report["replay"] is None


def test_one_wrong_expert_is_named_under_four_bits(cli, ggml_prefix, tmp_path):
    ref = save_llama(tmp_path / "mixtral", experts=4)
    words = "check", ref, "port.gguf", "--llama-cpp", ggml_prefix
    write_gguf(ref, "port.gguf", quantised=True)
    done = cli(*words, "--json")
    experts = [pair for pair in done.report["pairs"] if pair["ref"].endswith(".experts")]
    assert (done.status, len(experts)) == (0, LAYERS)
    assert max(pair["expected"] for pair in experts) < 0.08
    write_gguf(ref, "port.gguf", doubled="blk.1.ffn_up_exps.weight", quantised=True)
    done = cli(*words)
    assert "1 fault:" in done.out, done.out
    assert "blk.1.ffn_up_exps.weight at index 3 is 2 × the reference's" in done.out


def test_a_wrong_weight_that_no_pair_shows_cannot_pass(model, tmp_path):
    from safetensors.torch import save_file

    stored = {name: weight.clone() for name, weight in model.state_dict().items()}
    stored["model.layers.1.mlp.up_proj.weight"][3] = 0
    save_file(stored, path := tmp_path / "port.safetensors")
    report = replayed(model, model, only="_end", weights=path)
    assert report.result == "error"
    assert "while other layers have it right" in str(report)


def test_a_convention_that_the_pairs_bear_out_needs_no_note(model, tmp_path):
    from safetensors.torch import save_file

    stored = {name: weight + ("norm" in name) for name, weight in model.state_dict().items()}
    save_file(stored, path := tmp_path / "port.safetensors")
    report = replayed(model, model, weights=path)
    assert report.result == "match"
    assert "is meant" not in str(report)


def test_a_bias_by_distance_is_not_handed_to_earlier_steps(tmp_path):
    from tensortui.recording.runners.request import Request
    from tensortui.recording.runners.transformers_calls import Calls

    torch.manual_seed(0)
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2}
    config = transformers.T5Config(vocab_size=256, decoder_start_token_id=0, **sizes)
    model = transformers.T5ForConditionalGeneration(config).eval()
    model.decoder.block[0].layer[0].SelfAttention.relative_attention_bias.weight.data *= 8

    def run():
        Calls(model, {"input_ids": IDS.numpy()}, Request(generate=3)).run()

    with tensortui.capture(model, tmp_path), torch.no_grad():
        run()
    report = tensortui.replay(model, tmp_path, run)
    assert report.result == "match", str(report)


def test_the_noise_of_a_huge_input_falls_on_the_small_outputs_too():
    torch.manual_seed(0)
    model, x = torch.nn.Sequential(torch.nn.Linear(256, 512, bias=False)), torch.randn(1, 256)
    x[0, 0], weight = 150, model[0].weight.data
    weight[:, 0] = 0
    weight[7, 0] = 5
    step = x.abs().max() / 127
    port = {"0": model((x / step).round() * step).detach()}
    assert tensortui.replay(model, port, lambda: model(x), precision="q8").result == "match"
