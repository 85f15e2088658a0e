"""Both sides and their difference, one above the other."""

from collections.abc import Iterator

import numpy as np

from tensortui.core.dtypes import Array, difference, widen
from tensortui.render.geometry import Window
from tensortui.render.numbers import UNKNOWN, in_full, signed, ulps
from tensortui.render.sheet import Cell, Marks, Sheet
from tensortui.render.spans import (
    BAD,
    QUIET,
    STRONG,
    WORST,
    Span,
    Spans,
    fitted,
    labelled,
    restyled,
    said,
)
from tensortui.render.summary import brief

LINES_PER_ROW = 3


def diff_lines(
    sheet: Sheet, window: Window, page: list[Array], names: dict[str, str], marks: Marks
) -> Iterator[Spans]:
    """`names` says what to call `ref` and `test`."""
    blank, block_only = Span(" " * sheet.gutter), marks._replace(cursor=None)

    def name(text: str) -> Spans:
        return fitted(said(text, QUIET), sheet.lead)

    for line, records in zip(window.lines, page, strict=True):
        positions = sheet.grid.positions(line, window.left)
        ref = sheet.spans(sheet.side_cells(records, "ref", marked=False), positions, block_only)
        test = sheet.spans(sheet.side_cells(records, "test"), positions, marks)
        delta = sheet.spans(_differences(sheet, records), positions, Marks())
        delta = restyled(delta, "underline") if sheet.ends_tile(positions[0]) else delta
        yield [sheet.index_of(positions[0]), *name(names["ref"]), *ref]
        yield [blank, *name(names["test"]), *test]
        yield [blank, *name("Δ"), *delta]


def _differences(sheet: Sheet, records: Array) -> list[Cell]:
    ref, test = records["ref"], records["test"]
    same_infinity = np.isinf(widen(ref)) & (widen(ref) == widen(test))
    deltas = np.where(same_infinity, 0.0, difference(ref, test)).tolist()
    known = records["ref_known"] & records["test_known"]
    return [
        Cell(sheet.numbers.difference(delta) if there else UNKNOWN, BAD if wrong else QUIET)
        for delta, there, wrong in zip(deltas, known, records["mismatch"], strict=True)
    ]


def element_parts(record: Array, names: dict[str, str], printed: bool) -> list[Spans]:
    """One element in full, the most telling part first. A `printed` value has lost its ULPs."""
    known = [side for side in names if record[f"{side}_known"]]
    style = WORST if record["mismatch"] else STRONG
    parts = [
        labelled(name, in_full(record[side]) if side in known else "unknown", STRONG)
        for side, name in names.items()
    ]
    if len(known) < 2:
        return parts
    ref, test = record["ref"], record["test"]
    base = abs(float(widen(ref)))
    delta = 0.0 if base == np.inf and widen(ref) == widen(test) else float(difference(ref, test))
    parts.append(labelled("Δ", signed(delta), style))
    if base and delta and np.isfinite(delta):
        parts.append(labelled("rel", brief(abs(delta) / base)))
    if not printed and (steps := ulps(ref, test)) is not None:
        parts.append(labelled("ULP", f"{steps:,}" if steps < 1e5 else brief(steps)))
    return parts
