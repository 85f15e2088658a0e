"""Writers and readers that the tests share."""

import struct
from pathlib import Path

import numpy as np

from tensortui.core.settings import Settings
from tensortui.formats.scan import open_dump

ROOT = Path(__file__).parent.parent
SAMPLE_DUMPS = ROOT / "sample_dumps"
SAMPLES = ROOT / "tests" / "samples"


def dump_bytes(array):
    array = np.asarray(array, "<f4")
    return struct.pack(f"<{array.ndim + 1}i", array.ndim, *array.shape) + array.tobytes()


def write_run(folder, arrays):
    """A folder of ggml-port dumps with an order.txt."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in arrays.items():
        path = folder / f"{name}.bin"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(dump_bytes(array))
    (folder / "order.txt").write_text("".join(f"{name}\n" for name in arrays))
    return folder


def opened(path, **settings):
    return open_dump(str(path), Settings(**settings))


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def noisy(array, level, seed=1):
    """With unstructured noise, relative to the array's RMS."""
    rms = np.sqrt(np.mean(np.square(array, dtype=np.float64)))
    return (array + level * rms * normal(*array.shape, seed=seed)).astype(np.float32)
