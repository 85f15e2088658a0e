"""Small random models, as transformers, llama.cpp and ONNX Runtime take them."""

import json

import numpy as np

from tensortui.recording.runners.request import DEFAULT_PROMPT

LAYERS, HEADS, WIDTH = 3, 2, 64


def save_llama(folder, experts=0):
    import tokenizers
    import torch
    import transformers

    bpe = tokenizers.ByteLevelBPETokenizer()
    bpe.train_from_iterator([DEFAULT_PROMPT], 300, 1, False, special_tokens=["<s>"])
    backend = tokenizers.Tokenizer.from_str(bpe.to_str())
    transformers.PreTrainedTokenizerFast(tokenizer_object=backend).save_pretrained(folder)
    mixture = {"num_local_experts": experts, "rms_norm_eps": 1e-6, "rope_theta": 1e4}
    config = transformers.AutoConfig.for_model(
        "mixtral" if experts else "llama",
        vocab_size=bpe.get_vocab_size(),
        hidden_size=WIDTH,
        intermediate_size=2 * WIDTH,
        num_hidden_layers=LAYERS,
        num_attention_heads=HEADS,
        num_key_value_heads=HEADS,
        initializer_range=0.1,
        **(mixture if experts else {}),
    )
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return folder


def write_gguf(folder, path, doubled=None, add_bos=False, quantised=False):
    """The Llama of `save_llama`. The weight `doubled`, or its last expert, is a planted bug."""
    import gguf
    from safetensors.numpy import load_file

    bpe = json.loads((folder / "tokenizer.json").read_text())["model"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(LAYERS)
    writer.add_head_count(HEADS)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(2 * WIDTH)
    writer.add_context_length(2048)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(sorted(bpe["vocab"], key=bpe["vocab"].get))
    writer.add_token_merges(list(map(" ".join, bpe["merges"])))
    writer.add_bos_token_id(0)
    writer.add_eos_token_id(0)
    writer.add_add_bos_token(add_bos)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, LAYERS)
    weights = load_file(folder / "model.safetensors")
    if experts := json.loads((folder / "config.json").read_text()).get("num_local_experts"):
        writer.add_expert_count(experts)
        writer.add_expert_used_count(2)
    for key in [key for key in weights if ".experts.0." in key]:
        stack = [weights.pop(key.replace("experts.0.", f"experts.{n}.")) for n in range(experts)]
        weights[key.replace("experts.0.", "experts.")] = np.stack(stack)
    for key, weight in weights.items():
        name = names.get_name(key, [".weight"])
        if key.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp rotates pairs, not halves
            weight = weight.reshape(HEADS, 2, -1, WIDTH).swapaxes(1, 2).reshape(weight.shape)
        weight = weight.copy()
        weight[-1 if weight.ndim == 3 else ...] *= 2 if name == doubled else 1
        exact = not quantised or weight.ndim == 1 or "gate_inp" in name
        kind = gguf.GGMLQuantizationType["F32" if exact else "Q4_0" if experts else "Q8_0"]
        writer.add_tensor(name, gguf.quantize(weight, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def write_onnx(path, text, weights=(), **saving):
    """From a graph in ONNX's text syntax."""
    import onnx

    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> {text}')
    for name, array in dict(weights).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    onnx.save(model, path, **saving)
    return path
