"""`tensortui ls`"""

from argparse import Namespace
from collections.abc import Iterator

from tensortui.cli.inputs import opened, report_problems, settings_of
from tensortui.cli.terminal import print_lines
from tensortui.core.dump import Dump
from tensortui.core.text import columns, counted, padded, visible
from tensortui.render.json_report import dump_json, encoded, tensor_json
from tensortui.render.op_line import op_line


def run(args: Namespace) -> int:
    dump = opened(args.path, settings_of(args))
    if args.json:
        print(encoded(dump_json(dump, list(map(tensor_json, dump.values())))))
    elif dump or dump.skipped or dump.notes:
        print_lines((visible(text).rstrip(), style) for text, style in _lines(dump))
    return report_problems(dump)


def _lines(dump: Dump) -> Iterator[tuple[str, str]]:
    rows = [(visible(t.name), t.dtype, str(list(t.shape))) for t in dump.values()]
    widths = [min(60, max(map(columns, column))) for column in zip(*rows, strict=True)]
    for tensor, row in zip(dump.values(), rows, strict=True):
        cells = [padded(cell, width) for cell, width in zip(row, widths, strict=True)]
        line = [f"line {tensor.line}"] if tensor.line else []
        yield "  ".join([*cells, op_line(tensor), *line, *tensor.notes]), ""
    yield counted(len(dump), "tensor") + (f"; order: {dump.order}" if len(dump) > 1 else ""), "dim"
    for file in dump.skipped:
        yield f"skipped {file}", "dim"
    for note in dump.notes:
        yield f"note: {note}", "dim"
