"""`tensortui check`"""

import tempfile
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path

from tensortui.api.checking import record_both
from tensortui.api.models import kind_of, runner_for
from tensortui.api.sides import relabelled, with_files_read
from tensortui.cli import compare
from tensortui.cli.inputs import opened
from tensortui.cli.record import backends_of, request_of
from tensortui.cli.terminal import complain, print_lines
from tensortui.core.text import visible
from tensortui.recording.folder import Folder
from tensortui.recording.runners.ggml import GgmlCommand
from tensortui.recording.runners.request import Runner

DECODE_STEPS = 2  # decoding has its own kernels, and step 2 reads what step 1 cached
_LABELS = {"ref": "the reference", "test": "the port"}
_STDERR = 2
_NOT_REPLAYED = "not replayed, so small bugs may pass: the baseline is no report of a replay"


def run(args: Namespace) -> int:
    backends = backends_of(args, args.test, [args.ref, args.test])
    test: Runner = (
        GgmlCommand(args.words, _STDERR) if args.words else runner_for(args.test, backends)
    )
    if args.test and kind_of(args.test) == kind_of(args.ref):  # the options describe the port
        backends = backends._replace(provider=None, dtype=None, device=None)
    ref = runner_for(args.ref, backends)
    steps = 0 if args.words else DECODE_STEPS if args.generate is None else args.generate
    request = request_of(args, [ref, test], steps)
    settings = with_files_read(request.filters)  # a mistyped path must not cost a run
    asked = not (args.no_replay or settings.kernel)
    replays = asked and (not settings.trusted or settings.trusted.replayed)
    with ExitStack() as cleanup:
        scratch = tempfile.TemporaryDirectory
        folder = Path(args.keep or cleanup.enter_context(scratch(prefix="tensortui-")))
        disagreement = record_both(ref, test, folder, request, complain, replays)
        if asked and not replays and kind_of(args.ref) != "gguf":
            Folder(folder / "ref", "capture").note(_NOT_REPLAYED)
        if disagreement and not (args.json or args.markdown):  # these hold it as a problem
            print_lines([(visible(disagreement), "bold yellow")])
        complain("comparing")
        paths = folder / "ref", folder / "test"
        labelled = (relabelled(opened(str(p), settings), _LABELS[p.name]) for p in paths)
        ref_side, test_side = paths if args.keep else labelled
        return compare.report(args, ref_side, test_side, settings)
