"""The reading half of SFTP version 3, over the pipes of a process."""

import itertools
import os
import struct
import subprocess
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from typing import IO, NamedTuple

OPEN, CLOSE, READ, OPENDIR, READDIR, REALPATH, STAT = 3, 4, 5, 11, 12, 16, 17
_INIT, _STATUS = 1, 101
_OK, _END_OF_FILE = 0, 1
_MAX_PACKET = 1 << 20
_BATCH = 128  # requests; two batches are under way

Request = tuple[int, bytes]


class LinkLost(Exception):
    """The process ended, or stopped answering."""


class Attributes(NamedTuple):
    size: int
    mode: int
    modified: int  # in seconds


def string(data: bytes | str) -> bytes:
    data = os.fsencode(data)
    return struct.pack(">I", len(data)) + data


class Reply:
    """The fields of one answer, to be taken in order."""

    def __init__(self, packet: bytes) -> None:
        self._packet, self._at = packet, 5  # after its type and its number
        self._status = self.number() if packet[0] == _STATUS else _OK

    def has_data(self) -> bool:
        """False at the end of a file or a folder. Raises OSError if the request was refused."""
        if self._status not in (_OK, _END_OF_FILE):
            raise OSError(self.string().decode(errors="replace").lower())
        return self._status == _OK

    def number(self, width: int = 4) -> int:
        return int.from_bytes(self._take(width), "big")

    def string(self) -> bytes:
        return self._take(self.number())

    def attributes(self) -> Attributes:
        flags = self.number()
        size = self.number(8) if flags & 1 else 0
        self._take(8 if flags & 2 else 0)  # the owner
        mode = self.number() if flags & 4 else 0
        modified = self.number(8) & 0xFFFFFFFF if flags & 8 else 0  # after the time of access
        for _ in range(2 * self.number() if flags >> 31 else 0):
            self.string()
        return Attributes(size, mode, modified)

    def _take(self, count: int) -> bytes:
        self._at += count
        if self._at > len(self._packet):
            raise OSError("the server's answer is damaged")
        return self._packet[self._at - count : self._at]


class Link:
    """Any thread may ask. One thread of its own hands out the answers."""

    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin and process.stdout
        self.process, self._input = process, process.stdin
        self.connected = False
        self._lock, self._numbers = threading.Lock(), itertools.count()
        self._waiting: dict[int, Future[Reply]] = {}
        self._lost: str | None = None
        self._answered = time.monotonic()
        self._write(struct.pack(">IBI", 5, _INIT, 3))
        threading.Thread(target=self._listen, args=(process.stdout,), daemon=True).start()

    def ask(self, requests: Iterable[Request], patience: float) -> Iterator[Reply]:
        """The answers in order. Raises LinkLost once the host is silent for `patience` seconds."""
        under_way: deque[Future[Reply]] = deque()
        waiting = iter(requests)
        while batch := list(itertools.islice(waiting, _BATCH)):
            under_way += self._send(batch)
            while len(under_way) > _BATCH:
                yield self._result(under_way.popleft(), patience)
        while under_way:
            yield self._result(under_way.popleft(), patience)

    def _send(self, batch: list[Request]) -> list[Future[Reply]]:
        """In one write, or TCP would hold the later ones back until the first is acknowledged."""
        futures = {next(self._numbers) & 0xFFFFFFFF: Future[Reply]() for _ in batch}
        self._waiting.update(futures)
        if self._lost is not None:
            raise LinkLost(self._lost)
        numbered = zip(futures, batch, strict=True)
        packets = (struct.pack(">BI", kind, number) + rest for number, (kind, rest) in numbered)
        self._write(b"".join(map(string, packets)))
        return list(futures.values())

    def close(self, cause: str) -> None:
        self._lost = cause if self._lost is None else self._lost
        self.process.terminate()

    def _write(self, packet: bytes) -> None:
        with self._lock, suppress(OSError, ValueError):  # `_listen` sees that the process ended
            self._input.write(packet)
            self._input.flush()

    def _result(self, future: Future[Reply], patience: float) -> Reply:
        while True:
            with suppress(TimeoutError):
                return future.result(patience)
            if time.monotonic() - self._answered >= patience:
                self.close(f"no answer for {patience:g} s")
                raise LinkLost(self._lost)

    def _listen(self, output: IO[bytes]) -> None:
        while size := int.from_bytes(output.read(4), "big"):
            if not 5 <= size <= _MAX_PACKET:
                self.close("it does not answer in SFTP. Does its shell print something at login?")
                break
            if len(packet := output.read(size)) < size:
                break
            self._answered, number = time.monotonic(), int.from_bytes(packet[1:5], "big")
            if self.connected and number in self._waiting:  # the first packet is its version
                with suppress(OSError):
                    self._waiting[number].set_result(Reply(packet))
                    del self._waiting[number]
            self.connected = True
        output.close()
        with self._lock, suppress(OSError):
            self._input.close()
        self.process.wait()
        self._lost = self._lost or ""
        while self._waiting:
            self._waiting.popitem()[1].set_exception(LinkLost(self._lost))
