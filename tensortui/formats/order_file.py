"""An order that the user gives: a list of names, or any log that names them."""

import codecs
import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain

from tensortui.core.dump import Dump
from tensortui.core.errors import ReadError, UsageError
from tensortui.core.names import Namer, suggestion
from tensortui.core.tensor import Tensor
from tensortui.core.urls import without_secrets
from tensortui.formats.folder_logs import dumps_of
from tensortui.formats.logs.text import LINE_BYTES
from tensortui.formats.order import by_list
from tensortui.storage.files import File
from tensortui.storage.listing import list_files

_WORD = re.compile(r"""[^\s:,;="'\[\]{}()]+""")
_EXTENSION = re.compile(r"(?i)\.(bin|npy|raw|pth?|txt|[ct]sv|pb)$")  # `.mlp` is part of a name
_MAX_FOLDERS = 32
_MAX_STRAYS = 20  # lines that are checked for a misspelled name
_piped: dict[str, File] = {}  # a pipe can be read once, and serves both sides


def with_given_order(dump: Dump, path: str | None) -> Dump:
    """In the order of the file that `--order` names, if there is one."""
    if not path:
        return dump
    try:
        return reordered(dump, _piped.get(path) or _opened(path), without_secrets(path))
    except ReadError as error:
        raise UsageError(str(error)) from None


def _opened(path: str) -> File:
    listing = list_files(path)
    if listing.is_folder:
        raise ReadError(without_secrets(path), "is a folder; the order is a list of names or a log")
    [file] = listing.files.values()
    if listing.piped:
        _piped[path] = file
    return file


def reordered(dump: Dump, file: File, source: str) -> Dump:
    listed, strays = _listed_names(file, dump.tensors)
    if not listed:
        note = f"{file.path} names no tensor of {dump.label}, so it does not order that"
        return replace(dump, notes=(*dump.notes, note)) if dump else dump
    unlisted = dump.tensors.keys() - set(listed)
    slips = (
        f"{file.path}: {stray!r} is no tensor of {dump.label}{hint}"
        for stray in strays
        if (hint := suggestion(stray, unlisted))
    )
    tensors = {name: dump.tensors[name] for name in by_list(listed, dump.tensors)}
    return replace(dump, tensors=tensors, order=source, notes=(*dump.notes, *slips))


def _listed_names(file: File, names: Mapping[str, Tensor]) -> tuple[list[str], list[str]]:
    """The tensors it names (a repeat means `NAME__2`), and one-word lines that name none."""
    head = file.read(0, 64)
    if b"\0" in head or head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise ReadError(file.path, "is not UTF-8 text; if it is UTF-16, save it as UTF-8")
    if all(line in names for line in _lines(file)):  # as our writers leave it
        listed = map(Namer().unique, _lines(file))
        return [name for name in listed if name in names], []
    from tensortui.formats.logs import index as log_index  # slow to import

    log = log_index.read(file, head)
    if log and (held := dumps_of(log.tensors, names)):
        return [name for record in log.tensors if (name := held.get(record.name))], []
    namer, found, strays = Namer(), [], list[str]()
    for line in _lines(file):
        words = [line, line.strip(), *_WORD.findall(line)]
        files = filter(_EXTENSION.search, words)
        paths = chain(words, chain.from_iterable(map(path_tails, files)))
        spellings = (each for path in paths for each in (path, _EXTENSION.sub("", path)))
        if (name := next((each for each in spellings if each in names), None)) is not None:
            found.append(namer.unique(name))
        elif len(line.split()) == 1 and len(strays) < _MAX_STRAYS:
            strays.append(line.strip())
    return [name for name in found if name in names], strays


def path_tails(word: str) -> list[str]:
    """A name may be given as a path, such as `./x.npy` or `ref/x.npy`. The longest comes first."""
    parts = word.strip().replace("\\", "/").split("/")[-_MAX_FOLDERS:]
    return [word, *("/".join(parts[at:]) for at in range(len(parts)))]


def _lines(file: File) -> Iterator[str]:
    text = io.TextIOWrapper(file.stream(), "utf-8-sig", "surrogateescape")
    while line := text.readline(LINE_BYTES):
        if len(line) == LINE_BYTES:
            raise ReadError(file.path, "has a line of over 1 MB, so it is no list of names")
        yield line.removesuffix("\n")
