"""Files over SSH. The user's own `ssh` carries the connection, so all its settings apply."""

import atexit
import getpass
import os
import posixpath
import shlex
import stat
import struct
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from tensortui.core.urls import password_of, without_secrets
from tensortui.storage import sftp
from tensortui.storage.sftp import Link, LinkLost, Reply, Request, string

PATIENCE = 20.0  # seconds without an answer, after which a connection counts as stalled
_PAUSE = 1.0  # seconds after a failed login, or a run would try one for each of its tensors
_PIECE = 1 << 15  # bytes that every server sends for one request
_FOR_READING = struct.pack(">II", 1, 0)
# What a config may ask for in a terminal session, and `sftp` turns off too.
_OFF = ("ForwardX11", "ForwardAgent", "PermitLocalCommand", "RequestTTY")
_ASKPASS = '#!/bin/sh\ncase $1 in *assword*) printf "%s\\n" "$TENSORTUI_SSH";; *) exit 1;; esac\n'


def open_ssh(url: str) -> tuple["SshFileSystem", str]:
    """The path is absolute, or below the home folder after `/~/`."""
    authority, _, path = without_secrets(url).partition("://")[2].partition("/")
    parts, password = urlsplit(f"//{authority}"), password_of(url)
    if not parts.hostname:
        raise ValueError("names no host; write ssh://HOST/PATH")
    user = parts.username and unquote(parts.username)
    # Not `parts.hostname`, which is in lower case.
    host = authority.rpartition("@")[2].removesuffix(f":{parts.port}").strip("[]:")
    system = shared_system(host, parts.port, user, password and unquote(password), Path.home())
    return system, f".{path[1:]}" if f"{path}/".startswith("~/") else f"/{path}"


class SshFileSystem:
    """The methods of an fsspec file system that we read with."""

    def __init__(
        self, host: str, port: int | None, user: str | None, password: str | None, home: Path
    ) -> None:
        self.host, self.port, self.user, self.password, self.home = host, port, user, password, home
        self._words = [*(["-p", str(port)] if port else []), *(["-l", user] if user else [])]
        self._lock = threading.Lock()
        self._link: Link | None = None
        self._retry_at = 0.0
        self._folder = tempfile.TemporaryDirectory(prefix="tensortui-")
        self._messages = Path(self._folder.name, "stderr")
        atexit.register(self._close)

    def _close(self) -> None:
        if self._link:
            self._link.close("")
        self._folder.cleanup()

    def _connect(self) -> Link:
        options = [f"-o{name}=no" for name in _OFF]
        options += ["-oClearAllForwardings=yes", "-oRemoteCommand=none"]
        environment = os.environ | {"SSH_ASKPASS_REQUIRE": "never"}
        if self.password:
            (askpass := Path(self._folder.name, "askpass")).write_text(_ASKPASS)
            askpass.chmod(0o700)
            environment |= {"SSH_ASKPASS": str(askpass), "SSH_ASKPASS_REQUIRE": "force"}
            environment["TENSORTUI_SSH"] = self.password
        options.append("-oNumberOfPasswordPrompts=1" if self.password else "-oBatchMode=yes")
        with self._messages.open("wb") as messages:
            try:
                process = subprocess.Popen(
                    ["ssh", *options, *self._config(), *self._words, "-s", "--", self.host, "sftp"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=messages,
                    env=environment,
                    start_new_session=True,  # so that it cannot prompt on the explorer's terminal
                )
            except FileNotFoundError:
                raise OSError("needs OpenSSH's ssh on PATH") from None
        return Link(process)

    def _config(self) -> list[str]:
        """`ssh` ignores $HOME. Where that was moved, as in containers, its `.ssh` still counts."""
        folder = self.home / ".ssh"
        if not folder.is_dir() or self.home == Path(os.path.expanduser(f"~{getpass.getuser()}")):
            return []
        own = (folder / "config").read_text() if (folder / "config").exists() else ""
        lines = [own.replace("~/", f"{self.home}/"), "Host *"]
        lines.append(f'UserKnownHostsFile "{folder}/known_hosts"')
        lines += [f'IdentityFile "{key}"' for key in folder.glob("id_*") if not key.suffix]
        (config := Path(self._folder.name, "config")).write_text("\n".join(lines) + "\n")
        return ["-F", str(config)]

    def _ask(self, requests: Iterable[Request], link: Link | None = None) -> list[Reply]:
        """After a failure of the connection, the next call makes a new one."""
        link = link or self._current()
        try:
            return list(link.ask(requests, PATIENCE))
        except LinkLost as error:
            if link is self._link and not self._retry_at:
                self._retry_at = time.monotonic() + _PAUSE * (not link.connected)
            raise OSError(self._cause(str(error), link.connected)) from None

    def _current(self) -> Link:
        with self._lock:
            if self._link is None or 0 < self._retry_at <= time.monotonic():
                self._link, self._retry_at = self._connect(), 0.0
            return self._link

    def _cause(self, cause: str, connected: bool) -> str:
        said = self._messages.read_text(errors="replace").strip()
        cause = cause or said.rpartition("\n")[2].removeprefix("ssh: ") or "it was closed"
        command = shlex.join(["ssh", *self._words, self.host])
        if connected:
            return f"the connection to {self.host} was lost: {cause}"
        if "Host key verification failed" in said:
            return (
                f"the host key of {self.host} is unknown or has changed, so it was refused. "
                f"Run `{command}` once, and check the fingerprint that it shows"
            )
        if "Permission denied (" in said:
            return f"the login was refused. If `{command}` asks for a passphrase, run ssh-add first"
        return f"cannot connect to {self.host}: {cause}"

    def info(self, path: str) -> dict[str, Any]:
        status, real = self._ask([(sftp.STAT, string(path)), (sftp.REALPATH, string(path))])
        status.has_data()
        info = _described(path, status.attributes())
        if info["type"] == "directory" and real.has_data() and real.number():
            info["destination"] = os.fsdecode(real.string())
        return info

    def ls(self, path: str, detail: bool = True) -> list[dict[str, Any]]:
        link, entries = self._current(), list[dict[str, Any]]()
        [opened] = self._ask([(sftp.OPENDIR, string(path))], link)
        opened.has_data()
        handle, more = string(opened.string()), True
        while more:  # an answer holds about 100 names
            for reply in self._ask([(sftp.READDIR, handle)] * 8, link):
                more = reply.has_data() and more
                for _ in range(reply.number() if reply.has_data() else 0):
                    name, _long_form = os.fsdecode(reply.string()), reply.string()
                    entry = _described(posixpath.join(path, name), reply.attributes())
                    entries += [entry] * (name not in (".", ".."))
        self._ask([(sftp.CLOSE, handle)], link)
        return entries

    def cat_ranges(
        self, paths: list[str], starts: list[int], ends: list[int], **_: Any
    ) -> list[bytes | OSError]:
        """Each file is opened once, and many reads are under way together."""
        link, files = self._current(), list(dict.fromkeys(paths))
        opened = self._ask([(sftp.OPEN, string(path) + _FOR_READING) for path in files], link)
        handles: dict[str, bytes] = {}
        failed: dict[str, OSError] = {}
        for path, reply in zip(files, opened, strict=True):
            try:
                reply.has_data()
                handles[path] = string(reply.string())
            except OSError as error:
                failed[path] = error
        spans = list(zip(paths, starts, ends, strict=True))
        reads = [list(_reads(handles[p], *span)) if p in handles else [] for p, *span in spans]
        closes = [(sftp.CLOSE, handle) for handle in handles.values()]
        replies = iter(self._ask([*(read for own in reads for read in own), *closes], link))
        found: list[bytes | OSError] = []
        for path, own in zip(paths, reads, strict=True):
            pieces = [next(replies) for _ in own]
            found.append(failed.get(path) or b"".join(p.string() for p in pieces if p.has_data()))
        return found


shared_system = cache(SshFileSystem)  # one connection for each host


def _reads(handle: bytes, start: int, end: int) -> Iterator[Request]:
    for at in range(start, end, _PIECE):
        yield sftp.READ, handle + struct.pack(">QI", at, min(_PIECE, end - at))


def _described(path: str, attributes: sftp.Attributes) -> dict[str, Any]:
    kinds = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "link"}
    kind = kinds.get(stat.S_IFMT(attributes.mode), "other")
    return {"name": path, "type": kind, "size": attributes.size, "mtime": attributes.modified}
