"""What two runs would say next, by their logits."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, product, repeat
from typing import NamedTuple

import numpy as np

from tensortui.core.boxes import BLOCK
from tensortui.core.dtypes import Array, Floats, widen
from tensortui.core.tensor import Tensor

_LOGITS = re.compile(r"logit|lm_head|result_output")
_OF_A_CHOICE = re.compile(r"router|moe|gate|att(n|ention)|scale", re.IGNORECASE)
_SIGMAS = 4  # that noise may move the gap between two logits


def named_logits(name: str) -> bool:
    return bool(_LOGITS.search(name.lower())) and not _OF_A_CHOICE.search(name)


class Choice(NamedTuple):
    """Each side's likeliest next token. A side whose logits hold NaN has none."""

    position: int  # of the input token
    ref: int | None
    test: int | None
    kl: float  # KL(ref ‖ test) in nats
    margin: float  # the reference's lead over its second logit
    sequence: int = 0  # of a batch


class Candidate(NamedTuple):
    token: int
    ref: float  # its probability on each side
    test: float


@dataclass(frozen=True, eq=False)
class Logits:
    """By position, sequence and token. Reading raises ReadError."""

    ref: Tensor
    test: Tensor
    positions: Array

    def _rows(self, rows: range, sequence: int = 0) -> Iterator[Floats]:
        for side in self.ref, self.test:
            block = side.read((rows, range(sequence, sequence + 1), range(side.shape[-1])))
            yield widen(block.filled())[:, 0]

    def at(self, position: int, sequence: int = 0) -> list[Floats] | None:
        [rows] = np.nonzero(self.positions == position)
        known = len(rows) and sequence < self.ref.shape[1]
        return list(self._rows(range(rows[0], rows[0] + 1), sequence)) if known else None

    @cached_property
    def choices(self) -> list[Choice]:
        """For each position. Of a batch, that of the sequence whose sides are furthest apart."""
        rows, count = range(len(self.positions)), max(1, BLOCK // self.ref.shape[-1])
        found: list[Choice] = []
        for start, sequence in product(rows[::count], range(self.ref.shape[1])):
            part = rows[start : start + count]
            found += _choices(self.positions[part], sequence, *self._rows(part, sequence))
        if self.ref.masked or self.test.masked:  # padding reads as NaN, and says nothing
            sides = self.ref.masked, self.test.masked
            found = [c for c in found if None not in compress((c.ref, c.test), sides)]
        found.sort(key=lambda c: (c.position, c.ref != c.test, c.kl != c.kl, c.kl, -c.sequence))
        return list({choice.position: choice for choice in found}.values())

    def top(self, choice: Choice, count: int) -> list[Candidate]:
        """The tokens among the likeliest of either side, in the reference's order."""
        if (rows := self.at(choice.position, choice.sequence)) is None:
            return []
        ref, test = (np.exp(_log_softmax(side)[0]) for side in rows)
        tokens = {int(token) for side in (ref, test) for token in np.argsort(-side)[:count]}
        ranked = sorted(tokens, key=lambda token: (-np.nan_to_num(ref[token]), token))
        return [Candidate(token, float(ref[token]), float(test[token])) for token in ranked]

    def near_tie(self, position: int, sequence: int = 0) -> Choice | None:
        """The choice there, if the sides differ in it by a gap that their noise can close."""
        if (rows := self.at(position, sequence)) is None:
            return None
        [choice] = _choices(np.array([position]), sequence, *rows)
        if choice.ref is None or choice.test is None or choice.ref == choice.test:
            return None
        ref, test = rows[0][0], rows[1][0]
        finite = np.isfinite(ref) & np.isfinite(test)
        error = test[finite] - ref[finite]
        # By the median, or one wrong logit would pass for the noise that explains it.
        sigma = 1.4826 * np.median(np.abs(error - np.median(error))) if len(error) else 0.0
        gaps = ref[choice.ref] - ref[choice.test], test[choice.test] - test[choice.ref]
        return choice if max(gaps) <= _SIGMAS * np.sqrt(2) * sigma else None


def _log_softmax(rows: Floats) -> Floats:
    with np.errstate(all="ignore"):
        shifted = rows - rows.max(1, keepdims=True)
        return np.asarray(shifted - np.log(np.exp(shifted).sum(1, keepdims=True)))


def _choices(positions: Array, sequence: int, ref: Floats, test: Floats) -> Iterator[Choice]:
    ours, theirs = _log_softmax(ref), _log_softmax(test)
    with np.errstate(all="ignore"):
        terms = np.where(ours == -np.inf, 0.0, np.exp(ours) * (ours - theirs))
        second, first = np.partition(ref, -2, axis=1)[:, -2:].T
        margins = (first - second).tolist()
    picks = [[None if np.isnan(row).any() else int(row.argmax()) for row in s] for s in (ref, test)]
    kls = np.maximum(terms.sum(1), 0).tolist()
    return map(Choice, positions.tolist(), *picks, kls, margins, repeat(sequence))
