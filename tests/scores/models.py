"""Public models from the Hugging Face hub, each with one input."""

import torch
import transformers

TEXT = "The quick brown fox jumps over the lazy dog, and then it runs far away into the woods."


def _text(name, kind=transformers.AutoModel):
    ids = transformers.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt").input_ids
    return kind.from_pretrained(name, dtype=torch.float32), {"input_ids": ids}


def _smooth(*shape):
    """Noise with more weight at low frequencies, as pictures and spectra have."""
    noise = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    walk = noise.cumsum(-1).cumsum(-2)
    return (walk - walk.mean()) / walk.std() + 0.3 * noise


def _picture(name):
    return transformers.AutoModel.from_pretrained(name), {"pixel_values": _smooth(1, 3, 70, 70)}


def _language(name):
    model, inputs = _text(name, transformers.AutoModelForCausalLM)
    return model, inputs | {"use_cache": False}


class _Decoding(torch.nn.Module):
    """A prompt of eight tokens, and then one token at a time."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids):
        cache = transformers.DynamicCache()
        for ids in input_ids[:, :8], *input_ids[:, 8:14].split(1, 1):
            self.model(input_ids=ids, past_key_values=cache)


def _decoding(name):
    model, inputs = _text(name, transformers.AutoModelForCausalLM)
    return _Decoding(model), inputs


def _translation(name):
    model, inputs = _text(name)
    return model, inputs | {"decoder_input_ids": inputs["input_ids"][:, :9], "use_cache": False}


# What follows a comma says how the model is run.
MODELS = {
    "distilbert/distilgpt2": _language,
    "distilbert/distilgpt2, decoding": _decoding,
    "distilbert/distilgpt2, replayed": _language,
    "HuggingFaceTB/SmolLM2-135M-Instruct": _language,
    "sentence-transformers/all-MiniLM-L6-v2": _text,
    "sentence-transformers/all-MiniLM-L6-v2, replayed": _text,
    "google-t5/t5-small": _translation,
    "facebook/dinov2-small": _picture,
    "microsoft/resnet-50": _picture,
}
