"""The files that `compare` writes beside its report: `--junit` and `--bundle`."""

from argparse import Namespace

from tensortui.api.bundle import write_bundle
from tensortui.core.errors import TensortuiError
from tensortui.core.progress import Progress
from tensortui.diagnosis.analysis import Analysis
from tensortui.export.atomic import write_text
from tensortui.export.paths import input_files
from tensortui.render.junit import junit_report


def write_files(args: Namespace, analysis: Analysis, progress: Progress) -> list[str]:
    """Returns what failed, which must cost the user neither the report nor the other file."""
    outcome, failures = analysis.outcome, []
    if args.junit is not None:
        inputs = [*input_files(outcome.settings, outcome.ref, outcome.test), args.config or ""]
        try:
            write_text(args.junit, junit_report(analysis), force=True, inputs=inputs)
        except TensortuiError as error:
            failures.append(str(error))
    if args.bundle is not None and outcome.first_divergence:
        try:
            write_bundle(analysis, args.bundle, progress=progress)
        except TensortuiError as error:
            failures.append(f"no bundle: {error}")
    return failures
