"""`tensortui compare`"""

import gc
import sys
from argparse import Namespace
from collections.abc import Iterable

from tensortui.api.sides import open_sides
from tensortui.cli.inputs import settings_of
from tensortui.cli.terminal import ProgressBar, complain, print_lines
from tensortui.comparison import Comparison
from tensortui.core.settings import Settings
from tensortui.explain.analysis import Analysis
from tensortui.render.report import Line, problems, report_lines

EXIT_STATUS = {"match": 0, "diverged": 1, "error": 2}
_GC_THRESHOLD = 5_000_000  # what a comparison makes lives to its end, so collecting finds nothing


def run(args: Namespace) -> int:
    gc.set_threshold(_GC_THRESHOLD)
    return report(args, args.ref, args.test, settings_of(args))


def report(args: Namespace, ref: object, test: object, settings: Settings) -> int:
    with ProgressBar() as progress:
        comparison = Comparison(*open_sides(ref, test, settings, progress), progress)
        if args.scheduler is None:
            comparison.measure_all(progress)
        else:
            from tensortui.api.cluster import measure_on_cluster

            measure_on_cluster(comparison, args.scheduler, progress)
        outcome = comparison.outcome(progress=progress)
        analysis = Analysis(outcome, args.all, progress)
        progress.begin(
            "counting mismatches", sum(j.pair.ref.size for j in outcome.judged if j.differs)
        )
        data = _json(analysis) if args.json else None
        lines = [] if data else _lines(analysis, args.markdown)
        failures = _write_files(args, comparison, analysis, progress)
    if data:
        sys.stdout.writelines(data)
    else:
        print_lines(lines)
    for message in [*problems(analysis), *failures]:
        complain(message)
    left: list[object] = [comparison, analysis]
    left.append(left)  # a cycle, so that the process ends without freeing a run object by object
    return EXIT_STATUS[outcome.result] or (2 if failures else 0)


def _json(analysis: Analysis) -> Iterable[str]:
    from tensortui.render.json_report import comparison_pieces

    return comparison_pieces(analysis)


def _lines(analysis: Analysis, markdown: bool) -> list[Line]:
    if markdown:
        from tensortui.render.markdown import markdown_report

        return list(map(Line, markdown_report(analysis).splitlines()))
    return report_lines(analysis)


def _write_files(
    args: Namespace, comparison: Comparison, analysis: Analysis, progress: ProgressBar
) -> list[str]:
    if args.junit is None and args.bundle is None and args.save_config is None:
        return []
    from tensortui.cli.report_files import write_files  # XML and ZIP would slow every start

    return write_files(args, comparison, analysis, progress)
