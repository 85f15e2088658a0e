"""The report for CI. A failure means exit status 1; an error without one means 2."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from tensortui.core.text import visible
from tensortui.explain.analysis import Analysis
from tensortui.render import summary
from tensortui.render.report import details, report_text

_COUNTS = {"failure": "failures", "error": "errors", "skipped": "skipped"}


class _Case(NamedTuple):
    name: str
    result: str = ""  # a key of _COUNTS, unless it passed
    lines: Sequence[str] = ()


def junit_report(analysis: Analysis) -> str:
    cases = list(_cases(analysis))
    counts = {key: str(sum(case.result == tag for case in cases)) for tag, key in _COUNTS.items()}
    counts["tests"] = str(len(cases))
    root = Element("testsuites", counts)
    del root.attrib["skipped"]  # the schema allows it on a suite only
    suite = SubElement(root, "testsuite", counts, name="tensortui")
    for case in cases:
        node = SubElement(suite, "testcase", classname="tensortui", name=visible(case.name))
        if case.result:
            lines = list(map(visible, case.lines))  # XML can hold no control character
            SubElement(node, case.result, message=lines[0]).text = "\n".join(lines)
    SubElement(suite, "system-out").text = report_text(analysis)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'


def _cases(analysis: Analysis) -> Iterator[_Case]:
    outcome = analysis.outcome
    for judged in outcome.judged:
        name = summary.pair_name(*judged.pair.names)
        if judged.differs:
            role = "first divergence" if judged is outcome.first else judged.role
            why, *more = details(judged, analysis)
            yield _Case(name, "failure", [f"{role}: {why}", *more])
        else:
            yield _Case(name) if judged.agrees else _Case(name, "skipped", [judged.reason])
    for names, why in outcome.missing.items():
        yield _Case(summary.pair_name(*names), "failure", [why])
    for problem in outcome.problems:
        yield _Case(problem.path, "error", [problem.message])
