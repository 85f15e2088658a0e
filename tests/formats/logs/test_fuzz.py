"""No input raises, hangs, or makes a source misstate what it knows.

LOG_FUZZ_ROUNDS sets the number of mutations of each sample.
"""

import os
import random
import re
from itertools import islice

import pytest

from tensortui.core.boxes import box_shape, whole
from tensortui.core.errors import FormatError
from tests.formats.logs.reading import LOGS, contents, tensors

ROUNDS = int(os.environ.get("LOG_FUZZ_ROUNDS", "25"))
NUMBERS = [b"0", b"1", b"-1", b"33", b"999999999", b"9" * 12, b"9" * 19, b"9" * 5000, b"nan", b"??"]
PIECES = [b"(" * 99, b"[" * 99, b"1, " * 40, b"1x" * 40, b"...", b"\n", b")", b"]", b" x ", b"\0"]


def mutated(data, rng):
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(data) + 1)
        near = at + rng.randrange(200)
        data = rng.choice(
            [
                data[:at],
                data[:at] + rng.randbytes(1) + data[at + 1 :],
                data[:at] + rng.choice(PIECES) + data[at:],
                data[:at] + data[near:],
                data[:near] + data[at:],
                data[:at] + re.sub(rb"\d+", rng.choice(NUMBERS), data[at:], count=1),
                data[:at] + re.sub(rb"(?<=[\[{=(,])\d+\b(?!\.)", rng.choice(NUMBERS), data[at:]),
            ]
        )
    return data


def check(tensor, has_holes):
    for box in islice(tensor.known_boxes(4096), 3):
        block = tensor.read(box)
        assert block.values.shape == box_shape(box)
        assert block.values.dtype == tensor.source.dtype
    if 0 < tensor.size <= 4096:
        known = tensor.read(whole(tensor.shape)).known_mask()
        assert known.all() if tensor.source.complete else has_holes or not known.all()
        assert tensor.source.may_know(whole(tensor.shape)) or not known.any()


@pytest.mark.parametrize("path", sorted(LOGS.glob("*.log")), ids=lambda path: path.stem)
def test_mutated_samples(path):
    rng = random.Random(path.stem)
    for _ in range(ROUNDS):
        data = mutated(path.read_bytes(), rng)
        for tensor in tensors(data):
            check(tensor, has_holes=b"??" in data)  # which may stand where no element does


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"[Debug] x: [{'1, ' * 40}1] first4: 1.000000", "rank 41 is over the limit"),
        ("[Debug] x: [999999999999, 999999999999] first4:", "more than 2^60"),
        ("Memref base@ = 0x1 rank = 9 offset = 0 sizes = [1] strides = [1] data = ", "not agree"),
        (f"{'2x' * 70}f32=1", "rank 70"),
    ],
)
def test_an_absurd_header_is_a_problem_of_its_own_line(line, cause):
    found = contents(f"[Debug] good: [] first4: 1.000000\n{line}\n")
    assert [tensor.name for tensor in found.tensors] == ["good"]
    [problem] = found.problems
    assert problem.startswith("line 2: ") and cause in problem


def test_decimal_commas_are_a_problem():
    [problem] = contents("[Debug] x: [2] first4: 0,085709 -0,482519\n").problems
    assert "0,085709 has a decimal comma" in problem


def test_a_huge_claim_allocates_nothing():
    [tensor] = tensors("[Debug] x: [1000000000, 1000000000] first4: 1.000000 2.000000\n")
    assert len(list(tensor.known_boxes())) == 1
    assert tensor[0, :2].tolist() == [1, 2]


def test_binary_files_and_plain_text_are_no_logs():
    assert contents(random.Random(0).randbytes(4096) + b"\n( 1, 2 )\n") is None
    assert contents("retries ( 3 )\nf16=1\nprinting stuff (soon)\nx[0:4, 0:4]:\n") is None
    assert contents("") is None


def test_utf16_is_named():
    with pytest.raises(FormatError, match="UTF-16 text, as PowerShell"):
        contents("[Debug] x: [] first4: 1.000000\n".encode("utf-16"))
