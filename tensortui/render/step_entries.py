"""The JSON has an entry for each tensor that the reference dumped, also where steps were joined."""

import math
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np

from tensortui.core.boxes import ravel, unravel
from tensortui.core.dtypes import Array
from tensortui.explain.analysis import Analysis
from tensortui.judge.verdict import Judged, Role, Verdict
from tensortui.measure import tokens as column
from tensortui.run.series import Series

Json = dict[str, Any]


def dumped_names(judged: Judged) -> tuple[str, str]:
    """The names, as `load` gives them, of the step that has the pair's first wrong token."""
    tokens = judged.pair.tokens
    if not (tokens and tokens.series):
        return judged.pair.dumped or judged.pair.names
    ref, test = tokens.series
    position = tokens.positions[0] if judged.position is None else judged.position
    own = tokens.positions[ref.holders[tokens.positions] == ref.holders[position]]
    return _name_at(ref, position), _name_at(test, own[0])


def _name_at(series: Series, position: int) -> str:
    return series.pieces[int(series.holders[position])].tensor.name


def step_entries(entry: Json, judged: Judged, analysis: Analysis) -> Iterator[Json]:
    """Splits a joined pair's entry by step. All reading is done before this returns."""
    if not judged.pair.of_steps:
        return iter([entry | dict(zip(("ref", "test"), dumped_names(judged), strict=True))])
    counts = analysis.mismatches_by_token(judged) if entry["mismatches"] else None
    return _entries(entry, judged, counts)


def _entries(entry: Json, judged: Judged, counts: Array | None) -> Iterator[Json]:
    assert judged.pair.tokens and judged.pair.tokens.series
    positions, (ref, test) = judged.pair.tokens.positions, judged.pair.tokens.series
    per_token = judged.pair.ref.size // len(positions)
    alone = ref.holders[positions[0]] == ref.holders[positions[-1]]
    stop = 0
    for number, group in groupby(ref.holders[positions].tolist()):
        rows = slice(stop, stop := stop + len(list(group)))
        piece = ref.pieces[number]
        own: Json = entry | {
            "ref": piece.tensor.name,
            "test": _name_at(test, positions[rows.start]),
            "size": per_token * len(piece.positions),
        }
        if judged.measured.by_token is None:  # the shapes do not fit, or reading failed
            own["max_abs_index"] = None
        else:
            own |= _figures(judged, rows, ref, number, alone)
            own |= {} if alone else _verdict(judged, rows, own["max_abs"])
        if not alone and entry["mismatches"]:
            own["mismatches"] = None if counts is None else int(counts[rows].sum())
        yield own


def _verdict(judged: Judged, rows: slice, max_abs: float | None) -> Json:
    assert judged.measured.by_token
    nothing: Json = {"findings": [], "notes": []}
    if judged.wrong_tokens is not None and (wrong := judged.wrong_tokens[rows]).any():
        position = int(judged.measured.by_token.positions[rows][wrong.argmax()])
        later = {**nothing, "role": Role.INHERITED.value} if position != judged.position else {}
        return {"position": position, **later}
    if judged.verdict is Verdict.UNKNOWN:
        return {}
    verdict = (Verdict.CLOSE if max_abs else Verdict.EQUAL).value
    return {**nothing, "verdict": verdict, **dict.fromkeys(["reason", "rule", "role", "position"])}


def _figures(judged: Judged, rows: slice, ref: Series, number: int, alone: bool) -> Json:
    """A piece that is the reference's only one keeps the figures of the pair."""
    tokens = judged.measured.by_token
    assert tokens
    sums = tokens.sums[rows]
    total = (sums[0] if len(sums) == 1 else sums.sum(0)).tolist()
    finite, worst = total[column.FINITE], rows.start + int(sums[:, column.PEAK].argmax())
    index = _index(judged, worst, ref, number) if finite else None
    if alone:
        return {"max_abs_index": index}
    squares, diff = total[column.REF_SQUARES], total[column.DIFF_SQUARES]
    norms = math.sqrt(squares) * math.sqrt(total[column.TEST_SQUARES])
    figures: Json = {
        "error": math.sqrt(np.dot(tokens.errors[rows], tokens.errors[rows]) / len(sums)),
        "max_abs": float(tokens.sums[worst, column.PEAK]),
        "max_abs_index": index,
        "mean_abs": total[column.ABS_DIFF] / max(finite, 1),
        "rel_l2": math.sqrt(diff / squares) if squares else None if diff else 0.0,
        "cosine": max(-1.0, min(1.0, total[column.PRODUCTS] / norms)) if norms else None,
    }
    for key, figure in figures.items():
        if not finite or (isinstance(figure, float) and not math.isfinite(figure)):
            figures[key] = None  # squares of values beyond 1e150 overflow
    return {"compared": int(total[column.KNOWN]), **figures}


def _index(judged: Judged, row: int, ref: Series, number: int) -> list[int] | None:
    """Where a token's largest difference is, in the tensor as it was dumped."""
    tokens, (tensor, positions) = judged.measured.by_token, ref.pieces[number]
    assert tokens
    if judged.aligned.ref.shape != ref.shape(len(tokens.positions)):
        return None  # its heads were repeated
    index = list(unravel(int(tokens.sums[row, column.PEAK_AT]), ref.row))
    index[ref.axis] = int(tokens.positions[row]) - positions.start
    shape = ref.shape(len(positions))
    return index if shape == tensor.shape else list(unravel(ravel(index, shape), tensor.shape))
