"""`tensortui check` against running the two models plainly, on the same tokens.

It downloads SmolLM2. SMOLLM2_GGUF names its conversion, and llama.cpp must be on PATH.
"""

import os
import subprocess
import sys
from functools import partial

from tensortui.cli.check import DECODE_STEPS
from tensortui.recording.runners.request import DEFAULT_PROMPT
from tests.benchmarks.table import ratio
from tests.benchmarks.timing import TENSORTUI, best_times

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_GENERATE = """
import sys, transformers
name, prompt, tokens = sys.argv[1:]
model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32")
inputs = transformers.AutoTokenizer.from_pretrained(name)(prompt, return_tensors="pt")
model.generate(**inputs, max_new_tokens=int(tokens), do_sample=False)
"""


def rows(folder):
    if not (gguf := os.environ.get("SMOLLM2_GGUF")):
        print(f"check: skipped; set SMOLLM2_GGUF to a GGUF of {MODEL}", file=sys.stderr)
        return
    tokens = str(DECODE_STEPS + 1)
    options = ["-p", DEFAULT_PROMPT, "-n", tokens, "-c", "256", "-no-cnv", "--no-warmup"]
    commands = {
        "check": [*TENSORTUI, "check", MODEL, gguf],
        "transformers": [sys.executable, "-c", _GENERATE, MODEL, DEFAULT_PROMPT, tokens],
        "llama.cpp": ["llama-completion", "-m", gguf, *options],
    }
    run = partial(subprocess.run, capture_output=True, check=True)
    times = best_times({name: partial(run, words) for name, words in commands.items()}, rounds=3)
    plain = times["transformers"] + times["llama.cpp"]
    yield ratio("check / running both models, SmolLM2-135M", times["check"], plain, at_most=3)
