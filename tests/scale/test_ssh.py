"""Against a real sshd, with keys, a port on loopback and a home folder of its own."""

import getpass
import os
import pickle
import shutil
import socket
import socketserver
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

import tensortui
from tensortui.core.errors import ReadError
from tensortui.core.settings import Settings
from tensortui.storage import ssh
from tensortui.tui.app import Explorer
from tensortui.tui.session import ExploreRequest
from tests.helpers import SAMPLE_DUMPS, normal, write_run
from tests.tui.driving import User, in_loop

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
pytestmark = pytest.mark.skipif(not SSHD, reason="needs sshd")


class Server(socketserver.ThreadingTCPServer):
    """Runs `sshd -i` for each connection, and relays the bytes, to drop or hold them."""

    daemon_threads = True

    def __init__(self, command):
        super().__init__(("127.0.0.1", 0), None)
        self.command, self.port = command, self.server_address[1]
        self.clients, self.sent, self.stalled, self.down = [], 0, False, False

    def finish_request(self, client, _):
        if self.down:
            return
        self.clients.append(client)
        ours, theirs = socket.socketpair()
        with theirs:
            process = subprocess.Popen(self.command, stdin=theirs, stdout=theirs)
        threading.Thread(target=self.relay, args=(ours, client), daemon=True).start()
        self.relay(client, ours)
        process.wait()
        ours.close()

    def relay(self, source, target):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                self.sent += len(data)
                if not self.stalled:
                    target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def drop(self):
        for client in self.clients:
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def server(tmp_path, monkeypatch):
    keys = tmp_path / ".ssh"
    keys.mkdir()
    for name in "host", "user":
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", keys / name], check=True)
    (keys / "sshd").write_text(
        f"HostKey {keys}/host\nAuthorizedKeysFile {keys}/user.pub\nStrictModes no\n"
        "PasswordAuthentication no\nKbdInteractiveAuthentication no\nPermitUserRC no\n"
        "Subsystem sftp internal-sftp\n"
    )
    command = [SSHD, "-i", "-f", keys / "sshd", "-E", keys / "log"]
    if os.getuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # root's sshd needs it, and its service makes it
    with Server(command) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        (keys / "known_hosts").write_text(
            f"[127.0.0.1]:{server.port} {(keys / 'host.pub').read_text()}"
        )
        (keys / "config").write_text(
            "Host behind\n  ProxyJump Box\nHost careless\n  UserKnownHostsFile none\n"
            f"Host *\n  HostName 127.0.0.1\n  Port {server.port}\n  User {getpass.getuser()}\n"
            f"  IdentityFile {keys}/user\n"
        )
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
        ssh.shared_system.cache_clear()
        yield server
        server.drop()
        server.shutdown()


@pytest.fixture
def remote(server, tmp_path):
    array = normal(1024, 2048)
    return array, tensortui.load(f"ssh://Box{write_run(tmp_path / 'run', {'x': array})}")["x"]


def test_a_remote_run_compares_like_a_local_one(server):
    ref, test = SAMPLE_DUMPS / "ref", SAMPLE_DUMPS / "ggml"
    report = tensortui.compare(ref, f"sftp://{getpass.getuser()}:hunter2@Box{test}")
    assert report.pairs == tensortui.compare(ref, test).pairs
    assert len(server.clients) == 1
    assert "@Box" in str(report)
    assert "hunter2" not in str(report)


def test_only_what_is_shown_crosses_the_link(server, remote):
    array, tensor = remote
    np.testing.assert_array_equal(tensor[500:540, 8:24], array[500:540, 8:24])
    assert server.sent < array.nbytes / 200
    copy = pickle.loads(pickle.dumps(tensor))
    with ThreadPoolExecutor(4) as pool:
        parts = pool.map(lambda row: copy[row : row + 256], range(0, 1024, 256))
        np.testing.assert_array_equal(np.concatenate(list(parts)), array)


def test_a_large_folder(server, tmp_path):
    folder = write_run(tmp_path / "run", {f"x{n}": [n] for n in range(900)})
    assert [tensor[0] for tensor in tensortui.load(f"Box:{folder}").values()] == list(range(900))


def test_a_jump_host_and_links(server, tmp_path):
    folder = write_run(tmp_path / "run", {"x": normal(4)})
    (folder / "y.bin").symlink_to("x.bin")
    (folder / "loop").symlink_to(".")
    (folder / "up").symlink_to("..")
    dump = tensortui.load(f"behind:{folder}")
    assert (list(dump), [file.path for file in dump.skipped]) == (["x", "y"], ["loop", "up"])
    assert len(server.clients) == 2
    with pytest.raises(ReadError, match="no such file"):
        tensortui.load(f"ssh://behind{folder}/nothing")


@pytest.mark.parametrize(("host", "known"), [("Box", None), ("Box", "user"), ("careless", "host")])
def test_an_unknown_or_changed_host_key_is_refused(server, tmp_path, host, known):
    keys = tmp_path / ".ssh"
    line = f"[127.0.0.1]:{server.port} {(keys / f'{known}.pub').read_text()}" if known else ""
    (keys / "known_hosts").write_text(line)
    with pytest.raises(ReadError, match=f"unknown or has changed.*Run `ssh {host}` once"):
        tensortui.load(f"ssh://{host}{SAMPLE_DUMPS}/ref")


@pytest.mark.parametrize(("url", "path"), [("/~/a b", "./a b"), ("/~", "."), ("/~a", "/~a")])
def test_a_url_is_taken_apart(url, path):
    system, found = ssh.open_ssh(f"ssh://me:p%40ss@Box:2222{url}")
    assert (system.user, system.password, system.host, system.port) == ("me", "p@ss", "Box", 2222)
    assert found == path


@pytest.mark.parametrize(
    "lines",
    [
        "IdentityFile ~/.ssh/absent",
        "UserKnownHostsFile ~/.ssh/absent ~/.ssh/known_hosts",
        "UserKnownHostsFile /dev/null\nStrictHostKeyChecking no",
        "Compression yes  # for the train",
        "RequestTTY force\nRemoteCommand tmux attach",
    ],
)
def test_a_config_that_openssh_accepts(server, tmp_path, lines):
    config = tmp_path / ".ssh/config"
    config.write_text(f"{lines}\n{config.read_text()}")
    folder = write_run(tmp_path / "run", {"x": normal(4)})
    assert list(tensortui.load(f"Box:{folder}")) == list(tensortui.load(folder))


def test_a_refused_login_says_so(server, tmp_path):
    (tmp_path / ".ssh/user.pub").write_text("")
    with pytest.raises(ReadError, match="the login was refused"):
        tensortui.load(f"ssh://Box{SAMPLE_DUMPS}/ref")


def test_after_a_dropped_connection_the_next_read_reconnects(server, remote):
    array, tensor = remote
    server.drop()
    with pytest.raises(ReadError, match=r"x\.bin: the connection to Box was lost"):
        tensor[700]
    np.testing.assert_array_equal(tensor[700], array[700])


@in_loop
async def test_the_explorer_says_so_and_retries(server, tmp_path, monkeypatch):
    monkeypatch.setattr(ssh, "_PAUSE", 0)
    url = f"ssh://Box{write_run(tmp_path / 'run', {'x': np.full((900, 512), 1.5)})}"
    explorer = Explorer(ExploreRequest([url], Settings()))
    async with explorer.run_test(size=(140, 44)) as pilot:
        user = User(pilot)
        await user.sees("1.5")
        await user.settle()
        server.down = True
        server.drop()
        await user.answer("g", "800, 400")
        await user.sees(" to Box")
        server.down = False
        await user.press("r")
        await user.until(lambda: " to Box" not in user.text() and "1.5" in user.text())


def test_after_a_stalled_connection_the_next_read_reconnects(server, remote, monkeypatch):
    array, tensor = remote
    server.stalled = True
    with monkeypatch.context() as patch, pytest.raises(ReadError, match=r"no answer for 0\.2 s"):
        patch.setattr(ssh, "PATIENCE", 0.2)
        tensor[700]
    server.stalled = False
    np.testing.assert_array_equal(tensor[700], array[700])
