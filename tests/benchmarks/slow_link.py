"""A slow network between a command and servers on loopback, which counts what crosses it."""

import socket
import threading
import time
from contextlib import suppress
from queue import SimpleQueue
from urllib.parse import urlsplit


class SlowLink:
    """All connections and both directions share the bandwidth."""

    def __init__(self, bytes_per_second, round_trip):
        self.rate, self.delay = bytes_per_second, round_trip / 2
        self.moved, self.free_at, self.lock = 0, 0.0, threading.Lock()

    def to(self, url):
        """The URL of the same server, through the link. It serves until the process ends."""
        listener, parts = socket.create_server(("127.0.0.1", 0)), urlsplit(url)
        _start(self._accept, listener, parts.port)
        return f"{parts.scheme}://127.0.0.1:{listener.getsockname()[1]}"

    def _accept(self, listener, port):
        while True:
            ends = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
            for source, target in ends, ends[::-1]:
                target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                _start(self._receive, source, under_way := SimpleQueue())
                _start(_deliver, under_way, target)

    def _receive(self, source, under_way):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                with self.lock:
                    self.moved += len(data)
                    self.free_at = max(self.free_at, time.monotonic()) + len(data) / self.rate
                    under_way.put((self.free_at + self.delay, data))
        under_way.put(None)


def _deliver(under_way, target):
    with suppress(OSError):
        for arrival, data in iter(under_way.get, None):
            time.sleep(max(0, arrival - time.monotonic()))
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


def _start(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()
