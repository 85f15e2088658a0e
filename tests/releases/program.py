"""A program written against release 1dd4335. It must not change: later releases get their own.

Run by that release in an empty folder, `program.py store` wrote tests/samples/1dd4335, and
`program.py` then printed its seen.json.
"""

import contextlib
import inspect
import io
import json
import sys
from pathlib import Path

import numpy as np

import tensortui
from tensortui.cli.main import main

EXPORTS = "npy", "bin", "npz"
SENTENCES = "reason", "message", "notes"  # meant for people, so they may change
CONFIG = """precision = "f16"
exclude = ["*(view)*"]
unpaired = ["scratch"]
[pairs]
"layers.{n}" = "l_out-{n}"
[layout]
"l_out-{n}" = "reshape"
[tolerance."head"]
rtol = 0.5
"""
COMMANDS = [
    "compare ref test",
    "compare ref test --all --precision f32 --equal-nan --require-all",
    "compare ref test --rtol 0.5 --atol 1e-3 --include layers.* --exclude *.1",
    "compare ref test --config typed.toml",
    "compare ref test --config saved.toml",
    "compare ref ref --order ref/order.txt",
    "compare bundle/ref bundle/test --config bundle/config.toml",
    "compare ref absent",
    "ls captured",
    "show captured",
    "show test head --slice -1,:3",
    "show plain.raw --raw f32:2x2",
    *(f"show slice.{kind}" for kind in EXPORTS),
]


def command(line):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        return main(line.split()), out.getvalue()


def store():
    import torch

    rng = np.random.default_rng(0)
    ref = {name: rng.normal(size=(4, 40)).astype("f4") for name in ("layers.0", "layers.1", "head")}
    test = {f"l_out-{n}": ref[f"layers.{n}"].reshape(4, 5, 8).astype("f2") for n in range(2)}
    test |= {"scratch": np.arange(3), "head": 1.25 * ref["head"]}
    for folder, run in ("ref", ref), ("test", test):
        for name, values in run.items():
            tensortui.save(folder, name, values)
    model = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.ReLU()).bfloat16()
    with torch.no_grad(), tensortui.capture(model, "captured", inputs=True):
        for rows in 2, 1:
            model(torch.ones(rows, 3).bfloat16())
    Path("typed.toml").write_text(CONFIG)
    Path("plain.raw").write_bytes(np.arange(4, dtype="<f4").tobytes())
    command("compare ref test --save-config saved.toml --bundle bundle")
    for kind in EXPORTS:
        command(f"export ref head --slice 1:3,:4 -o slice.{kind}")


def without_sentences(data):
    if isinstance(data, dict):
        return {key: without_sentences(data[key]) for key in data if key not in SENTENCES}
    return [without_sentences(item) for item in data] if isinstance(data, list) else data


def attributes(thing, names):
    return {name: getattr(thing, name) for name in names.split()}


def python_interface():
    dump = tensortui.load("test", order="test/order.txt", raw=None)
    report = tensortui.compare("ref", dump, precision="f16", exclude="scratch")
    first = report.first_divergence
    try:
        tensortui.assert_close("ref", "test", config="saved.toml")
        raised = None
    except AssertionError as error:
        raised = error.report.result
    try:
        tensortui.load("absent")
        refused = False
    except tensortui.TensortuiError:
        refused = True
    return {
        "names": list(dump),
        "tensor": attributes(dump["head"], "name dtype shape ndim size strides offset"),
        "values": [dump["head"][0, :2].tolist(), np.asarray(dump["scratch"]).tolist()],
        "report": attributes(report, "result noise only_ref only_test problems skipped"),
        "pair": attributes(first, "ref test paired_by alignment join verdict role size compared"),
        "figures": attributes(first, "error max_abs max_abs_index mean_abs rel_l2 cosine"),
        "finding": attributes(first.findings[0], "kind"),
        "raised": [raised, refused],
    }


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return {
        p.name: [p.kind.name, at if p.kind is p.POSITIONAL_OR_KEYWORD else None]
        for at, p in enumerate(found)
    }


def flags(name):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.suppress(SystemExit):
        main([*name.split(), "--help"])
    words = (word.strip("[],.") for word in out.getvalue().split())
    return dict.fromkeys((word for word in words if word.startswith("--")), True)


def seen():
    results = {line: command(f"{line} --json") for line in COMMANDS}
    functions = {name: getattr(tensortui, name) for name in tensortui.__all__}
    return {
        "commands": {
            line: {"exit": status, **without_sentences(json.loads(text))}
            for line, (status, text) in results.items()
        },
        "python": json.loads(json.dumps(python_interface())),
        "signatures": {n: parameters(f) for n, f in functions.items() if inspect.isfunction(f)},
        "flags": {name: flags(name) for name in ("", "compare", "ls", "show", "export", "header")},
    }


if __name__ == "__main__":
    store() if sys.argv[1:] else print(json.dumps(seen(), separators=(",", ":")))
