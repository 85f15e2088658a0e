"""Which elements of a faulty pair are marked, and where the marks are."""

import numpy as np
import pytest

from tensortui.comparison import Comparison
from tensortui.core.arrays import from_array
from tensortui.core.boxes import whole
from tensortui.core.dump import Dump
from tensortui.core.settings import Settings
from tensortui.measure.metrics import measure
from tensortui.measure.search import Search
from tensortui.measure.threshold import Threshold
from tests.helpers import noisy, normal

REF, NOISE = normal(40, 512), 0.02
CORRECT = noisy(REF, NOISE)


def search(test, reached=NOISE, ref=REF):
    sides = from_array("ref", ref), from_array("test", test)
    judged_at = Threshold(measure(*sides), 4 * NOISE, 4 * NOISE)
    return Search(*sides, judged_at.for_fault(reached))


def marked(found):
    return found.excess(whole(found.ref.shape)) > 1


@pytest.mark.parametrize(("gain", "share"), [(1.24, 0.85), (1.02, 0.5)])
def test_a_wrong_scale_marks_most_elements(gain, share):
    assert marked(search(noisy(REF, NOISE / 10) * gain)).mean() > share


@pytest.mark.parametrize("key", [np.s_[:, 508:], np.s_[7], np.s_[7, 9]])
@pytest.mark.parametrize("value", [9, np.nan])
def test_a_local_fault_marks_its_elements_and_few_others(key, value):
    test = CORRECT.copy()
    test[key] = value
    found = search(test)
    mask, wrong = marked(found), test != CORRECT
    assert mask[wrong].all() and mask[~wrong].mean() < 0.002
    assert wrong[found.clearest()]


def test_the_first_tensor_keeps_its_own_noise_unmarked():
    test = noisy(REF, 1e-4)
    test[7] = 0
    assert np.flatnonzero(marked(search(test, reached=0)).any(1)).tolist() == [7]


@pytest.mark.parametrize("noise", [0, 1e-6, 1e-2])
@pytest.mark.parametrize("key", [np.s_[:, 508:], np.s_[30:]])
def test_a_run_marks_a_region_and_not_the_noise_around_it(key, noise):
    test, wrong = noisy(REF, noise), np.zeros(REF.shape, bool)
    test[key], wrong[key] = -REF[key], True
    dumps = (Dump("", {"x": from_array("x", side)}) for side in (REF, test))
    comparison = Comparison(*dumps, Settings())
    comparison.measure_all()
    mask = marked(comparison.outcome().first.search)
    assert mask[wrong].mean() > 0.97 and mask[~wrong].mean() < 0.002


def test_locating_and_another_shape_keep_the_same_marks():
    ref = normal(3, 2500)
    test = ref.copy()
    test[1, 2000:2100] = 9
    found = search(test, ref=ref)
    located, cube = found.locate(), found.reshaped((3, 25, 100))
    assert located.total == found.count() == cube.count() == 100
    assert located.along[0].tolist() == [0, 100, 0]
    assert np.flatnonzero(located.along[1]).tolist() == list(range(2000 // 3, 2100 // 3))
    assert cube.clearest()[:2] == (1, 20)
