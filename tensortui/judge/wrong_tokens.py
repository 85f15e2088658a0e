"""Which tokens of a pair that differs are the wrong ones."""

import numpy as np

from tensortui.core.dtypes import Floats, Mask
from tensortui.core.settings import Settings
from tensortui.core.slotted import replace
from tensortui.judge.expected import GROWTH, Expected
from tensortui.judge.one_pair import expected_for
from tensortui.judge.tokens import TokenNoise
from tensortui.judge.upstream import Reach
from tensortui.judge.verdict import Judged
from tensortui.measure.tokens import PEAK, TokenSums

_ABOVE_USUAL = 1.5  # after the first wrong token there is no call for a wide margin


def with_wrong_tokens(judged: Judged, reach: Reach, settings: Settings) -> Judged:
    """For a pair of joined steps. What its right tokens show is handed on through `reach`."""
    entry, tokens, metrics = judged.entry, judged.measured.by_token, judged.metrics
    assert entry.pair.tokens
    positions = entry.pair.tokens.positions
    if tokens is None or metrics is None:
        return replace(judged, wrong_tokens=positions >= 0) if judged.differs else judged
    expected = expected_for(entry, metrics, reach, settings)
    wrong = _wrong_tokens(judged, tokens, reach.tokens, expected) if judged.differs else None
    if entry.fork is not None and (wrong is None or positions[wrong.argmax()] >= entry.fork):
        judged = judged.differing("fork", "the runs were fed different tokens here")
        wrong = positions >= entry.fork
    if not judged.excused:
        reach.tokens.add(tokens, wrong, expected.of_one_token)
    return replace(judged, wrong_tokens=wrong)


def _wrong_tokens(judged: Judged, tokens: TokenSums, noise: TokenNoise, expected: Expected) -> Mask:
    """Marks at least one token: all of them, if none stands out."""
    assert judged.threshold
    if judged.rule == "nonfinite":
        wrong = tokens.nonfinite(judged.threshold.equal_nan)
        if jump := noise.jump(tokens, expected.of_one_token):
            wrong[jump.row] = True
    elif judged.entry.beyond_by_token is not None:
        wrong = judged.entry.beyond_by_token > 0
    elif judged.rule == "gain" and judged.entry.point:  # it may hardly raise their error
        wrong = tokens.positions >= judged.entry.point.since
    elif judged.rule == "exact":
        wrong = tokens.sums[:, PEAK] > judged.threshold.atol
    else:
        wrong = _by_error(tokens, noise, expected)
    return wrong if wrong.any() else ~wrong


def _by_error(tokens: TokenSums, noise: TokenNoise, expected: Expected) -> Mask:
    errors, (upstream, _) = tokens.errors, noise.at(tokens.positions)

    def beyond_noise(rows: int) -> bool:
        return _rms(errors[:rows]) > max(expected.error, GROWTH * _rms(upstream[:rows]))

    # An error that it inherits cannot begin before its origin does.
    start = int(np.searchsorted(tokens.positions, noise.first_wrong))
    if start == len(errors) or beyond_noise(start):
        start = 0
    limit = min(expected.error, errors[start:].max() / 2)
    jump = noise.jump(tokens, expected.of_one_token)
    if jump and not beyond_noise(jump.row) and (not start or jump.row <= start):
        start, limit = jump.row, min(_ABOVE_USUAL * jump.usual, errors[jump.row] / 2)
    return np.asarray((errors >= limit) & (errors > 0) & (np.arange(len(errors)) >= start))


def _rms(errors: Floats) -> float:
    return float(np.sqrt(np.mean(np.square(np.minimum(errors, 1e100))))) if len(errors) else 0.0
