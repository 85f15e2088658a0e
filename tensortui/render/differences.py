"""How the two sides of an element differ, in a cell and in full."""

import numpy as np

from tensortui.core.dtypes import Array, Floats, difference, widen
from tensortui.render.numbers import UNKNOWN, NumberFormat, in_full, signed_in_full, ulps
from tensortui.render.sheet import GRADE_STYLES, Cell, style_of
from tensortui.render.spans import QUIET, STRONG, Spans, labelled, styled
from tensortui.render.summary import brief


def difference_cells(numbers: NumberFormat, records: Array, relative: bool) -> list[Cell]:
    known = (~records["left_out"]).tolist()
    pairs = zip(_differences(records).tolist(), widen(records["ref"]).tolist(), strict=True)
    texts = [numbers.relative(*pair) if relative else numbers.difference(pair[0]) for pair in pairs]
    return [
        Cell(text, style_of(text, grade), True)
        if grade
        else Cell(text if there else UNKNOWN, QUIET)
        for text, there, grade in zip(texts, known, records["grade"].tolist(), strict=True)
    ]


def _differences(records: Array) -> Floats:
    ref, test = records["ref"], records["test"]
    same_infinity = np.isinf(widen(ref)) & (widen(ref) == widen(test))
    return np.where(same_infinity, 0.0, difference(ref, test))


def element_parts(record: Array, names: dict[str, str], printed: bool) -> list[Spans]:
    """One element in full, the most telling part first. A log's rounded values get no ULPs."""
    known = [side for side in names if record[f"{side}_known"]]
    parts = [
        labelled(name, in_full(record[side]) if side in known else "unknown", STRONG)
        for side, name in names.items()
    ]
    if record["masked"]:
        return [*parts, styled("masked", QUIET)]
    if not {"ref", "test"} <= set(known):
        return parts
    style = GRADE_STYLES[int(record["grade"])]
    parts.append(labelled("Δ", signed_in_full(float(_differences(record))), style))
    if not printed and (steps := ulps(record["ref"], record["test"])) is not None:
        parts.append(labelled("ULP", f"{steps:,}" if steps < 1e5 else brief(steps)))
    return parts
