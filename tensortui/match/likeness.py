"""The tensors that are each other's nearest, by their values."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from tensortui.core.progress import Progress
from tensortui.core.tensor import Tensor
from tensortui.match import rotary
from tensortui.match.alignment import align, sample_distance
from tensortui.match.probes import FAR, Probes
from tensortui.match.samples import FEWEST, SHORTEST_ROW, sample_box, sampled
from tensortui.run.names import Template

RELATED = 1.0  # a correlation of a half
ALIKE = 0.3
_SAME = 0.005  # the sorted values of two unrelated samples are further apart
_SIGMAS = 4  # of a correlation by chance
_CHUNK = 256  # references whose distances are held at once
_WINDOW = 768  # how far the two orders may drift apart; it keeps the cost linear
_LAYOUT_TRIES = 4  # candidates whose layouts are tried, for each of
_LAYERS_TRIED = 3  # this many layers of a template


class Edge(NamedTuple):
    ref: Tensor
    test: Tensor
    distance: float
    runner_up: float  # the distance of the reference's second choice


def mutual_nearest(
    refs: Probes,
    tests: Probes,
    templates: Mapping[str, Template],
    in_order: bool,
    progress: Progress,
) -> list[Edge]:
    """`in_order` says that both lists really are in execution order."""
    edges: dict[int, Edge] = {}  # by the reference's place
    choices: dict[int, int] = {}
    nearest, chooser = np.full(len(tests.tensors), FAR), np.full(len(tests.tensors), -1)
    tried: Counter[str] = Counter()
    centre = 0
    for start in range(0, len(refs.tensors), _CHUNK):
        ours = slice(start, start + _CHUNK)
        theirs = (
            slice(max(0, centre - _WINDOW), centre + 2 * _WINDOW) if in_order else slice(0, None)
        )
        table = refs.distances(ours, tests, theirs)
        for at, row in enumerate(table, start):
            progress.advance(0)
            ref = refs.tensors[at]
            pattern = templates[ref.name].pattern
            if row.min() > ALIKE / 3 and tried[pattern] < _LAYERS_TRIED:
                tried[pattern] += 1
                for column in _same_values_in_any_order(refs, at, tests, theirs):
                    other = _in_another_layout(ref, tests.tensors[theirs.start + column])
                    row[column] = min(row[column], other)
            choices[at] = theirs.start + int(row.argmin())
            best, second = np.partition(np.append(row, FAR), 1)[:2].tolist()
            edges[at] = Edge(ref, tests.tensors[choices[at]], best, second)
        closer = table.min(0) < nearest[theirs]
        nearest[theirs][closer] = table.min(0)[closer]
        chooser[theirs][closer] = start + table.argmin(0)[closer]
        sure = [
            choices[at] for at in range(start, start + len(table)) if edges[at].distance < ALIKE
        ]
        pace = _CHUNK * len(tests.tensors) // len(refs.tensors)
        centre = min(len(tests.tensors) - 1, int(np.median(sure)) if sure else centre + pace)
    return [e for at, e in edges.items() if e.distance < RELATED and chooser[choices[at]] == at]


def _same_values_in_any_order(refs: Probes, at: int, tests: Probes, theirs: slice) -> Iterator[int]:
    apart = np.sqrt(np.maximum(0, 2 - 2 * (tests.ordered[theirs] @ refs.ordered[at])))
    apart += np.abs(tests.log_rms[theirs] - refs.log_rms[at])
    apart[tests.size[theirs] != refs.size[at]] = FAR
    return (
        int(column) for column in np.argsort(apart)[:_LAYOUT_TRIES] if apart[column] < ALIKE * 2
    )


def _in_another_layout(ref: Tensor, test: Tensor) -> float:
    """The distance after a transpose or the other rotary layout, if one of those fits."""
    aligned = align(ref, test)
    aligned = rotary.detected(aligned) or aligned
    moved = {"transpose", rotary.STEP} & set(aligned.steps)
    return sample_distance(aligned) if moved else FAR


def disagreement(ref: Tensor, test: Tensor) -> float:
    """A sampled relative error in the best layout, of at most about 1.4; 1 for another length."""
    aligned = align(ref, test)
    if aligned.misfit:
        return 1.0
    error = _relative_error(aligned.ref, aligned.test)
    other = rotary.detected(aligned) if error > ALIKE else None
    return _relative_error(other.ref, other.test) if other else error


def derived(ref: Tensor, test: Tensor, or_blank: bool = True) -> bool:
    """Whether the test could be the reference gone wrong, where chance would not make it so.

    It is then correlated, mostly the same, or the same values in another order. With `or_blank`,
    it may also be constant or NaN.
    """
    aligned = align(ref, test)
    if aligned.misfit == "shape":
        return False
    box = sample_box(aligned.ref.shape)
    a, b = (sampled(side, box).ravel() for side in (aligned.ref, aligned.test))
    usable = np.isfinite(a) & np.isfinite(b)
    a, b = a[usable], b[usable]
    if len(a) < FEWEST or b.min() == b.max():
        return or_blank and test.source.complete and len(usable) >= FEWEST
    with np.errstate(all="ignore"):
        chance = min(1 - _SAME, max(0.5, _SIGMAS / np.sqrt(len(a))))
        return bool(
            abs(np.corrcoef(a, b)[0, 1]) > chance
            or np.mean(np.abs(b - a) < _SAME * np.abs(a)) > 0.5
            or np.linalg.norm(np.sort(b) - np.sort(a)) < _SAME * np.linalg.norm(a - a.mean())
        )


def _relative_error(ref: Tensor, test: Tensor) -> float:
    box = sample_box(ref.shape)
    a, b = (np.atleast_2d(sampled(side, box)) for side in (ref, test))
    if a.shape[-1] < SHORTEST_ROW or not (ref.source.complete and test.source.complete):
        a, b = a.reshape(1, -1), b.reshape(1, -1)
    usable = np.isfinite(a) & np.isfinite(b)
    with np.errstate(all="ignore"):
        norms = [np.linalg.norm(np.where(usable, x, 0), axis=-1) for x in (a - b, a, b)]
        errors = norms[0] / np.maximum(norms[1], norms[2])
    errors = errors[np.isfinite(errors)]
    return float(errors.mean()) if len(errors) else float(not np.array_equal(a, b, equal_nan=True))
