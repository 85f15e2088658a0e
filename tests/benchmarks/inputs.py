"""Pairs to measure: normal values, and the same with a relative error of 1e-6."""

import numpy as np

from tests.helpers import dump_bytes, normal

_STEP = 1 << 22  # elements that are generated once, and repeated


def close_pair(rows, columns, gain=1.0):
    """`gain` scales the test side, which makes the pair differ."""
    step = min(rows, _STEP // columns)
    ref = normal(step, columns)
    test = ref * (gain + np.float32(1e-6) * normal(step, columns, seed=1))
    return [np.resize(side, (rows, columns)) for side in (ref, test)]


def write_folders(folder, count, rows, columns, gain=1.0):
    """Two folders of `count` ggml-port dumps under the same names."""
    sides = folder / "ref", folder / "test"
    for side, values in zip(sides, close_pair(rows, columns, gain), strict=True):
        side.mkdir(parents=True)
        data = dump_bytes(values)
        for number in range(count):
            (side / f"node{number % 50}-{number // 50}.bin").write_bytes(data)
    return sides
