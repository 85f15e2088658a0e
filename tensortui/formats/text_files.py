"""Text: JSON, a log, one printed tensor, or a table of numbers."""

from dataclasses import replace

from tensortui.core.progress import Progress
from tensortui.formats import json_files, plain_numbers
from tensortui.formats.contents import Contents, Kind
from tensortui.formats.logs import index
from tensortui.storage.files import File


def read_text(file: File, name: str, head: bytes, progress: Progress) -> Contents | None:
    if contents := json_files.read(file, name, head):
        return contents
    if not (log := index.read(file, head, progress)):
        return plain_numbers.read(file, name, head)
    if log.is_text:  # named after its file, like a dump
        log.kind, log.tensors = Kind.TENSOR, [replace(log.tensors[0], name=name, nameless=False)]
    return log
