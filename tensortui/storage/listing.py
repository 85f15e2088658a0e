"""The files at a path: a file, a pipe, or a folder read recursively."""

import atexit
import os
import stat
import sys
from dataclasses import dataclass, field

from tensortui.core.dump import Problem
from tensortui.core.errors import ReadError, os_cause
from tensortui.core.urls import is_url
from tensortui.storage.files import File, LocalFile


@dataclass
class Listing:
    is_folder: bool
    files: dict[str, File] = field(default_factory=dict)  # by path below the folder
    problems: list[Problem] = field(default_factory=list)
    skipped: list[Problem] = field(default_factory=list)


def list_files(path: str) -> Listing:
    """Raises ReadError if the path itself cannot be read."""
    if is_url(path):
        from tensortui.storage.remote import list_url

        return list_url(path)
    try:
        if path == "-":
            return Listing(False, {"stdin": _spooled(path)})
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            listing = Listing(True)
            _walk(path, "", {(status.st_dev, status.st_ino)}, listing)
            return listing
        if stat.S_ISFIFO(status.st_mode):
            return Listing(False, {os.path.basename(path): _spooled(path)})
    except OSError as error:
        raise ReadError(path, os_cause(error)) from None
    if not stat.S_ISREG(status.st_mode):
        raise ReadError(path, "is a device or a socket, not a file, a folder or a pipe")
    return Listing(False, {os.path.basename(path): LocalFile(path, status)})


def _walk(folder: str, prefix: str, ancestors: set[tuple[int, int]], listing: Listing) -> None:
    location = os.path.join(os.path.abspath(folder), "")
    with os.scandir(folder) as scan:
        entries = sorted(scan, key=lambda entry: entry.name)
    for entry in entries:
        name = prefix + entry.name
        if entry.name.startswith("."):  # .git, .DS_Store, and files that are being written
            listing.skipped.append(Problem(name, "hidden"))
            continue
        try:
            status = entry.stat()
            identity = (status.st_dev, status.st_ino)
            if stat.S_ISREG(status.st_mode):
                listing.files[name] = LocalFile(entry.path, status, location + entry.name)
            elif not stat.S_ISDIR(status.st_mode):
                listing.skipped.append(Problem(name, "not a regular file"))
            elif identity in ancestors:
                listing.skipped.append(Problem(name, "a symbolic link that loops"))
            else:
                _walk(entry.path, f"{name}/", ancestors | {identity}, listing)
        except OSError as error:
            listing.problems.append(Problem(entry.path, os_cause(error)))


def _spooled(path: str) -> File:
    """A pipe can be read only once, and in order, so it is copied to a temporary file."""
    import shutil
    import tempfile

    with tempfile.NamedTemporaryFile(prefix="tensortui-", delete=False) as copy:
        atexit.register(os.unlink, copy.name)
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as pipe:
            shutil.copyfileobj(pipe, copy)
    return LocalFile(path, os.stat(copy.name), copy.name)
