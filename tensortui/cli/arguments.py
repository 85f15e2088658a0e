"""The commands and their options. Imports nothing heavy, so that `--help` is instant."""

import argparse
import sys
from collections.abc import Callable

from tensortui.core.settings import PRECISIONS

STYLES = ("brackets", "mlir", "lines", "fragments", "tiles", "matrix", "summary")

_COMMANDS = """\
commands:
  tensortui check REF TEST               run two models, and report
  tensortui check REF -- COMMAND...      the same against your own llama.cpp command
  tensortui record DIR MODEL             write the dumps of one run
  tensortui record DIR -- COMMAND...     the same for any ggml program
  tensortui REF [TEST]                   the explorer; with one path it only browses
  tensortui compare REF TEST             a report
  tensortui ls PATH                      what is in there
  tensortui show PATH [NAME]             values
  tensortui export PATH [NAME] -o FILE   values to a file
  tensortui header                       a C header that writes dumps

A path is a folder, a tensor file, a container, a log, or - for standard input.
It may be host:/dumps or a URL. A folder of rank0/, rank1/, ... is one run.
Exit status: 1 if anything diverges; else 2 if anything could not be checked; else 0.
"""

_MODELS = """\
A model is a Hugging Face name or folder (run by transformers), a .gguf (run by llama.cpp)
or an .onnx (run by ONNX Runtime). A command is any program that uses ggml as a shared library.
"""

EXAMPLES = {
    "explore": (
        "tensortui check ./my-model model-q8_0.gguf --keep run",
        "tensortui run/ref run/test",
        "tensortui cpu.log gpu.log",
        'eval "$(tensortui --completion bash)"',
    ),
    "check": (
        "tensortui check ./my-model model-q8_0.gguf",
        "tensortui check ./my-model -- llama-completion -m model-q8_0.gguf -p 'Once upon' -n 8",
        "tensortui check model.onnx model-int8.onnx --input x=x.npy",
    ),
    "record": (
        "tensortui record hf/ ./my-model --generate 4",
        "tensortui record ggml/ -- llama-completion -m model-q8_0.gguf -p 'Once upon' -n 8",
    ),
    "compare": (
        "tensortui compare ref/ port/ --precision q8",
        "tensortui compare cpu.log gpu.log --json",
        "tensortui compare ref.npy out.npy --kernel",
    ),
    "ls": ("tensortui ls port/",),
    "show": ("tensortui show port/ ffn_out-1 --slice '-1, :8'",),
    "export": ("tensortui export port/ ffn_out-1 --slice ':2' -o part.npy",),
    "header": ("tensortui header > tensortui_dump.h",),
}


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from tensortui.cli.version import version_text

        sys.stdout.write(f"{version_text()}\n")
        parser.exit()


class _Completion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *given: object, **_: object) -> None:
        from argcomplete import shellcode

        _namespace, shell, _option = given
        sys.stdout.write(shellcode(["tensortui"], shell=str(shell)))
        parser.exit()


def _explore(parser: argparse.ArgumentParser) -> None:
    parser.usage = "tensortui [COMMAND] REF [TEST] [options]"
    parser.description = f"Find the first wrong tensor of a port, and see why.\n\n{_COMMANDS}"
    parser.add_argument("ref", metavar="REF", help="the reference's dumps")
    parser.add_argument("test", metavar="TEST", nargs="?", help="the port's dumps")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    parser.add_argument(
        "--completion",
        action=_Completion,
        choices=("bash", "zsh", "fish"),
        help="print the code that gives this shell Tab completion",
    )
    start = parser.add_argument_group("where the explorer opens")
    start.add_argument("--tensor", metavar="NAME", help="at this tensor, by either side's name")
    start.add_argument("--slice", metavar="S", help="with this slice of it")
    start.add_argument("--at", metavar="INDEX", help="at this element, such as 0,3,507")
    _comparing(parser)


def _compare(parser: argparse.ArgumentParser) -> None:
    parser.description = "Name the first tensor that goes wrong, and say why."
    parser.add_argument("ref", metavar="REF", help="the reference's dumps")
    parser.add_argument("test", metavar="TEST", help="the port's dumps")
    _reporting(parser)


def _check(parser: argparse.ArgumentParser) -> None:
    parser.usage = "tensortui check [options] REF (TEST | -- COMMAND...)"
    parser.description = f"Run a model and its port, and say what goes wrong.\n\n{_MODELS}"
    parser.add_argument("ref", metavar="REF", help="the reference model")
    parser.add_argument("test", metavar="TEST", nargs="?", help="the ported model")
    parser.add_argument("--keep", metavar="DIR", help="leave the dumps in DIR/ref and DIR/test")
    parser.add_argument(
        "--no-replay", action="store_true", help="let the reference run on its own tensors"
    )
    _running(parser)
    _reporting(parser)


def _record(parser: argparse.ArgumentParser) -> None:
    parser.usage = "tensortui record [options] DIR (MODEL | -- COMMAND...)"
    parser.description = f"Run a model, and write every tensor that it computes.\n\n{_MODELS}"
    parser.add_argument("folder", metavar="DIR", help="for the dumps")
    parser.add_argument("model", metavar="MODEL", nargs="?", help="the model to run")
    _running(parser)
    _filtering(parser.add_argument_group("filtering").add_argument)


def _running(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("running").add_argument
    add("--prompt", metavar="TEXT", help="for a language model; there is a default")
    add("--generate", type=_count, metavar="N", help="decode steps (check: 2, record: 0)")
    add("--input", action="append", metavar="NAME=FILE", help="an array, image= or audio=")
    add("--cache", action="store_true", help="also record the KV cache")
    add("--llama-cpp", metavar="DIR", help="llama.cpp's programs, if they are not on PATH")
    add("--provider", metavar="NAME", help="ONNX Runtime's execution provider, such as cuda")
    add("--dtype", type=_dtype, metavar="TYPE", help="for transformers: f32, f16 or bf16")
    add("--device", metavar="NAME", help="for transformers, such as cuda")
    add("--trust-remote-code", action="store_true", help="let transformers run a model's own code")


def _reporting(parser: argparse.ArgumentParser) -> None:
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON")
    form.add_argument("--markdown", action="store_true", help="print Markdown, for a bug tracker")
    parser.add_argument("--all", action="store_true", help="list and explain every pair")
    parser.add_argument("--junit", metavar="FILE", help="also write JUnit XML, for CI")
    parser.add_argument("--bundle", metavar="DIR", help="if it diverges, write a reproduction")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster, or 'local'")
    _comparing(parser)


def _ls(parser: argparse.ArgumentParser) -> None:
    parser.description = "List the tensors at a path, in execution order."
    parser.add_argument("path", metavar="PATH", help="a folder of dumps, a file or a log")
    parser.add_argument("--json", action="store_true", help="print JSON")
    _reading(parser)


def _show(parser: argparse.ArgumentParser) -> None:
    parser.description = "Print values."
    _tensor(parser)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON")
    form.add_argument("--style", choices=STYLES, default=STYLES[0], help="as this producer prints")
    parser.add_argument("--step", type=_positive, metavar="N", help="lines: every Nth element")
    parser.add_argument("--per-line", type=_positive, metavar="N", help="lines: values per line")


def _export(parser: argparse.ArgumentParser) -> None:
    parser.description = "Write a tensor, or a slice of it, to a file."
    _tensor(parser)
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        required=True,
        help="ending in .npy, .npz, .bin, .csv, .json, .txt or .mlir",
    )
    parser.add_argument("--force", action="store_true", help="replace FILE if it exists")


def _header(parser: argparse.ArgumentParser) -> None:
    parser.description = "Print tensortui_dump.h, which writes dumps from C, C++ and ggml."


def _tensor(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="a folder of dumps, a file or a log")
    parser.add_argument("name", metavar="NAME", nargs="?", help="a tensor, as `ls` names it")
    parser.add_argument("--slice", metavar="S", help="as in NumPy: '0, :4, ::2'")
    _reading(parser)


def _reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading").add_argument
    add("--order", metavar="FILE", help="execution order: a list of names, or a log")
    add("--raw", metavar="DTYPE[:SHAPE]", help="for files without a header, such as f16:7x512")
    add("--config", metavar="FILE", help="settings, name rules and tolerances as TOML")


def _comparing(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("comparing").add_argument
    add("--precision", choices=PRECISIONS, help="the lowest that the test side computes in")
    add("--kernel", action="store_true", default=None, help="each pair is one operation's output")
    add("--baseline", metavar="PATH", help="a known-good test run, or its --json report")
    add("--mask", metavar="FILE", help="an array such as attention_mask; where it is 0, skip")
    add("--rtol", type=float, metavar="R", help="instead of the noise rule: |test - ref| <= ...")
    add("--atol", type=float, metavar="A", help="... A + R * |ref| on every element")
    add("--equal-nan", action="store_true", default=None, help="NaN on both sides agrees")
    _filtering(add)
    add("--require-all", action="store_true", default=None, help="an unpaired tensor diverges")
    add("--tokenizer", metavar="PATH", help="a tokenizer.json or a GGUF, to show tokens as text")
    add("--save-config", metavar="FILE", help="write the settings and the pairs as TOML")
    _reading(parser)


def _filtering(add: Callable[..., object]) -> None:
    add("--include", action="append", metavar="GLOB", help="only these tensors; may be repeated")
    add("--exclude", action="append", metavar="GLOB", help="not these tensors; may be repeated")


def _dtype(text: str) -> str:
    short = text.lower().replace("float", "f").replace("fp", "f")
    if short not in ("f32", "f16", "bf16"):
        raise argparse.ArgumentTypeError(f"{text!r} is not f32, f16 or bf16")
    return short


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


BUILDERS = {
    "explore": _explore,
    "compare": _compare,
    "check": _check,
    "record": _record,
    "ls": _ls,
    "show": _show,
    "export": _export,
    "header": _header,
}
COMMANDS = [command for command in BUILDERS if command != "explore"]  # the explorer is the default
