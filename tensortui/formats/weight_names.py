"""How a converter renames a model's weights for GGUF, from the `gguf` package's name map."""

import re
from collections.abc import Iterable, Iterator

from tensortui.core.arrays import from_array
from tensortui.core.dump import Dump
from tensortui.core.tensor import Tensor
from tensortui.formats.gguf_file import GgufWeight

_BLOCK = re.compile(r"(?<=blk\.)[0-9]{1,3}(?=\.)")
_SUFFIXES = (".weight", ".bias")
_ESSENTIAL = {"token_embd.weight", "output_norm.weight"}  # `output.weight` may be tied
_WRAPPERS = re.compile(r"language_model\.|^bert\.|^roberta\.")  # converters drop these


def gguf_names(original: Dump, converted: Dump) -> dict[str, str]:
    """The name that each original weight should have. Empty unless only `converted` is GGUF."""
    architecture = _architecture(converted)
    if architecture is None or _architecture(original) is not None:
        return {}
    import gguf

    known = {name: arch for arch, name in gguf.MODEL_ARCH_NAMES.items()}
    if known.get(architecture) not in gguf.MODEL_TENSORS:
        return {}
    layers = [int(n) for name in original for n in re.findall(r"\.([0-9]{1,3})\.", name)[:1]]
    name_map = gguf.get_tensor_name_map(known[architecture], max(layers, default=0) + 1)
    names = {}
    for name in original:
        spellings = name, _WRAPPERS.sub("", name), f"model.{name}"
        if new := next(filter(None, (name_map.get_name(s, _SUFFIXES) for s in spellings)), None):
            names[name] = new
    kinds = {_BLOCK.sub("", name) for name in converted} | _ESSENTIAL
    return {name: new for name, new in names.items() if _expected(new, kinds)}


def weight_parts(names: Iterable[str], converted: Dump) -> dict[str, list[Tensor]]:
    """What each parameter of a loaded model became: one weight, or two that split its rows."""
    ways = {name: list(_spellings(name)) for name in names}
    every = {part for own in ways.values() for way in own for part in way}
    renamed = gguf_names(Dump("", {name: from_array(name, [0.0]) for name in every}), converted)
    found: dict[str, list[Tensor]] = {}
    for name, way in ((name, way) for name, own in ways.items() for way in own):
        parts = [renamed.get(part, part) for part in way]
        if name not in found and all(part in converted for part in parts):
            found[name] = [converted[part] for part in parts]
    return found


def _spellings(name: str) -> Iterator[list[str]]:
    """transformers stacks a layer's experts in bare parameters, and joins their gate and up."""
    yield [name]
    if not name.endswith(_SUFFIXES):
        yield [f"{name}.weight"]
    if name.endswith(".gate_up_proj"):
        yield [f"{name.removesuffix('gate_up_proj')}{part}_proj.weight" for part in ("gate", "up")]


def _expected(name: str, kinds: set[str]) -> bool:
    """A converter may fuse, split or drop a kind of weight on purpose, but then in every layer."""
    kind = _BLOCK.sub("", name)
    return kind in kinds or kind.replace(".bias", ".weight") in kinds


def _architecture(dump: Dump) -> str | None:
    sources = (tensor.source for tensor in dump.tensors.values())
    # Only the first shard of a set names it.
    return max((s.architecture for s in sources if isinstance(s, GgufWeight)), default=None)
