"""Follows every PyTorch function, to know which operations lie between two tensors."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from tensortui.core.replay import Does, Operation
from tensortui.recording.replay import attention, noise
from tensortui.recording.replay.attention import Attention
from tensortui.recording.replay.causes import Activated, Evidence

_PRODUCTS = re.compile(r"linear|addmm|b?mm|baddbmm|(__r?)?matmul(__)?|einsum|tensordot")
_WEIGHTED = re.compile(r"conv.*|.*grouped_mm|bilinear|lstm.*|gru.*|rnn.*|.*_attention_forward")
_NORMS = re.compile(r"(layer|rms|group|batch|instance)_norm|normalize|rsqrt|var|std|var_mean")
_ACTIVATIONS = re.compile(
    r"(silu|gelu|relu6?|[sc]?elu|leaky_relu|mish|hardswish|hardsigmoid|hardtanh|sigmoid|tanh|erf"
    r"|softplus|glu|exp|sin|cos|(log_)?softmax)_?"
)
_IN_PLACE = re.compile(r".*[^_]_|__(i(add|sub|mul|truediv)|setitem)__")
_SHAPE_ONLY = re.compile(r".*_(like|as)|new_.*|to")  # use only their first tensor's values
_MOST_PASSED = 32
# Shapes that these estimates do not foresee must not end the user's forward pass.
UNFORESEEN = (RuntimeError, ValueError, TypeError, IndexError, ZeroDivisionError)


class Weight(NamedTuple):
    name: str
    original: Any = None  # the reference's, where the tensor is the port's
    stored_as: str | None = None


class History(NamedTuple):
    """How a tensor was made from the last tensors that the port handed on."""

    operations: frozenset[int] = frozenset()
    passed: tuple[str, ...] = ()
    fresh: bool = False  # this run made its memory, so that it may be overwritten
    dumped: str | None = None  # the name under which these very values were written
    left_out: bool = False  # a module returned them that is not to be written
    rows: float = math.inf  # if the port had only so many
    behind: frozenset[int] = frozenset()  # the operations that made the other rows
    evidence: Evidence | None = None
    weight: Weight | None = None
    constant: bool = False  # made of weights and whole numbers alone, like a table of positions


class Trace(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, model: Any, estimates: bool) -> None:
        super().__init__()
        self.operations: list[Operation] = []
        self.modules = [""]  # those that are running
        self.histories = WeakIdKeyDictionary()
        self._numbers: dict[tuple[Does, str, str], int] = {}
        self._by_module: defaultdict[str, list[int]] = defaultdict(list)
        self._rows: Counter[int] = Counter()  # that each operation's `weight_error` covers so far
        self._estimates = estimates
        self._paused = False
        for name, tensor in (*model.named_parameters(), *model.named_buffers()):
            self.histories[tensor] = History(weight=Weight(name), constant=True)

    def of(self, tensor: Any) -> History:
        found: History = self.histories.get(tensor, History())
        return found

    def within(self, module: str, history: History) -> list[int]:
        """The operations of a history that are this module's own."""
        return [number for number in self._by_module[module] if number in history.operations]

    @contextmanager
    def paused(self) -> Iterator[None]:
        before, self._paused = self._paused, True
        is_on = torch.overrides._get_current_function_mode() is self
        try:  # off the stack, since merely passing each call on takes a tenth of a replay
            with torch.overrides._pop_mode_temporarily() if is_on else nullcontext():
                yield
        finally:
            self._paused = before

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        if self._paused:
            return result
        name = getattr(func, "__name__", "")
        in_place = bool(_IN_PLACE.fullmatch(name) or kwargs.get("inplace"))
        if results := tensors_in(args[:1] if in_place else [result]):
            operands = tensors_in([*args, *kwargs.values()])
            operands = operands[:1] if _SHAPE_ONLY.fullmatch(name) else operands
            if in_place or "out" in kwargs or all(results[0] is not each for each in operands):
                self._follow(name, args, kwargs, operands, results)
        return result

    def _follow(
        self, name: str, args: Any, kwargs: Any, operands: list[Any], results: list[Any]
    ) -> None:
        known = [self.of(each) for each in operands]
        # An index, such as that of a chosen expert, passes no rounding on.
        rounded = (self.of(each) for each in operands if each.dtype != torch.int64)
        merged = History(
            frozenset().union(*(each.operations for each in rounded)),
            _first_and_last(tuple(dict.fromkeys(n for each in known for n in each.passed))),
            fresh=True,
            rows=min((each.rows for each in known), default=math.inf),
            behind=frozenset().union(*(each.behind for each in known)),
        )
        floats = [self.of(each) for each in operands if each.is_floating_point()]
        computes = _NORMS.fullmatch(name) or _ACTIVATIONS.fullmatch(name)
        if all(each.constant for each in floats) and name != "embedding":
            weight = next(filter(None, (each.weight for each in floats)), None)
            if not all(each.weight for each in floats) or len(floats) < len(operands):
                weight = weight if name == "__getitem__" else None
            if len(operands) != 1 or not _share_memory(operands[0], results[0]):
                weight = weight and weight._replace(original=None)
            merged = merged._replace(constant=True, weight=weight)
        varies = not merged.constant or name in ("linear", "addmm")
        if len(operands) == 1 and not computes:
            merged = merged._replace(evidence=known[0].evidence)
        elif varies and results[0].is_floating_point() and results[0].numel():
            merged = merged._replace(constant=False, weight=None)
            merged = self._after(name, args, kwargs, operands, results[0], merged)
        for result in results:
            shared = [at for at, each in enumerate(operands) if _share_memory(each, result)]
            history = merged._replace(fresh=all(known[at].fresh for at in shared))
            if shared and operands[shared[0]] is result:  # changed in place
                if result._base is not None:
                    whole = self.of(result._base)
                    operations = whole.operations | merged.operations
                    self.histories[result._base] = whole._replace(
                        operations=operations, dumped=None
                    )
            elif shared and _same_order(operands[shared[0]], result):
                history = history._replace(dumped=known[shared[0]].dumped)
            self.histories[result] = history

    def _after(
        self, name: str, args: Any, kwargs: Any, operands: list[Any], result: Any, merged: History
    ) -> History:
        weights = [each for each in operands if self.of(each).weight]
        matrices = [each for each in weights if each.ndim > 1]
        earlier = next(filter(None, (self.of(each).evidence for each in operands)), None)
        begun = earlier if isinstance(earlier, Attention) and earlier.values is None else None
        attends = self._numbers.get((Does.ATTENTION, self.modules[-1], "")) in merged.operations
        product = _PRODUCTS.fullmatch(name)
        if name == "embedding" and matrices:
            return self._with(
                merged, Does.EMBEDDING, matrices[0], self._looked_up, operands, result
            )
        if matrices and (product or _WEIGHTED.fullmatch(name)):
            for matrix in matrices:
                known = (product or name.endswith("grouped_mm")) and len(matrices) == 1
                estimate = self._projected if known else None
                merged = self._with(
                    merged, Does.PROJECTION, matrix, estimate, name, operands, result
                )
            return merged
        if name == "scaled_dot_product_attention":
            return self._attended(merged, self._try(attention.fused, *args, **kwargs))
        if product and attends:
            return self._attended(merged, begun and self._try(attention.weighted, begun, args[-1]))
        if product or _WEIGHTED.fullmatch(name):
            evidence = (
                self._try(attention.scored, *operands[-2:])
                if product and name != "einsum"
                else None
            )
            return self._with(merged, Does.PRODUCT)._replace(evidence=evidence)
        scores = self._numbers.get((Does.PRODUCT, self.modules[-1], ""))
        if name == "softmax" and scores in merged.operations:
            merged = self._with(
                merged._replace(operations=merged.operations - {scores}), Does.ATTENTION
            )
            return merged._replace(evidence=begun and self._try(attention.softened, begun, args[0]))
        if _NORMS.fullmatch(name):
            return self._with(merged, Does.NORM, weights[0] if weights else None)
        if _ACTIVATIONS.fullmatch(name):
            evidence = Activated(args[0]) if args and args[0] is not result else None
            return self._with(merged, Does.ACTIVATION)._replace(evidence=evidence)
        own = self.within(self.modules[-1], merged)
        if weights and len(weights) < len(operands):
            if not own:
                return self._with(merged, Does.CONSTANT, weights[0])
            if self.operations[own[0]].does is Does.NORM:
                return self._with(merged, Does.NORM, weights[0])
        if isinstance(earlier, Activated) and name.strip("_") == "mul" and earlier.factor is None:
            others = [each for each in operands if self.of(each).evidence is not earlier]
            if len(others) == 1 and others[0].shape == earlier.inputs.shape:
                return merged._replace(evidence=earlier._replace(factor=others[0]))
        return merged._replace(evidence=begun)

    def _attended(self, history: History, core: Attention | None) -> History:
        growth = core and self._try(core.growth)
        fields = (lambda _: {"growth": growth}) if growth else None
        return self._with(history, Does.ATTENTION, None, fields)._replace(
            evidence=core if growth else None
        )

    def _with(
        self,
        history: History,
        does: Does,
        tensor: Any = None,
        estimate: Callable[..., dict[str, Any]] | None = None,
        *arguments: Any,
    ) -> History:
        """Adds an operation. All steps share one entry, which keeps the noisiest step's limits."""
        weight = None if tensor is None else self.of(tensor).weight
        fields = (estimate and self._try(estimate, tensor, *arguments)) or {}
        rows = fields.pop("rows", 0)
        new = Operation(does, self.modules[-1], weight_type=weight and weight.stored_as, **fields)
        key = does, new.module, weight.name if weight and does is Does.PROJECTION else ""
        number = self._numbers.setdefault(key, len(self.operations))
        if number == len(self.operations):
            self.operations.append(new)
            self._by_module[new.module].append(number)
        old = self.operations[number]
        self._rows[number] += rows
        share = rows / max(1, self._rows[number])
        self.operations[number] = old._replace(
            growth=max(old.growth, new.growth),
            by_inputs=tuple(map(max, old.by_inputs, new.by_inputs)),
            by_weights=tuple(map(max, old.by_weights, new.by_weights)),
            weight_type=new.weight_type or old.weight_type,
            weight_error=math.sqrt((1 - share) * old.weight_error**2 + share * new.weight_error**2),
        )
        return history._replace(operations=history.operations | {number})

    def _try(self, estimate: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        with suppress(*UNFORESEEN):
            return estimate(*args, **kwargs) if self._estimates else None
        return None

    def _original(self, matrix: Any) -> Any:
        """The same view of the reference's weight."""
        weight = self.of(matrix).weight
        if weight is None or weight.original is None:
            return matrix
        offset = weight.original.storage_offset() + matrix.storage_offset()
        return weight.original.as_strided(matrix.shape, matrix.stride(), offset)

    def _looked_up(self, matrix: Any, operands: list[Any], result: Any) -> dict[str, Any]:
        return noise.of_embedding(matrix, result, self._original(matrix)[operands[0]])

    def _projected(
        self, matrix: Any, name: str, operands: list[Any], result: Any
    ) -> dict[str, Any]:
        if name.endswith("grouped_mm"):  # the rows of all experts stand for those that are chosen
            weight, original = (w.mT.flatten(0, -2) for w in (matrix, self._original(matrix)))
            return noise.of_projection(operands[0], weight, original, result)
        if matrix.ndim != 2:
            return {}
        if name == "linear":
            return noise.of_projection(operands[0], matrix, self._original(matrix), result)
        if matrix is not operands[-1] or name in ("einsum", "tensordot"):
            return {}
        return noise.of_projection(operands[-2], matrix.T, self._original(matrix).T, result)


def tensors_in(values: Any) -> list[Any]:
    flat = (x for each in values for x in (each if isinstance(each, list | tuple) else [each]))
    return [each for each in flat if isinstance(each, torch.Tensor)]


def _first_and_last(names: tuple[str, ...]) -> tuple[str, ...]:
    """The first may be the last that the port has, in a dump of only some layers."""
    return names[:_MOST_PASSED] + names[_MOST_PASSED:][-_MOST_PASSED:]


def _share_memory(a: Any, b: Any) -> bool:
    try:
        return bool(a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr())
    except RuntimeError:  # it has no memory of its own to tell by, so it is left alone
        return True


def _same_order(a: Any, b: Any) -> bool:
    plain = a.layout == b.layout == torch.strided and a.dtype == b.dtype
    return bool(plain and a.numel() == b.numel() and a.is_contiguous() and b.is_contiguous())
