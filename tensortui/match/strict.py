"""`--kernel`: the shape is part of a kernel's result, so no layout is searched for."""

from dataclasses import replace

from tensortui.core.dump import Dump
from tensortui.core.views import squeezed
from tensortui.match.pair import Pair
from tensortui.match.plan import Plan


def as_stored(plan: Plan) -> Plan:
    return replace(
        plan, pairs=[_as_stored(p, *(run.dump for run in plan.runs)) for p in plan.pairs]
    )


def _as_stored(pair: Pair, ref: Dump, test: Dump) -> Pair:
    if pair.recipe and pair.paired_by in ("name", "only"):  # such as repeated heads
        pair = replace(pair, recipe=None, joined=()).within(ref, test)
    if pair.layout is None and pair.ref.shape != pair.test.shape and not shape_fault(pair):
        return replace(pair, layout="reshape")
    return pair


def shape_fault(pair: Pair) -> str | None:
    """Shapes may differ by unit axes, or by one side being flat, unless the user gave a layout."""
    ours, theirs = squeezed(pair.ref.shape), squeezed(pair.test.shape)
    flat = pair.ref.size == pair.test.size and min(len(ours), len(theirs)) <= 1
    if pair.layout is not None or ours == theirs or flat:
        return None
    return f"the test is {list(pair.test.shape)}, and the reference {list(pair.ref.shape)}"
