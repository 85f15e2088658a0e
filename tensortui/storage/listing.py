"""The files at a path: a file, a pipe, or a folder read recursively."""

import atexit
import os
import stat
from collections import Counter
from contextlib import suppress

from tensortui.core.dump import Problem
from tensortui.core.errors import ReadError, os_cause
from tensortui.core.names import suggestion
from tensortui.core.threads import in_batches
from tensortui.core.urls import as_url, is_url
from tensortui.storage.files import File, Listing, LocalFile, stat_files

Identity = tuple[int, int]  # of a folder: its device and inode

_MAX_DEPTH = 100
_MAX_VISITS = 64  # of one folder: links to folders of links multiply without a loop


def list_files(path: str) -> Listing:
    """Raises ReadError if the path itself cannot be read."""
    if is_url(path := as_url(path)):
        from tensortui.storage.remote import list_url

        return list_url(path)
    try:
        status = os.fstat(0) if path == "-" else os.stat(path)
        if path == "-" or stat.S_ISFIFO(status.st_mode):
            name = "stdin" if path == "-" else os.path.basename(path)
            return Listing(
                False, {"pipe" if name.isdecimal() else name: _spooled(path)}, piped=True
            )
        if stat.S_ISDIR(status.st_mode):
            listing = Listing(True)
            _walk(path, "", {(status.st_dev, status.st_ino)}, Counter(), listing)
            return listing
    except OSError as error:
        raise ReadError(path, path_cause(path, error)) from None
    if not stat.S_ISREG(status.st_mode):
        raise ReadError(path, "is a device or a socket, not a file, a folder or a pipe")
    return Listing(False, {os.path.basename(path): LocalFile(path, status)})


def path_cause(path: str, error: OSError) -> str:
    """Why a path that the user typed cannot be opened, with a neighbour that they may mean."""
    if isinstance(error, FileNotFoundError) and not os.path.islink(path):
        folder, name = os.path.split(path.rstrip("/"))
        with suppress(OSError):
            return os_cause(error) + suggestion(name, os.listdir(folder or "."))
    return _cause(path, error)


def _cause(path: str, error: OSError) -> str:
    dangling = isinstance(error, FileNotFoundError) and os.path.islink(path)
    return "a symbolic link to nothing" if dangling else os_cause(error)


def _walk(
    folder: str, prefix: str, ancestors: set[Identity], visits: Counter[Identity], listing: Listing
) -> None:
    shown, location = os.path.join(folder, ""), os.path.join(os.path.abspath(folder), "")
    entries = sorted(os.listdir(folder))
    paths = [shown + entry for entry in entries]
    for entry, path, quick in zip(entries, paths, in_batches(stat_files, paths), strict=True):
        name = prefix + entry
        if entry.startswith("."):  # .git, .DS_Store, and files that are being written
            listing.skipped.append(Problem(name, "hidden"))
            continue
        absolute = path if shown == location else location + entry
        if quick:
            listing.files[name] = LocalFile(path, quick, absolute)
            continue
        try:
            status = os.stat(path)
            if stat.S_ISREG(status.st_mode):
                listing.files[name] = LocalFile(path, status, absolute)
                continue
            identity = (status.st_dev, status.st_ino)
            if not stat.S_ISDIR(status.st_mode):
                listing.skipped.append(Problem(name, "not a regular file"))
            elif identity in ancestors or (os.path.islink(path) and _encloses(path, folder)):
                listing.skipped.append(Problem(name, "a symbolic link that loops"))
            elif len(ancestors) > _MAX_DEPTH:
                listing.problems.append(Problem(path, f"lies over {_MAX_DEPTH} folders deep"))
            elif os.path.islink(path) and visits[identity] >= _MAX_VISITS:
                listing.skipped.append(Problem(name, f"listed under {_MAX_VISITS} names already"))
            else:
                visits[identity] += 1
                _walk(path, f"{name}/", ancestors | {identity}, visits, listing)
        except OSError as error:
            listing.problems.append(Problem(path, _cause(path, error)))


def _encloses(link: str, folder: str) -> bool:
    """Whether a link leads to `folder` or above it, where the other side's dump may lie too."""
    target = os.path.realpath(link)
    return os.path.commonpath([target, os.path.realpath(folder)]) == target


def _spooled(path: str) -> File:
    """A pipe can be read only once, and in order, so it is copied to a temporary file."""
    import shutil
    import tempfile

    with open(0 if path == "-" else path, "rb", closefd=path != "-") as pipe:
        try:
            with tempfile.NamedTemporaryFile(prefix="tensortui-", delete=False) as copy:
                atexit.register(os.unlink, copy.name)
                shutil.copyfileobj(pipe, copy)
        except OSError as error:
            cause = f"{os_cause(error)} for its temporary copy; TMPDIR chooses another folder"
            raise ReadError(path, cause) from None
    return LocalFile(path, os.stat(copy.name), copy.name)
