"""A real `model.generate()` against one pass over its text. It downloads SmolLM2."""

import sys
import time
from importlib.util import find_spec

import tensortui
from tests.benchmarks.table import Row, ratio
from tests.benchmarks.timing import TENSORTUI, best_costs

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
STEPS = 200


def captured(steps, one_pass):
    """Writes both folders. The seconds that generating and capturing the first took."""
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    prompt = tokenizer("My best friend looked at the", return_tensors="pt")
    start = time.perf_counter()
    with tensortui.capture(model, steps):
        ids = model.generate(**prompt, min_new_tokens=STEPS, max_new_tokens=STEPS, do_sample=False)
    seconds = time.perf_counter() - start
    with torch.no_grad(), tensortui.capture(model, one_pass):
        model(ids)
    return seconds


def decode_steps(folder):
    if not find_spec("transformers"):
        print("decode steps: skipped; they need transformers", file=sys.stderr)
        return
    sides = folder / "steps", folder / "pass"
    capturing = captured(*sides)
    # As the reference, every tensor of every step has an entry in the JSON.
    [cost] = best_costs({"json": [*TENSORTUI, "compare", *sides, "--json"]}, rounds=2).values()
    work = f"{STEPS} decode steps of SmolLM2 against one pass"
    yield Row(f"{work}, memory", cost.megabytes, "MB", at_most=300)
    yield ratio("their time / capturing them", cost.seconds, capturing, at_most=1)
