"""The rows that a benchmark yields. They print as a Markdown table."""

import tempfile
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

_LINE = "| {:68} | {:>9} | {:>9} | {:6} | {:24} |"
HEADER = "\n".join(
    [
        _LINE.format("Work", "Measured", "Target", "", "From"),
        _LINE.format(*("-" * width for width in (68, 9, 9, 6, 24))),
    ]
)


class Row(NamedTuple):
    """With neither bound, a figure without a target."""

    work: str
    value: float
    unit: str = "x"
    at_most: float | None = None
    at_least: float | None = None
    detail: str = ""  # what the value was computed from

    def __str__(self):
        target, met = "", None
        if self.at_most is not None:
            target, met = f"≤ {self._amount(self.at_most)}", self.value <= self.at_most
        elif self.at_least is not None:
            target, met = f"≥ {self._amount(self.at_least)}", self.value >= self.at_least
        result = {True: "met", False: "MISSED", None: ""}[met]
        return _LINE.format(self.work, self._amount(self.value), target, result, self.detail)

    def _amount(self, value):
        number = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
        return f"{number}x" if self.unit == "x" else f"{number} {self.unit}"


def ratio(work, seconds, over_seconds, **target):
    detail = f"{seconds:.3f} s / {over_seconds:.3f} s"
    return Row(work, seconds / over_seconds, detail=detail, **target)


def print_rows(name):
    with tempfile.TemporaryDirectory(prefix="tensortui-benchmark-") as folder:
        for row in import_module(f"tests.benchmarks.{name}").rows(Path(folder)):
            print(row, flush=True)
