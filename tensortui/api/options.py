"""The options that the command line and the Python interface share."""

import os
from collections.abc import Iterable
from typing import TypedDict

from tensortui.api.sides import make_settings
from tensortui.core.names import suggestion
from tensortui.core.settings import Settings

Path = str | os.PathLike[str]


class Options(TypedDict, total=False):
    """The options of the command line, under the same names."""

    precision: str
    kernel: bool
    baseline: object  # a path, a report, or what may stand for a side
    mask: object  # a path or an array
    rtol: float | None
    atol: float | None
    equal_nan: bool
    include: str | Iterable[str]
    exclude: str | Iterable[str]
    require_all: bool
    order: Path | None
    raw: str | None
    tokenizer: Path | None
    config: Path | None


def settings_from(options: Options) -> Settings:
    known = Options.__annotations__
    if unknown := next((key for key in options if key not in known), None):
        raise TypeError(f"unknown option {unknown!r}{suggestion(unknown, known)}")
    return make_settings(**options)
