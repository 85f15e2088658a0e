"""The manual's commands run, and its links lead somewhere."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import tensortui
from tensortui.cli import parsing
from tensortui.cli.arguments import BUILDERS, EXAMPLES
from tensortui.cli.main import main
from tests.helpers import ROOT, SAMPLE_DUMPS, normal
from tests.recording.tiny_models import save_llama, write_gguf, write_onnx

PAGES = [ROOT / "README.md", SAMPLE_DUMPS / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TEXTS = {page: page.read_text(encoding="utf-8") for page in PAGES}
COMMAND = re.compile(r"(?:^|^  |^    |^\$ |&& .venv/bin/)tensortui (?!--completion)(.*)", re.M)
HELP = "\n".join(line for lines in EXAMPLES.values() for line in lines)
COMMANDS = [c for text in (HELP, *TEXTS.values()) for c in COMMAND.findall(text)]
ONLY_PARSED = re.compile(r":/|cuda|whisper|HuggingFaceTB")  # another host, a GPU or a download
GRAPH = "mlp (float[8, 32] x) => (float[8, 32] y) { product = MatMul(x, w)\n y = Relu(product) }"


@pytest.fixture
def files(tmp_path, monkeypatch):
    """The dumps that the manual's commands name."""
    monkeypatch.chdir(tmp_path)
    for folder in "run", "tp2":
        Path(folder).mkdir()
    links = {"sample_dumps": "", "ref": "ref", "run/ref": "ref"}
    links |= dict.fromkeys(["port", "good", "run/test", "tp2/rank0", "tp2/rank1"], "ggml")
    links |= {"cpu.log": "logs/mlir_cpu.log", "gpu.log": "logs/mlir_gpu.log"}
    for name, sample in links.items():
        Path(name).symlink_to(SAMPLE_DUMPS / sample)
    np.save("ref.npy", normal(8, 32))
    np.save("out.npy", normal(8, 32).astype(np.float16))


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    pytest.importorskip("transformers", reason="needs the transformers extra")
    return save_llama(tmp_path_factory.mktemp("llama"))


def add_models(command, request, monkeypatch):
    """Small random ones, under the names that the command uses."""
    if "my-model" in command or ".gguf" in command:
        Path("my-model").symlink_to(request.getfixturevalue("llama"))
    if ".gguf" in command:
        if "GGML_PREFIX" not in os.environ:
            pytest.skip("needs GGML_PREFIX to point at an installed llama.cpp")
        monkeypatch.setenv("PATH", f"{os.environ['GGML_PREFIX']}/bin", prepend=":")
        monkeypatch.setenv("LLAMA_ARG_THREADS", "1")
        write_gguf(Path("my-model"), "model-q8_0.gguf", quantised=True)
    if ".onnx" in command:
        pytest.importorskip("onnxruntime", reason="needs the onnx extra")
        np.save("x.npy", normal(8, 32))
        for name in "model.onnx", "model-int8.onnx":
            write_onnx(name, GRAPH, {"w": normal(32, 32, seed=1)})


@pytest.mark.parametrize("command", dict.fromkeys(COMMANDS))
def test_commands_run(command, files, request, monkeypatch, capfdbinary):
    words = shlex.split(re.split(r" [|>] ", command)[0], comments=True)
    if ONLY_PARSED.search(command):
        assert parsing.parse(words).ref
        return
    if words[0] in parsing.RUNNING:
        shutil.rmtree("run")
    if "baseline.json" in words:
        main(["compare", "ref", "good", "--json"])
        Path("baseline.json").write_bytes(capfdbinary.readouterr().out)
    add_models(command, request, monkeypatch)
    # The models are ported correctly; the samples have a bug.
    statuses = [0] if "model" in command else [0, 1]
    assert main(words) in statuses, capfdbinary.readouterr()


@pytest.mark.parametrize("command", BUILDERS)
def test_help_has_an_example_and_its_flags_are_in_the_manual(command, capsys):
    with pytest.raises(SystemExit):
        parsing.parse([command, "--help"])
    options, examples = capsys.readouterr().out.split("\nexamples:\n")
    shown = [parsing.parse(shlex.split(c.split(" > ")[0])) for c in COMMAND.findall(examples)]
    assert command in [args.command for args in shown]
    flags = set(re.findall(r"--[a-z-]+", options)) - {"--help"}
    assert flags - set(re.findall(r"--[a-z-]+", TEXTS[ROOT / "docs" / "commands.md"])) == set()


def python_examples(page):
    return re.findall(r"```python\n(.*?)```", TEXTS[ROOT / "docs" / page], re.S)


def test_the_python_example_runs(files, capsys):
    exec(python_examples("python.md")[0], {})
    assert "first divergence" in capsys.readouterr().out


def test_the_capture_example_runs(llama, tmp_path, monkeypatch):
    import torch
    import transformers

    monkeypatch.chdir(tmp_path)
    model = transformers.AutoModelForCausalLM.from_pretrained(llama)
    model.generation_config.max_new_tokens = 2
    given = {"model": model, "ids": torch.tensor([[3, 4, 5]]), "array": normal(4)}
    exec(python_examples("python.md")[1], given | {"torch": torch, "tensortui": tensortui})
    assert {"embed", "lm_head", "lm_head__2"} <= set(tensortui.load("ref"))


def test_the_replay_example_runs(llama, tmp_path, monkeypatch):
    import torch
    import transformers

    monkeypatch.chdir(tmp_path)
    model, port = (transformers.AutoModelForCausalLM.from_pretrained(llama) for _ in range(2))
    port.model.layers[1].mlp.up_proj.weight.data.mul_(1.25)
    given = {"model": model, "ids": torch.arange(3, 20)[None], "tensortui": tensortui}
    with tensortui.capture(port, "port"):
        port(given["ids"])
    exec(python_examples("replay.md")[0], given)
    assert given["faulty"] == ["model.layers.1.mlp.up_proj"]


def keys_in(value):
    if isinstance(value, dict):
        return set(value).union(*map(keys_in, value.values()))
    return set().union(*map(keys_in, value)) if isinstance(value, list) else set()


def test_every_json_key_and_public_name_is_in_the_manual(files, capsys):
    keys = set()
    for words in "compare ref port --baseline good", "compare ref.npy out.npy --kernel", "ls port":
        main([*words.split(), "--json"])
        report = json.loads(capsys.readouterr().out)
        keys |= keys_in(report | {"unpaired": None})  # its keys are tensors' names
    for page, names in ("commands.md", keys), ("python.md", tensortui.__all__):
        assert set(names) - set(re.findall(r"`(\w+)", TEXTS[ROOT / "docs" / page])) == set()


def test_the_config_example_is_read(tmp_path):
    [example] = re.findall(r"```toml\n(.*?)```", TEXTS[ROOT / "docs" / "commands.md"], re.S)
    (tmp_path / "config.toml").write_text(example)
    sides = SAMPLE_DUMPS / "ref", SAMPLE_DUMPS / "ggml"
    pairs = tensortui.compare(*sides, config=tmp_path / "config.toml").pairs
    assert "attn_out-1" in [pair.test for pair in pairs if pair.paired_by == "rule"]


def test_the_kernel_example_runs():
    pytest.importorskip("torch")
    [example] = python_examples("kernels.md")
    exec(example, {})
    with pytest.raises(AssertionError, match="one operation in bf16"):
        exec(example.replace("a @ b,", "a[:, 1:] @ b[1:],"), {})


def anchors(text):
    headings = re.findall(r"^#+ (.*)", text, re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:|0x)([\w./-]*)(?:#([\w-]+))?\)", TEXTS[page]):
        target = (page.parent / path).resolve() if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(TEXTS[target])


def test_the_readme_lists_every_page():
    assert [p.name for p in PAGES[2:] if f"(docs/{p.name})" not in TEXTS[PAGES[0]]] == []
