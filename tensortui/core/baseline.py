"""A known-good test run, or what a saved report says of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from tensortui.core.dump import Dump, Problem


class TrustedPair(NamedTuple):
    """How a tensor of the baseline compared with the reference."""

    ref: str
    test: str
    size: int
    error: float | None  # None if no values were compared
    max_abs: float | None
    compared: int = 0  # elements


class TrustedRun(NamedTuple):
    ref: Dump
    test: Dump
    rules: Mapping[str, str]  # the pair rules between the two


@dataclass(frozen=True, eq=False)
class Baseline:
    label: str
    pairs: list[TrustedPair] = field(default_factory=list)  # empty until `run` is compared
    run: TrustedRun | None = None
    problems: tuple[Problem, ...] = ()
    wrong_from: str | None = None  # its own first divergence, which is now accepted
    replayed: bool = False  # its errors are those of single operations
