"""Damaged files of every binary format give a message or values, never another exception.

FUZZ_ROUNDS=20000 runs it at length.
"""

import os
import random
import struct
from contextlib import suppress
from itertools import islice

import numpy as np
import pytest
from safetensors.numpy import save_file

from tensortui.core.errors import ReadError
from tests.formats.binary_files import TORCH_SAMPLES, messages, quantised, write_gguf
from tests.helpers import dump_bytes, normal, opened

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 150))
ARRAYS = {"a.weight": normal(2, 32), "b": np.arange(3, dtype="i4")}
WRITERS = {
    "x.bin": lambda path: path.write_bytes(dump_bytes(normal(2, 3, 4))),
    "ne.bin": lambda path: path.write_bytes(struct.pack("<i4q", 0, 4, 2, 1, 1) + bytes(32)),
    "x.npy": lambda path: np.save(path, np.asfortranarray(normal(3, 4))),
    "stored.npz": lambda path: np.savez(path, **ARRAYS),
    "deflated.npz": lambda path: np.savez_compressed(path, **ARRAYS),
    "x.safetensors": lambda path: save_file(ARRAYS, path),
    "x.gguf": lambda path: write_gguf(path, {**ARRAYS, "q": quantised(normal(16, 32), "q8_0")}),
    **{
        sample.name: lambda path: path.write_bytes((TORCH_SAMPLES / path.name).read_bytes())
        for sample in sorted(TORCH_SAMPLES.glob("*.pt"))
    },
}
CLAIMS = [
    *(struct.pack("<q", number) for number in (0, 1, -1, 33, 2**31, 2**59, 2**63 - 1)),
    *(struct.pack("<i", number) for number in (0, 1, -1, 32, 2**31 - 1)),
    *(b"9" * 19, b"-1", b"[" * 3000, b"(" * 3000, b"1," * 40, b"1e9", b"True"),
]


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = rng.randrange(len(data) if rng.random() < 0.5 else min(len(data), 600))
        source = rng.randrange(len(data))
        new = rng.choice([rng.randbytes(1), rng.choice(CLAIMS), data[source : source + 6]])
        data[at : at + (len(new) if rng.random() < 0.85 else 1)] = new
    return data[: rng.randrange(len(data))] if rng.random() < 0.1 else data


def read_back(path):
    dump = opened(path)
    for tensor in dump.values():
        with suppress(ReadError):  # damage within compressed data shows only now
            for box in islice(tensor.known_boxes(), 2):
                assert tensor.read(box).values.shape == tuple(map(len, box))
            if tensor.size:
                tensor[(-1,) * tensor.ndim]
    assert all(problem.path == str(path) and problem.message for problem in dump.problems)
    return dump


@pytest.fixture(params=WRITERS)
def path(request, tmp_path):
    WRITERS[request.param](tmp_path / request.param)
    return tmp_path / request.param


def test_a_file_cut_anywhere_is_a_problem(path):
    data = path.read_bytes()
    assert not read_back(path).problems
    for size in [*range(0, len(data), 1 + len(data) // ROUNDS), len(data) - 1]:
        path.write_bytes(data[:size])
        if path.name != "ne.bin" or size > 36:  # less than that could be any bare values
            assert "truncated" in messages(read_back(path)), size


def test_mutations(path):
    data, rng = path.read_bytes(), random.Random(path.name)
    noticed = 0
    for _ in range(ROUNDS):
        path.write_bytes(mutated(data, rng))
        noticed += bool(read_back(path).problems)
    assert noticed > ROUNDS / 10
