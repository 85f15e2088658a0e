"""What the values and the diff pane say above their numbers, the most telling first."""

from collections.abc import Iterator

from tensortui.core.tensor import Tensor
from tensortui.explain.finding import Finding
from tensortui.judge.verdict import Judged, Role
from tensortui.measure.statistics import Statistics
from tensortui.render import summary
from tensortui.render.brackets import layout_fields
from tensortui.render.op_line import op_line
from tensortui.render.spans import (
    DOUBT,
    QUIET,
    WORST,
    Spans,
    flowed,
    joined,
    labelled,
    said,
    width_of,
)


def layout_lines(tensor: Tensor, width: int) -> list[Spans]:
    fields = layout_fields(tensor).items()
    line = joined([labelled(f"{name} =", text) for name, text in fields], " ")
    if width_of(line) <= width:
        return [line]
    return flowed([labelled(name, text) for name, text in fields], width)


def statistics_parts(found: Statistics, size: int) -> Iterator[Spans]:
    """A NaN comes first, so that no small pane hides it."""
    counts = {"NaN": found.nan, "Inf": found.inf}
    yield from (labelled(name, f"{count:,}", WORST) for name, count in counts.items() if count)
    if found.known < size:
        yield labelled("known", f"{found.known:,} of {size:,}", DOUBT)
    for name in "min", "max", "mean", "std", "sum":
        if (value := getattr(found, name)) is not None:
            whole = found.whole_numbers and abs(value) < 2**53 and value == int(value)
            yield labelled(name, f"{value:.0f}" if whole else f"{value:.4g}")
    yield from (labelled(name, "0") for name, count in counts.items() if not count)


def provenance(tensor: Tensor) -> list[Spans]:
    """What is doubtful about a tensor, the op that made it, and where it lies."""
    notes = [said(note, DOUBT) for note in tensor.notes]
    place = f"{tensor.path}:{tensor.line}" if tensor.line else tensor.path
    return [
        *notes,
        joined([said(op_line(tensor), "" if tensor.op else QUIET), said(place, QUIET)], "   "),
    ]


def verdict_sentence(judged: Judged, finding: Finding | None) -> Spans:
    mark, style = summary.MARKS[judged.verdict], summary.STYLES[judged.verdict]
    if judged.role is Role.INHERITED:
        text = f"inherited: {finding.message if finding else judged.reason}"
    elif judged.differs:
        text = f"{finding.kind}: {finding.message}" if finding else judged.reason
        style = WORST
    elif judged.agrees and judged.error:
        explicit = judged.threshold and not judged.threshold.level
        noise = f"and noise explains up to {summary.brief(judged.tolerated)}"
        bound = "within the tolerance" if explicit else noise
        text = f"close: the error is {summary.brief(judged.error)}, {bound}"
    else:
        text = judged.reason or judged.verdict.value
    return said(f"{mark} {text}", style)
