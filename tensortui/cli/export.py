"""`tensortui export`"""

from argparse import Namespace

from tensortui.cli.inputs import chosen_tensors, opened, report_problems, settings_of
from tensortui.cli.terminal import ProgressBar, complain
from tensortui.core.errors import UsageError
from tensortui.export.paths import input_files
from tensortui.export.slices import ARCHIVE, export, extension_of


def run(args: Namespace) -> int:
    takes_many = extension_of(args.output) == ARCHIVE
    settings = settings_of(args)
    dump = opened(args.path, settings)
    if not dump:
        return report_problems(dump)
    if args.name is None and len(dump) > 1 and not takes_many:
        raise UsageError(
            f"{args.path} holds {len(dump):,} tensors: name one, such as {next(iter(dump))!r}, "
            f"or export all to an {ARCHIVE}"
        )
    tensors = chosen_tensors(dump, args.name, args.slice)
    inputs = [*input_files(settings, dump), *filter(None, [args.config])]
    with ProgressBar() as progress:
        warnings = export(tensors, args.output, force=args.force, inputs=inputs, progress=progress)
    for warning in warnings:
        complain(f"warning: {warning}")
    return report_problems(dump, tensors[0] if args.name else None)
