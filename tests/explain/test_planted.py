"""Faults planted in real activations. `rates.py` measures the same at length."""

import numpy as np
import pytest

from tests.explain.planting import FAULTS, findings, is_named, patternless, planted


@pytest.mark.parametrize("fault", FAULTS)
def test_the_first_finding_is_the_planted_one(fault):
    cases = [("clean" if seed < 10 else "0.5%", seed) for seed in range(20)]
    missed = [case for case in cases if not is_named(fault, *case)]
    assert len(missed) <= 1, missed


def test_faults_without_a_pattern_get_no_claim():
    claims = {seed: findings(*patternless(seed)) for seed in range(200)}
    assert {seed: found[0].message for seed, found in claims.items() if found} == {}


@pytest.mark.parametrize("kind", sorted(set(FAULTS) - {"ramp", "nonfinite", "length"}))
def test_the_corrected_side_agrees_wherever_it_is_known(kind):
    ref, test = planted(kind, "clean", seed=2)
    corrected = np.asarray(findings(ref, test)[0].corrected)
    known = ~np.isnan(corrected)
    assert known.mean() > 0.4
    slack = 0.1 if kind == "function" else 1e-4  # a fitted curve is approximate
    np.testing.assert_allclose(corrected[known], ref[known], rtol=1e-3, atol=slack)
