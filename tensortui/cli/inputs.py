"""From parsed arguments to settings, dumps and tensors."""

from argparse import Namespace

from tensortui.api.functions import Options
from tensortui.api.sides import make_settings, open_side
from tensortui.cli.terminal import ProgressBar, complain
from tensortui.core.dump import Dump
from tensortui.core.errors import UsageError
from tensortui.core.selection import SelectionError, parse_keys, resolve
from tensortui.core.settings import Settings
from tensortui.core.tensor import Tensor
from tensortui.core.views import select


def settings_of(args: Namespace) -> Settings:
    return make_settings(**{key: getattr(args, key, None) for key in Options.__annotations__})


def opened(path: str, settings: Settings) -> Dump:
    with ProgressBar() as progress:
        return open_side(path, path, settings, progress)


def chosen_tensors(dump: Dump, name: str | None, slice_text: str | None) -> list[Tensor]:
    """The one that is named, or else all, each sliced."""
    if name is not None and name not in dump and dump.problems:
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


def report_problems(dump: Dump, only: Tensor | None = None) -> int:
    """Print what could not be read, of all files or of one tensor's, and give the exit status."""
    messages = [str(p) for p in dump.problems if only is None or p.path == only.path]
    if not dump and not messages:
        messages = [f"{dump.label}: holds no tensors"]
    for message in messages:
        complain(message)
    return 2 if messages else 0
