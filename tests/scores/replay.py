"""`python -m tests.scores.replay MODEL PORT.gguf...`: planted bugs, with and without replay.

Each GGUF is a correct conversion of MODEL, a Llama or a GPT-2, and is run by llama.cpp. A bug is
planted in a copy of the GGUF if a file can hold it. Any other is planted in the reference, which
differs from the port just as much.
"""

import argparse
import copy
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import gguf
import numpy as np
import torch

import tensortui
from tensortui.api.models import record
from tensortui.recording.runners.llama_cpp import GgufModel
from tensortui.recording.runners.request import Request
from tensortui.recording.runners.transformers_calls import Calls
from tensortui.recording.runners.transformers_model import TransformersModel


class Bug(NamedTuple):
    faults: list[str]  # a pattern of the reference's names for each
    in_file: Callable | None = None
    in_model: Callable | None = None
    needs: str = ""  # a part of the name of one of the model's modules


def field(suffix, factor):
    def plant(file):
        [found] = (f for name, f in file.fields.items() if name.endswith(suffix))
        found.parts[-1][0] *= factor

    return plant


def weight(name, change):
    def plant(file):
        [found] = (tensor for tensor in file.tensors if tensor.name == name)
        values = change(gguf.dequantize(found.data, found.tensor_type))
        found.data[...] = gguf.quantize(np.ascontiguousarray(values), found.tensor_type)

    return plant


def swapped(pattern):
    def plant(file):
        a, b = (tensor.data for tensor in file.tensors if re.fullmatch(pattern, tensor.name))
        a[...], b[...] = b.copy(), a.copy()

    return plant


def attribute(names, change, within=""):
    def plant(model):
        for path, module in model.named_modules():
            for name in names if re.search(within, path) else ():
                if hasattr(module, name):
                    setattr(module, name, change(getattr(module, name)))

    return plant


def scaled(pattern, factor, tokens=None):
    def hook(module, args, output):
        return output * factor if tokens in (None, output.shape[1]) else output

    def plant(model):
        for path, module in model.named_modules():
            if re.search(pattern, path):
                module.register_forward_hook(hook)

    return plant


def every(*plants):
    return lambda file: [plant(file) for plant in plants]


NORM, CORE = r"(norm|ln_.)$", r"attn\.[oc]_proj\.input$"
DOWN = r"\.3\.mlp\.(down|c)_proj$"
EPSILON, BASE = field("epsilon", 0.1), field("rope.freq_base", 0.1)
LARGER = weight("blk.3.ffn_down.weight", lambda w: w * 1.25)
BUGS = {
    "none": Bug([]),
    "epsilon": Bug([NORM], EPSILON),
    "RoPE base": Bug([CORE], BASE, needs="rotary"),
    "weight x 1.25": Bug([DOWN], LARGER),
    "those three": Bug([NORM, CORE, DOWN], every(EPSILON, BASE, LARGER), needs="rotary"),
    "transposed": Bug(
        [r"\.0\.\w*attn\.[oc]_proj$"], weight("blk.0.attn_output.weight", np.transpose)
    ),
    "swapped": Bug(
        [rf"\.{n}\.mlp\.(up_proj|c_fc)$" for n in (2, 3)], swapped(r"blk.[23].ffn_up.weight")
    ),
    "no bias": Bug([DOWN], weight("blk.3.ffn_down.bias", np.zeros_like), needs="c_fc"),
    "positions": Bug(
        ["wpe$"], weight("position_embd.weight", lambda w: np.roll(w, 1, 0)), needs="wpe"
    ),
    "weight x 1.05": Bug([DOWN], weight("blk.3.ffn_down.weight", lambda w: w * 1.05)),
    "swapped norms": Bug(
        [r"\.0\.(input_layernorm|ln_1)$", r"\.0\.(post.*norm|ln_2)$"],
        swapped(r"blk.0.\w+_norm.weight"),
    ),
    "decode steps": Bug([DOWN], None, scaled(DOWN, 1.1, tokens=1)),
    "attention scale": Bug([CORE], None, attribute(["scaling"], lambda s: s * 1.1, r"\.5\.")),
    "no mask": Bug([CORE], None, attribute(["is_causal"], lambda _: False, r"\.1\.")),
    "activation": Bug(
        [r"mlp\.(act|down_proj\.input)$"],
        None,
        attribute(["act", "act_fn"], lambda _: torch.nn.Mish()),
    ),
    "embedding x 1.1": Bug(["(wte|embed_tokens)$"], None, scaled("(wte|embed_tokens)$", 1.1)),
    "head x 1.1": Bug(["lm_head$"], None, scaled("lm_head$", 1.1)),
}
MODES = "two runs", "replay", "with weights"


def grade(report, faults, mode):
    """Two runs can show only the first fault, so that is all that is asked of them."""
    names = [re.sub(r"__\d+$", "", pair.ref) for pair in report.pairs if pair.role == "origin"]
    if not (faults and names):
        return "missed" if faults else "passed" if report.result == "match" else "false alarm"
    if mode == "two runs":
        first = re.sub(r"__\d+$", "", report.first_divergence.ref or "")
        return "named" if any(re.search(fault, first) for fault in faults) else "elsewhere"
    found = all(any(re.search(fault, name) for name in names) for fault in faults)
    only = all(any(re.search(fault, name) for fault in faults) for name in names)
    return "named" if found and only else "elsewhere"


def run_port(path, bug, folder):
    if bug.in_file:
        path = shutil.copyfile(path, folder / "bug.gguf")
        file = gguf.GGUFReader(path, "r+")
        bug.in_file(file)
        file.data.flush()
    dumps = folder / ("bug" if bug.in_file else "correct")
    if bug.in_file or not dumps.exists():
        record(GgufModel(str(path), None, False), dumps, Request(generate=1))
    return path, dumps


def reports(model, bug, weights, dumps, modes):
    model = copy.deepcopy(model) if bug.in_model else model
    if bug.in_model:
        bug.in_model(model)
    port = tensortui.load(dumps)
    run = Calls(model, {"input_ids": np.array(port.tokens[:1])}, Request(fed=port.tokens)).run
    for mode in modes:
        if mode == "two runs":
            with tensortui.capture(model, dumps.parent / "ref", inputs=True), torch.no_grad():
                run()
            yield mode, tensortui.compare(dumps.parent / "ref", port)
        else:
            yield (
                mode,
                tensortui.replay(model, port, run, weights=weights if mode != "replay" else None),
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("ports", nargs="+")
    parser.add_argument("--bug", action="append", choices=BUGS)
    parser.add_argument("--mode", action="append", choices=MODES)
    args = parser.parse_args()
    model, totals = TransformersModel(args.model, None, None, False).model, Counter()
    modules = " ".join(name for name, _ in model.named_modules())
    for path in args.ports:
        with tempfile.TemporaryDirectory() as folder:
            for name in (name for name in args.bug or BUGS if BUGS[name].needs in modules):
                bug = BUGS[name]
                for mode, report in reports(
                    model, bug, *run_port(path, bug, Path(folder)), args.mode or MODES
                ):
                    result = grade(report, bug.faults, mode)
                    totals[mode, result] += 1
                    print(f"{Path(path).name}  {name}  {mode}: {result}")
                    print("".join(re.findall(r"(?m)^  ✗.*\n", str(report))), end="", flush=True)
    for (mode, result), count in sorted(totals.items()):
        print(f"{mode}: {count} {result}")


if __name__ == "__main__":
    main()
