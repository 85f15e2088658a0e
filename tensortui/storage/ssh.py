"""A read-only fsspec file system over SSH, which follows ~/.ssh as `ssh` does.

fsspec's own accepts any host key, and `sshfs` fetches a whole file for any range of it.
"""

import asyncio
import posixpath
import shlex
import stat
import warnings
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import unquote, urlsplit

from fsspec.asyn import AsyncFileSystem

from tensortui.core.urls import password_of, without_secrets

with warnings.catch_warnings(action="ignore"):  # about ciphers that it still offers
    import asyncssh

_Link = asyncio.Task[tuple[asyncssh.SSHClientConnection, asyncssh.SFTPClient]]

PATIENCE = 20.0  # seconds without an answer, after which a connection counts as stalled
_PAUSE = 1.0  # seconds after a failed login, or a run would try one for each of its tensors
_PIECE = 1 << 20  # bytes per read, so that a slow link is not taken for a stalled one
_AT_ONCE = 256  # requests


def open_ssh(url: str) -> tuple["SshFileSystem", str]:
    """The path is absolute, or below the home folder after `/~/`."""
    authority, _, path = without_secrets(url).partition("://")[2].partition("/")
    parts, password = urlsplit(f"//{authority}"), password_of(url)
    if not parts.hostname:
        raise ValueError("names no host; write ssh://HOST/PATH")
    user = parts.username and unquote(parts.username)
    host = authority.rpartition("@")[2].removesuffix(f":{parts.port}").strip("[]:")  # in its case
    system = SshFileSystem(host, parts.port, user, password and unquote(password))
    return system, f".{path[1:]}" if f"{path}/".startswith("~/") else f"/{path}"


class SshFileSystem(AsyncFileSystem):  # type: ignore[misc]
    """fsspec keeps one for each host, and runs its methods on one thread of its own."""

    def __init__(self, host: str, port: int | None, user: str | None, password: str | None) -> None:
        super().__init__()
        self.host, self.port, self.user, self.password = host, port, user, password
        self._link: _Link | None = None
        self._answered = 0.0

    async def _connect(self) -> tuple[asyncssh.SSHClientConnection, asyncssh.SFTPClient]:
        given: dict[str, Any] = {
            "port": self.port or (),
            "username": self.user or (),
            "password": self.password,
        }
        options = asyncssh.SSHClientConnectionOptions(host=self.host, config=(), **given)
        if options.known_hosts is None:  # to asyncssh, `UserKnownHostsFile none` trusts any key
            raise asyncssh.HostKeyNotVerifiable("no known hosts")
        connection = await asyncssh.connect(self.host, connect_timeout=0.9 * PATIENCE, **given)
        return connection, await connection.start_sftp_client(path_errors="surrogateescape")

    @asynccontextmanager
    async def _session(self) -> AsyncIterator[asyncssh.SFTPClient]:
        """After a failure of the connection, the next session makes a new one."""
        link = self._link = self._link or asyncio.create_task(self._connect())
        try:
            yield (await self._answer(asyncio.shield(link)))[1]
        except (asyncssh.Error, OSError) as error:
            lost = isinstance(error, asyncssh.SFTPConnectionLost | asyncssh.SFTPNoConnection)
            if isinstance(error, asyncssh.SFTPError) and not lost:
                raise OSError(error.reason.lower()) from None
            connected = link.done() and not link.exception()
            if connected:
                _hang_up(link)
                self._forget(link)
            else:
                link.add_done_callback(_hang_up)
                asyncio.get_running_loop().call_later(_PAUSE, self._forget, link)
            raise OSError(self._cause(error, connected)) from None

    def _forget(self, link: _Link) -> None:
        if self._link is link:
            self._link = None

    async def _answer(self, request: Any) -> Any:
        """Waits as long as the host answers any request, since this one may be in a queue."""
        loop, future = asyncio.get_running_loop(), asyncio.ensure_future(request)
        while not (await asyncio.wait([future], timeout=PATIENCE))[0]:
            if loop.time() - self._answered >= PATIENCE:
                future.cancel()
                raise TimeoutError(f"no answer for {PATIENCE:g} s")
        self._answered = loop.time()
        return future.result()

    def _cause(self, error: Exception, connected: bool) -> str:
        words = [*(["-p", str(self.port)] if self.port else []), f"{self.user}@" * bool(self.user)]
        command = shlex.join(["ssh", *words[:-1], words[-1] + self.host])
        if isinstance(error, asyncssh.HostKeyNotVerifiable):
            return (
                f"the host key of {self.host} is unknown or has changed, so it was refused. "
                f"Run `{command}` once, and check the fingerprint that it shows"
            )
        if isinstance(error, asyncssh.PermissionDenied):
            return f"the login was refused. If `{command}` asks for a passphrase, run ssh-add first"
        if connected:
            return f"the connection to {self.host} was lost: {error}"
        return f"cannot connect to {self.host}: {str(error) or 'no answer'}"

    async def _info(self, path: str, **_: Any) -> dict[str, Any]:
        async with self._session() as sftp:
            info = _described(path, await self._answer(sftp.stat(path)))
            if info["type"] == "directory":
                info["destination"] = await self._answer(sftp.realpath(path))
            return info

    async def _ls(self, path: str, detail: bool = True, **_: Any) -> list[dict[str, Any]]:
        entries = []
        async with self._session() as sftp:
            scan = sftp.scandir(path)
            while entry := await self._answer(anext(scan, None)):
                if entry.filename not in (".", ".."):
                    entries.append(_described(posixpath.join(path, entry.filename), entry.attrs))
        return entries

    async def _cat_ranges(
        self, paths: list[str], starts: list[int], ends: list[int], **_: Any
    ) -> list[bytes | BaseException]:
        """Each file is opened once, and many reads are under way together."""
        spans: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
        for path, start, end in zip(paths, starts, ends, strict=True):
            spans[path].append((start, end))
        reads = (self._read(path, own) for path, own in spans.items())
        found = dict(zip(spans, await asyncio.gather(*reads, return_exceptions=True), strict=True))
        return [own if isinstance(own := found[p], BaseException) else own.pop(0) for p in paths]

    async def _read(self, path: str, spans: list[tuple[int, int]]) -> list[bytes]:
        found: list[bytes] = []
        async with self._session() as sftp:
            file = await self._answer(sftp.open(path, "rb"))

            async def span(start: int, end: int) -> bytes:
                pieces = [(min(_PIECE, end - at), at) for at in range(start, end, _PIECE)]
                return b"".join([await self._answer(file.read(*piece)) for piece in pieces])

            for first in range(0, len(spans), _AT_ONCE):
                found += await asyncio.gather(*(span(*s) for s in spans[first : first + _AT_ONCE]))
            await self._answer(file.close())
        return found


def _hang_up(link: _Link) -> None:
    if not link.exception():
        link.result()[0].abort()


def _described(path: str, attrs: asyncssh.SFTPAttrs) -> dict[str, Any]:
    kinds = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "link"}
    kind = kinds.get(stat.S_IFMT(attrs.permissions or 0), "other")
    return {"name": path, "type": kind, "size": attrs.size, "mtime": attrs.mtime}
