"""Models in several files: a split GGUF, or the shards that a `*.index.json` lists."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

from tensortui.core.errors import FormatError
from tensortui.formats.contents import Contents, Kind
from tensortui.storage.files import File

INDEX = ".index.json"
_NUMBERED = re.compile(r"-([0-9]{5,6})-of-([0-9]{5,6})(?=\.\w+$)")
_SINGLE = Kind.TENSOR  # an enum member is slow to look up
_MAX_INDEX = 64 << 20


def read_index(file: File, name: str, head: bytes) -> Contents | None:
    if not file.path.endswith((f".safetensors{INDEX}", f".bin{INDEX}")):
        return None
    try:
        shards = set(json.loads(file.read(0, _MAX_INDEX))["weight_map"].values())
        names = tuple(sorted(map(posixpath.normpath, shards)))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise FormatError("is truncated or damaged: it has no readable weight_map") from None
    return Contents(Kind.INDEX, shards=names)


def gguf_shards(path: str, number: int, count: int) -> tuple[str, ...]:
    """The file names that llama.cpp derives from one shard's. `number` counts from 0."""
    name, ending = posixpath.basename(path), f"-{number + 1:05}-of-{count:05}.gguf"
    if not name.endswith(ending):
        return ()
    return tuple(f"{name.removesuffix(ending)}-{n + 1:05}-of-{count:05}.gguf" for n in range(count))


def rest_of_set(name: str, contents: Contents) -> tuple[str, ...]:
    """The other files that a path stands for: all for an index or a first shard, else none."""
    if contents.kind is Kind.INDEX:
        return contents.shards
    return contents.shards[1:] if contents.shards[:1] == (name,) else ()


def shard_sets(found: dict[str, Contents]) -> dict[str, list[str]]:
    """The shards of each set, present or not, by the name that the model would have as one file."""
    sets, several = {}, {name: each for name, each in found.items() if each.kind is not _SINGLE}
    for name, contents in several.items():
        shards = [posixpath.join(posixpath.dirname(name), shard) for shard in contents.shards]
        # A download often has the indexes of formats whose shards were left out.
        if any(shard in found for shard in shards):
            sets[_NUMBERED.sub("", name).removesuffix(INDEX)] = shards
    return dict(_unlisted(several, {shard for shards in sets.values() for shard in shards})) | sets


def _unlisted(found: dict[str, Contents], listed: set[str]) -> Iterator[tuple[str, list[str]]]:
    """Numbered files without an index are one model if they hold weights, each only once."""
    groups = defaultdict(list)
    for name, contents in found.items():
        numbered = _NUMBERED.search(name) and not name.endswith(".gguf")
        if numbered and contents.kind is Kind.CONTAINER and name not in listed:
            groups[_NUMBERED.sub(r"-{}-of-\2", name)].append(name)
    for names in groups.values():
        tensors = [tensor for name in names for tensor in found[name].tensors]
        if any(t.weight for t in tensors) and len({t.name for t in tensors}) == len(tensors):
            [(number, count)] = _NUMBERED.findall(names[0])
            start = 0 if int(number) == 0 else 1
            numbers = (f"-{n:0{len(number)}}-of-{count}" for n in range(start, start + int(count)))
            yield _NUMBERED.sub("", names[0]), [_NUMBERED.sub(each, names[0]) for each in numbers]


def missing_shards(found: dict[str, Contents]) -> Iterator[tuple[str, str]]:
    """A shard of each set that is not complete, and what the set lacks."""
    for shards in shard_sets(found).values():
        present = [shard for shard in shards if shard in found]
        if lacking := [shard for shard in shards if shard not in found]:
            count = f"only {len(present)} of the {len(shards)} shards of its set can be read"
            yield present[0], f"{count}; {lacking[0]} cannot"
