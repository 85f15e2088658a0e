"""The tree as it is on disk: folders, files, and the tensors inside containers and logs."""

import os
from dataclasses import dataclass, field, replace

from tensortui.core.dump import Dump
from tensortui.core.names import natural_key
from tensortui.render.outline import Group, Item, ItemKey, Outline, TreeEntry, grouped


@dataclass
class _Folder:
    folders: dict[str, "_Folder"] = field(default_factory=dict)
    files: list[Item] = field(default_factory=list)


def file_outline(by_layers: Outline, dumps: dict[str, Dump], joined: dict[ItemKey, str]) -> Outline:
    """The same entries as in `by_layers`. A pair stands under both of its sides.

    `joined` has the files of single steps, each with the name of the tensor that has all steps.
    """
    roots: list[Item] = []
    for side, dump in dumps.items():
        items = _items(by_layers, side, dump, joined)
        if len(items) > 1 and len(dumps) > 1:
            label = f"{os.path.basename(dump.label.rstrip('/'))}/"
            items = [Group(("root", side), label, items)]
        roots += items
    remarks = [("remarks", "problems"), ("remarks", "notes")]
    return Outline([*roots, *(item for item in by_layers.items if item.key in remarks)])


def _items(by_layers: Outline, side: str, dump: Dump, joined: dict[ItemKey, str]) -> list[Item]:
    by_file: dict[str, list[TreeEntry]] = {}
    for name, tensor in dump.items():
        key = side, name
        entry = None if key in joined else by_layers.find(key)
        whole = (side, joined[key]) if key in joined else None
        entry = entry or TreeEntry(key, name, {side: tensor}, joined_as=whole)
        by_file.setdefault(tensor.path, []).append(replace(entry, key=key, label=name, later=()))
    in_memory, root = grouped(by_file.pop("", [])), _Folder()

    def folder_of(relative: str) -> _Folder:
        folder = root
        for part in relative.split("/")[:-1]:
            folder = folder.folders.setdefault(part, _Folder())
        return folder

    prefix = f"{dump.label.rstrip('/')}/"
    for path, entries in by_file.items():
        relative = path[len(prefix) :] if path.startswith(prefix) else os.path.basename(path)
        size = dump.stamps[path][0] if path in dump.stamps else None
        folder_of(relative).files.append(_file(side, relative, entries, size))
    for file in dump.skipped:
        text = f"{os.path.join(dump.label, file.path)} was skipped: {file.message}"
        entry = TreeEntry(("skipped", text), os.path.basename(file.path), {}, remark=text)
        folder_of(file.path).files.append(entry)
    return in_memory + _listed(root, side, "")


def _file(side: str, relative: str, entries: list[TreeEntry], size: int | None) -> Item:
    name, stem = os.path.basename(relative), os.path.splitext(relative)[0]
    if len(entries) == 1 and entries[0].label == stem and not entries[0].sides[side].line:
        return replace(entries[0], label=name)
    inside = [replace(entry, label=entry.label.removeprefix(f"{stem}/")) for entry in entries]
    return Group((f"{side} file", relative), name, grouped(inside), file_size=size)


def _listed(folder: _Folder, side: str, path: str) -> list[Item]:
    items: list[Item] = []
    for name in sorted(folder.folders, key=natural_key):
        inside = _listed(folder.folders[name], side, f"{path}{name}/")
        items.append(Group((f"{side} folder", path + name), f"{name}/", inside))
    return items + sorted(folder.files, key=lambda item: natural_key(item.label))
