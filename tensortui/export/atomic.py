"""A file or a folder appears whole or not at all, and never in place of an input."""

import atexit
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from tensortui.core.errors import WriteError, os_cause


class AlreadyExists(WriteError):
    """The same call with `force` would replace the file."""


def write_text(path: str, text: str, *, force: bool, inputs: Iterable[str]) -> None:
    with new_file(path, force=force, inputs=inputs) as file:
        file.write(text.encode(errors="backslashreplace"))


@contextmanager
def new_file(path: str, *, force: bool, inputs: Iterable[str]) -> Iterator[BinaryIO]:
    """`inputs` are the files that were read. A symbolic link is written through."""
    with _beside(path) as (temporary, target):
        _check_replaceable(path, force, inputs)
        with temporary.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())  # some file systems only now say that they are full
        _check_replaceable(path, force, ())  # it may have appeared meanwhile
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)


@contextmanager
def new_folder(path: str) -> Iterator[Path]:
    """A folder with anything in it is never replaced."""
    with _beside(path) as (temporary, target):
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise WriteError(path, "exists and is no empty folder; choose another name")
        temporary.mkdir()
        yield temporary
        temporary.replace(target)


def _check_replaceable(path: str, force: bool, inputs: Iterable[str]) -> None:
    if not os.path.exists(path):
        return
    if not os.path.isfile(path):
        raise WriteError(path, "is not a regular file; choose another name")
    if any(os.path.exists(read) and os.path.samefile(path, read) for read in inputs):
        raise WriteError(path, "is an input, which is never overwritten; choose another name")
    if not force:
        raise AlreadyExists(path, "exists; --force replaces it")


@contextmanager
def _beside(path: str) -> Iterator[tuple[Path, Path]]:
    """A free hidden name in the target's folder, which is removed in the end; and the target."""
    if "\0" in path or not path:
        raise WriteError(repr(path), "is no file name")
    target = Path(os.path.realpath(path))
    temporary = target.parent / f".tensortui-{os.urandom(6).hex()}"
    remove = partial(_remove, temporary)
    atexit.register(remove)  # a daemon thread is not unwound at exit
    try:
        yield temporary, target
    except OSError as error:
        cause = os_cause(error) if os.path.isdir(target.parent) else "its folder does not exist"
        raise WriteError(path, f"{cause}; nothing was written") from None
    finally:
        remove()
        atexit.unregister(remove)


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()
