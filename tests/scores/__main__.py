"""Prints the scores of docs/verdicts.md: with all rules, and without each one in turn.

    python -m tests.scores [PART OF A MODEL'S NAME ...]

It needs transformers, downloads about 1 GB of models, and takes a few minutes.
"""

import copy
import sys
import tempfile
from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

import tensortui
from tensortui.api.sides import open_sides
from tensortui.comparison import Comparison
from tensortui.core.names import base_name
from tensortui.core.settings import Settings
from tensortui.judge.judge import judge
from tensortui.judge.rules import RULES
from tests.scores.models import MODELS
from tests.scores.ports import BUGS, DECODING_BUGS, PRECISIONS, creeping, emulated, planted, run

VISIBLE = 3  # times the correct run's error
COLUMNS = "false alarm", "named", "missed", "wrong tensor", "wrong but close"


class Port(NamedTuple):
    label: str
    precision: str
    ref: dict | str
    test: dict
    first_wrong: str | None = None  # None in a correct run, "" if there is no one place
    visibly_wrong: frozenset = frozenset()


def ports(name, model, inputs, decoding):
    ref = (dumps := partial(run, model, inputs, every_call=decoding))()
    for precision in PRECISIONS:
        with emulated(model, precision):
            correct = dumps()
            yield Port(f"{name} {precision}", precision, ref, correct)
            for bug in DECODING_BUGS if decoding else BUGS:
                if not (planting := planted(model, bug)):
                    continue
                with planting:
                    test = dumps()
                changed = (key for key in ref if not np.array_equal(test[key], correct[key]))
                if first := next(changed, None):
                    visible = _visibly_wrong(ref, correct, test)
                    yield Port(f"{name} {precision}, {bug}", precision, ref, test, first, visible)
    with creeping(model):
        yield Port(f"{name}, creeping", "f32", ref, dumps(), "")


def _visibly_wrong(ref, correct, test):
    def visible(values, right, wrong):
        least = max(np.linalg.norm(right - values), 2e-5 * np.linalg.norm(values))
        return np.linalg.norm(wrong - values) > VISIBLE * least

    return frozenset(key for key in ref if visible(ref[key], correct[key], test[key]))


def result(port, outcome):
    first = outcome.first
    if port.first_wrong is None:
        return "false alarm" if first else "clean"
    if not port.first_wrong:
        return "named" if first else "missed"
    blamed, planted_in = first and first.pair.test.name, base_name(port.first_wrong)
    if port.first_wrong not in port.visibly_wrong:
        order = list(port.test)
        early = first and order.index(blamed) < order.index(planted_in)
        return "wrong tensor" if early else "below noise"
    return "named" if blamed == planted_in else "wrong tensor" if first else "missed"


def outcomes(name):
    """Of each port with --precision, and without it unless the port has 4 bits or is replayed."""
    hub_name, _, how = name.partition(", ")
    model, inputs = MODELS[name](hub_name)
    intact = copy.deepcopy(model) if how == "replayed" else None
    for port in ports(name, model, inputs, how == "decoding"):
        with tempfile.TemporaryDirectory() as folder:
            if intact:
                call = partial(intact, **inputs)
                tensortui.replay(intact, port.test, call, folder=folder, precision=port.precision)
            sides = open_sides(folder if intact else port.ref, port.test, Settings())
            (comparison := Comparison(*sides)).measure_all()
            mode = "replay" if intact else "--precision"
            yield mode, port, comparison.outcome(Settings(precision=port.precision))
            if port.precision != "q4" and not intact:
                yield "auto", port, comparison.outcome(Settings())


def main(wanted):
    variants = {"all rules": RULES} | {
        f"without {rule.__name__}": [other for other in RULES if other is not rule]
        for rule in RULES
    }
    counts = defaultdict(Counter)
    for name in (name for name in MODELS if not wanted or any(part in name for part in wanted)):
        for mode, port, outcome in outcomes(name):
            table = [judged.entry for judged in outcome.judged]
            for variant, rules in variants.items():
                again = replace(outcome, judged=judge(table, outcome.settings, rules))
                found = result(port, again)
                counts[mode, variant][found] += 1
                if found == "named" and mode != "replay":  # where nothing follows a fault
                    close = {judged.pair.test.name for judged in again.judged if judged.agrees}
                    counts[mode, variant]["wrong but close"] += len(close & port.visibly_wrong)
                elif variant == "all rules" and found in set(COLUMNS) - {"named"}:
                    print(f"{port.label} ({mode}): {found}", file=sys.stderr)
    print("| Mode | Rules | correct runs |", " | ".join(COLUMNS), "|")
    for (mode, variant), count in counts.items():
        figures = [count["clean"] + count["false alarm"], *(count[column] for column in COLUMNS)]
        print(f"| {mode} | {variant} |", " | ".join(map(str, figures)), "|")


if __name__ == "__main__":
    main(sys.argv[1:])
