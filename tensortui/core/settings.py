"""What the user chose, from flags, a config file or keyword arguments."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from tensortui.core.errors import UsageError
from tensortui.core.joins import Join, parse_join

if TYPE_CHECKING:  # NumPy would slow `--help`
    from tensortui.core.baseline import Baseline
    from tensortui.core.dtypes import Mask

PRECISIONS = ("auto", "f32", "f16", "tf32", "bf16", "q8", "fp8", "q4")  # fine to coarse


def coarsest(precisions: Iterable[str]) -> str:
    return max(precisions, key=PRECISIONS.index, default="f32")


class Tolerance(NamedTuple):
    rtol: float = 0.0
    atol: float = 0.0


def as_globs(given: str | Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def name_matches(name: str, glob: str) -> bool:
    """A name matches itself even if it has brackets; `{n}` in a glob is a number."""
    return glob in (name, name.strip()) or fnmatchcase(name, glob.replace("{n}", "[0-9]*"))


def _any_matches(names: tuple[str, ...], globs: tuple[str, ...]) -> bool:
    return any(name_matches(name, glob) for glob in globs for name in names)


@dataclass(frozen=True)
class Settings:
    precision: str = "auto"
    rtol: float | None = None
    atol: float | None = None
    equal_nan: bool = False
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    require_all: bool = False
    order: str | None = None
    raw: str | None = None
    tokenizer: str | None = None
    pairs: Mapping[str, str] = field(default_factory=dict)  # reference name to test name
    unpaired: tuple[str, ...] = ()  # globs of tensors that are listed but never paired
    layouts: Mapping[str, str] = field(default_factory=dict)  # glob to layout
    tolerances: Mapping[str, Tolerance] = field(default_factory=dict)  # glob to tolerance
    joins: Mapping[str, str] = field(default_factory=dict)  # glob to the join of its ranks
    kernel: bool = False
    baseline: str | None = None
    mask: str | None = None
    # What `baseline` and `mask` hold, or what was given in memory. No config has these.
    trusted: "Baseline | None" = field(default=None, compare=False, repr=False)
    kept: "Mask | None" = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.precision not in PRECISIONS:
            raise UsageError(f"precision is one of {', '.join(PRECISIONS)}, not {self.precision!r}")
        for rtol, atol in [(self.rtol or 0, self.atol or 0), *self.tolerances.values()]:
            if not (rtol >= 0 and atol >= 0):
                raise UsageError("rtol and atol must be numbers, and not negative")
        for join in self.joins.values():
            parse_join(join)

    def join_for(self, *names: str) -> Join | None:
        """As declared for a tensor of a run with ranks. A name outranks a glob."""
        exact = [name for name in names if name in self.joins]
        globs = [glob for glob in self.joins if any(name_matches(name, glob) for name in names)]
        return next((parse_join(self.joins[key]) for key in exact + globs), None)

    @cached_property
    def has_tolerance(self) -> bool:
        """Whether an explicit tolerance is set, for all pairs or for some."""
        return bool(self.tolerances) or self.tolerance_for() is not None

    def tolerance_for(self, *names: str) -> Tolerance | None:
        """The explicit tolerance for a pair with these names, if there is one."""
        for name in names:
            if name in self.tolerances:
                return self.tolerances[name]
        for glob, tolerance in self.tolerances.items():
            if any(name_matches(name, glob) for name in names):
                return tolerance
        if self.rtol is None and self.atol is None:
            return None
        return Tolerance(self.rtol or 0.0, self.atol or 0.0)

    def leaves_unpaired(self, *names: str) -> bool:
        return _any_matches(names, self.unpaired)

    def chooses(self, *names: str) -> bool:
        """Whether `include` and `exclude` leave in a tensor or a pair that has these names."""
        included = not self.include or _any_matches(names, self.include)
        return included and not _any_matches(names, self.exclude)
