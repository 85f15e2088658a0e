"""`tensortui show`"""

import shutil
import sys
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from math import prod

from tensortui.cli.inputs import chosen_tensors, opened, problems_of, report_problems, settings_of
from tensortui.core.boxes import box_size, split, whole
from tensortui.core.dump import Dump, Problem
from tensortui.core.errors import ReadError, UsageError
from tensortui.core.source import Block
from tensortui.core.tensor import Tensor
from tensortui.render.json_report import values_json
from tensortui.render.styles.words import WORDS_PER_READ

_MOST_ELEMENTS = 1 << 34  # with a stride of 0, a few bytes can claim any size
_MOST_UNKNOWN = 1 << 24


def run(args: Namespace) -> int:
    if (args.step or args.per_line) and (args.json or args.style != "lines"):
        raise UsageError("--step and --per-line go with --style lines")
    dump = opened(args.path, settings_of(args))
    unreadable = not dump and bool(dump.problems)  # then NAME is not what is wrong
    tensors = [] if unreadable else chosen_tensors(dump, args.name, args.slice)
    only = tensors[0] if args.name is not None and tensors else None
    problems = problems_of(dump, only)  # reading adds to them

    def as_read() -> Dump:
        return replace(dump, problems=tuple(problems))

    if args.json:
        sys.stdout.writelines(values_json(((t, _blocks(t, problems)) for t in tensors), as_read))
    else:
        sys.stdout.writelines(_text(args, tensors, problems))
    return report_problems(as_read())


def _text(args: Namespace, tensors: list[Tensor], failures: list[Problem]) -> Iterator[str]:
    from tensortui.render.brackets import printed
    from tensortui.render.styles import STYLES, StyleOptions

    given = {key: value for key in ("step", "per_line") if (value := getattr(args, key))}
    width = shutil.get_terminal_size((100, 0)).columns
    for number, tensor in enumerate(tensors):
        try:
            if args.style == "brackets":
                _check_size(tensor, spells_unknown=False)
                yield "\n" * (number > 0)
                yield from printed(tensor, width)
            else:
                if args.style != "summary":
                    _check_size(tensor, spells_unknown=True)
                yield from STYLES[args.style](tensor, StyleOptions(**given))
        except ReadError as error:
            failures.append(Problem(error.path, error.cause))


def _blocks(tensor: Tensor, failures: list[Problem]) -> Iterator[Block]:
    try:
        _check_size(tensor, spells_unknown=True)
        yield from map(tensor.read, split(whole(tensor.shape), WORDS_PER_READ))
    except ReadError as error:
        failures.append(Problem(error.path, error.cause))


def _check_size(tensor: Tensor, spells_unknown: bool) -> None:
    """A header may claim any shape, and printing it would never end."""
    size = prod(filter(None, tensor.shape)) if spells_unknown else tensor.size
    if tensor.size and tensor.source.complete:
        too_many = size > _MOST_ELEMENTS
    else:
        too_many = spells_unknown and size > _MOST_UNKNOWN + sum(
            map(box_size, tensor.known_boxes())
        )
    if too_many:
        cause = (
            f"{tensor.name} claims the shape {list(tensor.shape)}: too much to print; use --slice"
        )
        raise ReadError(tensor.path, cause)
