"""An ONNX model, run by ONNX Runtime with every node's result made an output."""

import copy
import ctypes
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tensortui.core.dtypes import Array, dtype_name
from tensortui.core.errors import FormatError, ReadError, UsageError, missing_extra
from tensortui.core.names import suggestion
from tensortui.core.ops import Op, Operand
from tensortui.core.settings import coarsest
from tensortui.core.text import counted
from tensortui.recording.folder import Folder, emptied_folder, file_name
from tensortui.recording.runners.onnx_codes import codes_of, repeats_of
from tensortui.recording.runners.onnx_inputs import first_feed, next_feed, token_ids
from tensortui.recording.runners.request import Recorded, Request, Tokens, failing_as, require_room

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or it reports each run to its makers
try:
    import onnx
    import onnxruntime
except ImportError:
    raise UsageError(missing_extra("running an ONNX model", "onnx")) from None

Handed = Mapping[str, list[Array]]  # by the name of a result, step by step

_OWN = "#own"  # ends the name of a result whose place an input has taken
_UNFUSED = (
    "ONNX Runtime cannot fuse away a node that is recorded. To test its fused kernels, record "
    "fewer nodes with --include"
)
_NO_STEPS = (
    "it took no decode steps, so its cache was not tested. They need one sequence, the inputs "
    "past_key_values.*, and the outputs present.* and logits"
)
_PRECISIONS = {"FLOAT16": "f16", "BFLOAT16": "bf16", "FLOAT8": "fp8"}
_PRECISIONS |= dict.fromkeys(("FLOAT4", "INT4", "UINT4"), "q4")
_PACKED = ("float4", "int4", "uint4", "int2", "uint2")
_INTEGER_OPS = ("DequantizeLinear", "DynamicQuantize", "QLinear", "MatMulInteger", "ConvInteger")
_TF32_PROVIDERS = ("CUDAExecutionProvider", "TensorrtExecutionProvider")  # by default


class OnnxModel:
    def __init__(self, path: str, provider: str | None) -> None:
        self.label = path
        self.files = None
        self._beside = os.path.dirname(os.path.abspath(path))  # its external data
        self.provider = _provider(provider or "cpu")
        with failing_as(self.label, "is no ONNX model"):
            self.model = onnx.load(path, load_external_data=False)
        self.graph = self.model.graph
        if not self.graph.node:
            raise ReadError(path, "is no ONNX model: it has no nodes")
        self.weights = {weight.name: weight for weight in self.graph.initializer}
        self.inputs = [each for each in self.graph.input if each.name not in self.weights]
        self.input_names = {each.name for each in self.inputs}
        self.outputs = {each.name for each in self.graph.output}
        self.nodes = _in_order(self.graph.node)
        with failing_as(self.label, "its scales cannot be read"):
            self.codes = codes_of(self.nodes, self.outputs, self._scalar)
        repeats = repeats_of(self.nodes, self.codes, self.weights).items()
        self.repeats = {name: first for name, first in repeats if name not in self.outputs}
        self.dumps: dict[str, list[str]] = {}  # of each result in the latest run, step by step

    def record(self, path: Path, request: Request, handed: Handed | None = None) -> Recorded:
        """A result that is `handed` is recorded, but what follows is given those values instead."""
        self.dumps.clear()
        feed, assumed = first_feed(self.label, self.inputs, request)
        wanted = self._wanted(request)
        folder = emptied_folder(path, "capture")
        for note in assumed:
            folder.note(note)
        if nested := [node for node in self.nodes if node.op_type in ("If", "Loop", "Scan")]:
            nodes = counted(len(nested), "If, Loop or Scan node")
            folder.note(f"of {nodes}, only results are recorded")
        with folder.recording():
            fed = self._run(folder, wanted, feed, request, handed or {})
        unfused = _UNFUSED if wanted.keys() - self.outputs else None
        return Recorded(self._precision(), fed, unfused=unfused)

    def _run(
        self,
        folder: Folder,
        wanted: dict[str, Any],
        feed: dict[str, Array],
        request: Request,
        handed: Handed,
    ) -> tuple[Tokens, ...]:
        session = self._session(wanted, handed)
        fed = token_ids(feed)
        forced = list(request.fed[len(fed) :])
        more = len(forced) if request.fed else request.generate
        for step in range(1 + more):
            given = {name: steps[step] for name, steps in handed.items()}
            results = self._results(session, feed | given)
            if not step:
                size = sum(results[name].nbytes for name in wanted if name in results)
                growth = 1 + more / len(fed[-1]) if fed else 1
                require_room(folder.path, size * growth * max(1, request.sides))
                if lacking := [name for name in wanted if name not in results]:
                    folder.note(f"{lacking[0]} and its like skipped: no tensor that NumPy can hold")
            folder.begin_step(fed[-1] if fed else ())
            self._write(folder, wanted, feed, results)
            following = step < more and next_feed(feed, results, forced[step] if forced else None)
            if not following:
                if step < more and any("past" in name or "cache" in name for name in feed):
                    folder.note(_NO_STEPS)
                break
            feed = following
            fed += token_ids(feed)[-1:]
        return fed

    def weight(self, name: str) -> Array:
        weight = copy.copy(self.weights[name])  # or external data would stay in the model
        return np.asarray(onnx.numpy_helper.to_array(weight, self._beside))

    def _scalar(self, name: str) -> Array | None:
        is_one = name in self.weights and math.prod(self.weights[name].dims) == 1
        return self.weight(name) if is_one else None

    def _wanted(self, request: Request) -> dict[str, Any]:
        """The node of each result to record. A glob may use its name or its file's."""
        made = {name: node for node in self.nodes for name in node.output if name}
        if request.outputs_only:
            return {name: node for name, node in made.items() if name in self.outputs}
        made = {name: node for name, node in made.items() if name not in self.repeats}
        filters = request.filters_for([*made, *map(file_name, made)])
        wanted = {
            name: node for name, node in made.items() if filters.chooses(name, file_name(name))
        }
        if not wanted:
            raise UsageError(f"--include and --exclude leave none of the nodes of {self.label}")
        return wanted

    def _session(self, wanted: dict[str, Any], handed: Handed) -> Any:
        model = copy.deepcopy(self.model) if handed else self.model
        graph = model.graph
        del graph.output[len(self.outputs) :]
        codes = (self.codes[name].name for name in wanted if name in self.codes)
        for name in dict.fromkeys([*wanted, *codes]):
            if name not in self.outputs:
                graph.output.add(name=name)
        for node in graph.node if handed else ():
            node.output[:] = [name + _OWN * (name in handed) for name in node.output]
        for output in (output for output in graph.output if output.name in handed):
            code = onnx.helper.np_dtype_to_tensor_dtype(handed[output.name][0].dtype)
            graph.input.add(name=output.name).type.tensor_type.elem_type = code
            output.name += _OWN
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # its errors are raised as well
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", self._beside
        )
        with failing_as(self.label, "ONNX Runtime cannot load it"):
            session = onnxruntime.InferenceSession(
                model.SerializeToString(), options, [self.provider]
            )
        session.disable_fallback()
        if self.provider not in session.get_providers():  # or the CPU would pass in its place
            raise UsageError(f"{self.provider} did not start; are its libraries installed?")
        return session

    def _results(self, session: Any, feed: dict[str, Array]) -> dict[str, Array]:
        names = [each.name for each in session.get_outputs()]
        with failing_as(self.label, "ONNX Runtime cannot run it"):
            given = {name: _ort_value(array) for name, array in feed.items()}
            values = session.run_with_ort_values(names, given)
        arrays = zip(names, map(_array, values), strict=True)
        return {name.removesuffix(_OWN): array for name, array in arrays if array is not None}

    def _write(
        self,
        folder: Folder,
        wanted: dict[str, Any],
        feed: dict[str, Array],
        results: dict[str, Array],
    ) -> None:
        known = {name: _operand(name, array) for name, array in (feed | results).items()}
        for name, node in wanted.items():
            if name in results:
                inputs = (self.repeats.get(n, n) for n in node.input if n)
                sources = tuple(known.get(n) or self._unseen(n) for n in inputs)
                values, result = results[name], known[name]
                if (codes := self.codes.get(name)) and codes.name in results:
                    values = codes.values(results)
                    result = _operand(name, results[codes.name])
                op = Op(node.op_type, sources, result)
                path = folder.write(name, values, name in self.outputs, op)
                self.dumps.setdefault(name, []).append(path.stem)

    def _unseen(self, name: str) -> Operand:
        if name not in self.weights:
            return Operand(file_name(name), None, ())
        weight = self.weights[name]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(weight.data_type)
        return Operand(file_name(name), _type_name(dtype), tuple(weight.dims))

    def _precision(self) -> str:
        codes = {weight.data_type for weight in self.weights.values()}
        codes |= {each.type.tensor_type.elem_type for each in self.inputs}
        found = ["tf32"] if self.provider in _TF32_PROVIDERS else []
        for node in self.nodes:
            numbers = {attribute.name: attribute.i for attribute in node.attribute}
            if node.op_type == "Cast":
                codes.add(numbers.get("to", 0))
            elif node.op_type in ("MatMulNBits", "MatMulBnb4"):
                found.append("q8" if numbers.get("bits") == 8 else "q4")
            elif node.op_type.startswith(_INTEGER_OPS):
                found.append("q8")
        for name in map(onnx.TensorProto.DataType.Name, codes):
            found += [rough for start, rough in _PRECISIONS.items() if name.startswith(start)]
        return coarsest(found)


def _provider(typed: str) -> str:
    available = onnxruntime.get_available_providers()
    short = {name.lower().removesuffix("executionprovider"): name for name in available}
    if found := short.get(typed.lower().removesuffix("executionprovider")):
        return str(found)
    hint = suggestion(typed, available) or f"; it has {', '.join(available)}"
    raise UsageError(f"this ONNX Runtime has no provider {typed!r}{hint}")


def _in_order(nodes: Any) -> list[Any]:
    """As in the file, but each after its inputs: tools that edit a graph append their nodes."""
    makers = {name: at for at, node in enumerate(nodes) for name in node.output if name}
    placed: dict[int, Any] = {}
    seen: set[int] = set()
    pending = list(reversed(range(len(nodes))))
    while pending:
        at = pending[-1]
        if at in seen:
            placed.setdefault(pending.pop(), nodes[at])
        else:
            seen.add(at)
            sources = (makers[name] for name in reversed(nodes[at].input) if name in makers)
            pending += [source for source in sources if source not in seen]
    return list(placed.values())


def _ort_value(array: Array) -> Any:
    code = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(array, code)


def _array(value: Any) -> Array | None:
    """None for a sequence, for text, and for numbers of under a byte."""
    if not value.is_tensor():
        return None
    dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(value.element_type()))
    if _type_name(dtype) is None or dtype.name.startswith(_PACKED):
        return None
    if dtype.isbuiltin == 1:
        return np.asarray(value.numpy())
    size = dtype.itemsize * int(np.prod(value.shape()))  # `numpy` refuses bf16 and its like
    return np.frombuffer(ctypes.string_at(value.data_ptr(), size), dtype).reshape(value.shape())


def _type_name(dtype: Any) -> str | None:
    try:
        return dtype_name(np.dtype(dtype))
    except FormatError:
        return None


def _operand(name: str, array: Array) -> Operand:
    return Operand(file_name(name), _type_name(array.dtype), array.shape)
