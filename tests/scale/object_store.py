"""A real MinIO on loopback. MINIO names the program, unless it is on PATH."""

import os
import shutil
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress
from unittest import mock

MINIO = os.environ.get("MINIO") or shutil.which("minio")
USER, SECRET = "tester", "not-a-secret"


@contextmanager
def object_store(folder):
    """Its file system, with an empty bucket `dumps`. The environment points `s3://` to it."""
    import s3fs

    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    settings = {"ROOT_USER": USER, "ROOT_PASSWORD": SECRET, "BROWSER": "off", "UPDATE": "off"}
    environment = {f"MINIO_{key}": value for key, value in settings.items()} | {"HOME": str(folder)}
    client = {
        "AWS_ACCESS_KEY_ID": USER,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_ENDPOINT_URL": f"http://{address}",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": "127.0.0.1",
    }
    command = [MINIO, "server", "--quiet", "--address", address, folder / "data"]
    with subprocess.Popen(command, env=environment) as server, mock.patch.dict(os.environ, client):
        try:
            _wait_for(client["AWS_ENDPOINT_URL"], server)
            system = s3fs.S3FileSystem()
            system.mkdir("dumps")
            yield system
        finally:
            server.kill()
            s3fs.S3FileSystem.clear_instance_cache()


def _wait_for(url, server):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    while server.poll() is None:
        with suppress(OSError), direct.open(f"{url}/minio/health/cluster", timeout=5):
            return
        time.sleep(0.05)
    raise RuntimeError("minio did not start")
