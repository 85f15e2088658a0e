from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from tensortui.cli.main import main
from tensortui.core.text import visible
from tensortui.render.junit import junit_report
from tensortui.render.markdown import markdown_report
from tests.helpers import normal, write_run
from tests.pairs import analysed

A, B = normal(4, 64), normal(4, 64, seed=2)
NAMES = [
    "a|b",
    "a\\|b\\",
    "`a``b```",
    "<img src=x> &amp; ]]>",
    "**b** [l](u) @user #1: x",
    "a\n\n# b\r\x1b[2J\0",
    "\udcff\ufffe\u2028語",
    " a ",
]


def with_name(name):
    return analysed({"z": A, name: B, f"{name}!": A[0, :7]}, {"z": A, name: -B})


@pytest.mark.parametrize("name", NAMES)
def test_names_stay_text_in_markdown(name):
    tokens = MarkdownIt().enable("table").parse(markdown_report(with_name(name)))
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} <= {
        "text",
        "code_inline",
        "strong_open",
        "strong_close",
    }
    assert [c.content for c in inline if c.type == "code_inline"].count(visible(name)) == 3
    assert [token.type for token in tokens].count("td_open") == 10
    assert f"{visible(name)}!" in tokens[-1].content and tokens[-1].type == "fence"


@pytest.mark.parametrize("name", NAMES)
def test_names_stay_text_in_junit(name):
    root = ElementTree.fromstring(junit_report(with_name(name)).encode())
    cases = {case.get("name"): [node.tag for node in case] for case in root.iter("testcase")}
    assert (cases["z"], cases[visible(name)]) == ([], ["failure"])


@pytest.mark.parametrize(
    ("test", "options", "status", "counts"),
    [
        ({"a": A, "b": B}, [], 0, (2, 0, 0)),
        ({"a": A, "b": -B}, [], 1, (2, 1, 0)),
        ({"a": A, "b": B, "c": A[0, :7]}, ["--require-all"], 1, (3, 1, 0)),
        ({"a": A}, [], 2, (2, 0, 1)),
        ({}, [], 2, (1, 0, 1)),
    ],
)
def test_junit_agrees_with_the_exit_status(tmp_path, test, options, status, counts):
    sides = write_run(tmp_path / "ref", {"a": A, "b": B}), write_run(tmp_path / "test", test)
    path = tmp_path / "junit.xml"
    path.write_text("of the last build")
    assert main(["compare", *map(str, sides), *options, "--junit", str(path)]) == status
    suite = ElementTree.parse(path).find("testsuite")
    assert set(ElementTree.parse(path).getroot().attrib) == {"tests", "failures", "errors"}
    assert tuple(int(suite.get(key)) for key in ("tests", "failures", "errors")) == counts
    assert tuple(len(list(suite.iter(tag))) for tag in ("testcase", "failure", "error")) == counts


def test_a_junit_file_that_cannot_be_written_is_an_error(tmp_path, capsys):
    run = str(write_run(tmp_path, {"a": A}))
    assert main(["compare", run, run, "--markdown", "--junit", f"{run}/a.bin"]) == 2
    out, err = capsys.readouterr()
    assert out.startswith("### No divergence in 1 pair\n") and "is an input" in err
