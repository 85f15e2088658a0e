"""Execution order, from the best evidence that there is."""

import codecs
import re
from collections.abc import Collection, Iterable, Mapping

from tensortui.core.dump import BY_NAME, BY_TIME
from tensortui.core.errors import ReadError
from tensortui.core.names import Namer, natural_key
from tensortui.core.tensor import Tensor
from tensortui.formats.folder_logs import dumps_of
from tensortui.formats.logs import index as log_index
from tensortui.storage.files import File

ORDER_FILE = "order.txt"
_WORD = re.compile(r"""[^\s:,;="'\[\]{}()]+""")
_EXTENSION = re.compile(r"\.(bin|npy|raw|pth?)$", re.IGNORECASE)  # `.mlp` is part of a name


def listed_names(file: File, names: Mapping[str, Tensor]) -> list[str]:
    """The names that a list or a log mentions, in its order. A repeat means `NAME__2`."""
    head = file.read(0, 64)
    if b"\0" in head or head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise ReadError(file.path, "is not UTF-8 text; if it is UTF-16, save it as UTF-8")
    log = log_index.read(file, head)
    if log and (held := dumps_of(log.tensors, names)):
        return [name for record in log.tensors if (name := held.get(record.name))]
    namer, found = Namer(), []
    for line in file.read(0, file.size).decode("utf-8-sig", "surrogateescape").splitlines():
        for word in [line, line.strip(), *_WORD.findall(line)]:
            spellings = word, _EXTENSION.sub("", word)
            if (name := next((s for s in spellings if s in names), None)) is not None:
                found.append(namer.unique(name))
                break
    return [name for name in found if name in names]


def by_list(listed: Iterable[str], names: Collection[str]) -> list[str]:
    """The listed names first, then the others as they were."""
    return list(dict.fromkeys([*(name for name in listed if name in names), *names]))


def within_list(listed: Iterable[str], names: Collection[str]) -> list[str]:
    """The listed names change places among themselves, and the others stay where they are."""
    moved = dict.fromkeys(name for name in listed if name in names)
    in_turn = iter(moved)
    return [next(in_turn) if name in moved else name for name in names]


def by_time_or_name(times: Mapping[str, int]) -> tuple[list[str], str]:
    """File names in the order of their modification times, if those tell anything."""
    natural = sorted(times, key=natural_key)
    timed = sorted(natural, key=times.__getitem__)
    # A copy or a checkout writes in one burst, which ties times, or in the order of the names.
    tied = len(set(times.values())) < len(times)
    copy_orders = natural, sorted(times), sorted(times, key=str.casefold)
    if tied or timed in copy_orders:
        return natural, BY_NAME
    return timed, BY_TIME
