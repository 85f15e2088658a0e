"""How a converter renames a model's weights for GGUF, from the `gguf` package's name map."""

import re

from tensortui.core.dump import Dump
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


def _expected(name: str, kinds: set[str]) -> bool:
    """A converter may fuse, split or drop a kind of weight on purpose, but then in every layer."""
    kind = _BLOCK.sub("", name)
    return kind in kinds or kind.replace(".bias", ".weight") in kinds


def _architecture(dump: Dump) -> str | None:
    sources = (tensor.source for tensor in dump.tensors.values())
    # Only the first shard of a set names it.
    return max((s.architecture for s in sources if isinstance(s, GgufWeight)), default=None)
