"""Containers that hold a model's weights, and folders that hold such a model in shards."""

import re
from collections import defaultdict
from collections.abc import Iterable

from tensortui.core.names import natural_key
from tensortui.core.slotted import replace
from tensortui.core.tensor import Tensor
from tensortui.formats.contents import Contents, Kind
from tensortui.formats.shard_sets import shard_sets

_WEIGHT = re.compile(r"(^|\.)(weight|bias)$")
_LAYER = re.compile(r"(^|[._])[0-9]+\.")
_EMBEDDING = re.compile(r"emb|wte|wpe")
_MAIN_FILES = ("model.safetensors", "pytorch_model.bin")  # as transformers prefers them
_BY_LAYER = "layer numbers"


def marked_if_weights(contents: Contents) -> Contents:
    """A state dict is known by its keys. Norm statistics and scales can outnumber the weights."""
    weights = sum(bool(_WEIGHT.search(tensor.name)) for tensor in contents.tensors)
    return as_weights(contents) if 4 * weights >= len(contents.tensors) > 0 else contents


def as_weights(contents: Contents) -> Contents:
    tensors = _by_layer(replace(tensor, weight=True) for tensor in contents.tensors)
    return replace(contents, tensors=tensors, order=_BY_LAYER)


def _by_layer(tensors: Iterable[Tensor]) -> list[Tensor]:
    """Embeddings, then the layers, then the head."""

    def place(tensor: Tensor) -> tuple[int, list[str | int]]:
        stage = 1 if _LAYER.search(tensor.name) else 0 if _EMBEDDING.search(tensor.name) else 2
        return stage, natural_key(tensor.name)

    return sorted(tensors, key=place)


def with_checkpoint(found: dict[str, Contents]) -> dict[str, Contents]:
    """A folder's files, with shards joined under the name of the first, and its model marked."""
    if Kind.CONTAINER not in [contents.kind for contents in found.values()]:
        return found
    groups = _grouped(found)
    main = _main_checkpoint({whole: found[names[0]] for whole, names in groups.items()}, found)
    joined = {}
    for whole, names in groups.items():
        contents = found[names[0]] if names == [whole] else _joined(names, found)
        joined[names[0]] = replace(contents, kind=Kind.CHECKPOINT) if whole == main else contents
    return joined


def _grouped(found: dict[str, Contents]) -> dict[str, list[str]]:
    sets = {shard: whole for whole, shards in shard_sets(found).items() for shard in shards}
    groups = defaultdict(list)
    for name in found:
        whole = sets.get(name, name)
        groups[whole if whole == name or whole not in found else f"{whole}/"].append(name)
    return groups


def _main_checkpoint(groups: dict[str, Contents], found: dict[str, Contents]) -> str | None:
    """The model of a folder that holds no dumps. Its keys alone name its tensors."""
    top = {name: each for name, each in groups.items() if each.tensors and "/" not in name}
    if any(contents.kind is Kind.TENSOR and not contents.is_text for contents in top.values()):
        return None
    containers = [name for name, contents in top.items() if contents.kind is Kind.CONTAINER]
    models = [name for name in containers if name not in found or top[name].tensors[0].weight]
    preferred = [name for name in _MAIN_FILES if name in models]
    return next(iter(preferred or (models if len(containers) == 1 else [])), None)


def _joined(shards: list[str], found: dict[str, Contents]) -> Contents:
    parts = [found[name] for name in shards]
    joined = Contents(Kind.CONTAINER, [tensor for part in parts for tensor in part.tensors])
    joined.notes = [note for part in parts for note in part.notes]
    return marked_if_weights(joined)
