"""From parsed arguments to settings, dumps and tensors."""

from argparse import Namespace

from tensortui.api.options import Options
from tensortui.api.sides import make_settings, open_side
from tensortui.cli.terminal import ProgressBar, complain
from tensortui.core.dump import Dump, Problem
from tensortui.core.errors import UsageError
from tensortui.core.selection import SelectionError, parse_keys, resolve
from tensortui.core.settings import Settings
from tensortui.core.tensor import Tensor
from tensortui.core.text import visible
from tensortui.core.views import select


def settings_of(args: Namespace) -> Settings:
    return make_settings(**{key: getattr(args, key, None) for key in Options.__annotations__})


def opened(path: str, settings: Settings) -> Dump:
    with ProgressBar() as progress:
        return open_side(path, path, settings, progress)


def chosen_tensors(dump: Dump, name: str | None, slice_text: str | None) -> list[Tensor]:
    """The one that is named, or else all, each sliced."""
    if name is not None and name not in dump:
        name = next((real for real in dump if visible(real) == name), name)  # as `ls` spells it
        if name not in dump and dump.problems:
            report_problems(dump)  # one of them may be why
    tensors = list(dump.values()) if name is None else [dump[name]]
    if slice_text is None:
        return tensors
    keys, views = parse_keys(slice_text), []
    for tensor in tensors:
        try:
            views.append(select(tensor, resolve(keys, tensor.shape)))
        except SelectionError as error:
            raise UsageError(f"{tensor.name}: {error}") from None
    return views


def problems_of(dump: Dump, only: Tensor | None) -> list[Problem]:
    """Of all files, or of one tensor's."""
    return [problem for problem in dump.problems if only is None or problem.path == only.path]


def report_problems(dump: Dump, only: Tensor | None = None) -> int:
    """Print what could not be read, and give the exit status."""
    messages = list(map(str, problems_of(dump, only)))
    if not dump and not messages:
        messages = [f"{dump.label}: holds no tensors"]
    for message in messages:
        complain(message)
    return 2 if messages else 0
