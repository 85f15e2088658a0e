"""Reads a pickle as plain data. Nothing is imported, called or even hashed.

Python's own unpickler is not enough, even with a harmless `find_class`: a few bytes can make it
allocate gigabytes for its memo, or hash a tuple that takes for ever.
"""

import io
import pickletools
import warnings
from dataclasses import dataclass, field
from typing import Any, BinaryIO, cast

from tensortui.core.errors import FormatError
from tensortui.storage.files import File

MAX_BYTES = 256 << 20  # NumPy arrays lie inside the pickle; tensors do not
MAX_STEPS = 2_000_000  # a tensor takes about 30
_MAX_LINE = 1024

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_TUPLES = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}


@dataclass(eq=False, slots=True)
class Node:
    """A class or function, or what calling it would have made. Dicts and lists are nodes too."""

    name: str
    args: tuple[Any, ...] | None = None  # None unless it was called
    items: list[tuple[Any, Any]] = field(default_factory=list)  # a list's keys are its indices
    state: Any = None


@dataclass
class Pickle:
    value: Any = None
    end: int = 0  # the position after it
    steps: int = 0
    persistent_ids: list[Any] = field(default_factory=list)
    globals: dict[str, None] = field(default_factory=dict)  # in order of appearance


def load(file: File, start: int = 0) -> Pickle:
    stream, machine = _BoundedStream(file, start), _Machine()
    try:
        with warnings.catch_warnings(action="ignore"):  # about bad escapes in old-style strings
            for opcode, argument, _ in pickletools.genops(cast(BinaryIO, stream)):
                machine.step(opcode.name, argument)
    except (ValueError, LookupError, TypeError) as error:
        cause = "truncated" if stream.tell() >= file.size else "damaged"
        raise FormatError(f"{cause} pickle: {str(error)[:100]}") from None
    machine.result.end = stream.tell()
    return machine.result


class _BoundedStream:
    """Never allocates what a length merely claims."""

    def __init__(self, file: File, start: int) -> None:
        self.stream = file.stream()
        self.position = self.stream.seek(start, io.SEEK_SET)
        self.size = file.size
        self.limit = start + MAX_BYTES

    def tell(self) -> int:
        return self.position

    def read(self, count: int) -> bytes:
        if self.position + count > self.size:
            raise FormatError("truncated: the file ends within its pickle")
        if self.position + count > self.limit:
            raise FormatError(
                f"its pickle is over the limit of {MAX_BYTES >> 20} MiB; "
                "save NumPy arrays with np.savez, or as tensors"
            )
        self.position += count
        return self.stream.read(count)

    def readline(self) -> bytes:
        line = self.stream.readline(_MAX_LINE)
        self.position += len(line)
        return line


class _Machine:
    def __init__(self) -> None:
        self.stack: list[Any] = []
        self.marks: list[int] = []
        self.memo: dict[int, Any] = {}
        self.result = Pickle()

    def step(self, op: str, argument: Any) -> None:
        self.result.steps += 1
        if self.result.steps > MAX_STEPS:
            raise FormatError(f"its pickle is over the limit of {MAX_STEPS:,} instructions")
        stack = self.stack
        match op:
            case "BINPUT" | "LONG_BINPUT":
                self.memo[argument] = stack[-1]
            case "MEMOIZE":
                self.memo[len(self.memo)] = stack[-1]
            case "MARK":
                self.marks.append(len(stack))
            case "APPEND" | "APPENDS" | "ADDITEMS":
                values = self._pop(1 if op == "APPEND" else None)
                items = _node(stack[-1]).items
                items += enumerate(values, len(items))
            case "SETITEM" | "SETITEMS":
                values = self._pop(2 if op == "SETITEM" else None)
                _node(stack[-1]).items += zip(values[::2], values[1::2], strict=True)
            case "BUILD":
                state = stack.pop()
                _node(stack[-1]).state = state
            case "POP" | "POP_MARK":
                self._pop(1 if op == "POP" else None)
            case "STOP":
                self.result.value = stack.pop()
            case "PROTO" | "FRAME":
                pass
            case _:
                stack.append(self._value(op, argument))

    def _value(self, op: str, argument: Any) -> Any:
        match op:
            case "BINGET" | "LONG_BINGET":
                return self.memo[argument]
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3" | "FROZENSET":
                return tuple(self._pop(_TUPLES.get(op)))
            case "EMPTY_DICT" | "EMPTY_LIST" | "EMPTY_SET":
                return Node(op.removeprefix("EMPTY_").lower(), ())
            case "GLOBAL" | "STACK_GLOBAL":
                parts = argument.split(" ") if op == "GLOBAL" else self._pop(2)
                name = ".".join(part[:100] for part in parts)
                self.result.globals[name] = None
                return Node(name)
            case "REDUCE" | "NEWOBJ" | "NEWOBJ_EX":
                callee, args, *_ = self._pop(3 if op == "NEWOBJ_EX" else 2)
                return Node(_node(callee).name, args if isinstance(args, tuple) else ())
            case "BINPERSID":
                self.result.persistent_ids.append(self.stack[-1])
                return Node("persistent id", (self.stack.pop(),))
        if op in _CONSTANTS:
            return _CONSTANTS[op]
        if op.startswith(("BIN", "SHORT_BIN", "LONG", "INT", "BYTEARRAY")):
            return argument
        raise ValueError(f"torch.save does not write {op}")

    def _pop(self, count: int | None) -> list[Any]:
        """So many values, or those after the last mark."""
        start = self.marks.pop() if count is None else len(self.stack) - count
        if start < 0:
            raise ValueError("an instruction lacks its operands")
        values = self.stack[start:]
        del self.stack[start:]
        return values


def _node(value: Any) -> Node:
    if not isinstance(value, Node):
        raise TypeError("an instruction needs an object")
    return value
