"""The files that `compare` writes beside its report: `--junit`, `--bundle`, `--save-config`."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from tensortui.api.bundle import write_bundle
from tensortui.api.saving import save_config
from tensortui.comparison import Comparison
from tensortui.core.errors import TensortuiError
from tensortui.core.progress import Progress
from tensortui.explain.analysis import Analysis
from tensortui.export.atomic import write_text
from tensortui.export.paths import input_files
from tensortui.render.junit import junit_report


def write_files(
    args: Namespace, run: Comparison, analysis: Analysis, progress: Progress
) -> list[str]:
    """Returns what failed, which must cost the user neither the report nor the other files."""
    outcome, failures = analysis.outcome, []

    @contextmanager
    def attempt(prefix: str = "") -> Iterator[None]:
        try:
            yield
        except TensortuiError as error:
            failures.append(f"{prefix}{error}")

    if args.save_config is not None:
        with attempt():
            save_config(args.save_config, run)
    if args.junit is not None:
        inputs = [*input_files(outcome.settings, outcome.ref, outcome.test), args.config or ""]
        with attempt():
            write_text(args.junit, junit_report(analysis), force=True, inputs=inputs)
    if args.bundle is not None and outcome.first_divergence:
        with attempt("no bundle: "):
            write_bundle(analysis, args.bundle, progress=progress)
    return failures
