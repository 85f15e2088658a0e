"""`tensortui check` against running the two models plainly, on the same tokens.

It downloads SmolLM2. SMOLLM2_GGUF names its conversion, and llama.cpp must be on PATH.
"""

import os
import subprocess
import sys

from tensortui.cli.check import DECODE_STEPS
from tensortui.recording.runners.request import DEFAULT_PROMPT
from tests.benchmarks.table import ratio
from tests.benchmarks.timing import TENSORTUI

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
    rounds = [{name: _times(words) for name, words in commands.items()} for _ in range(3)]
    for clock, work in enumerate(
        ["check / running both models, SmolLM2-135M", "the same in CPU time"]
    ):
        best = {name: min(times[name][clock] for times in rounds) for name in commands}
        yield ratio(work, best["check"], best["transformers"] + best["llama.cpp"], at_most=3)


def _times(words):
    """Seconds on the clock, and of the CPU."""
    before = os.times()
    subprocess.run(words, capture_output=True, check=True)
    _, _, user, system, elapsed = (
        end - start for start, end in zip(before, os.times(), strict=True)
    )
    return elapsed, user + system
