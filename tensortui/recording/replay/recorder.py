"""One pass of a replay: write what each module computed, and hand on the port's tensor instead."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from tensortui.core.replay import Cause, Does, Point
from tensortui.core.settings import Settings
from tensortui.match.handover import Handover
from tensortui.recording import hooks
from tensortui.recording.folder import Folder
from tensortui.recording.replay import noise
from tensortui.recording.replay.causes import EPSILON_NAMES, Activated, Normed, cause_of, lost_bias
from tensortui.recording.replay.probing import Call
from tensortui.recording.replay.trace import UNFORESEEN, History, Trace, Weight, tensors_in
from tensortui.recording.replay.weights import PortWeight, PortWeights

_EXACT = 2e-6  # no cause is looked for in a smaller error
_TRIES = 2  # without finding a cause, after which only a larger error is looked into
_LARGER = 3


class Port(NamedTuple):
    handovers: Mapping[str, Handover]
    joined_names: Mapping[str, str]
    weights: PortWeights
    cache_unit: float
    forks: bool  # from some position on it was fed other tokens


class _Suspect(NamedTuple):
    """A module of which the port has other weights, and what it would give with those."""

    claim: str
    result: Any


class Recorder(hooks.Writer):
    """Without a port it only writes. The same tensors get the same names either way."""

    def __init__(self, model: Any, folder: Folder, port: Port | None) -> None:
        super().__init__(folder)
        self.model, self.port = getattr(model, "_orig_mod", model), port
        self.trace = Trace(self.model, estimates=port is not None)
        self.points: dict[str, tuple[frozenset[int], Point]] = {}
        self.calls: dict[str, Call] = {}  # by module
        # For a tensor that was not handed on: the worst of the next that were, and its error.
        self.after: dict[str, tuple[float, str]] = {}
        self._bias: Any = None  # of the module whose output is being written
        self._originals: dict[tuple[Any, str], Any] = {}
        self._wrong: dict[str, dict[str, PortWeight]] = {}  # by module and parameter
        self._suspects: dict[int, _Suspect] = {}  # by the id of the result
        self._runs_again = False  # while a suspect reruns, its children are not written again
        self._unsettled: dict[str, bool] = {}  # claims that no pair has borne out or refuted
        self._claimed: dict[str, str] = {}  # the parameter that each is about
        self._vain: defaultdict[str, list[float]] = defaultdict(list)
        buffers = (b for name, b in self.model.named_buffers() if name.endswith("inv_freq"))
        self._rotary = [torch.tensor(f) for f in {tuple(b.flatten().tolist()) for b in buffers}]

    def record(self, run: Callable[[], object], filters: Settings, cache: bool) -> None:
        """Leaves the model as it was."""
        modules = hooks.chosen_modules(self.model, filters)
        with ExitStack() as cleanup:
            cleanup.enter_context(torch.no_grad())
            hooks.run_eagerly(self.model, self, cleanup)
            for module in self.model.modules():
                for buffer in module.buffers(recurse=False) if module.training else ():
                    cleanup.callback(buffer.copy_, buffer.clone())  # a batch norm's statistics
            cleanup.callback(self._restore_weights)
            # `_enter` and `_leave` run inside these hooks, so these see the original weights.
            hooks.add_hooks(self.model, modules, self, cleanup, True, cache)
            for name, module in self.model.named_modules():
                enter, leave = partial(self._enter, name), partial(self._leave, name)
                base = torch.nn.Module
                cleanup.callback(base.register_forward_pre_hook(module, enter).remove)
                handle = base.register_forward_hook(module, leave, prepend=True, with_kwargs=True)
                cleanup.callback(handle.remove)
                if name not in modules:
                    cleanup.callback(base.register_forward_hook(module, self._leave_out).remove)
            with self.trace:
                run()
        self.write_notes()
        for claim in (claim for claim, is_open in self._unsettled.items() if is_open):
            if self.port and self.port.weights.is_right_elsewhere(self._claimed[claim]):
                self.folder.report_problem(f"{claim}, while other layers have it right")
            else:
                self.folder.note(f"{claim}, and no pair shows whether that is meant")
        if self.failure:
            raise self.failure

    def missed(self, floor: float) -> list[tuple[str, str, str]]:
        """For each module that alone made a wrong tensor: its input, its output and that tensor.

        Also the same module in the other layers, where a residual sum may hide the error.
        """
        names, found, wrong = self.port.joined_names if self.port else {}, [], set()
        for call in self.calls.values():
            source, name = (names.get(each, each) for each in (call.input, call.output))
            error, following = self.after.get(name, (0.0, ""))
            if following and len(self.points[following][0]) == 1:
                found.append((source, name, following))
                wrong |= {_sort(name)} if error > floor else set()
        return [each for each in found if _sort(each[1]) in wrong]

    def write_inputs(self, name: str, module: Any, args: Any, kwargs: Any) -> None:
        """Only the first: the others are masks, positions and caches."""
        first = tensors_in([*args[:1], *kwargs.values()])[:1]
        if name and first and first[0].is_floating_point() and not self.trace.of(first[0]).left_out:
            self._write(f"{name}.input", first[0])

    def _leave_out(self, module: Any, args: Any, output: Any) -> None:
        """Nor is it written as the next module's input: the port will lack it too.

        It would be paired with a lookalike, such as the next residual sum, and handed that.
        """
        for tensor in tensors_in([output]):
            self.trace.histories[tensor] = self.trace.of(tensor)._replace(left_out=True)

    def write_output(self, name: str, module: Any, args: Any, output: Any) -> None:
        self._bias = module._parameters.get("bias") if isinstance(output, torch.Tensor) else None
        super().write_output(name, module, args, output)
        self._bias = None
        simple = module._parameters and not (module._modules or module._buffers)
        if simple and len(args) == 1 and len(ends := tensors_in([args[0], output])) == 2:
            source, result = (self.trace.of(each).dumped for each in ends)
            if source and result and ends[0].ndim == ends[1].ndim > 0:
                self.calls.setdefault(name, Call(module, source, result))

    def write_tensor(self, name: str, value: Any, output: bool) -> str | None:
        if self._runs_again:
            return None
        with self.trace.paused():
            history = self.trace.of(value)
            if history.dumped:
                if output:
                    self.folder.mark_output(history.dumped)
                return None
            if (dumped := super().write_tensor(name, value, output)) and self.port:
                history = self._hand_on(dumped, value, history, self.port)
            self.trace.histories[value] = history._replace(dumped=dumped)
            return dumped

    def _hand_on(self, dumped: str, value: Any, history: History, port: Port) -> History:
        name, handover = port.joined_names.get(dumped, dumped), port.handovers.get(dumped)
        suspect = self._suspects.pop(id(value), None)
        theirs = handover and _port_values(value, handover) if history.fresh else None
        point, operations = Point((), history.passed), history.operations
        if handover is None or theirs is None:
            if handover or name not in self.points:
                self._remember(name, operations | history.behind, point)
            return history._replace(passed=(*history.passed, name))
        rows = handover.values.size // handover.shape[-1] if handover.shape else 1
        if rows > history.rows:
            operations |= history.behind
        with suppress(*UNFORESEEN):
            point = self._examined(name, point, value, theirs, handover, history, suspect)
        point = point._replace(handed=handover.test, layout=handover.layout, sliced=handover.sliced)
        self._remember(name, operations, point)
        # In place, since the caller may hold it too: a residual connection does.
        value.copy_(theirs)
        after = History(fresh=True)
        if not handover.is_whole:
            after = after._replace(rows=rows, behind=history.operations | history.behind)
        if value._base is not None and value._base.numel() == value.numel():
            self.trace.histories[value._base] = after._replace(dumped=dumped)
        return after

    def _examined(
        self,
        name: str,
        point: Point,
        value: Any,
        theirs: Any,
        handover: Handover,
        history: History,
        suspect: _Suspect | None,
    ) -> Point:
        def shared(tensor: Any) -> Any:
            return tensor.cpu().float().reshape(handover.shape)[handover.where]

        ours, port = shared(value), shared(theirs)
        error, unit, cause = noise.apart(ours, port), noise.grid_unit(port), None
        for passed in history.passed:
            self.after[passed] = max((error, name), self.after.get(passed, (0.0, name)))
        if suspect:
            # A converter may change a weight on purpose, but then the port undoes that.
            left = noise.apart(shared(suspect.result), port)
            self._unsettled[suspect.claim] &= not (error or left)
            cause = Cause("weight", suspect.claim, left) if left <= error else None
        if self._bias is not None and not cause and error > max(_EXACT, unit):
            cause = lost_bias(self._bias, value, theirs)
        vain = self._vain[_sort(name)]
        worth_it = len(vain) < _TRIES or error > _LARGER * max(vain)
        if history.evidence and not cause and error > max(_EXACT, unit) and worth_it:
            whole = value.cpu().float(), theirs.float()
            if not (cause := cause_of(history.evidence, *whole, self._rotary)):
                vain.append(error)
        does = {self.trace.operations[number].does for number in history.operations}
        if not (Does.EMBEDDING in does and self.port and self.port.forks):
            gain, by_chance = noise.gain(ours, port)
            point = point._replace(gain=gain, by_chance=by_chance, since=handover.position)
        of_cache = self.port.cache_unit if self.port and Does.ATTENTION in does else 0.0
        return point._replace(unit=max(unit, of_cache), cause=cause)

    def _remember(self, name: str, operations: frozenset[int], point: Point) -> None:
        """One entry stands for all steps."""
        if name in self.points:
            before, old = self.points[name]
            if old.handed or not point.handed:
                operations |= before
                clearest = max(old, point, key=lambda each: each.clear_gain)
                begins = abs(clearest.gain - 1) > 2 * abs(old.gain - 1)
                point = old._replace(
                    since=point.since if begins else old.since,
                    gain=clearest.gain,
                    by_chance=clearest.by_chance,
                    unit=max(old.unit, point.unit),
                    cause=old.cause or point.cause,
                    passed=tuple(dict.fromkeys(old.passed + point.passed)),
                )
        self.points[name] = operations, point

    def _enter(self, name: str, module: Any, args: Any) -> None:
        """The module computes with the port's weights, if they are roundings of its own."""
        self.trace.modules.append(name)
        with self.trace.paused():
            for key, own in list(module.named_parameters(recurse=False)) if self.port else ():
                assert self.port
                full = f"{name}.{key}" if name else key
                found = self.port.weights.get(full, own, module)
                if found and found.fault:
                    self._wrong.setdefault(name, {})[key] = found
                elif found:
                    self._swap(module, key, found.values)
                    weight = Weight(full, own, found.stored.dtype)
                    self.trace.histories[found.values] = History(weight=weight, constant=True)

    def _leave(self, name: str, module: Any, args: Any, kwargs: Any, output: Any) -> None:
        self.trace.modules.pop()
        plain = isinstance(output, torch.Tensor) and not any(module.children())
        with self.trace.paused():
            if wrong := self._wrong.pop(name, None):
                claim = "; ".join(f"the port's {w.stored.name} {w.fault}" for w in wrong.values())
                self._unsettled.setdefault(claim, True)
                self._claimed[claim] = f"{name}.{next(iter(wrong))}"
                if plain or _can_run_again(module, [*args, *kwargs.values(), output]):
                    for key, found in wrong.items():
                        self._swap(module, key, found.values)
                    self._runs_again = True
                    self._suspects = {id(output): _Suspect(claim, module.forward(*args, **kwargs))}
                    self._runs_again = False
            self._restore_weights(module)
            if plain and len(args) == 1 and not kwargs and args[0] is not output:
                self._keep_evidence(name, module, args[0], output)

    def _keep_evidence(self, name: str, module: Any, inputs: Any, output: Any) -> None:
        """A norm or an activation may be written as several functions."""
        history = self.trace.of(output)
        own = {self.trace.operations[n].does for n in self.trace.within(name, history)}
        attribute = next((key for key in EPSILON_NAMES if key in vars(module)), None)
        if own == {Does.NORM} and attribute:
            normed = Normed(module, attribute, inputs)
            self.trace.histories[output] = history._replace(evidence=normed)
        elif own == {Does.ACTIVATION}:
            self.trace.histories[output] = history._replace(evidence=Activated(inputs))

    def _swap(self, module: Any, key: str, values: Any) -> None:
        self._originals.setdefault((module, key), module._parameters[key])
        module._parameters[key] = values

    def _restore_weights(self, only: Any = None) -> None:
        for module, key in [each for each in self._originals if only in (None, each[0])]:
            module._parameters[key] = self._originals.pop((module, key))


def _can_run_again(module: Any, values: list[Any]) -> bool:
    """It has no cache to change, and its children no weights: experts, with their activation."""
    weighted = any(True for child in module.children() for _ in child.parameters())
    return not weighted and all(isinstance(value, torch.Tensor) for value in values)


def _sort(name: str) -> str:
    return re.sub(r"\d+", "", name)


def _port_values(value: Any, handover: Handover) -> Any:
    """With the reference's own where the port has none. None if they cannot take its place."""
    repeats = any(
        n > 1 and not stride for n, stride in zip(value.shape, value.stride(), strict=True)
    )
    if value.numel() != math.prod(handover.shape) or repeats or not value.is_floating_point():
        return None
    wide = torch.float64 if value.dtype == torch.float64 else torch.float32
    own = value.detach().to("cpu", wide).numpy().reshape(handover.shape)
    values = own.copy()
    values[handover.where] = np.asarray(handover.values)
    # After a NaN nothing could be judged, and a mask's fill means the same at any size.
    finite = np.isfinite(own)
    if not np.isfinite(values[finite]).all():
        return None
    return torch.from_numpy(np.where(finite, values, own)).reshape(value.shape)
