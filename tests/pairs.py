"""Runs and pairs from arrays in memory."""

from dataclasses import replace

import numpy as np

from tensortui.api.sides import open_sides
from tensortui.comparison import Comparison
from tensortui.core.arrays import from_array
from tensortui.core.dump import Dump
from tensortui.core.settings import Settings
from tensortui.core.source import ArraySource, Block
from tensortui.core.strided import Elements
from tensortui.explain.analysis import Analysis


def analysed(ref, test, **settings):
    run = Comparison(*open_sides(ref, test, Settings(**settings)))
    run.measure_all()
    return Analysis(run.outcome())


def as_dump(arrays, **fields):
    return Dump("run", {name: from_array(name, array) for name, array in arrays.items()}, **fields)


def judged(ref, test, **settings):
    return analysed(ref, test, **settings).outcome.judged[0]


class _PartlyKnown(ArraySource):
    complete = False

    def __init__(self, array, known):
        super().__init__(np.where(known, array, 77))
        self.known = ArraySource(known)

    def read(self, box):
        return Block(super().read(box).values, self.known.read(box).values)

    def may_know(self, box):
        return bool(self.known.read(box).values.any())


def partly_known(array, known, **fields):
    """As from a log."""
    source = _PartlyKnown(array, np.asarray(known, bool))
    return replace(from_array("t", array), source=source, **fields)


class SparseElements(Elements):
    """A few known elements of a tensor that may be huge. `positions` is sorted."""

    complete = False

    def __init__(self, positions, values):
        self.positions = positions
        self.values = values
        self.dtype = values.dtype

    def read(self, start, count):
        inside = slice(*np.searchsorted(self.positions, [start, start + count]))
        at = self.positions[inside] - start
        values, known = np.zeros(count, self.dtype), np.zeros(count, bool)
        values[at], known[at] = self.values[inside], True
        return Block(values, known)

    def may_know(self, start, stop):
        first, last = np.searchsorted(self.positions, [start, stop])
        return bool(first < last)
