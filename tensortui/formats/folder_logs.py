"""What the logs in a folder say about its dumps: their order, and the ops that made them."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from tensortui.core.boxes import whole
from tensortui.core.names import Namer, base_name
from tensortui.core.source import NoValues
from tensortui.core.tensor import Tensor
from tensortui.core.views import squeezed
from tensortui.formats.contents import Contents, Kind


def commenting_logs(found: Mapping[str, Contents]) -> list[str]:
    """Logs that describe other files: all if there are dumps, else op logs beside value logs."""
    log = Kind.LOG  # an enum member is slow to look up
    logs = [name for name, contents in found.items() if contents.kind is log and contents.tensors]
    if any(contents.tensors and contents.kind is not log for contents in found.values()):
        return logs
    of_ops = [n for n in logs if all(isinstance(t.source, NoValues) for t in found[n].tensors)]
    return of_ops if len(of_ops) < len(logs) else []


def add_log(tensors: dict[str, Tensor], log_name: str, records: Sequence[Tensor]) -> list[str]:
    """Attach the log's ops, and add its values where there is no dump. Returns the log's order."""
    held = dumps_of(records, tensors, posixpath.dirname(log_name))
    namer, listed = Namer(), []
    for taken in tensors:
        namer.unique(taken)
    for record in records:
        if name := held.get(record.name):
            tensors[name] = _with_op(tensors[name], record)
            listed.append(name)
        elif record.name not in held and _has_values(record):
            listed.append(namer.unique(base_name(record.name)))
            tensors[listed[-1]] = replace(record, name=listed[-1])
    return listed


def dumps_of(
    records: Sequence[Tensor], tensors: Mapping[str, Tensor], folder: str = ""
) -> dict[str, str | None]:
    """The dump that holds each record; None if only another record of its name was dumped."""
    find = _finder(tensors, folder)
    occurrences: defaultdict[str, list[Tensor]] = defaultdict(list)
    for record in records:
        if not record.nameless:
            occurrences[base_name(record.name)].append(record)
    held: dict[str, str | None] = {}
    for base, group in occurrences.items():
        names = {record.name: find(record.name) for record in group}
        if (first := names.get(base)) and not find(f"{base}__2"):
            names = dict.fromkeys(names) | {_last_dumped(group, tensors[first]).name: first}
        if any(names.values()):
            held |= names
    return held


def _finder(names: Collection[str], folder: str) -> Callable[[str], str | None]:
    """A log lacks the folders in a name: it may lie beside the dumps, or above them."""
    by_leaf: dict[str, str | None] = {}
    for name in names:
        leaf = name.rpartition("/")[2]
        by_leaf[leaf] = None if leaf in by_leaf else name

    def find(name: str) -> str | None:
        beside = f"{folder}/{name}" if folder else name
        return beside if beside in names else name if name in names else by_leaf.get(name)

    return find


def _last_dumped(records: list[Tensor], dump: Tensor) -> Tensor:
    """Dumping a name again overwrites its file, so the file holds the last record that fits."""
    shape = squeezed(dump.shape)
    return max(reversed(records), key=lambda r: (squeezed(r.shape) == shape, r.size == dump.size))


def _with_op(tensor: Tensor, record: Tensor) -> Tensor:
    """If two logs describe one op, the backend's wins: it has strides and buffers."""
    if record.op is None or record.size != tensor.size:
        return tensor
    if tensor.op and (tensor.op.op != record.op.op or not record.op.device):
        return tensor
    return replace(tensor, op=record.op)


def _has_values(record: Tensor) -> bool:
    return bool(record.printed_sum or (record.size and record.source.may_know(whole(record.shape))))
