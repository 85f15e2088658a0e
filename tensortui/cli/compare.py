"""`tensortui compare`"""

from argparse import Namespace

from tensortui.api.sides import open_sides
from tensortui.cli.inputs import settings_of
from tensortui.cli.terminal import ProgressBar, complain, print_json, print_lines
from tensortui.comparison.run import Run
from tensortui.diagnosis.analysis import Analysis
from tensortui.render.json_report import comparison_json
from tensortui.render.report import problems, report_lines

EXIT_STATUS = {"match": 0, "diverged": 1, "error": 2}


def run(args: Namespace) -> int:
    settings = settings_of(args)
    with ProgressBar() as progress:
        comparison = Run(*open_sides(args.ref, args.test, settings, progress), progress)
        comparison.measure_all(progress)
        outcome = comparison.outcome(progress=progress)
        analysis = Analysis(outcome, args.all, progress)
        progress.begin(
            "counting mismatches", sum(j.pair.ref.size for j in outcome.judged if j.differs)
        )
        data, lines = (
            (comparison_json(analysis), []) if args.json else (None, report_lines(analysis))
        )
    if data:
        print_json(data)
    else:
        print_lines(lines)
    for message in problems(analysis):
        complain(message)
    return EXIT_STATUS[outcome.result]
