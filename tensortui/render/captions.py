"""What the panes say about a tensor or a pair, beside its numbers."""

from collections.abc import Iterator

from tensortui.core.boxes import shape_text
from tensortui.core.tensor import Tensor
from tensortui.explain.finding import Finding
from tensortui.judge.verdict import Judged, Role, Verdict
from tensortui.measure.statistics import Statistics
from tensortui.render import summary
from tensortui.render.brackets import layout_fields
from tensortui.render.numbers import percent
from tensortui.render.op_line import op_fields
from tensortui.render.spans import (
    DOUBT,
    INHERITED,
    STRONG,
    WORST,
    Span,
    Spans,
    joined,
    labelled,
    styled,
)


def verdict_mark(judged: Judged) -> Span:
    """A fault and what merely follows it differ in shape, so that colour is not needed."""
    if judged.role is Role.INHERITED:
        return Span("↳", INHERITED)
    style = WORST if judged.verdict is Verdict.DIFFERS else summary.VERDICT_STYLES[judged.verdict]
    return Span(summary.MARKS[judged.verdict], style)


def error_figure(judged: Judged) -> str:
    """As a percentage, or the word that `error_text` has in place of a figure."""
    text = summary.error_text(judged)
    return percent(judged.error) if text == summary.brief(judged.error) else text


def error_size(judged: Judged) -> float:
    """For a bar, from 0 to 1. A fault without a figure, such as a NaN, fills it."""
    no_figure = judged.differs and not error_figure(judged)[0].isdigit()
    return 1.0 if no_figure else min(1.0, judged.error)


def verdict_sentence(judged: Judged, finding: Finding | None) -> Spans:
    mark, style = verdict_mark(judged)
    reason = judged.reason
    if judged.rule in ("jump", "follows"):  # in the tree's unit
        reason = f"the error is {percent(judged.error)}, noise explains {percent(judged.tolerated)}"
    if judged.role is Role.INHERITED:
        source = f" from {judged.origin.pair.test.name}" if judged.origin else ""
        text = f"inherited{source}: {finding.message if finding else reason}"
    elif judged.differs:
        text = f"{finding.kind}: {finding.message}" if finding else reason
    elif judged.agrees and judged.error:
        explicit = judged.threshold and not judged.threshold.level
        noise = f"and noise explains up to {percent(judged.tolerated)}"
        bound = "within the tolerance" if explicit else noise
        inputs = " on the test's own inputs" if judged.entry.point else ""
        text = f"close{inputs}: the error is {percent(judged.error)}, {bound}"
    else:
        text = judged.reason or judged.verdict.value
    return styled(f"{mark} {text}", style) + (_limits(judged) if judged.agrees else [])


def _limits(judged: Judged) -> Spans:
    """What an agreement does not cover."""
    fill = judged.metrics.fill if judged.metrics else None
    limits = [
        summary.coverage(judged) if judged.metrics else "",
        "" if fill is None else f"values under {summary.brief(fill)} count as a mask's fill",
    ]
    return [span for limit in limits if limit for span in styled(f"; {limit}", DOUBT)]


def type_text(tensor: Tensor) -> str:
    """As MLIR spells it: `5x576xf32`."""
    return f"{shape_text(tensor.shape)}x{tensor.dtype}" if tensor.shape else tensor.dtype


def memref_header(tensor: Tensor) -> Spans:
    fields = layout_fields(tensor).items()
    return joined([labelled(f"{name} =", text) for name, text in fields], " ")


def stride_parts(tensor: Tensor) -> list[Spans]:
    offset = labelled("offset", str(tensor.offset)) if tensor.offset else []
    return [labelled("strides", str(list(tensor.strides))), offset]


def warning_parts(found: Statistics, size: int, masked: bool = False) -> Iterator[Spans]:
    """NaN, infinities and missing elements, which even the smallest pane shows."""
    counts = {"NaN": found.nan, "Inf": found.inf}
    yield from (labelled(name, f"{count:,}", WORST) for name, count in counts.items() if count)
    if found.known < size and masked:
        yield labelled("masked", f"{size - found.known:,} of {size:,}")
    elif found.known < size:
        yield labelled("known", f"{found.known:,} of {size:,}", DOUBT)


def statistics_parts(found: Statistics) -> Iterator[Spans]:
    for name in "min", "max", "mean", "std", "sum":
        if (value := getattr(found, name)) is not None:
            whole = found.whole_numbers and abs(value) < 2**53 and value == int(value)
            yield labelled(name, f"{value:.0f}" if whole else f"{value:.4g}")


def op_parts(tensor: Tensor) -> list[Spans]:
    """ggml's notation, where an op was recorded."""
    if tensor.op is None:
        return []
    fields = op_fields(tensor.op)
    call = joined([styled(tensor.op.op, STRONG), styled(fields.pop("names", ""))], " ")
    return [call, *(labelled(name, text) for name, text in fields.items())]


def location(tensor: Tensor) -> str:
    return f"{tensor.path}:{tensor.line}" if tensor.line else tensor.path
