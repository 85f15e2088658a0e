"""Prints the scores of docs/verdicts.md: with all rules, and without each one in turn.

    python -m tests.scores [PART OF A MODEL'S NAME ...]

It needs transformers, downloads about 1 GB of models, and takes a few minutes.
"""

import sys
from collections import Counter, defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tensortui.api.sides import open_sides
from tensortui.comparison import Comparison
from tensortui.core.settings import Settings
from tensortui.judge.judge import judge
from tensortui.judge.rules import RULES

VISIBLE = 3  # times the correct run's error
COLUMNS = "false alarm", "named", "missed", "wrong tensor", "creep passed", "wrong but close"


class Port(NamedTuple):
    label: str
    precision: str
    ref: dict
    test: dict
    first_wrong: str | None = None  # None in a correct run, "" if there is no one place
    visibly_wrong: frozenset = frozenset()


def ports(name):
    from tests.scores.models import MODELS
    from tests.scores.ports import BUGS, PRECISIONS, creeping, emulated, planted, run

    model, inputs = MODELS[name](name)
    ref = run(model, inputs)
    for precision in PRECISIONS:
        with emulated(model, precision):
            correct = run(model, inputs)
            yield Port(f"{name} {precision}", precision, ref, correct)
            for bug in BUGS:
                if planting := planted(model, bug):
                    with planting:
                        test = run(model, inputs)
                    changed = (key for key in ref if not np.array_equal(test[key], correct[key]))
                    if first := next(changed, None):
                        visible = _visibly_wrong(ref, correct, test)
                        yield Port(
                            f"{name} {precision}, {bug}", precision, ref, test, first, visible
                        )
    with creeping(model):
        yield Port(f"{name}, creeping", "f32", ref, run(model, inputs), "")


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
        return "creep failed" if first else "creep passed"
    if port.first_wrong not in port.visibly_wrong:
        order = list(port.ref)
        early = first and order.index(first.pair.ref.name) < order.index(port.first_wrong)
        return "wrong tensor" if early else "below noise"
    if not first:
        return "missed"
    return "named" if first.pair.ref.name == port.first_wrong else "wrong tensor"


def outcomes(port):
    """With --precision, and without it unless the port has 4 bits."""
    comparison = Comparison(*open_sides(port.ref, port.test, Settings()))
    comparison.measure_all()
    for precision in [port.precision] + ["auto"] * (port.precision != "q4"):
        yield port, comparison.outcome(Settings(precision=precision))


def main(wanted):
    from tests.scores.models import MODELS

    variants = {"all rules": RULES} | {
        f"without {rule.__name__}": [other for other in RULES if other is not rule]
        for rule in RULES
    }
    counts = defaultdict(Counter)
    for name in (name for name in MODELS if not wanted or any(part in name for part in wanted)):
        for port, outcome in (both for each in ports(name) for both in outcomes(each)):
            mode = "auto" if outcome.settings.precision == "auto" else "--precision"
            table = [judged.entry for judged in outcome.judged]
            for variant, rules in variants.items():
                again = replace(outcome, judged=judge(table, outcome.settings, rules))
                found = result(port, again)
                counts[mode, variant][found] += 1
                if found == "named":
                    close = {judged.pair.ref.name for judged in again.judged if judged.agrees}
                    counts[mode, variant]["wrong but close"] += len(close & port.visibly_wrong)
                elif variant == "all rules" and found in COLUMNS:
                    print(f"{port.label} ({mode}): {found}", file=sys.stderr)
    print("| Mode | Rules | correct runs |", " | ".join(COLUMNS), "|")
    for (mode, variant), count in counts.items():
        figures = [count["clean"] + count["false alarm"], *(count[column] for column in COLUMNS)]
        print(f"| {mode} | {variant} |", " | ".join(map(str, figures)), "|")


if __name__ == "__main__":
    main(sys.argv[1:])
