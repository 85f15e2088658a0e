"""The manual's commands run, and its links lead somewhere."""

import re
import shlex

import pytest

from tensortui.cli import parsing
from tensortui.cli.main import main
from tests.helpers import ROOT, SAMPLE_DUMPS

PAGES = [ROOT / "README.md", SAMPLE_DUMPS / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TEXTS = {page: page.read_text(encoding="utf-8") for page in PAGES}
COMMANDS = [
    command
    for text in TEXTS.values()
    for command in re.findall(r"(?:^|^    |^\$ |bin/)tensortui (.*sample_dumps.*)", text, re.M)
]


@pytest.fixture
def beside_the_samples(tmp_path, monkeypatch):
    (tmp_path / "sample_dumps").symlink_to(SAMPLE_DUMPS)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("command", COMMANDS)
def test_commands_on_the_samples_run(command, beside_the_samples, capsys):
    words = shlex.split(re.split(r" [|>] ", command)[0], comments=True)
    assert main(words) in (0, 1), capsys.readouterr().err


def test_the_python_example_runs(beside_the_samples, capsys):
    [example] = re.findall(r"```python\n(.*?)```", TEXTS[ROOT / "docs" / "python.md"], re.S)
    exec(example, {})
    assert "first divergence" in capsys.readouterr().out


@pytest.mark.parametrize(
    "command", ["explore", "compare", "ls", "show", "export", "check", "record"]
)
def test_every_flag_is_in_the_manual(command, capsys):
    with pytest.raises(SystemExit):
        parsing.parse([command, "--help"])
    flags = set(re.findall(r"--[a-z-]+", capsys.readouterr().out)) - {"--help"}
    assert flags - set(re.findall(r"--[a-z-]+", TEXTS[ROOT / "docs" / "commands.md"])) == set()


def test_the_kernel_example_runs():
    pytest.importorskip("torch")
    [example] = re.findall(r"```python\n(.*?)```", TEXTS[ROOT / "docs" / "kernels.md"], re.S)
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
