"""The error along each axis: by token, by head, by channel. Of one side, the size of its values."""

from math import prod
from typing import NamedTuple

import numpy as np

from tensortui.core.boxes import whole
from tensortui.core.dtypes import Array, Floats
from tensortui.core.progress import Progress
from tensortui.render.pictures import ink
from tensortui.render.pictures.pictured import Pictured, Reading
from tensortui.render.spans import ACCENT, BAD, QUIET, STRONG, Span, Spans, styled
from tensortui.render.summary import brief

_MOST_BINS = 1 << 16  # per axis; beyond it neighbouring indices are summed together
_LARGEST = 1e150  # so that its square does not overflow
_GUTTER = 9
_WIDEST, _TALLEST = 8, 14  # a bar, in characters
_MARGIN = 3  # lines of a chart that are not bars


class Profile(NamedTuple):
    """Sums over all the other axes, for each `step` indices of this one."""

    axis: int
    step: int
    squares: Floats
    known: Floats
    mismatches: Floats
    nonfinite: Floats

    @property
    def rms(self) -> Floats:
        return np.asarray(np.sqrt(self.squares / np.maximum(self.known - self.nonfinite, 1)))


def measure_profiles(pictured: Pictured, progress: Progress) -> list[Profile]:
    """Of each axis that has more than one index."""
    profiles = []
    for axis, extent in enumerate(pictured.shape):
        step = -(-extent // _MOST_BINS)
        if extent > 1:
            profiles.append(Profile(axis, step, *np.zeros((4, -(-extent // step)))))
    for reading in pictured.read(pictured.tiles(whole(pictured.shape)), progress):
        box, layers = reading.box, _layers(pictured, reading)
        for profile in profiles:
            r, others = box[profile.axis], tuple(set(range(len(box))) - {profile.axis})
            bins = np.arange(r.start, r.stop) // profile.step
            for sums, layer in zip(profile[2:], layers, strict=True):
                if layer.any():
                    np.add.at(sums, bins, layer.sum(others, float))
    return profiles


def _layers(pictured: Pictured, reading: Reading) -> tuple[Array, ...]:
    size, mismatches = reading.size, np.zeros((), bool)
    if pictured.search:
        metrics = pictured.search.threshold.metrics
        scale = metrics.row_scale[metrics.rows.of_elements(reading.box)]
        with np.errstate(over="ignore"):
            size, mismatches = size / np.where(scale > 0, scale, 1.0), reading.heat > 1
    return np.square(np.minimum(size, _LARGEST)), reading.known, mismatches, reading.nonfinite


def draw_profiles(
    pictured: Pictured, profiles: list[Profile], width: int, height: int
) -> list[Spans]:
    """May be taller than `height`, if there are many axes."""
    if not profiles:
        return [styled("one element has no axis to look along")]
    rows = max(1, min(_TALLEST, (height - 1) // len(profiles) - _MARGIN))
    entries = [("█", ACCENT, "RMS of Δ / row RMS" if pictured.search else "RMS of the values")]
    entries += [(ink.MISMATCH_MARK, BAD, "has a mismatch")] if pictured.search else []
    if any(profile.nonfinite.any() for profile in profiles):
        entries.append(ink.NONFINITE_KEY)
    if profiles[0].known.sum() != prod(pictured.shape):
        entries.append(("gap:", QUIET, "unknown"))
    charts = [_chart(pictured, profile, max(1, width - _GUTTER), rows) for profile in profiles]
    return [*(text for chart in charts for text in chart), ink.legend(entries, width)]


def _chart(pictured: Pictured, profile: Profile, width: int, rows: int) -> list[Spans]:
    rms = profile.rms
    starts = np.arange(0, len(rms), -(-len(rms) // width))
    wide = min(_WIDEST, width // len(starts))

    def columns(values: Array) -> Array:
        """Each has the worst of its indices."""
        return np.repeat(np.maximum.reduceat(values, starts), wide)

    heights = columns(rms) / (rms.max() or 1)
    if wide > 2:
        heights[wide - 1 :: wide] = 0
    marks = np.select(
        [columns(layer) > 0 for layer in (profile.nonfinite, profile.mismatches, profile.known)],
        [ink.NONFINITE_MARK, ink.MISMATCH_MARK, "─"],
        " ",
    )
    indices = (starts * profile.step).tolist()
    bars = [styled(row, ACCENT) for row in ink.bars(heights, rows)]
    base, under = "".join(marks), ink.index_ruler(indices, wide, width)
    frame = ink.framed(bars, {0: brief(rms.max())}, base, under, _GUTTER)
    return [_title(pictured, profile), *frame]


def _title(pictured: Pictured, profile: Profile) -> Spans:
    rms, known = profile.rms, profile.known > profile.nonfinite
    title = [Span(f"axis {profile.axis}", STRONG), Span(f" ({pictured.shape[profile.axis]:,})")]
    if not rms.any():
        return title + styled("   0 throughout" if known.any() else "   no finite value is known")
    at = int(rms.argmax()) * profile.step
    where = f"{at}" if profile.step == 1 else f"{at}:{at + profile.step}"
    median = brief(float(np.median(rms[known])))
    return title + styled(f"   largest {brief(rms.max())} at {where}   median {median}")
