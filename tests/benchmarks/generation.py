"""A real `model.generate()` against one pass over its text. It downloads SmolLM2."""

import sys
import time
from importlib.util import find_spec

import tensortui
from tests.benchmarks.table import Row, ratio
from tests.benchmarks.timing import TENSORTUI, best_costs

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SHORT, LONG = 20, 200


def captured(folder):
    """The seconds that generating and capturing took, by the number of tokens."""
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    prompt, seconds = tokenizer("My best friend looked at the", return_tensors="pt"), {}
    for count in SHORT, LONG:
        start = time.perf_counter()
        with tensortui.capture(model, folder / f"steps{count}"):
            ids = model.generate(
                **prompt, min_new_tokens=count, max_new_tokens=count, do_sample=False
            )
        seconds[count] = time.perf_counter() - start
        with torch.no_grad(), tensortui.capture(model, folder / f"pass{count}"):
            model(ids)
    return seconds


def rows(folder):
    if not find_spec("transformers"):
        print("generation: skipped; it needs transformers", file=sys.stderr)
        return
    capturing = captured(folder)[LONG]
    # As the reference, every tensor of every step has an entry in the JSON.
    commands = {
        count: [*TENSORTUI, "compare", folder / f"steps{count}", folder / f"pass{count}", "--json"]
        for count in (SHORT, LONG)
    }
    short, long = best_costs(commands, rounds=2).values()
    work = f"{LONG} decode steps against one pass"
    yield ratio(f"{work} / {SHORT} steps", long.seconds, short.seconds, at_most=11)
    yield ratio(f"{work} / capturing them", long.seconds, capturing, at_most=1)
    yield Row(f"{work}, memory", long.megabytes, "MB", at_most=300)
