"""Small random models, as transformers, llama.cpp and ONNX Runtime take them."""

import json

import numpy as np

from tensortui.recording.runners.request import DEFAULT_PROMPT

LAYERS, HEADS, WIDTH = 3, 2, 64


def save_llama(folder):
    import tokenizers
    import torch
    import transformers

    bpe = tokenizers.ByteLevelBPETokenizer()
    bpe.train_from_iterator([DEFAULT_PROMPT], 300, 1, False, special_tokens=["<s>"])
    backend = tokenizers.Tokenizer.from_str(bpe.to_str())
    transformers.PreTrainedTokenizerFast(tokenizer_object=backend).save_pretrained(folder)
    config = transformers.LlamaConfig(
        vocab_size=bpe.get_vocab_size(),
        hidden_size=WIDTH,
        intermediate_size=2 * WIDTH,
        num_hidden_layers=LAYERS,
        num_attention_heads=HEADS,
        initializer_range=0.1,
    )
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    return folder


def write_gguf(folder, path, doubled=None, add_bos=False, quantised=False):
    """The Llama of `save_llama`. The weight named `doubled` is a planted bug."""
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
    for key, weight in load_file(folder / "model.safetensors").items():
        name = names.get_name(key, [".weight"])
        if key.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp rotates pairs, not halves
            weight = weight.reshape(HEADS, 2, -1, WIDTH).swapaxes(1, 2).reshape(weight.shape)
        weight = weight * np.float32(2 if name == doubled else 1)
        kind = gguf.GGMLQuantizationType["Q8_0" if quantised and weight.ndim == 2 else "F32"]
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
