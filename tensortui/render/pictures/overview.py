"""The whole run: each pair's error against its depth, over the band that counts as noise."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from tensortui.judge.outcome import Outcome
from tensortui.judge.verdict import Judged, Verdict
from tensortui.render import summary
from tensortui.render.captions import error_figure, verdict_mark
from tensortui.render.pictures import ink
from tensortui.render.spans import (
    BAD,
    DOUBT,
    GOOD,
    INHERITED,
    QUIET,
    STRONG,
    WORST,
    Span,
    Spans,
    styled,
)

_GUTTER = 7
_WIDEST = 8  # characters per pair
_ROOMY = 12  # from this height on, there are a headline, a ruler and a legend
_BAND = "░"
_MEANINGS = {"=": "equal", "●": "close", "✗": "fault", "↳": "inherited", "?": "unknown"}
_STYLES = {"=": GOOD, "●": GOOD, "✗": WORST, "↳": INHERITED, "?": DOUBT}


class _LogScale(NamedTuple):
    """Decades to rows. Row 0 is for faults without a figure, and the last for no error at all."""

    low: int
    high: int
    rows: int

    def row(self, error: float) -> int:
        if not error > 0:
            return self.rows - 1
        share = (self.high - math.log10(min(error, 10.0**self.high))) / (self.high - self.low)
        return 1 + round(min(1, share) * (self.rows - 3))

    def row_of(self, judged: Judged) -> int:
        figure = judged.error and summary.error_text(judged) == summary.brief(judged.error)
        return 0 if judged.differs and not figure else self.row(judged.error)

    def labels(self) -> dict[int, str]:
        every = math.ceil((self.high - self.low) / (self.rows - 3))
        decades = range(self.high, self.low - 1, -every)
        return {**{self.row(10.0**at): _decade(at) for at in decades}, self.rows - 1: "0"}


def _decade(power: int) -> str:
    """In percent over the range where the tree uses percent."""
    return f"{10.0 ** (power + 2):g}%" if -4 <= power <= 1 else f"1e{power}"


class Survey(NamedTuple):
    """What needs a pass over every pair, so that a move of the cursor need not repeat it."""

    pairs: list[Judged]
    step: int  # pairs per column
    wide: int  # characters per column
    worst: list[Judged]  # of each column
    decades: tuple[int, int]
    base: str
    ruler: str
    headline: Spans
    legend: Spans


def survey(
    outcome: Outcome, layers: dict[Judged, int | None], width: int, answer: str, unit: str = "L"
) -> Survey:
    """Of some of the run's pairs, at least one.

    `layers` has them in order, each with its layer or step. The ruler calls that `unit`.
    """
    room, pairs = max(1, width - _GUTTER), list(layers)
    step = -(-len(pairs) // room)
    groups = [pairs[at : at + step] for at in range(0, len(pairs), step)]
    worst = [max(group, key=lambda j: (j is outcome.first, j.differs, j.error)) for group in groups]
    wide = min(_WIDEST, room // len(worst))
    marks = ("─" * (wide // 2) + "▲" if judged is outcome.first else "" for judged in worst)
    base = "".join(mark.ljust(wide, "─") for mark in marks)
    depths = _depths([*layers.values()], unit)
    ticks = ((at // step * wide + wide // 2, label) for at, label in depths)
    words = ink.ruler(ticks, room), _headline(outcome, answer), _legend(pairs, "▲" in base, width)
    return Survey(pairs, step, wide, worst, _decades(pairs), base, *words)


def _point(judged: Judged) -> str:
    return "●" if judged.verdict is Verdict.CLOSE else verdict_mark(judged).text


def draw_overview(run: Survey, cursor: Judged | None, height: int) -> list[Spans]:
    roomy = height >= _ROOMY
    shown, scale = list(run.worst), _LogScale(*run.decades, max(4, height - (5 if roomy else 2)))
    cursor = cursor if cursor in run.pairs else None
    if cursor:
        shown[run.pairs.index(cursor) // run.step] = cursor
    rows = [[" "] * (run.wide * len(shown)) for _ in range(scale.rows)]
    for at, judged in enumerate(shown):
        for row in rows[scale.row(judged.tolerated) :] if judged.tolerated else ():
            row[at * run.wide : (at + 1) * run.wide] = _BAND * run.wide
        rows[scale.row_of(judged)][at * run.wide + run.wide // 2] = _point(judged)
    plot = [ink.painted(row, QUIET, _STYLES) for row in rows]
    if cursor:
        y, x = scale.row_of(cursor), shown.index(cursor) * run.wide + run.wide // 2
        before, after = (ink.painted(p, QUIET, _STYLES) for p in (rows[y][:x], rows[y][x + 1 :]))
        plot[y] = [*before, Span(rows[y][x], ink.CURSOR), *after]
    frame = ink.framed(plot, scale.labels(), run.base, run.ruler, _GUTTER)
    status = _status(cursor) if cursor else []
    return [run.headline, *frame, run.legend, status] if roomy else [*frame[:-1], status]


def _decades(pairs: list[Judged]) -> tuple[int, int]:
    figures = (figure for j in pairs for figure in (j.error, j.tolerated))
    decades = [math.log10(figure) for figure in figures if 0 < figure < math.inf] or [0.0]
    high = max(-20, min(20, math.floor(max(decades)) + 1))
    return max(high - 20, min(high - 1, math.floor(min(decades)))), high


def _depths(layers: list[int | None], unit: str) -> Iterator[tuple[int, str]]:
    """Where each layer starts; without layers, the places of the pairs."""
    if not any(layers):
        return ((at, str(at + 1)) for at in range(len(layers)))
    starts = zip(layers, [None, *layers], strict=False)
    return ((at, f"{unit}{now}") for at, (now, was) in enumerate(starts) if now not in (None, was))


def _headline(outcome: Outcome, answer: str) -> Spans:
    if outcome.finished:
        return styled(f"{answer}   {summary.tally(outcome)}", STRONG)
    return styled(f"so far {len(outcome.judged):,} of {summary.tally(outcome)}", STRONG)


def _legend(pairs: list[Judged], has_first: bool, width: int) -> Spans:
    points = set(map(_point, pairs))
    entries = [
        (point, _STYLES[point], word) for point, word in _MEANINGS.items() if point in points
    ]
    entries.append((_BAND, QUIET, "counts as noise"))
    entries += [("▲", BAD, "first divergence")] if has_first else []
    return ink.legend(entries, width)


def _status(judged: Judged) -> Spans:
    parts = [f"{judged.verdict} {error_figure(judged)}", judged.role or "", judged.reason]
    name = styled(summary.pair_name(*judged.pair.names), STRONG)
    return name + styled("".join(f"   {part}" for part in parts if part))
