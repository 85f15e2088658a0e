"""Each kind of Hugging Face model, small and random."""

import json
import shutil
import wave
from pathlib import Path

import numpy as np
import pytest

from tensortui.recording.runners.request import Prompt
from tensortui.recording.runners.tokenizers import disagreement, prompt_among
from tests.helpers import normal, opened
from tests.recording.tiny_models import write_onnx

torch = pytest.importorskip("torch", reason="needs the transformers extra")
transformers = pytest.importorskip("transformers", reason="needs the transformers extra")


def saved(kind, **config):
    kind = getattr(transformers, kind)
    torch.manual_seed(0)
    model = kind(kind.config_class(**config)).eval()
    model.save_pretrained("model")
    return model


def test_decode_steps_are_those_of_one_pass(cli, llama):
    assert (
        cli("record", "out", llama, "--prompt", "The old", "--generate", "2", "--cache").status == 0
    )
    dump = opened("out")
    ids = sum(dump.tokens, ())
    logits = transformers.AutoModelForCausalLM.from_pretrained(llama)(torch.tensor([ids])).logits
    assert list(ids[-2:]) == logits[0, -3:-1].argmax(-1).tolist()
    np.testing.assert_allclose(dump["output.logits__3"][0, 0], logits[0, -1].detach(), atol=1e-4)
    assert dump["cache.0.keys__3"].shape[2] == len(ids)


def test_the_dtype_is_that_of_the_port(cli, llama):
    done = cli("check", llama, llama, "--dtype", "bfloat16", "--keep", ".")
    assert (done.status, opened("test").precision) == (0, "bf16")
    assert [opened(side)["lm_head"].dtype for side in ("ref", "test")] == ["f32", "bf16"]


def test_an_encoder_decoder_runs_its_encoder_once(cli):
    sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2, "vocab_size": 9}
    model = saved("T5ForConditionalGeneration", decoder_start_token_id=0, **sizes)
    assert "has no tokenizer" in cli("record", "out", "model").err
    np.save("ids.npy", ids := [3, 4, 5])
    assert cli("check", "model", "model", "--input", "input_ids=ids.npy", "--keep", ".").status == 0
    dump = opened("ref")
    assert "encoder.block.0__2" not in dump
    logits = model(
        torch.tensor([ids]), decoder_input_ids=torch.tensor([sum(dump.tokens, ())])
    ).logits
    np.testing.assert_allclose(dump["lm_head__3"][0, 0], logits[0, 2].detach(), atol=1e-4)
    pytest.importorskip("onnxruntime", reason="needs the onnx extra")
    text = "g (float[8] encoder_hidden_states) => (float[8] y) { y = Neg(encoder_hidden_states) }"
    assert "only the decoder" in cli("check", "model", write_onnx("decoder.onnx", text)).err


def test_an_encoder_takes_a_batch(cli):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "vocab_size": 9}
    saved("BertModel", **sizes)
    np.save("ids.npy", [[1, 2, 3], [4, 5, 6]])
    assert cli("record", "out", "model", "--input", "input_ids=ids.npy").status == 0
    assert opened("out")["output.last_hidden_state"].shape == (2, 3, 8)
    np.save("ids.npy", [1, 9])
    assert (
        "token 9 is not among" in cli("record", "out", "model", "--input", "input_ids=ids.npy").err
    )


def test_a_vision_model_takes_an_array_or_an_image(cli):
    from PIL import Image

    model = saved("ResNetModel", embedding_size=4, hidden_sizes=[4], depths=[1])
    assert "--input image=FILE" in cli("record", "out", "model").err
    np.save("x.npy", x := normal(3, 16, 16))
    cli("record", "out", "model", "--input", "pixel_values=x.npy")
    expected = model(torch.from_numpy(x[None])).pooler_output.detach()
    np.testing.assert_allclose(opened("out")["pooler"], expected, atol=1e-5)
    processor = {"image_processor_type": "ConvNextImageProcessor", "size": {"shortest_edge": 32}}
    Path("model/preprocessor_config.json").write_text(json.dumps(processor))
    Image.new("L", (50, 40), 99).save("a.png")
    assert cli("record", "out", "model", "--input", "image=a.png").status == 0
    assert opened("out")["embedder.embedder.convolution"].shape == (1, 4, 16, 16)


def test_a_speech_model_takes_a_sound(cli):
    parts = {"layers": 1, "attention_heads": 1, "ffn_dim": 8}
    sizes = {f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in parts.items()}
    saved("WhisperForConditionalGeneration", d_model=8, max_source_positions=50, **sizes)
    transformers.WhisperFeatureExtractor(chunk_length=1).save_pretrained("model")
    for rate in 8000, 16000:
        with wave.open(f"{rate}.wav", "wb") as sound:
            sound.setparams((2, 2, rate, 0, "NONE", ""))
            sound.writeframes(np.arange(4000, dtype="<i2").tobytes())
    assert "at 16,000 Hz" in cli("record", "out", "model", "--input", "audio=8000.wav").err
    assert (
        cli("record", "out", "model", "--input", "audio=16000.wav", "--generate", "1").status == 0
    )
    assert list(map(len, opened("out").tokens)) == [1, 1]


def test_a_models_own_code_runs_only_if_it_is_trusted(cli):
    Path("model").mkdir()
    Path("model/own.py").write_text("open('ran', 'w').close()")
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    Path("model/config.json").write_text(json.dumps(config))
    done = cli("record", "out", "model")
    assert (done.status, "--trust-remote-code" in done.err) == (2, True)
    assert not Path("ran").exists()


def test_it_refuses_before_the_disk_is_full(cli, llama, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=200_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    assert "--include" in cli("record", "out", llama).err
    assert not list(Path("out").glob("*.npy"))
    assert cli("record", "out", llama, "--include", "model.layers.?").status == 0


def test_which_tokens_count_as_a_disagreement(llama):
    tokenizer = transformers.AutoTokenizer.from_pretrained(llama, bos_token="<s>")

    def ids(*texts):
        return tuple(token for text in texts for token in tokenizer(text).input_ids)

    text, chat = "climbed the stairs", "user<s>climbed"
    assert not disagreement(tokenizer, Prompt(text, ids(text)))
    assert not disagreement(tokenizer, Prompt(chat, (0, *ids(chat))))
    assert "from token 0" in disagreement(tokenizer, Prompt(text, (0, *ids(text))))
    assert "gives no more" in disagreement(tokenizer, Prompt(text, (*ids(text), 0)))
    miscut = ids("climbed t", "he stairs")
    assert disagreement(tokenizer, prompt_among(["-p", text], tokenizer, miscut))
    assert prompt_among(["-f", "prompt.txt"], tokenizer, miscut) is None
