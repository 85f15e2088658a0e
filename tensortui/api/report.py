"""What `tensortui.compare` returns. The fields are those of the JSON."""

from dataclasses import dataclass, field
from typing import Any

from tensortui.core.dump import Problem
from tensortui.explain.analysis import Analysis
from tensortui.judge.coverage import Divergence
from tensortui.render.json_report import comparison_json
from tensortui.render.report import report_text
from tensortui.run.logits import Choice

_FLOATS = ("error", "max_abs", "mean_abs", "rel_l2", "cosine", "residual")


@dataclass(frozen=True)
class FindingReport:
    kind: str
    message: str
    residual: float | None


@dataclass(frozen=True)
class PairReport:
    ref: str
    test: str
    paired_by: str
    alignment: list[str]
    join: dict[str, str | None]
    verdict: str
    reason: str | None
    role: str | None
    size: int
    compared: int
    mismatches: int | None
    error: float | None
    max_abs: float | None
    max_abs_index: list[int] | None
    mean_abs: float | None
    rel_l2: float | None
    cosine: float | None
    findings: list[FindingReport]
    notes: list[str]
    rule: str | None = None
    expected: float | None = None
    position: int | None = None
    baseline_error: float | None = None
    ulps: dict[str, Any] | None = None


@dataclass(frozen=True)
class Report:
    """Holds no tensor, so it stays as it is when the files change. `print` gives the report."""

    result: str
    noise: float
    first_divergence: PairReport | Divergence | None
    pairs: list[PairReport] = field(repr=False)
    only_ref: list[str] = field(repr=False)
    only_test: list[str] = field(repr=False)
    problems: list[Problem]
    skipped: list[str] = field(repr=False)
    notes: list[str] = field(repr=False)
    _text: str = field(repr=False)
    unpaired: dict[str, dict[str, str]] = field(default_factory=dict, repr=False)
    unchecked: list[str] = field(default_factory=list, repr=False)
    assumed: str | None = None
    fork: int | None = None
    tokens: list[Choice] = field(default_factory=list, repr=False)
    baseline: dict[str, list[str]] | None = field(default=None, repr=False)
    replay: dict[str, int] | None = field(default=None, repr=False)

    def __str__(self) -> str:
        return self._text


def make_report(analysis: Analysis) -> Report:
    outcome, data = analysis.outcome, comparison_json(analysis)
    pairs = [_pair_report(pair) for pair in data["pairs"]]
    first = data["first_divergence"]
    first = first and Divergence(first["ref"], first["test"])
    return Report(
        outcome.result,
        outcome.noise,
        next((pair for pair in pairs if (pair.ref, pair.test) == first), first),
        pairs,
        data["only_ref"],
        data["only_test"],
        outcome.problems,
        data["skipped"],
        data["notes"],
        report_text(analysis),
        unpaired=data["unpaired"],
        unchecked=data["unchecked"],
        assumed=outcome.assumed,
        baseline=data["baseline"],
        fork=data["fork"],
        tokens=analysis.choices,
        replay=data["replay"],
    )


def _pair_report(entry: dict[str, Any]) -> PairReport:
    findings = [FindingReport(**_numeric(finding)) for finding in entry["findings"]]
    return PairReport(**_numeric(entry | {"findings": findings}))


def _numeric(entry: dict[str, Any]) -> dict[str, Any]:
    """Python, unlike JSON, has infinities."""
    return entry | {key: float(entry[key]) for key in _FLOATS if isinstance(entry.get(key), str)}
