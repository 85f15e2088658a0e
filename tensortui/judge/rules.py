"""The rules by which a pair's values differ although they are finite and fit together."""

from collections.abc import Callable
from typing import NamedTuple

from tensortui.core.precision import F32
from tensortui.core.replay import Does
from tensortui.core.slotted import slotted
from tensortui.judge.expected import GROWTH, Expected
from tensortui.judge.replayed import STRETCH_MARGIN
from tensortui.judge.upstream import Reach, severity
from tensortui.measure.metrics import UNRELATED, Metrics
from tensortui.measure.table import NEW, Entry

_MARKED = 4  # of a small error that is a bug, elements are marked from a quarter of it up
_ONE_FLIP = 2e-3  # what one input does to a product if it rounds to the next 8-bit step
_DETAIL = 6  # times the floor: the noise of the large values falls on the small too
_PEAK = 8  # times a replay's tight level: only some tokens may have run a coarser kernel
_MANY = 256  # values, among which rounding errors cancel
_INPUT_STEP = 2.0**-7  # one large input, rounded to 8 bits, scales a whole row by up to this
_SCALED_HEAD, _SCALED_BY_NOISE, _SCALED_BY_WEIGHTS = 0.6, 0.3, 0.1  # of the expected error
_DILUTION = 20  # a residual sum shrinks a fault's error by up to this


@slotted
class Trial:
    """All that a rule may look at."""

    entry: Entry
    metrics: Metrics
    error: float  # the pair's, less what chance may have added to it
    expected: Expected
    reach: Reach


class Breach(NamedTuple):
    reason: str
    level: float  # at which the wrong elements are mismatches


Rule = Callable[[Trial], Breach | None]


def jump(trial: Trial) -> Breach | None:
    """More than the precision and the inputs' noise explain."""
    if trial.error <= trial.expected.from_inputs:
        return None
    level = trial.expected.error
    return Breach(
        f"the error is {trial.metrics.error:.2g}, and noise explains up to {level:.2g}", level
    )


def known_cause(trial: Trial) -> Breach | None:
    """A replay got the port's values from a wrong parameter or weight, so the error is no noise."""
    cause = trial.entry.point and trial.entry.point.cause
    return (
        Breach(cause.message, min(trial.expected.error, trial.metrics.error / _MARKED))
        if cause
        else None
    )


def gain(trial: Trial) -> Breach | None:
    """The rounding of one operation scatters its values, but hardly scales them."""
    point, metrics = trial.entry.point, trial.metrics
    if not point or point.is_stretch or metrics.finite < _MANY:
        return None
    expected, off = trial.expected, abs(point.gain - 1)
    own_weights = any(operation.weight_type for operation in point.operations)
    share = _SCALED_BY_NOISE  # rounding an input moves all channels at once
    if trial.entry.kind is None and point.label == Does.PROJECTION:
        share = _SCALED_HEAD  # its rows are alike, so that most of its error may be a gain
    elif expected.precision.name == "q4" and not own_weights:
        share = _SCALED_BY_WEIGHTS
    shrunk = min(metrics.error, expected.error) ** 2  # by rounding
    step = _INPUT_STEP if expected.precision.name in ("q8", "q4") else 0.0
    if point.clear_gain <= max(share * expected.error, 2 * expected.precision.unit, step, shrunk):
        return None
    return Breach(f"it is {point.gain:.3g} × the reference", min(expected.error, off / _MARKED))


def drift(trial: Trial) -> Breach | None:
    """Small steps add up to more than the precision ever gives."""
    ceiling, name = trial.expected.ceiling, trial.expected.precision.name
    if trial.error <= ceiling:
        return None
    noise = name if name != "auto" else "this run's" if trial.reach.began_exact else "8-bit"
    reason = (
        f"the error has grown to {trial.metrics.error:.2g}; {noise} noise stays under {ceiling:.2g}"
    )
    return Breach(reason, ceiling)


def local(trial: Trial) -> Breach | None:
    """A few elements are wrong, which barely moves the norm."""
    outlier, look, expected = trial.entry.measured.outlier, trial.entry.look, trial.expected
    if not (outlier or look):
        return None
    # Where some values are huge, the inputs' noise can make another one so.
    by_noise = NEW * expected.noise * trial.metrics.totals.magnitude
    source = trial.reach.source
    if source and not trial.reach.fault and source.totals.ref_max == trial.metrics.totals.ref_max:
        by_noise = max(by_noise, source.max_abs or 0.0)  # a ReLU or a maximum hands values on
    if outlier and outlier.unwritten:  # rounding gives zeros too, beside a huge value
        by_noise = max(by_noise, max(expected.least, _INPUT_STEP) * trial.metrics.totals.magnitude)
    if outlier and outlier.level > expected.error and trial.metrics.totals.peak > by_noise:
        return Breach(outlier.reason, expected.error)
    if look and look.unwritten:
        reason = "a run of elements is 0, while most agree to within their rounding"
        return Breach(reason, look.stray / _MARKED**2)
    level = max(min(expected.error, _ONE_FLIP), expected.least, GROWTH * expected.noise)
    level *= _PEAK if trial.entry.point else 1
    if look and look.stray > level:
        reason = "a few elements are wrong, while most agree to within their rounding"
        return Breach(reason, max(level, look.stray / _MARKED**2))
    return None


def pattern(trial: Trial) -> Breach | None:
    """Noise has no pattern, unless it comes from the rounding of a constant."""
    found, precision = trial.entry.look and trial.entry.look.pattern, trial.expected.precision
    if not found or found.size <= max(precision.unit, precision.parameters * found.of_parameters):
        return None
    if trial.expected.error >= UNRELATED:
        return None  # a sum has cancelled, and rounding is all that is left on either side
    error = trial.metrics.error
    return Breach(
        f"the error is only {error:.2g}, but it has a pattern: {found.words}", error / _MARKED
    )


def detail(trial: Trial) -> Breach | None:
    """What varies is wrong, beneath a large offset or beside a few huge values."""
    found, expected = trial.entry.measured.detail, trial.expected
    if found is None:
        return None
    rounding = max(F32.floor, NEW * expected.precision.unit) * found.offset
    noise = max(
        _DETAIL * expected.precision.floor, NEW * expected.error, GROWTH * trial.reach.detail
    )
    point = trial.entry.point
    if point and point.label == Does.PROJECTION and expected.precision.name in ("q8", "q4"):
        # A huge input sets the step of the others, and that noise falls on all outputs alike.
        noise = max(noise, expected.precision.typical / found.share)
    if found.error <= max(rounding, min(noise, expected.ceiling)):
        return None
    hidden_by = "a large offset" if found.offset > NEW else "a few huge values"
    reason = f"apart from {hidden_by}, the error is {found.error:.2g}"
    return Breach(reason, min(expected.error, found.error * found.share / _MARKED))


def other_layers(trial: Trial) -> Breach | None:
    """The same tensor in earlier layers shows that the run is more exact."""
    level, noise = trial.expected.from_layers, trial.expected.noise
    if trial.error <= level or level == trial.expected.from_inputs:
        return None
    error = trial.metrics.error
    return Breach(
        f"the error is {error:.2g}; its inputs and earlier layers have {noise:.2g}", level
    )


def earlier_tokens(trial: Trial) -> Breach | None:
    """The same tensor at earlier tokens shows that the run is more exact."""
    tokens = trial.entry.measured.by_token
    if (
        tokens is None
        or trial.entry.tie
        or not (found := trial.reach.tokens.jump(tokens, trial.expected.of_one_token))
    ):
        return None
    error, position = tokens.errors[found.row], tokens.positions[found.row]
    if (own := trial.reach.own) and own.stretch:
        # Rounding inputs to 8 bits costs some tokens more, and a port may do it only to decode.
        series = trial.entry.pair.tokens and trial.entry.pair.tokens.series
        later_step = series and position >= series[1].pieces[0].positions.stop
        level = own.level if later_step else own.level / STRETCH_MARGIN
        if (tokens.errors[found.row :] ** 2).mean() <= level**2:
            return None
    reason = (
        f"the error is {error:.2g} at token {position}, and {found.usual:.2g} at most before it"
    )
    return Breach(reason, max(found.usual, error / _MARKED))


def follows(trial: Trial) -> Breach | None:
    """After a fault there is no margin: a pair agrees only if it is back at the noise."""
    fault, noise = trial.reach.fault, trial.reach.usual
    if fault is None:
        return None
    level = max(trial.expected.least, NEW * noise, min(severity(fault), 1) / _DILUTION)
    if trial.error <= level:
        return None
    return Breach(
        f"the error is {trial.metrics.error:.2g}, and was {noise:.2g} before the fault", level
    )


RULES: tuple[Rule, ...] = (
    jump,
    known_cause,
    drift,
    local,
    pattern,
    gain,
    detail,
    other_layers,
    earlier_tokens,
    follows,
)
