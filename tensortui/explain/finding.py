"""A claim about why a pair differs."""

from dataclasses import dataclass

from tensortui.core.tensor import Tensor


@dataclass(frozen=True)
class Finding:
    kind: str
    message: str  # one sentence of fact
    residual: float | None = None  # the error that remains once the fault is undone
    hint: str = ""  # the usual causes
    corrected: Tensor | None = None  # the aligned test side with the fault undone, lazily
    vague: bool = False  # it holds, but any other explanation that holds says more
