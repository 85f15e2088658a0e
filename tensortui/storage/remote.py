"""Files on other hosts, over SSH or through fsspec. Only what is read is fetched."""

import posixpath
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from tensortui.core.dump import Problem
from tensortui.core.errors import ReadError, missing_extra, os_cause
from tensortui.core.stamp import STAMP_BYTES
from tensortui.core.urls import password_of, without_secrets
from tensortui.storage.files import CHANGED, HEAD_BYTES, File, Listing

Info = dict[str, Any]

_SMALL_GAP = 4096  # bytes between two runs that cost less than a request of their own
_HEADS_AT_ONCE = 64
_MAX_DEPTH = 32  # symbolic links may loop, and nothing tells that two folders are one
_TIMES = ("mtime", "LastModified", "last_modified", "updated", "created")  # by file system


class Host:
    """The file system that a URL names."""

    def __init__(self, url: str) -> None:
        self.url = url

    def open(self) -> tuple[Any, str]:
        """The file system, which is shared, and the URL's path on it."""
        shown = without_secrets(self.url)
        if set(password_of(self.url) or "") & set("/?#[]"):
            raise ReadError(shown, "percent-encode the password: it has one of / ? # [ ]")
        if self.url.lower().startswith(("ssh://", "sftp://")):
            from tensortui.storage.ssh import open_ssh

            return open_ssh(self.url)
        try:
            import fsspec
        except ImportError:
            raise ReadError(shown, missing_extra("a URL", "remote")) from None
        if "::" in self.url:  # a chain could reach fsspec's own SSH, which trusts any host
            raise ReadError(shown, "chained URLs are not supported")
        system, path = fsspec.url_to_fs(self.url, use_listings_cache=False)
        return system, path

    @contextmanager
    def reading(self, shown: str) -> Iterator[Any]:
        try:
            yield self.open()[0]
        except ReadError:
            raise
        except Exception as error:  # each file system has errors of its own
            raise ReadError(shown, self.cause(error)) from None

    def cause(self, error: Exception) -> str:
        if isinstance(error, FileNotFoundError) and not error.strerror:
            return "no such file or directory"
        if isinstance(error, OSError) and error.strerror:
            return os_cause(error)
        text = str(error) or type(error).__name__
        password = password_of(self.url)
        return without_secrets(text.replace(password, "***") if password else text)


class RemoteFile(File):
    def __init__(self, host: Host, location: str, path: str, info: Info) -> None:
        self.host, self.location, self.path = host, location, path
        self.size, self.modified_ns = _stamp(info)
        self.tag = _tag(info)
        self.head = self.tail = b""  # fetched with the listing, for many files at once

    def read_runs(self, offsets: Sequence[int], out: memoryview) -> None:
        length = len(out) // len(offsets)
        spans = _merged(offsets, length)
        if spans[-1][1] <= len(self.head):
            fetched = [(0, self.head)]
        elif spans[0][0] >= self.size - len(self.tail):
            fetched = [(self.size - len(self.tail), self.tail)]
        else:
            fetched = self._fetched(spans)
        start, data = fetched.pop(0)
        for offset, number in sorted((offset, n) for n, offset in enumerate(offsets)):
            if offset + length > start + len(data):
                start, data = fetched.pop(0)
            out[number * length : (number + 1) * length] = data[offset - start :][:length]

    def _beside(self, name: str) -> File:
        path = posixpath.join(posixpath.dirname(self.path), name)
        location = posixpath.join(posixpath.dirname(self.location), name)
        with self.host.reading(path) as system:
            return RemoteFile(self.host, location, path, system.info(location))

    def _differs_from(self, info: Info) -> bool:
        """An object store's listing has milliseconds, and its answer about one file does not."""
        size, modified_ns = _stamp(info)
        if self.tag and _tag(info):
            return (size, _tag(info)) != (self.size, self.tag)
        rounded = 0 in (modified_ns % 10**9, self.modified_ns % 10**9)
        return size != self.size or abs(modified_ns - self.modified_ns) >= (10**9 if rounded else 1)

    def _fetched(self, spans: list[tuple[int, int]]) -> list[tuple[int, Any]]:
        starts, stops = map(list, zip(*spans, strict=True))
        with self.host.reading(self.path) as system:
            found = system.cat_ranges([self.location] * len(spans), starts, stops, on_error="raise")
            if errors := [data for data in found if isinstance(data, Exception)]:
                raise errors[0]
            info = system.info(self.location)
        if self._differs_from(info):
            raise ReadError(self.path, CHANGED)
        if [len(data) for data in found] != [stop - start for start, stop in spans]:
            raise ReadError(self.path, "the server did not send the ranges that were asked for")
        return [(start, memoryview(data)) for start, data in zip(starts, found, strict=True)]


def _merged(offsets: Sequence[int], length: int) -> list[tuple[int, int]]:
    spans: list[tuple[int, int]] = []
    for offset in sorted(offsets):
        start = spans.pop()[0] if spans and offset <= spans[-1][1] + _SMALL_GAP else offset
        spans.append((start, offset + length))
    return spans


def _tag(info: Info) -> str:
    """The ETag, which changes with the contents; empty if the store has none."""
    return str(info.get("ETag") or info.get("etag") or "").strip('"')


def _stamp(info: Info) -> tuple[int, int]:
    time = next((info[key] for key in _TIMES if info.get(key)), 0)
    time = datetime.fromisoformat(time) if isinstance(time, str) else time
    seconds = time.timestamp() if isinstance(time, datetime) else time
    return int(info.get("size") or 0), int(seconds * 1e9)


def list_url(url: str) -> Listing:
    host, shown = Host(url), without_secrets(url)
    with host.reading(shown) as system:
        location = host.open()[1]
        info = system.info(location)
        listing = Listing(info["type"] == "directory")
        if listing.is_folder:
            _walk(host, location, shown, "", listing)
        else:
            listing.files[posixpath.basename(shown)] = RemoteFile(host, location, shown, info)
        _fetch_ends(system, [f for f in listing.files.values() if isinstance(f, RemoteFile)])
    return listing


def _walk(host: Host, folder: str, root: str, prefix: str, listing: Listing) -> None:
    with host.reading(posixpath.join(root, prefix)) as system:
        entries = system.ls(folder, detail=True)
    for info in sorted(entries, key=lambda info: info["name"]):
        location = info["name"].rstrip("/")
        name = prefix + posixpath.basename(location)
        shown = posixpath.join(root, name)
        if location == folder.rstrip("/"):  # an object store's mark for the folder itself
            continue
        if posixpath.basename(name).startswith("."):
            listing.skipped.append(Problem(name, "hidden"))
            continue
        try:
            if info["type"] == "link" or info.get("islink"):
                with host.reading(shown) as system:
                    info = system.info(location)
            if info["type"] == "file":
                listing.files[name] = RemoteFile(host, location, shown, info)
            elif info["type"] != "directory":
                listing.skipped.append(Problem(name, "not a regular file"))
            elif _loops(host, info, folder) or name.count("/") >= _MAX_DEPTH:
                listing.skipped.append(Problem(name, "a symbolic link that loops"))
            else:
                _walk(host, location, root, f"{name}/", listing)
        except ReadError as error:
            listing.problems.append(Problem(error.path, error.cause))


def _loops(host: Host, info: Info, folder: str) -> bool:
    """Whether it is a link to the folder that holds it, or to one above."""
    if "destination" not in info:
        return False
    with host.reading(folder) as system:
        real = system.info(folder).get("destination", "")
    target = posixpath.normpath(posixpath.join(folder, info["destination"])).rstrip("/")
    return any(f"{each}/".startswith(f"{target}/") for each in (folder, real) if each)


def _fetch_ends(system: Any, files: list[RemoteFile]) -> None:
    """Fetches headers and stamps in batches: one by one, each costs several round trips."""
    heads = [(file, 0, min(HEAD_BYTES, file.size)) for file in files if file.size]
    stamped = [file for file in files if file.path.endswith(".npy") and file.size > HEAD_BYTES]
    ends = heads + [(file, file.size - STAMP_BYTES, file.size) for file in stamped]
    for at in range(0, len(ends), _HEADS_AT_ONCE):
        batch, starts, stops = map(list, zip(*ends[at : at + _HEADS_AT_ONCE], strict=True))
        found = system.cat_ranges([file.location for file in batch], starts, stops)
        for file, start, stop, data in zip(batch, starts, stops, found, strict=True):
            if isinstance(data, bytes) and len(data) == stop - start:  # or a read will tell why not
                setattr(file, "tail" if start else "head", data)
