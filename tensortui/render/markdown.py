"""The report for a bug tracker. Whatever may hold a name is set as code, where it stays text."""

import re
from collections.abc import Iterable
from itertools import groupby

from tensortui.core.text import counted, visible
from tensortui.explain.analysis import Analysis
from tensortui.render import summary
from tensortui.render.report import problems, remark, report_lines, shown_pairs


def markdown_report(analysis: Analysis) -> str:
    texts = (line.text for line in report_lines(analysis))
    paragraphs = [list(lines) for filled, lines in groupby(texts, bool) if filled]
    answer, *why = paragraphs[0]
    claim, colon, names = answer.partition(": ")
    closing = [*paragraphs[-1], *(f"problem: {text}" for text in problems(analysis))]
    parts = [
        f"### {claim.capitalize()}{colon}{code_span(names)}",
        code_block(line.removeprefix("  ") for line in why) if why else "",
        _table(analysis),
        code_block(closing),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _table(analysis: Analysis) -> str:
    shown, total = shown_pairs(analysis), len(analysis.outcome.judged)
    rows = ["| Verdict | Reference | Test | Error | Remark |", "|---|---|---|--:|---|"]
    for judged in shown:
        texts = *judged.pair.names, summary.error_text(judged), remark(judged, analysis)
        verdict = f"{summary.MARKS[judged.verdict]} {judged.verdict}"
        cells = [code_span(text).replace("|", r"\|") for text in texts]
        rows.append(f"| {' | '.join([f'**{verdict}**' if judged.differs else verdict, *cells])} |")
    if len(shown) < total:
        rows += ["", f"{len(shown)} of {counted(total, 'pair')}; `--all` lists them."]
    return "\n".join(rows) if shown else ""


def code_span(text: str) -> str:
    text = visible(text)
    fence = _fence(text, 1)
    pad = " " if text.strip() and {text[0], text[-1]} & {"`", " "} else ""
    return text and f"{fence}{pad}{text}{pad}{fence}"


def code_block(lines: Iterable[str], language: str = "text") -> str:
    text = "\n".join(map(visible, lines))
    fence = _fence(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])
