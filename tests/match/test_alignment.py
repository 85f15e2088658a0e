import numpy as np
import pytest

import tensortui
from tests.helpers import noisy, normal
from tests.toy_model import in_pairs

X = normal(1, 6, 96)
IMAGE = normal(1, 8, 8, 12)


@pytest.mark.parametrize(
    ("ref", "test", "alignment"),
    [
        (X, X[0], ["unit-axes"]),
        (X, X.reshape(6, 3, 32), ["reshape"]),
        (X, X.ravel(), ["reshape"]),
        (X, X.reshape(96, 6), ["reversed-extents"]),
        (X, X[0].T, ["transpose"]),
        (IMAGE, IMAGE.transpose(0, 3, 1, 2), ["transpose"]),
        (IMAGE, IMAGE.transpose(0, 3, 2, 1), ["transpose"]),
        (X, X.reshape(6, 3, 32).transpose(1, 0, 2), ["transpose", "reshape"]),
        (X.reshape(6, 3, 32).transpose(1, 0, 2), X, ["transpose", "reshape"]),
        (X, X[0, -1], ["last-row"]),
        (X[:, -1:], X[0], ["last-row"]),
    ],
)
def test_layouts_are_chosen_by_the_values(ref, test, alignment):
    [pair] = tensortui.compare(ref, noisy(test, 0.005)).pairs
    assert (pair.verdict, pair.alignment) == ("close", alignment)


def test_indices_are_the_references():
    test = X[0, -1].copy()
    test[40] += 50
    assert tensortui.compare(X, test).pairs[0].max_abs_index == [0, 5, 40]


@pytest.mark.parametrize(
    "test",
    [
        X[0, 1:],
        X[0, :4],
        X[0, 0],
        X[0, :, :90],
        np.vstack([normal(2, 96, seed=1), X[0]]).reshape(8, 3, 32),
    ],
)
def test_other_lengths_differ_and_are_compared_on_their_best_overlap(test):
    [pair] = tensortui.compare(X, test).pairs
    assert (pair.verdict, pair.max_abs) == ("differs", 0)
    assert pair.compared == min(X.size, test.size)


def test_shapes_that_cannot_be_aligned():
    [pair] = tensortui.compare(X, normal(5, 7, 11)).pairs
    assert (pair.verdict, pair.compared, pair.findings[0].kind) == ("differs", 0, "shape")


def test_a_reordering_within_one_shape_diverges_unless_it_is_declared(tmp_path):
    square, config = normal(64, 64), tmp_path / "c.toml"
    for layout, test in [("transpose 1,0", square.T), ("interleaved 32", in_pairs(square))]:
        assert tensortui.compare(square, test).result == "diverged"
        config.write_text(f'[layout]\n"*" = "{layout}"\n')
        assert tensortui.compare(square, test, config=config).result == "match"
    config.write_text('[layout]\n"*" = "sideways"\n')
    with pytest.raises(tensortui.TensortuiError, match="these do: as-is, transpose 1,0"):
        tensortui.compare(square, square, config=config)
