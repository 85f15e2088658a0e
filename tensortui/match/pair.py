"""A pair, and the pool of tensors that are still without one."""

from dataclasses import dataclass

from tensortui.core.dump import Dump, Problem
from tensortui.core.tensor import Tensor


@dataclass(frozen=True, slots=True, eq=False)
class Pair:
    ref: Tensor
    test: Tensor
    paired_by: str  # rule, name, content, position or only
    why: str
    layout: str | None = None  # declared by the user

    @property
    def names(self) -> tuple[str, str]:
        return self.ref.name, self.test.name

    @property
    def of_weights(self) -> bool:
        return self.ref.weight or self.test.weight


class Pool:
    """`free_ref` and `free_test` keep the execution order."""

    def __init__(self, ref: Dump, test: Dump) -> None:
        self.ref = ref
        self.test = test
        self.free_ref = dict(ref.tensors)
        self.free_test = dict(test.tensors)
        self.pairs: list[Pair] = []
        self.problems: list[Problem] = []  # what could not be read, and so not be paired

    def take(self, ref_name: str, test_name: str, paired_by: str, why: str) -> None:
        """Pair the two if both are free."""
        if ref_name in self.free_ref and test_name in self.free_test:
            ref, test = self.free_ref.pop(ref_name), self.free_test.pop(test_name)
            self.pairs.append(Pair(ref, test, paired_by, why))
