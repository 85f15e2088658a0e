"""One side of a comparison: the tensors found at a path, and what stood in the way."""

from collections.abc import Callable, Iterator, Mapping, ValuesView
from dataclasses import dataclass, field
from typing import NamedTuple

from tensortui.core.errors import UsageError
from tensortui.core.names import suggestion
from tensortui.core.replay import Replay
from tensortui.core.tensor import Tensor

ORDER_FILE = "order.txt"
OPS_FILE = "tensortui-ops.log"  # of tensortui_dump.h
JOURNAL_FILE = "tensortui-run.jsonl"
BY_NAME = "natural order of the names"
BY_TIME = "modification times"


class Problem(NamedTuple):
    """A file and what is the matter with it."""

    path: str
    message: str

    def __str__(self) -> str:
        return f"{self.path}: {self.message}"


class UnknownName(UsageError, KeyError):
    __str__ = UsageError.__str__  # KeyError's would add quotes


@dataclass(frozen=True, eq=False)
class Dump(Mapping[str, Tensor]):
    """A mapping of names to lazy tensors, in execution order."""

    label: str
    tensors: dict[str, Tensor] = field(repr=False)
    order: str = field(default="as given", repr=False)  # where the order comes from
    single: bool = field(default=False, repr=False)  # one file or array with one tensor
    problems: tuple[Problem, ...] = field(default=(), repr=False)
    skipped: tuple[Problem, ...] = field(default=(), repr=False)  # files that are no tensors
    notes: tuple[str, ...] = field(default=(), repr=False)
    # Size and time of the last change by `Tensor.path`, to tell what a rerun left as it was.
    stamps: Mapping[str, tuple[int, int]] = field(default_factory=dict, repr=False)
    tokens: tuple[tuple[int, ...], ...] = field(default=(), repr=False)  # fed in each step
    precision: str | None = field(default=None, repr=False)  # if its recorder knew
    # The text of each token, read when it is first asked for.
    vocabulary: Callable[[], Mapping[int, str]] = field(default=dict, repr=False)
    aside: Mapping[str, Tensor] = field(default_factory=dict, repr=False)  # text beside dumps
    broke_off: str | None = field(default=None, repr=False)  # what shows that its run ended early
    unclosed: bool = field(default=False, repr=False)  # its writer did not reach its end
    saved_again: tuple[str, ...] = field(default=(), repr=False)  # by a later cell of a notebook
    replay: Replay | None = field(default=None, repr=False)  # if it ran on its port's tensors

    def __getitem__(self, name: str) -> Tensor:
        if name not in self.tensors:
            hint = suggestion(str(name), self.tensors)
            raise UnknownName(f"{self.label} has no tensor named {name!r}{hint}")
        return self.tensors[name]

    def __contains__(self, name: object) -> bool:
        return name in self.tensors

    def __iter__(self) -> Iterator[str]:
        return iter(self.tensors)

    def values(self) -> ValuesView[Tensor]:
        return self.tensors.values()

    def __len__(self) -> int:
        return len(self.tensors)
