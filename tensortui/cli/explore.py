"""`tensortui REF [TEST]`"""

from argparse import Namespace
from importlib import import_module

from tensortui.cli.inputs import settings_of
from tensortui.cli.parsing import parse
from tensortui.cli.terminal import print_lines
from tensortui.core.errors import UsageError
from tensortui.core.text import visible
from tensortui.tui.launch import has_terminal, run_explorer


def run(args: Namespace) -> int:
    sides = [args.ref] if args.test is None else [args.ref, args.test]
    if args.save_config is not None and args.test is None:
        raise UsageError("--save-config needs two paths to pair")
    if not has_terminal():
        return _without_screen(args, sides)
    start, saves = (args.tensor, args.slice, args.at), args.save_config is not None
    app = run_explorer(sides, settings_of(args), start, args.config, saves)
    if saves and (edited := app.session.edited_comparison()):
        from tensortui.api.saving import save_config

        save_config(args.save_config, edited)
    headline = app.session.snapshot.headline
    if headline and not app.return_code:  # it stays in the scrollback
        print_lines([(visible(headline), "")])
    return app.return_code or 0


def _without_screen(args: Namespace, sides: list[str]) -> int:
    command = "compare" if len(sides) == 2 else "ls"
    defaults = vars(parse([command, *["PATH"] * len(sides)]))
    merged = Namespace(**defaults | vars(args) | {"path": args.ref})
    status: int = import_module(f"tensortui.cli.{command}").run(merged)
    return status
