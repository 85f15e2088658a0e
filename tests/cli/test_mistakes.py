"""What was mistyped gets a message with the way out."""

import pytest

from tensortui.cli.main import main
from tests.helpers import normal, write_run


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for side in "ref", "test":
        write_run(tmp_path / side, {"embed": normal(8), "head": normal(8, seed=1)})

    def run(line):
        try:
            status = main(line.split())
        except SystemExit as error:
            status = error.code
        return status, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compar ref test", "did you mean 'compare'?"),
        ("diff ref test", "did you mean 'compare'?"),
        ("shwo ref", "did you mean 'show'?"),
        ("help", "did you mean '--help'?"),
        ("compare ref test --precison=q8", "--precison; did you mean '--precision'?"),
        ("ref test --json", "it goes after 'tensortui compare'"),
        ("ls ref test", "too many arguments: test"),
        ("show ref head --slice", "expected one argument"),
        ("compare ref test --rtol -1e-3", "not negative"),
        ("compare ref tset", "tset: no such file or directory; did you mean 'test'?"),
        ("ls ref/head", "did you mean 'head.bin'?"),
        ("ls ref --order ref/ordr.txt", "did you mean 'order.txt'?"),
        ("ls ref --config ref/ordr.txt", "did you mean 'order.txt'?"),
        ("compare - -", "only one of the sides"),
    ],
)
def test_the_message(run, line, message):
    status, said = run(line)
    assert status == 2 and message in said


def test_a_misspelt_name_to_exclude_gets_a_note(run):
    assert "did you mean 'head'?" in run("compare ref test --exclude haed")[1]


def test_a_folder_may_be_named_like_a_command(run, tmp_path):
    (tmp_path / "ref").rename("diff")
    assert run("diff test")[0] == 0


def test_a_config_error_shows_the_character_at_fault(run, tmp_path):
    (tmp_path / "c.toml").write_text("rtol = 1\nprecision = “q8”\n", "utf-8")
    assert r"'precision = \u201cq8\u201d'" in run("ls ref --config c.toml")[1]
