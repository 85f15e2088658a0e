"""`tensortui show`"""

import json
from argparse import Namespace
from collections.abc import Iterator

from tensortui.cli.inputs import chosen_tensors, opened, report_problems, settings_of
from tensortui.core.boxes import split, whole
from tensortui.core.dtypes import is_integer, widen
from tensortui.core.tensor import Tensor
from tensortui.render.json_report import dump_json, strict, tensor_json


def run(args: Namespace) -> int:
    dump = opened(args.path, settings_of(args))
    tensors = chosen_tensors(dump, args.name, args.slice)
    print(
        json.dumps(
            dump_json(dump, [tensor_json(t) | {"values": list(_values(t))} for t in tensors])
        )
    )
    return report_problems(dump)


def _values(tensor: Tensor) -> Iterator[object]:
    for box in split(whole(tensor.shape)):
        block = tensor.read(box)
        values = block.values if is_integer(block.values.dtype) else widen(block.values)
        for value, known in zip(values.ravel().tolist(), block.known_mask().ravel(), strict=True):
            yield strict(value) if known else None
