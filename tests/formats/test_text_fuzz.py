"""Damaged prints, tables and JSON give a message or values, never another exception.

FUZZ_ROUNDS=5000 runs it at length.
"""

import json
import os
import random

import numpy as np
import pytest

from tensortui.formats.unsized import with_shapes
from tests.formats.logs.test_element_lines import triton, vulkan
from tests.formats.logs.test_fuzz import check, mutated
from tests.formats.test_text_files import polygraphy
from tests.helpers import normal, opened

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 40))
X = normal(2, 3, 4)
TEXTS = {
    "numpy.log": f"x {X.shape}:\n{X}\ny {X[0] * 1j!r}\nz {normal(40, 40)}\n{X[0] > 0}\n",
    "others.log": "a=ttnn.Tensor([[1.0, ..., 2.],\n ...,\n [3., ..., 4.0]], shape=Shape([9, 9]))\n"
    "Output 0: tensor(sizes=[2, 3], [1., ..., 6.])\n[[1, 2],\n [3, 4]]\nTensor[[2, 2], u32]\n"
    "b tensor([], size=(0, 3)) tensor(5, dtype=torch.int8)\n",
    "constants.mlir": '%a = dense<[0x7FC00000, 2.0]> : tensor<2xf32>\n%b = dense<"0x0102"> : '
    "tensor<2xi8>\n%c = dense<1.5> : tensor<3x4xbf16>\n%d = dense<[0x10, true]> : tensor<2xi1>\n",
    "triton.log": "".join(triton("x", X[0])) + "pid (0, 0, 0) idx () s: 0x1.8p+1\n",
    "vulkan.log": vulkan(X, X, 1, 1, 1),
    "sdcpp.log": "x (f32): shape(8, 2, 1, 1)\n  [0, 0, 0, 1] = 0.5\n  [0, 0, 1, 7] = 1.5\n",
    "ort.log": "Output 0 Name: y\n Shape: {1,9,9}\n1, ... , 2\n...\n3, ... , 4\n\n"
    "Output 1 Name: z\n Shape: {2}\n1, 2\n\n",
    "table.csv": ',0,1,2\n0,1.5,,3\n1,"4,5",5,nan\n2,7,8,9\n,,,\n',
    "table.txt": "1 2 3\n4 5 6\n7\n",
    "polygraphy.json": polygraphy({"a": [{"y": X[0, 0]}]}),
    "export.json": json.dumps(
        {"schema": 1, "tensors": [{"dtype": "i8", "shape": [1, 3], "values": [1, None, 3]}]}
    ),
    "list.json": json.dumps(np.round(X[0], 2).tolist()),
}


@pytest.mark.parametrize("name", TEXTS)
def test_mutations(tmp_path, name):
    (path := tmp_path / name).write_text(TEXTS[name])
    whole, rng = opened(path), random.Random(name)
    assert whole and not whole.problems
    for _ in range(ROUNDS):
        path.write_bytes(mutated(TEXTS[name].encode(), rng))
        for tensor in with_shapes(opened(path), whole).values():
            check(tensor, has_holes=True)
