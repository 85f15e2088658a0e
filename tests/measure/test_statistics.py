import math

import numpy as np
import pytest
from hypothesis import given, settings

from tensortui.core.arrays import from_array
from tensortui.measure.statistics import statistics
from tests.helpers import normal
from tests.measure.pairs_of_arrays import pairs, small_blocks


@settings(max_examples=150)
@given(pairs())
def test_statistics_are_numpys(pair):
    side = pair[0]
    with small_blocks():
        found = statistics(side.tensor)
    values = side.values[side.known]
    finite = values[np.isfinite(values)]
    assert found[:3] == (len(values), np.isnan(values).sum(), np.isinf(values).sum())
    assert found.whole_numbers == (finite == finite.round()).all()
    if len(finite):
        assert (found.min, found.max) == (finite.min(), finite.max())
        wanted = finite.mean(), finite.std(), finite.sum()
        assert (found.mean, found.std, found.sum) == pytest.approx(wanted, rel=1e-9, abs=1e-10)
    else:
        assert found.min is found.max is found.mean is found.std is found.sum is None


@pytest.mark.parametrize("offset", [1e2, 1e4, 1e8, 1e15])
def test_a_large_mean_does_not_cancel_the_deviation(offset):
    values = offset + normal(1000).astype(np.float64)
    found = statistics(from_array("x", values))
    assert found.std == pytest.approx((values - offset).std(), rel=1e-9)


@pytest.mark.parametrize("exponent", [-1000, -530, 600, 1021])
@pytest.mark.parametrize("offset", [0, 1e6])
def test_f64_of_any_size(exponent, offset):
    values = (1 + offset + normal(1000).astype(np.float64)) / (1 + offset)
    found = statistics(from_array("x", values * 2.0**exponent))
    wanted = [float(figure(values)) * 2.0**exponent for figure in (np.mean, np.std, np.sum)]
    assert [found.mean, found.std, found.sum] == pytest.approx(wanted, rel=1e-9, abs=0)


def test_a_constant_has_no_deviation():
    assert statistics(from_array("x", np.full(1001, 0.1))).std == 0


def test_integers_that_f64_cannot_tell_apart():
    found = statistics(from_array("x", 2**62 + np.array([0, 1, 2])))
    assert found.std == pytest.approx(math.sqrt(2 / 3))
    assert found.whole_numbers
