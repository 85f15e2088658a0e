"""Against a real MinIO on loopback. MINIO names the program, unless it is on PATH."""

import os
import shutil
import socket
import subprocess
import time
import urllib.request
from contextlib import suppress

import numpy as np
import pytest

import tensortui
from tensortui.core.errors import ReadError
from tests.helpers import SAMPLE_DUMPS, dump_bytes, normal

s3fs = pytest.importorskip("s3fs")
MINIO = os.environ.get("MINIO") or shutil.which("minio")
pytestmark = pytest.mark.skipif(not MINIO, reason="needs minio")
USER, SECRET = "tester", "not-a-secret"


def wait_for(url, server):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    while server.poll() is None:
        with suppress(OSError), direct.open(f"{url}/minio/health/cluster", timeout=5):
            return
        time.sleep(0.05)
    pytest.fail("minio did not start")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("minio")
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
    server = subprocess.Popen(command, env=environment)
    with server, pytest.MonkeyPatch.context() as patch:
        try:
            for key, value in client.items():
                patch.setenv(key, value)
            wait_for(client["AWS_ENDPOINT_URL"], server)
            system = s3fs.S3FileSystem()
            system.mkdir("dumps")
            yield system
        finally:
            server.kill()
            s3fs.S3FileSystem.clear_instance_cache()


def test_a_folder_compares_like_a_local_one(store):
    ref, test = SAMPLE_DUMPS / "ref", SAMPLE_DUMPS / "ggml"
    store.put(str(test), "dumps/run", recursive=True)
    report = tensortui.compare(ref, "s3://dumps/run")
    assert report.pairs == tensortui.compare(ref, test).pairs
    assert not report.problems


@pytest.mark.parametrize("path", ["s3://dumps/one/", "s3://dumps/one/x.bin"])
def test_an_object_that_is_replaced_within_a_second_is_refused(store, path):
    store.pipe("dumps/one/x.bin", dump_bytes(array := normal(64, 64)))
    tensor = tensortui.load(path)["x"]
    np.testing.assert_array_equal(tensor[9], array[9])
    store.pipe("dumps/one/x.bin", dump_bytes(-array))
    with pytest.raises(ReadError, match="changed after it was opened"):
        tensor[9]
