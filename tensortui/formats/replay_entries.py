"""A replay's entries in the journal, written and read."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from tensortui.core.replay import Cause, Does, Operation, Point, Replay

Entry = dict[str, Any]
BEGUN: Entry = {"replay": "begun"}
UNFINISHED = "the replay broke off, so its tensors cannot be judged"


def entries_of(
    operations: Sequence[Operation],
    points: Mapping[str, tuple[Iterable[int], Point]],
    choices: Sequence[Sequence[object]],
    near_tie: int | None,
) -> Iterator[Entry]:
    """Each point comes with the numbers of its operations."""
    for operation in operations:
        yield {"replay": "operation", **operation._asdict()}
    for name, (numbers, point) in points.items():
        yield {"replay": "point", "of": name, **point._asdict(), "operations": sorted(numbers)}
    yield {"replay": "finished", "choices": choices, "near_tie": near_tie}


def replay_of(entries: Sequence[Entry]) -> Replay | None:
    """None unless it finished. Damage raises TypeError, ValueError or LookupError."""
    if entries[-1]["replay"] != "finished":
        return None
    operations = tuple(_operation(entry) for entry in entries if entry["replay"] == "operation")
    points = {str(e["of"]): _point(e, operations) for e in entries if e["replay"] == "point"}
    choices = (
        (int(position), ref and int(ref), test and int(test), float(kl), float(margin), int(row))
        for position, ref, test, kl, margin, row in entries[-1]["choices"]
    )
    tie = entries[-1]["near_tie"]
    return Replay(operations, points, tuple(choices), tie and int(tie))


def _operation(entry: Entry) -> Operation:
    return Operation(
        Does(entry["does"]),
        str(entry["module"]),
        float(entry["growth"]),
        tuple(map(float, entry["by_inputs"])),
        tuple(map(float, entry["by_weights"])),
        _text(entry["weight_type"]),
        float(entry["weight_error"]),
    )


def _point(entry: Entry, operations: Sequence[Operation]) -> Point:
    cause = entry["cause"]
    return Point(
        tuple(operations[number] for number in entry["operations"]),
        tuple(map(str, entry["passed"])),
        _text(entry["handed"]),
        _text(entry["layout"]),
        bool(entry["sliced"]),
        float(entry["unit"]),
        float(entry["gain"]),
        float(entry["by_chance"]),
        int(entry["since"]),
        cause and Cause(str(cause[0]), str(cause[1]), float(cause[2])),
    )


def _text(value: object) -> str | None:
    return None if value is None else str(value)
