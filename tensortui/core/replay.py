"""What a replay records of a run, beside its tensors."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

_LISTED = 3


class Does(StrEnum):
    """The sorts of operation that differ in their noise. Sums and copies have none to speak of."""

    PROJECTION = "projection"  # also a convolution
    EMBEDDING = "embedding"
    ATTENTION = "attention core"
    PRODUCT = "product"  # of two activations
    NORM = "norm"
    ACTIVATION = "activation"
    CONSTANT = "scale or bias"


class Operation(NamedTuple):
    """One operation of the reference. Errors are relative to its result."""

    does: Does
    module: str
    growth: float = 1.0  # its error, divided by the relative rounding of its operands
    # The same for integer steps as large as the largest value of a block, a row or the tensor.
    by_inputs: tuple[float, ...] = ()
    by_weights: tuple[float, ...] = ()
    weight_type: str | None = None  # if it was computed with the port's own weights
    weight_error: float = 0.0  # how much those weights change its result


class Cause(NamedTuple):
    """A change to the reference that gives the port's values."""

    kind: str
    message: str
    residual: float

    @property
    def is_setting(self) -> bool:
        """All layers share a setting, while each has its own weights and biases."""
        return self.kind not in ("weight", "bias")


class Point(NamedTuple):
    """A tensor of the reference, and how it was made from the port's last ones."""

    operations: tuple[Operation, ...]
    passed: tuple[str, ...] = ()  # the first and last dumps on the way that were not handed on
    handed: str | None = None  # the port's tensor that took its place
    layout: str | None = None
    sliced: bool = False  # that tensor is a part or a join of what was dumped
    unit: float = 0.0  # of the grid on which the port's values lie
    gain: float = 1.0  # of the port's values over these, in the step where it is clearest
    by_chance: float = 0.0  # how far noise alone may take the gain from 1
    since: int = 0  # the position from which the steps have such a gain
    cause: Cause | None = None

    @property
    def clear_gain(self) -> float:
        return abs(self.gain - 1) - self.by_chance

    @property
    def alone(self) -> bool:
        return len(self.operations) <= 1

    @property
    def is_stretch(self) -> bool:
        """Noise has passed through several sums of products, which no formula follows."""
        heavy = (Does.PROJECTION, Does.ATTENTION, Does.PRODUCT)
        return sum(operation.does in heavy for operation in self.operations) > 1

    @property
    def has_port_weights(self) -> bool:
        """Whether it has projections or embeddings, and all ran with the port's weights."""
        weighted = (op for op in self.operations if op.does in (Does.PROJECTION, Does.EMBEDDING))
        return {bool(operation.weight_type) for operation in weighted} == {True}

    @property
    def label(self) -> str:
        if not self.operations:
            return "arithmetic"
        if len(self.operations) > _LISTED:
            return f"{len(self.operations)} operations"
        return " + ".join(operation.does for operation in self.operations)


@dataclass(frozen=True, eq=False)
class Replay:
    operations: tuple[Operation, ...]
    points: Mapping[str, Point]
    # What the two sides would say where each runs on its own, as the fields of `Choice`.
    choices: tuple[tuple[int, int | None, int | None, float, float, int], ...] = ()
    near_tie: int | None = None  # the position of the choice that explains their fork
