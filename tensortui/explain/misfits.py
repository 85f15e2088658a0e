"""Shapes that do not fit."""

from tensortui.explain.case import Case, agreeing
from tensortui.explain.finding import Finding
from tensortui.judge.verdict import Judged

_LENGTH = "an extra or a missing token (BOS), padding, another prompt"
_SHAPE = "two tensors that are no counterparts, or another model configuration"


def shape(judged: Judged) -> Finding:
    return Finding("shape", judged.aligned.description, None, _SHAPE)


def length(case: Case) -> Finding:
    metrics, message = case.metrics, case.judged.aligned.description
    if not metrics.finite:
        return Finding("length", message, None, _LENGTH)
    exact = case.judged.threshold is not None and case.judged.threshold.exact
    if metrics.error > (0 if exact else case.noise) or metrics.nonfinite_mismatches(equal_nan=True):
        return Finding("length", f"{message}, and the overlap differs too", None, _LENGTH)
    message += f", and the overlap {agreeing(metrics.error)}"
    return Finding("length", message, metrics.error, _LENGTH)
