"""The files of `torch.save`, as a ZIP archive or in the legacy form. PyTorch is not needed."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from tensortui.core.errors import FormatError
from tensortui.formats.checkpoints import marked_if_weights
from tensortui.formats.contents import Contents, Kind
from tensortui.formats.inert_pickle import Node, Pickle, load
from tensortui.formats.torch_objects import holds_values, read_objects, storage_of
from tensortui.formats.zip_members import Member
from tensortui.storage.files import File
from tensortui.storage.members import Window

_LEGACY_MAGIC = b"\x8a\x0a" + (119547037146038801333356).to_bytes(10, "little")
_PLAIN_MODULES = ("torch.", "numpy.", "collections.", "_codecs.")


def read_archive(members: Mapping[str, Member], folder: str, name: str) -> Contents:
    file = members[f"{folder}data.pkl"].open()

    def open_storage(key: str) -> File:
        member = members.get(f"{folder}data/{key[:100]}")
        return member.open() if member else Window(file, 0, 0)

    order = members.get(f"{folder}byteorder")
    big = order is not None and order.open().read(0, 3) == b"big"
    return _contents(file, name, load(file), open_storage, "big" if big else "little")


def read_legacy(file: File, name: str, head: bytes) -> Contents | None:
    """Five pickles (magic, version, system, the object, storage keys), then the storages."""
    if not head.startswith(b"\x80") or _LEGACY_MAGIC not in head[:24]:
        return None
    pickle = load(file)
    for _ in range(3):
        pickle = load(file, pickle.end)
    sizes = {}
    for persistent_id in pickle.persistent_ids:
        with suppress(FormatError):  # the tensors that use it report that
            storage = storage_of(persistent_id)
            sizes[storage.key] = storage.size
    keys = load(file, pickle.end)
    storages, start = {}, keys.end
    for _, key in keys.value.items if isinstance(keys.value, Node) else []:
        if not isinstance(key, str) or key not in sizes:
            break
        storages[key] = Window(file, start + 8, sizes[key])  # after its element count
        start += 8 + sizes[key]
    missing = Window(file, 0, 0)
    return _contents(file, name, pickle, lambda key: storages.get(key, missing), "little")


def _contents(
    file: File, name: str, pickle: Pickle, open_storage: Callable[[str], File], order: str
) -> Contents:
    contents = read_objects(pickle, open_storage, order)
    contents.tensors = [replace(t, name=t.name or name, path=file.path) for t in contents.tensors]
    contents.problems = [problem.removeprefix(": ") for problem in contents.problems]
    if code := [found for found in pickle.globals if not found.startswith(_PLAIN_MODULES)]:
        contents.notes.append(f"it names Python code ({', '.join(code[:3])}), which is never run")
    if holds_values(pickle.value):
        contents.kind = Kind.TENSOR
        return contents
    return marked_if_weights(contents)
